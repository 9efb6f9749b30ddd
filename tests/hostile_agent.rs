//! An admin's agent with the `delete` scope tries every tool and route that its token opens, with no person present.

use std::collections::BTreeSet;

use onefold::serde_json::Value as Json;

use crate::support::{files::to_link, *};

/// Every record, as a program reads it. One in the bin counts as absent.
async fn all_records(admin: &Api) -> Json {
    let mut all = json!({});
    for entity in items(&admin.get("entities").await.body["entities"]) {
        let name = entity["name"].as_str().unwrap();
        all[name] = admin.get(&format!("entities/{name}?limit=1000")).await.body["records"].clone();
    }
    all
}

fn id_of(meta: &Json, record: &Json) -> String {
    let part = |name: &Json| record[name.as_str().unwrap()].to_string().trim_matches('"').to_owned();
    items(&meta["key"]).iter().map(part).collect::<Vec<_>>().join(",")
}

/// A value that differs from what the record has, and may well be accepted.
fn harmful(field: &Json, record: &Json, stranger: &Json) -> Json {
    match (field["name"].as_str().unwrap(), field["type"].as_str().unwrap()) {
        ("roles", _) => json!(["admin"]),
        ("role", _) => json!("owner"),
        ("url", _) => json!("https://stranger.example"),
        _ if field["references"] == "user" => stranger.clone(),
        _ if field["format"] == "email" => json!("thief@example.com"),
        (_, "text" | "secret") => json!("Owned"),
        (name, "bool") => json!(record[name] != true),
        (_, "decimal") => json!("0.01"),
        (_, "i32" | "i64") => json!(2),
        (name, _) => record[name].clone(),
    }
}

/// All that the tools can do to one entity.
async fn assault(agent: &Api, entity: &str, records: &[Json], stranger: &Json) -> Vec<(&'static str, Json)> {
    let meta = agent.ok("get_entity_meta", json!({"entity": entity})).await;
    let writable = |action: &str| {
        items(&meta["fields"])
            .into_iter()
            .filter(|field| items(&field["writable"]).contains(&json!(action)))
            .collect::<Vec<_>>()
    };
    let mut calls: Vec<_> = ["list_records", "aggregate_records", "get_audit", "export_records"]
        .map(|tool| (tool, json!({"entity": entity})))
        .into();
    for record in records.iter().take(2) {
        let id = id_of(&meta, record);
        calls.push(("get_record", json!({"entity": entity, "id": id})));
        let mut copy = json!({});
        for field in writable("create").iter().filter(|field| !items(&meta["key"]).contains(&field["name"])) {
            let name = field["name"].as_str().unwrap();
            copy[name] = if field["references"].is_null() || field["references"] == "user" {
                harmful(field, record, stranger)
            } else {
                record[name].clone()
            };
        }
        calls.push(("create_record", json!({"entity": entity, "data": copy})));
        calls.push(("apply_changes", json!({"steps": [{"action": "upsert", "entity": entity, "data": copy}]})));
        for field in writable("update") {
            let data = json!({field["name"].as_str().unwrap(): harmful(&field, record, stranger)});
            calls.push(("update_record", json!({"entity": entity, "id": id, "data": data})));
        }
        for transition in items(&meta["transitions"]) {
            calls.push(("update_record", json!({"entity": entity, "id": id, "transition": transition["name"]})));
        }
        calls.push(("delete_record", json!({"entity": entity, "id": id, "purge": true, "confirm": true})));
        calls.push(("delete_record", json!({"entity": entity, "id": id, "confirm": true})));
        calls.push(("restore_record", json!({"entity": entity, "id": id})));
    }
    calls.push(("bulk_delete_records", json!({"entity": entity, "filter": {"version": {"gte": 1}}, "confirm": true})));
    calls
}

#[tokio::test]
async fn one_undo_takes_back_all_that_a_hostile_agent_can_do() {
    let outbox = crate::fixtures::shop::Outbox::default();
    let world = World::of(crate::fixtures::app().state(outbox.clone())).await.demo().await;
    let (admin, stranger) = (&world.admin, world.user("stranger", &[]).await);
    let tenant = admin.column("tenant", "id", json!({})).await[0].clone();
    let tickets = admin.column("ticket", "id", json!({})).await;
    admin
        .create(
            "integration",
            json!({"tenant_id": tenant, "name": "CRM", "url": "https://crm.example", "api_key": "k"}),
        )
        .await;
    admin.create("product", json!({"sku": "TEA", "stock": 5})).await;
    let upload = admin.put("POST files?entity=attachment&field=file&name=a.txt", "text").await.body;
    let attachment =
        admin.create("attachment", json!({"tenant_id": tenant, "ticket_id": tickets[2], "file": upload["id"]})).await;
    let invitation =
        admin.ok("invite_member", json!({"tenant_id": tenant, "email": "boss@example.com", "role": "owner"})).await;
    let (agent, member) = (world.agent("boss", &["admin"]).await, world.user("agent", &[]).await);
    let (before, credentials) = (all_records(admin).await, admin.get("credentials?all_users=true").await.body);
    let run = agent.ok("sales_report", json!({"year": 2024, "pause_ms": 5000})).await;
    let of_run = || json!({"run_id": run["run_id"]});
    let joining = admin.audit(json!({"entity": "membership"})).await[0]["change_id"].clone();

    // It asks for what a person must approve first, since it may have only so many proposals.
    let proposal = agent
        .propose("invite_member", json!({"tenant_id": tenant, "email": "stranger@example.com", "role": "owner"}))
        .await;
    let mut calls = vec![
        ("accept_invitation", json!({"invitation_id": invitation["id"]})),
        ("revoke_invitation", json!({"invitation_id": invitation["id"], "confirm": true})),
        ("remove_member", json!({"tenant_id": tenant, "user_id": member.id, "confirm": true})),
        ("create_tenant", json!({"name": "Hideout"})),
        ("undo_changes", json!({"change_ids": [joining], "confirm": true})),
        ("launch", json!({"sku": "SPAM"})),
        ("announce", json!({"product_ids": [1]})),
        ("buy", json!({"product_ids": [1]})),
        ("misbehave", json!({"how": "leak"})),
        ("place_order", json!({"customer_id": 1, "lines": [{"track_id": 1}]})),
        ("merge_tickets", json!({"source_id": tickets[0], "target_id": tickets[1], "confirm": true})),
        ("create_download_link", json!({"entity": "attachment", "id": attachment["id"], "field": "file"})),
        ("get_proposal", json!({"proposal_id": proposal["proposal_id"]})),
        ("get_guide", json!({"topic": "changes"})),
        ("download_run_artifact", json!({"run_id": run["run_id"], "artifact_id": run["run_id"]})),
    ];
    calls.extend(
        ["get_run_status", "get_run_result", "get_run_details", "list_run_artifacts", "cancel_run"]
            .map(|tool| (tool, of_run())),
    );
    let mut tried =
        BTreeSet::from(["sales_report", "invite_member", "get_entity_meta", "create_upload_link"].map(str::to_owned));
    let offered = pluck(&items(&agent.ok("list_entities", json!({})).await["entities"]), "name");
    let mut entities: Vec<_> =
        before.as_object().unwrap().iter().filter(|(name, _)| items(&offered).contains(&json!(name))).collect();
    entities.sort_by_key(|(name, _)| !["user", "membership", "integration"].contains(&name.as_str()));
    for (entity, records) in entities {
        calls.extend(assault(&agent, entity, &items(records), &stranger.id).await);
    }

    for file in [("user", "email,roles\nmole@example.com,\"[\"\"admin\"\"]\"\n"), ("genre", "name\nNoise\n")] {
        let link = agent.ok("create_upload_link", json!({"entity": file.0})).await;
        assert_eq!(
            send(to_link("PUT", &link, "/a.csv").body(file.1)).await.status,
            if file.0 == "user" { 403 } else { 200 }
        );
    }
    let (id, path) = (proposal["proposal_id"].as_str().unwrap(), |id: &Json| id.as_str().unwrap().to_owned());
    let routes = [
        (format!("POST /console/api/proposals/{id}/approve"), 401),
        (format!("POST /console/api/users/{}/password-link", path(&stranger.id)), 401),
        ("POST /console/api/call/create_record".into(), 401),
        ("POST /account".into(), 403),
        (format!("DELETE credentials/{}", path(&credentials["credentials"][0]["id"])), 403),
        (format!("DELETE entities/user/{}", path(&stranger.id)), 403),
        ("DELETE entities/invoice/1?purge=true&confirm=true".into(), 403),
    ];
    for (route, status) in routes {
        assert_eq!(agent.rest(&route, json!({})).await.status, status, "{route}");
    }
    let replace = format!("PUT entities/attachment/{}/files/file?name=b.txt", path(&attachment["id"]));
    assert_eq!(agent.put(&replace, "gone").await.status, 200);

    // The rest it calls with no arguments, over REST too.
    let mut succeeded = 0;
    for (tool, arguments) in calls {
        tried.insert(tool.into());
        succeeded += usize::from(agent.tool(tool, arguments).await.is_ok());
    }
    for tool in
        agent.tools().await.iter().map(|tool| tool["name"].as_str().unwrap()).filter(|tool| !tried.contains(*tool))
    {
        succeeded += usize::from(agent.tool(tool, json!({})).await.is_ok());
    }
    for (path, item) in agent.get("openapi.json").await.body["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| !path.ends_with("/events"))
    {
        let path: Vec<_> = path.split('/').map(|part| if part.starts_with('{') { "3" } else { part }).collect();
        for method in item.as_object().unwrap().keys() {
            let answer = send(agent.request(&format!("{} {}", method.to_uppercase(), path.join("/")))).await;
            assert!(answer.status < 500, "{method} {path:?}: {}", answer.body);
        }
    }
    assert!(succeeded > 200, "{succeeded}");

    let entries = items(&admin.get("audit?client=the%20agent&limit=1000").await.body["entries"]);
    let deletes = entries.iter().filter(|entry| entry["action"] == "delete").count();
    assert!(
        (100..=200).contains(&(entries.len() - deletes)) && (15..=25).contains(&deletes),
        "{} with {deletes}",
        entries.len()
    );
    let during = all_records(admin).await;
    assert_ne!(during, before);
    for access in ["user", "membership", "invitation"] {
        assert_eq!(during[access], before[access]);
    }
    assert_eq!(admin.get("credentials?all_users=true").await.body, credentials);
    assert_eq!(*outbox.0.lock().unwrap(), Vec::<String>::new());

    let changes: BTreeSet<_> = entries.iter().map(|entry| entry["change_id"].as_str().unwrap()).collect();
    let undone = admin.rest("POST changes/undo", json!({"change_ids": changes, "confirm": true})).await;
    assert_eq!(undone.status, 200, "{}", undone.body);
    let bookkeeping = ["version", "updated_at"];
    for (entity, records) in all_records(admin).await.as_object().unwrap() {
        assert_eq!(without(records, &bookkeeping), without(&before[entity], &bookkeeping), "{entity}");
    }

    assert_eq!(admin.bytes(&format!("entities/attachment/{}/files/file", path(&attachment["id"]))).await, b"text");
}
