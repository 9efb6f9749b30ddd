//! `apply_changes`.

use onefold::serde_json::Value as Json;

use crate::support::*;

#[tokio::test]
async fn one_call_creates_an_artist_an_album_and_ten_tracks_or_nothing() {
    let World { app: _app, admin } = World::new().await;
    admin.create("media_type", json!({"name": "FLAC"})).await;
    let track = |n: i32| {
        let data = json!({"name": format!("Part {n}"), "album_id": {"from_step": "b.album_id"}, "media_type_id": 1, "milliseconds": n, "unit_price": "0.99"});
        json!({"action": "create", "entity": "track", "data": data})
    };
    let mut steps = vec![
        json!({"action": "create", "entity": "artist", "data": {"name": "Nova"}, "as": "a"}),
        json!({"action": "create", "entity": "album", "data": {"title": {"from_step": "a.name"}, "artist_id": {"from_step": "a.artist_id"}}, "as": "b"}),
    ];
    steps.extend((1..10).chain([-1]).map(track));
    let entries = admin.audit(json!({})).await;
    let refusal = admin
        .refused("apply_changes", json!({"steps": steps}))
        .await
        .is(422, "Step 12 (steps[11], create track): milliseconds");
    assert_eq!(refusal.fields(), ["steps[11].milliseconds"]);
    assert_eq!([admin.count("artist").await, admin.count("album").await, admin.count("track").await], [0, 0, 0]);
    assert_eq!(admin.audit(json!({})).await, entries);

    steps[11] = track(10);
    let applied = admin.ok("apply_changes", json!({"steps": steps})).await;
    assert_eq!(
        admin.column("track", "milliseconds", json!({"album.title": "Nova", "album.artist.name": "Nova"})).await,
        json!([1, 2, 3, 4, 5, 6, 7, 8, 9, 10])
    );
    assert_eq!(
        (items(&applied["results"]).len(), admin.audit(json!({"change_id": applied["_change_id"]})).await.len()),
        (12, 12)
    );
}

#[tokio::test]
async fn upserts_filters_calls_and_references_to_earlier_steps() {
    let World { app: _app, admin } = World::with_demo().await;
    let upsert = |email: &str| json!({"action": "upsert", "entity": "customer", "data": {"email": email, "first_name": "New", "last_name": "Name"}});
    let mut steps = json!([
        upsert("NORTH@example.com"),
        upsert("west@example.com"),
        {"action": "update", "entity": "track", "filter": {"genre.name": "Jazz"}, "expect": 3, "data": {"unit_price": {"multiply": 2}}},
        {"action": "call", "operation": "place_order", "as": "order", "arguments": {"customer_id": {"from_step": "c.customer_id"}, "lines": [{"track_id": 9}]}},
        {"action": "update", "entity": "invoice", "id": {"from_step": "order.invoice_id"}, "data": {"billing_city": "Lima"}},
        {"action": "create", "entity": "specimen", "data": specimen(json!({"extra": {"from_step": "order.total"}, "price": {"from_step": "order.total"}}))},
    ]);
    steps[1]["as"] = "c".into();
    admin.refused("apply_changes", json!({"steps": steps})).await.is(422, "update 3 track records");
    let results = json!([
        {"customer_id": 1, "version": 2}, {"customer_id": 4}, {"updated": 3}, {"total": "1.98"}, {"customer_id": 4, "billing_city": "Lima"},
        {"extra": {"from_step": "order.total"}, "price": "1.98"},
    ]);
    assert_has(&admin.ok("apply_changes", json!({"steps": steps, "confirm": true})).await["results"], results);
}

#[tokio::test]
async fn a_step_that_is_unclear_is_refused() {
    let World { app: _app, admin } = World::with_demo().await;
    let cases: [(Json, u64, &str); 10] = [
        (
            json!({"action": "update", "entity": "track", "filter": {"bytes": 7}, "transition": "nope"}),
            422,
            "Unknown transition",
        ),
        (
            json!({"action": "update", "entity": "track", "filter": {}, "data": {"bytes": 1}}),
            422,
            "Selects every record",
        ),
        (
            json!({"action": "delete", "entity": "track", "id": 6, "filter": {"bytes": null}}),
            422,
            "id: Does not belong",
        ),
        (
            json!({"action": "update", "entity": "track", "filter": {"bytes": 7}, "data": {"byts": 1}}),
            422,
            "Did you mean `bytes`?",
        ),
        (
            json!({"action": "update", "entity": "track", "filter": {"bytes": null}, "expect": 1, "data": {"bytes": 1}}),
            409,
            "but 9 match",
        ),
        (json!({"action": "update", "entity": "track", "data": {"bytes": 1}}), 422, "id: Is required"),
        (json!({"action": "upsert", "entity": "customer", "data": {"city": "Oslo"}}), 422, "customer_id, or email"),
        (
            json!({"action": "create", "entity": "artist", "data": {"name": {"from_step": "later.name"}}}),
            422,
            "Unknown earlier step",
        ),
        (json!({"action": "call", "operation": "apply_changes"}), 422, "Unknown operation"),
        (
            json!({"action": "call", "operation": "buy", "arguments": {"product_ids": [], "dry_run": true}}),
            422,
            "the whole batch",
        ),
    ];
    for (step, status, saying) in cases {
        admin
            .refused("apply_changes", json!({"steps": [step], "confirm": true}))
            .await
            .is(status, saying)
            .is(status, "Step 1");
    }
}

#[tokio::test]
async fn each_step_is_checked_against_the_callers_rules() {
    let world = World::with_demo().await;
    let sales = world.user("sales", &["sales"]).await;
    world.admin.update("customer", 3, json!({"support_rep_id": null})).await.unwrap();
    let everyone =
        json!({"action": "update", "entity": "customer", "filter": {"city": null}, "data": {"city": "Oslo"}});
    let forbidden = json!({"action": "update", "entity": "track", "id": 1, "data": {"unit_price": 0}});
    sales.refused("apply_changes", json!({"steps": [everyone, forbidden], "confirm": true})).await.is(403, "Step 2");
    assert_eq!(
        sales.ok("apply_changes", json!({"steps": [everyone], "confirm": true})).await["results"],
        json!([{"updated": 2}])
    );
    assert_eq!(world.admin.column("customer", "city", json!({})).await, json!(["Oslo", "Oslo", null]));
}

#[tokio::test]
async fn a_batch_can_found_a_tenant_and_an_upsert_stays_in_it() {
    let world = World::with_demo().await;
    let upsert = json!({"action": "upsert", "entity": "integration", "data": {"name": "Team chat", "url": "https://example.org/"}});
    world.admin.refused("apply_changes", json!({"steps": [upsert]})).await.is(422, "tenant_id: Is required");
    let steps = json!([{"action": "call", "operation": "create_tenant", "arguments": {"name": "Mine"}}, upsert]);
    for founder in [&world.user("founder", &[]).await, &world.admin] {
        let preview = founder.ok("apply_changes", json!({"steps": steps, "dry_run": true})).await;
        assert_eq!(pluck(&items(&preview["changes"]), "entity"), json!(["tenant", "membership", "integration"]));
        founder.ok("apply_changes", json!({"steps": steps})).await;
    }
    assert_eq!(world.admin.column("integration", "version", json!({})).await, json!([1, 1, 1]));
}
