//! What could be written stays usable, and a request that would take too much memory is refused.

use onefold::serde_json::Value as Json;

use crate::support::*;

fn large(seed: usize, bytes: usize) -> String {
    format!("{seed}{}", "x".repeat(bytes))
}

async fn succeeds(api: &Api, line: &str, body: Json) -> Json {
    let answer = api.rest(line, body).await;
    assert!(answer.status < 300, "{line}: {}", answer.body);
    answer.body
}

#[tokio::test]
async fn a_record_with_many_large_children_can_be_deleted_brought_back_and_purged() {
    let World { app: _app, admin } = World::new().await;
    admin.create("specimen", specimen(json!({}))).await;
    for at in 0..17 {
        let child = specimen(json!({"parent_id": 1, "note": large(at, 4_000_000)}));
        succeeds(&admin, "POST entities/specimen", child).await;
    }
    let whole = async || admin.get("entities/specimen/18").await.body["note"] == large(16, 4_000_000);
    assert_eq!(admin.delete("specimen", 1).await.unwrap()["deleted"], 18);
    admin.restore("specimen", 1).await.unwrap();
    assert!(whole().await);
    admin.undo(&[&admin.delete("specimen", 1).await.unwrap()]).await.unwrap();
    assert!(whole().await);
    admin.ok("delete_record", json!({"entity": "specimen", "id": 1, "purge": true, "confirm": true})).await;
    assert_eq!(admin.get("entities/specimen?deleted=include").await.body["records"], json!([]));
}

#[tokio::test]
async fn a_change_can_be_undone_after_a_long_history_of_large_values() {
    let World { app: _app, admin } = World::new().await;
    admin.create("specimen", specimen(json!({}))).await;
    let edit = admin.update("specimen", 1, json!({"text": "edited"})).await.unwrap();
    for at in 0..36 {
        succeeds(&admin, "PATCH entities/specimen/1", json!({"note": large(at, 1_000_000)})).await;
    }
    admin.update("specimen", 1, json!({"note": null})).await.unwrap();
    admin.undo(&[&edit]).await.unwrap();
    assert_eq!(admin.column("specimen", "text", json!({})).await, json!(["plain"]));
}

#[tokio::test]
async fn an_update_of_many_large_values_can_be_undone() {
    let World { app: _app, admin } = World::new().await;
    for part in 0..10 {
        admin.fill("specimen", (0..19).map(|at| specimen(json!({"note": large(part * 19 + at, 200_000)})))).await;
    }
    let all = json!({"action": "update", "entity": "specimen", "filter": {"count": 0}, "data": {"note": large(999, 200_000)}});
    admin.undo(&[&admin.ok("apply_changes", json!({"steps": [all], "confirm": true})).await]).await.unwrap();
    assert!(admin.get("entities/specimen/190").await.body["note"] == large(189, 200_000));
    assert_eq!(admin.column("specimen", "id", json!({"note": {"starts_with": "999"}})).await, json!([]));
}

#[tokio::test]
async fn an_audit_entry_of_any_size_lets_the_pages_and_the_events_go_on() {
    use crate::fixtures::lab::{NewSpecimen, SpecimenPatch};

    let world = World::new().await;
    let mut events = world.admin.request("GET events").send().await.unwrap();
    events.chunk().await.unwrap();
    let write = async |cx: &onefold::Cx| {
        cx.create(NewSpecimen { note: Some(large(1, 34 << 20)), ..NewSpecimen::new("huge", false, 0) }).await?;
        cx.update(1, SpecimenPatch { note: Some(Some(large(2, 34 << 20))), ..Default::default() }).await.map(drop)
    };
    world.app.admin().transact(write).await.unwrap();
    world.admin.create("specimen", specimen(json!({"text": "afterwards"}))).await;

    let entries = json!([{"truncated": true}, {"truncated": true}, {"after": {"text": "afterwards"}}]);
    assert_has(&world.admin.get("audit?entity=specimen").await.body["entries"], entries);
    let mut told = String::new();
    while !told.contains("afterwards") {
        told += str::from_utf8(&events.chunk().await.unwrap().unwrap()).unwrap();
    }
}

#[tokio::test]
async fn a_request_that_multiplies_a_large_value_is_answered_or_refused() {
    let World { app: _app, admin } = World::new().await;
    succeeds(&admin, "POST entities/specimen", specimen(json!({"note": large(0, 1_100_000)}))).await;
    admin.fill("specimen", (0..100).map(|_| specimen(json!({"parent_id": 1})))).await;
    let sorted = admin.get("entities/specimen?sort=parent.note&fields=id&limit=100").await.body;
    assert_eq!(items(&sorted["records"]).len(), 100);
    let grouped = json!({"group_by": ["id", "parent.note"], "limit": 100});
    Refusal(admin.rest("POST entities/specimen/-/aggregate", grouped).await.body).is(422, "64 MiB");
    Refusal(admin.get("entities/specimen/-/export?fields=note,note").await.body).is(422, "twice");
    let filter = json!({"filter": {"id": {"in": vec![0; 1_900_000]}}});
    Refusal(admin.rest("POST entities/specimen/-/aggregate", filter).await.body).is(413, "250000 values");
}
