//! The audit, and purging.

use crate::support::*;

#[tokio::test]
async fn each_write_is_recorded_with_who_how_and_what() {
    let world = World::new().await;
    let clerk = world.user("clerk", &["clerk"]).await;
    let created = clerk.create("specimen", specimen(json!({"price": 1}))).await;
    clerk.rest("PATCH entities/specimen/1", json!({"price": "2.50", "text": "plain"})).await;
    clerk.delete("specimen", 1).await.unwrap();
    clerk.restore("specimen", 1).await.unwrap();
    let entries = clerk.audit(json!({"entity": "specimen", "id": "1"})).await;
    let expected = json!([
        {"action": "create", "change_id": created["_change_id"], "at": created["created_at"], "id": "1", "actor": "clerk@example.com",
         "client": "tests", "surface": "mcp", "operation": "create_record", "before": null, "after": {"price": "1.00"}},
        {"action": "update", "surface": "rest"},
        {"action": "delete", "before": {"price": "2.50"}, "after": null},
        {"action": "restore", "before": null, "after": {"price": "2.50"}},
    ]);
    assert_has(&json!(entries), expected);
    assert_eq!([&entries[1]["before"], &entries[1]["after"]], [&json!({"price": "1.00"}), &json!({"price": "2.50"})]);

    let later = world
        .admin
        .audit(
            json!({"actor": "Clerk@example.com", "client": "tests", "since": entries[2]["at"], "newest_first": true}),
        )
        .await;
    assert_eq!(pluck(&later, "action"), json!(["restore", "delete"]));
    assert_eq!(clerk.pages("get_audit", json!({"entity": "specimen", "limit": 1})).await, entries);
    clerk.refused("get_audit", json!({"cursor": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"})).await.is(422, "cursor");
}

#[tokio::test]
async fn entries_are_read_under_the_records_present_rules() {
    let world = World::with_demo().await;
    let (sales, admin) = (world.user("sales", &["sales"]).await, &world.admin);
    admin.update("employee", 1, json!({"birth_date": "1970-01-01"})).await.unwrap();
    admin.update("employee", 1, json!({"birth_date": "1971-01-01", "city": "Oslo"})).await.unwrap();
    let entries = sales.audit(json!({"entity": "employee"})).await;
    assert_eq!(pluck(&entries, "action"), json!(["create", "update"]));
    assert_eq!([&entries[1]["after"], &entries[1]["actor"]], [&json!({"city": "Oslo"}), &admin.id]);
    assert!(!json!(entries).to_string().contains("birth_date"));

    admin.update("customer", 1, json!({"support_rep_id": null})).await.unwrap();
    assert_eq!(pluck(&sales.audit(json!({"entity": "invoice"})).await, "id"), json!(["2", "3"]));

    // Once the row is gone its history is for admins, and a new record with the same key does not inherit it.
    admin.create("shelf", json!({"code": "a"})).await;
    admin.create("slot", json!({"shelf_id": "a", "day": "2021-01-01", "remark": "first"})).await;
    admin.delete("slot", "a,2021-01-01").await.unwrap();
    admin.create("slot", json!({"shelf_id": "a", "day": "2021-01-01", "remark": "second"})).await;
    assert_has(&json!(sales.audit(json!({"entity": "slot"})).await), json!([{"after": {"remark": "second"}}]));
    assert_eq!(admin.audit(json!({"entity": "slot", "id": "a,2021-01-01"})).await.len(), 3);
}

#[tokio::test]
async fn a_purge_erases_the_record_its_history_and_kept_answers() {
    let world = World::new().await;
    let (clerk, admin) = (world.user("clerk", &["clerk"]).await, &world.admin);
    let create = json!({"entity": "specimen", "data": specimen(json!({"text": "personal"})), "idempotency_key": "k"});
    let created = clerk.ok("create_record", create).await;
    clerk.create("specimen", specimen(json!({"text": "personal too", "parent_id": 1}))).await;
    clerk.delete("specimen", 2).await.unwrap();
    let purge = |entity, id| json!({"entity": entity, "id": id, "purge": true, "confirm": true});
    clerk.refused("delete_record", purge("specimen", "1")).await.is(403, "Only an admin");
    Refusal(admin.rest("DELETE entities/specimen/1?purge=true", json!(null)).await.body).is(422, "cannot be undone");
    let purged = admin.ok("delete_record", purge("specimen", "1")).await;
    assert_eq!(purged["deleted"], 2);

    // A record whose row went earlier is purged from the audit alone.
    admin.create("shelf", json!({"code": "a", "contact": "personal@example.com"})).await;
    admin.delete("shelf", "a").await.unwrap();
    admin.ok("delete_record", purge("shelf", "a")).await;
    admin.refused("delete_record", purge("shelf", "a")).await.is(404, "");

    let entries = admin.audit(json!({})).await;
    assert!(!json!(entries).to_string().contains("personal"));
    assert_eq!(pluck(&admin.audit(json!({"entity": "specimen", "id": 1})).await, "action"), json!(["create", "purge"]));
    assert_eq!(
        admin.ok("list_records", json!({"entity": "specimen", "deleted": "include"})).await["records"],
        json!([])
    );
    for change in [&created, &purged] {
        admin.undo(&[change]).await.unwrap_err().is(409, "purged");
    }
    let again = clerk
        .ok("create_record", json!({"entity": "specimen", "data": specimen(json!({})), "idempotency_key": "k"}))
        .await;
    assert_eq!(again["id"], 3, "the key is free again, and no id is used twice");
}

#[tokio::test]
async fn values_show_only_to_those_who_could_read_them_while_they_were_current() {
    let world = World::new().await;
    let tenant = world.tenant("Acme").await;
    let (agent, customer) =
        (world.member(&tenant, "agent", "agent").await, world.member(&tenant, "customer", "customer").await);
    let ticket = customer.create("ticket", json!({"subject": "Help"})).await["id"].clone();
    let id =
        agent.create("comment", json!({"ticket_id": ticket, "body": "rude", "internal": true})).await["id"].clone();
    for data in [json!({"body": "polite"}), json!({"internal": false}), json!({"body": "kind"})] {
        agent.update("comment", id.clone(), data).await.unwrap();
    }
    // Text that was public only in the middle of one change was there for nobody to read.
    let steps =
        [json!({"internal": true}), json!({"internal": false, "body": "rude again"}), json!({"internal": true})];
    agent.ok("apply_changes", json!({"steps": steps.map(|data| json!({"action": "update", "entity": "comment", "id": id, "data": data}))})).await;
    agent.update("comment", id.clone(), json!({"body": "final", "internal": false})).await.unwrap();

    let entries = customer.audit(json!({"entity": "comment"})).await;
    assert!(!json!(entries).to_string().contains("rude"), "{}", json!(entries));
    assert_eq!(pluck(&entries[..4], "masked"), json!([true, true, true, null]));
    assert_has(&entries[3], json!({"before": {"body": "polite"}, "after": {"body": "kind"}}));
    assert_eq!(
        [&entries[7]["before"], &entries[7]["after"]],
        [&json!({}), &json!({"body": "final", "internal": false})]
    );
    let entries = agent.audit(json!({"entity": "comment"})).await;
    assert!(entries[0]["after"]["body"] == "rude" && entries.iter().all(|entry| entry.get("masked").is_none()));
}

#[tokio::test]
async fn that_holds_through_relations_and_for_an_undo() {
    let world = World::with_demo().await;
    let (admin, heir) = (&world.admin, world.user("heir", &["sales"]).await);
    let employee =
        admin.create("employee", json!({"first_name": "H", "last_name": "H", "email": "heir@example.com"})).await;
    for city in ["Earlier", "Later"] {
        admin.update("invoice", 1, json!({"billing_city": city})).await.unwrap();
    }
    admin.update("customer", 1, json!({"support_rep_id": employee["employee_id"]})).await.unwrap();
    admin.update("invoice", 1, json!({"billing_city": "Now"})).await.unwrap();

    let seen = json!(heir.audit(json!({})).await);
    assert!(!seen.to_string().contains("Earlier"), "{seen}");
    assert_has(
        items(&seen).last().unwrap(),
        json!({"before": {"billing_city": "Later"}, "after": {"billing_city": "Now"}}),
    );

    let tenant = world.tenant("Acme").await;
    let (owner, joiner) =
        (world.member(&tenant, "founder", "owner").await, world.member(&tenant, "joiner", "agent").await);
    let project = owner.create("project", json!({"name": "P"})).await["id"].clone();
    owner.create("task", json!({"project_id": project, "title": "Earlier", "reviewer_id": owner.id})).await;
    let reworded = admin.update("task", 1, json!({"title": "Later"})).await.unwrap();
    owner.create("project_member", json!({"project_id": project, "user_id": joiner.id})).await;
    joiner.undo(&[&reworded]).await.unwrap_err().is(403, "values that you could not read");
    let own = joiner.update("task", 1, json!({"title": "Mine"})).await.unwrap();
    joiner.undo(&[&own]).await.unwrap();
    let entries = joiner.audit(json!({"entity": "task"})).await;
    assert!(!json!(entries).to_string().contains("Earlier"));
    assert_eq!(pluck(&entries, "masked"), json!([true, true, null, null]));
}

#[tokio::test]
async fn it_lists_changes_with_their_counts() {
    let world = World::with_demo().await;
    let (admin, customer) = (&world.admin, world.user("customer", &[]).await);
    let since = onefold::chrono::Utc::now();
    admin.fill("genre", (0..29).map(|at| json!({"name": format!("Genre {at}")}))).await;
    let deleted = admin.delete("invoice", 1).await.unwrap();
    customer.create("ticket", json!({"subject": "Mine"})).await;
    // The entries of a run's steps lie among those of other changes.
    admin.create("genre", json!({"name": "Later"})).await;
    let first = "SELECT change_id FROM onefold_audit WHERE after LIKE '%Genre 0%'";
    world.sql(&format!("UPDATE onefold_audit SET change_id = ({first}) WHERE after LIKE '%Later%'")).await;

    let counts = [
        json!({"genre": {"create": 30}}),
        json!({"invoice": {"delete": 1}, "invoice_line": {"delete": 5}}),
        json!({"ticket": {"create": 1}}),
    ];
    for (newest_first, order) in [(false, [0, 1, 2]), (true, [0, 2, 1])] {
        let changes = admin
            .pages("get_audit", json!({"by_change": true, "since": since, "limit": 1, "newest_first": newest_first}))
            .await;
        assert_eq!(pluck(&changes, "counts"), json!(order.map(|at| &counts[at])));
    }
    let one =
        admin.get(&format!("audit?by_change=true&change_id={}", deleted["_change_id"].as_str().unwrap())).await.body;
    assert_has(&one["changes"], json!([{"actor": "admin@localhost", "operation": "delete_record", "is_agent": true}]));
    let own = customer.pages("get_audit", json!({"by_change": true, "since": since})).await;
    assert_eq!(pluck(&own, "counts"), json!([counts[0], counts[2]]));
}
