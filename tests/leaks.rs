//! What a caller may not read shows nowhere.

use crate::support::*;

#[tokio::test]
async fn a_customer_sees_their_own_tickets_and_nothing_internal() {
    let world = World::with_demo().await;
    let (customer, agent) = (world.user("customer", &[]).await, world.user("agent", &[]).await);
    agent.create("ticket", json!({"subject": "The agent's own"})).await;
    assert_eq!([customer.count("ticket").await, agent.count("ticket").await], [3, 4]);

    let everything =
        customer.ok("list_records", json!({"entity": "ticket", "expand": ["comments.author", "assignee"]})).await;
    assert_has(
        &everything["records"][0],
        json!({"assignee": null, "comments": [{"body": "Could you try the link again?", "author": null}]}),
    );
    let told = format!("{everything} {}", json!(customer.audit(json!({})).await));
    for hidden in ["internal_note", "mirror", "Third report", "agent@example.com", "The agent's own"] {
        assert!(!told.contains(hidden), "{hidden}");
    }

    let search = json!({"entity": "ticket", "search": "mirror", "count": true});
    assert_eq!(
        [
            customer.ok("list_records", search.clone()).await["total"].clone(),
            agent.ok("list_records", search).await["total"].clone()
        ],
        [0, 1]
    );
    assert_eq!(customer.column("ticket", "id", json!({"comments": {"some": {"internal": true}}})).await, json!([]));
    assert_eq!(
        customer.ok("aggregate_records", json!({"entity": "comment", "group_by": ["internal"]})).await["groups"],
        json!([{"internal": false, "count": 1}])
    );
    let ticket = everything["records"][0]["id"].clone();
    customer
        .refused(
            "create_record",
            json!({"entity": "comment", "data": {"ticket_id": ticket, "body": "b", "internal": true}}),
        )
        .await
        .is(403, "internal");
    customer.create("comment", json!({"ticket_id": ticket, "body": "b", "internal": false})).await;
}

#[tokio::test]
async fn a_hidden_name_is_refused_exactly_as_one_that_does_not_exist() {
    let world = World::with_demo().await;
    let (sales, visitor) = (world.user("sales", &["sales"]).await, world.user("visitor", &[]).await);
    let cases = [
        (&sales, "birth_date", "list_records", json!({"entity": "employee", "filter": {"NAME": {"is_null": true}}})),
        (&sales, "birth_date", "list_records", json!({"entity": "invoice", "sort": ["customer.support_rep.NAME"]})),
        (
            &sales,
            "birth_date",
            "list_records",
            json!({"entity": "employee", "filter": {"reports": {"some": {"NAME": null}}}}),
        ),
        (&sales, "birth_date", "get_record", json!({"entity": "customer", "id": 1, "fields": ["support_rep.NAME"]})),
        (
            &sales,
            "birth_date",
            "aggregate_records",
            json!({"entity": "customer", "group_by": ["support_rep.NAME:year"]}),
        ),
        (&sales, "birth_date", "aggregate_records", json!({"entity": "employee", "measures": {"m": "min(NAME)"}})),
        (&visitor, "invoice_lines", "list_records", json!({"entity": "album", "expand": ["tracks.NAME"]})),
        (&visitor, "invoice_lines", "list_records", json!({"entity": "track", "filter": {"NAME": {"some": {}}}})),
        (&visitor, "customer", "list_records", json!({"entity": "NAME"})),
        (&visitor, "customer", "get_entity_meta", json!({"entity": "NAME"})),
        (&visitor, "customer", "get_audit", json!({"entity": "NAME"})),
    ];
    for (api, hidden, tool, arguments) in cases {
        // The same name with a letter more does not exist, and gets the same spelling hints.
        let mut answers = Vec::new();
        for name in [hidden.to_owned(), format!("{hidden}x")] {
            let arguments = onefold::serde_json::from_str(&arguments.to_string().replace("NAME", &name)).unwrap();
            answers.push(api.refused(tool, arguments).await.0.to_string().replace(&name, "NAME"));
        }
        assert_eq!(answers[0], answers[1], "{arguments}");
        assert!(!answers[1].contains(hidden), "{}", answers[1]);
    }
}

#[tokio::test]
async fn descriptions_name_only_what_the_caller_may_use() {
    let world = World::with_demo().await;
    let sales = world.user("sales", &["sales"]).await;
    let told = [
        sales.ok("list_entities", json!({})).await,
        sales.ok("list_services", json!({})).await,
        sales.ok("get_entity_meta", json!({"entity": "employee"})).await,
        sales.ok("describe_api", json!({"operation_id": "employee.get"})).await,
        sales.get("openapi.json").await.body,
        json!(sales.tools().await.iter().map(|tool| &tool["name"]).collect::<Vec<_>>()),
    ];
    let told = json!(told).to_string();
    assert!(told.contains("hire_date") && told.contains("place_order"));
    for hidden in ["birth_date", "ticket", "ledger", "\"movement\"", "flatten_prices", "invite_member", "artist.create"]
    {
        assert!(!told.contains(hidden), "{hidden}");
    }
    assert_has(
        &sales.ok("get_entity_meta", json!({"entity": "customer"})).await,
        json!({"actions": ["read", "update"]}),
    );
    assert!(!world.anonymous().get("openapi.json").await.body.to_string().contains("employee"));
}

#[tokio::test]
async fn a_secret_is_written_and_never_shown() {
    let world = World::with_demo().await;
    let (owner, admin) = (world.user("owner", &[]).await, &world.admin);
    let data = json!({"name": "Pager", "url": "https://example.com/", "api_key": "hunter2"});
    let preview = owner.ok("create_record", json!({"entity": "integration", "data": data, "dry_run": true})).await;
    let created =
        owner.ok("create_record", json!({"entity": "integration", "data": data, "idempotency_key": "k"})).await;
    let id = created["id"].clone();
    let changed = owner.update("integration", id.clone(), json!({"api_key": "hunter3"})).await.unwrap();
    let too_long =
        owner.update("integration", id.clone(), json!({"api_key": "hunter4".repeat(999)})).await.unwrap_err();
    let audits = [
        owner.audit(json!({"entity": "integration", "id": id})).await,
        admin.audit(json!({"entity": "integration", "id": id})).await,
    ];
    assert_eq!(pluck(&audits[0], "action"), json!(["create"]), "an entry with no visible difference is left out");
    assert_has(&audits[1][1], json!({"before": {}, "after": {}, "secrets": ["api_key"]}));
    assert!(
        !json!([preview, created, changed, too_long.0, audits, admin.read("integration", id.clone()).await])
            .to_string()
            .contains("hunter")
    );
    admin
        .refused("list_records", json!({"entity": "integration", "filter": {"api_key": {"starts_with": "h"}}}))
        .await
        .is(422, "Unknown");

    let stored = async |cx: &onefold::Cx| {
        use onefold::sea_orm::{ConnectionTrait, Statement};
        let db = cx.transaction()?;
        let sql = "SELECT 1 FROM onefold_audit WHERE after LIKE '%hunter%' UNION ALL SELECT 1 FROM onefold_idempotency WHERE answer LIKE '%hunter%'";
        assert_eq!(db.query_all_raw(Statement::from_string(db.get_database_backend(), sql)).await?.len(), 0);
        let id = id.as_str().unwrap().parse()?;
        assert_eq!(cx.get::<onefold_app::helpdesk::Integration>(id).await?.api_key, None);
        cx.elevated().get::<onefold_app::helpdesk::Integration>(id).await
    };
    let integration = world.app.admin().transact(stored).await.unwrap();
    assert_eq!(integration.api_key.as_ref().unwrap().expose(), "hunter3");
    assert!(!format!("{integration:?} {}", json!(integration)).contains("hunter"));
}

#[tokio::test]
async fn hidden_records_stay_out_of_counts_previews_and_conflicts() {
    let world = World::new().await;
    let tenant = world.tenant("Office").await;
    let (owner, agent) = (world.member(&tenant, "owner", "owner").await, world.member(&tenant, "agent", "agent").await);
    let project = owner.create("project", json!({"name": "Apollo"})).await["id"].clone();
    let membership =
        owner.create("project_member", json!({"project_id": project, "user_id": agent.id})).await["id"].clone();
    agent
        .fill(
            "task",
            [
                json!({"project_id": project, "title": "open"}),
                json!({"project_id": project, "title": "diary", "private": true}),
            ],
        )
        .await;
    owner.delete("project_member", membership).await.unwrap();

    let asked = owner
        .refused("delete_record", json!({"entity": "project", "id": project}))
        .await
        .is(422, "1 task record (1 \"open\")");
    let preview = owner.ok("delete_record", json!({"entity": "project", "id": project, "dry_run": true})).await;
    assert!(!json!([asked.0, preview]).to_string().contains("diary"));
    assert_eq!(owner.delete("project", project).await.unwrap()["deleted"], 2);
    assert_eq!(world.admin.count("task").await, 0);
}
