//! Who may do what.

use onefold::serde_json::Value as Json;

use crate::support::*;

#[tokio::test]
async fn without_a_rule_only_an_admin_has_access_and_never_stops_them_too() {
    let world = World::with_demo().await;
    let (user, admin) = (world.user("someone", &[]).await, &world.admin);
    assert_eq!(user.count("track").await, 9);
    assert_eq!(user.rest("POST entities/artist", json!({"name": "A"})).await.status, 403);
    assert_eq!(user.rest("DELETE entities/track/6", Json::Null).await.status, 403);
    assert_eq!([user.get("entities/ledger").await.status, admin.get("entities/ledger").await.status], [404, 200]);
    assert_eq!(user.rest("POST operations/flatten_prices", Json::Null).await.status, 403);
    admin.refused("list_records", json!({"entity": "ledger"})).await.is(404, "Unknown entity");
    assert_eq!(admin.get("entities/movement").await.status, 404);

    let notice = admin.create("notice", json!({"text": "a"})).await;
    admin.update("notice", notice["id"].clone(), json!({"text": "b"})).await.unwrap_err().is(403, "may not update");
}

#[tokio::test]
async fn only_public_admits_callers_who_are_not_signed_in() {
    let world = World::with_demo().await;
    let nobody = world.anonymous();
    world.admin.create("notice", json!({"text": "shown", "published": true})).await;
    let sent = nobody.rest("POST entities/notice", json!({"text": "waiting"})).await;
    assert_eq!(
        (sent.status, sent.body.as_object().unwrap().keys().collect::<Vec<_>>()),
        (201, vec![&"id".to_owned(), &"_change_id".to_owned()])
    );
    assert_eq!(nobody.rest("POST entities/notice", json!({"text": "a", "published": true})).await.status, 403);
    assert_eq!(pluck(&items(&nobody.get("entities/notice").await.body["records"]), "text"), json!(["shown"]));
    assert_eq!(pluck(&items(&nobody.get("entities").await.body["entities"]), "name"), json!(["notice"]));
    for path in ["entities/track", "entities/nothing", "audit", "services", "guides/queries", "system/mcp/tools"] {
        let answer = nobody.get(path).await;
        let challenge = answer.headers["www-authenticate"].to_str().unwrap();
        assert!(answer.status == 401 && challenge.contains("oauth-protected-resource/api/v1\""), "{path}");
    }
    assert_eq!(Api::new(world.app.url(), Some("ofp_wrong")).get("entities/notice").await.status, 401);
}

#[tokio::test]
async fn sales_reach_their_own_customers_and_what_hangs_from_them() {
    let world = World::with_demo().await;
    let (sales, admin) = (world.user("sales", &["sales"]).await, &world.admin);
    admin.create("employee", json!({"last_name": "B", "first_name": "B", "email": "OTHER@example.com"})).await;
    admin.update("customer", 1, json!({"support_rep_id": 2})).await.unwrap();
    assert_eq!(sales.column("invoice", "invoice_id", json!({})).await, json!([2, 3]));
    assert_eq!(sales.count("invoice_line").await, 5);
    assert_eq!(world.user("other", &["sales"]).await.column("customer", "customer_id", json!({})).await, json!([1]));

    sales.update("customer", 1, json!({"city": "Oslo"})).await.unwrap_err().is(404, "No customer has the id 1");
    sales.update("customer", 2, json!({"city": "Lima"})).await.unwrap();
    for rep in [json!(2), Json::Null] {
        sales.update("customer", 2, json!({"support_rep_id": rep})).await.unwrap_err().is(403, "out of the records");
    }
    sales.refused("place_order", json!({"customer_id": 1, "lines": [{"track_id": 1}]})).await.is(404, "No customer");

    // Rules see no deleted record.
    admin.update("customer", 1, json!({"support_rep_id": 1})).await.unwrap();
    admin.delete("invoice", 1).await.unwrap();
    admin.delete("customer", 1).await.unwrap();
    assert_eq!(
        pluck(&sales.pages("list_records", json!({"entity": "invoice", "deleted": "include"})).await, "invoice_id"),
        json!([2, 3])
    );
}

struct Office {
    world: World,
    owner: Api,
    lead: Api,
    helper: Api,
    outsider: Api,
    project: Json,
    other: Json,
}

/// `lead` leads one project and `helper` is in it. `outsider` is in the tenant, and in neither project.
async fn office() -> Office {
    let world = World::new().await;
    let tenant = world.tenant("Office").await;
    let owner = world.member(&tenant, "owner", "owner").await;
    let (lead, helper) = (world.member(&tenant, "lead", "agent").await, world.member(&tenant, "helper", "agent").await);
    let outsider = world.member(&tenant, "outsider", "agent").await;
    let project =
        owner.create("project", json!({"name": "Apollo", "plan": "go up", "budget": "9.99"})).await["id"].clone();
    let other = owner.create("project", json!({"name": "Gemini"})).await["id"].clone();
    owner.create("project_member", json!({"project_id": project, "user_id": lead.id, "lead": true})).await;
    lead.create("project_member", json!({"project_id": project, "user_id": helper.id})).await;
    Office { world, owner, lead, helper, outsider, project, other }
}

#[tokio::test]
async fn rules_follow_relations_to_many_for_records_and_for_fields() {
    let Office { world: _world, owner, lead, helper, outsider, project, .. } = office().await;
    assert_eq!(
        [owner.count("project").await, helper.count("project").await, outsider.count("project").await],
        [2, 1, 0]
    );
    let fields = async |api: &Api| {
        let record = api.read("project", project.clone()).await;
        ["plan", "budget"].map(|name| record.get(name).is_some())
    };
    assert_eq!(
        [fields(&owner).await, fields(&lead).await, fields(&helper).await],
        [[true, true], [true, false], [false, false]]
    );
    assert_eq!(lead.column("project", "name", json!({"plan": {"contains": "up"}})).await, json!(["Apollo"]));
    assert_eq!(helper.column("project", "name", json!({"plan": {"contains": "up"}})).await, json!([]));
    assert_eq!(helper.column("project", "name", json!({"plan": null})).await, json!(["Apollo"]));

    lead.update("project", project.clone(), json!({"plan": "go down"})).await.unwrap();
    lead.update("project", project.clone(), json!({"budget": 1}))
        .await
        .unwrap_err()
        .is(422, "Unknown project field `budget`");
    helper.update("project", project, json!({"name": "Mine"})).await.unwrap_err().is(403, "may not update");
}

#[tokio::test]
async fn a_record_cannot_be_what_satisfies_its_own_rule() {
    let Office { world: _world, owner, lead, helper, outsider, project, other } = office().await;
    let join =
        json!({"entity": "project_member", "data": {"project_id": project, "user_id": outsider.id, "lead": true}});
    outsider.refused("create_record", join).await.is(403, "may not create");

    let own = |api: &Api| json!({"user_id": api.id});
    let helpers_row = helper.column("project_member", "id", own(&helper)).await[0].clone();
    helper.update("project_member", helpers_row, json!({"lead": true})).await.unwrap_err().is(403, "");
    let leads_row = lead.column("project_member", "id", own(&lead)).await[0].clone();
    lead.update("project_member", leads_row.clone(), json!({"project_id": other})).await.unwrap_err().is(403, "");
    // The rule must hold after the write too, when the row itself no longer grants it.
    lead.update("project_member", leads_row, json!({"lead": false})).await.unwrap_err().is(403, "out of the records");
    assert_eq!(owner.column("project_member", "lead", json!({})).await, json!([true, false]));
}

#[tokio::test]
async fn rules_compare_old_with_new_and_deny_on_a_missing_value() {
    let Office { world: _world, lead, helper, project, .. } = office().await;
    let task = |estimate: i32, reviewer: &Json| json!({"entity": "task", "data": {"project_id": project, "title": "t", "estimate": estimate, "reviewer_id": reviewer}});
    helper.refused("create_record", task(11, &lead.id)).await.is(403, "may not create");
    assert_has(&helper.ok("create_record", task(10, &lead.id)).await, json!({"id": 1, "author_id": helper.id}));
    helper.update("task", 1, json!({"estimate": 5})).await.unwrap();
    helper.update("task", 1, json!({"estimate": {"add": 1}})).await.unwrap_err().is(403, "");
    lead.update("task", 1, json!({"title": "by the reviewer"})).await.unwrap_err().is(403, "");

    // `!(reviewer_id == caller.id)` does not hold where there is no reviewer.
    helper.ok("create_record", task(1, &Json::Null)).await;
    helper.update("task", 2, json!({"title": "u"})).await.unwrap_err().is(403, "");

    helper.update("task", 1, json!({"author_id": lead.id})).await.unwrap_err().is(422, "set by the server");
    let forged =
        json!({"entity": "task", "data": {"project_id": project, "title": "t", "author_id": lead.id, "id": 77}});
    assert_eq!(helper.refused("create_record", forged).await.fields(), ["author_id", "id"]);
}

#[tokio::test]
async fn a_scope_binds_admins_batches_and_undo() {
    let world = World::with_demo().await;
    let (reader, writer) =
        (world.scoped("boss", &["admin"], "read").await, world.scoped("boss", &["admin"], "write").await);
    assert!(reader.tools().await.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
    assert_has(
        &reader.rest("POST entities/artist", json!({"name": "A"})).await.body,
        json!({"status": 403, "code": "insufficient_scope"}),
    );

    let created = writer.create("artist", json!({"name": "A"})).await;
    writer.delete("artist", 4).await.unwrap_err().is(403, "`delete` scope");
    let steps = json!([{"action": "delete", "entity": "artist", "id": 4}]);
    writer.refused("apply_changes", json!({"steps": steps, "confirm": true})).await.is(403, "`delete` scope");
    writer.undo(&[&created]).await.unwrap_err().is(403, "`delete` scope");
    assert_eq!(reader.count("artist").await, 4);
}

#[tokio::test]
async fn a_changed_role_or_a_disabled_user_takes_effect_at_once() {
    let world = World::with_demo().await;
    let sales = world.user("sales", &["sales"]).await;
    assert_eq!(sales.get("entities/customer").await.status, 200);
    world
        .admin
        .update("user", sales.id.clone(), json!({"roles": ["salez"]}))
        .await
        .unwrap_err()
        .is(422, "Did you mean `sales`?");
    world.admin.update("user", sales.id.clone(), json!({"roles": []})).await.unwrap();
    assert_eq!(sales.get("entities/customer").await.status, 404);
    world.admin.update("user", sales.id.clone(), json!({"disabled": true})).await.unwrap();
    assert_eq!(sales.get("entities/track").await.status, 401);
}
