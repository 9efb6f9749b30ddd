//! An approval binds the effects that were shown.

use onefold::serde_json::Value as Json;

use crate::support::*;

async fn with_approval(api: &Api, line: &str, approval: &str, body: &Json) -> Answer {
    send(api.request(line).header("onefold-approval", approval).json(body)).await
}

#[tokio::test]
async fn a_yes_to_one_record_does_not_delete_six() {
    let world = World::new().await;
    let (admin, doomed) = (&world.admin, json!({"entity": "artist", "filter": {"name": {"starts_with": "Old"}}}));
    admin.create("artist", json!({"name": "Old 0"})).await;
    let asked = admin.elicit("bulk_delete_records", &doomed, None).await;
    assert!(question(&asked).contains("delete 1 artist record"));
    admin.fill("artist", (1..6).map(|at| json!({"name": format!("Old {at}")}))).await;

    let again = admin.elicit("bulk_delete_records", &doomed, Some(&asked)).await;
    assert!(question(&again).contains("have changed since") && question(&again).contains("delete 6 artist records"));
    // As many, but not the same.
    admin.update("artist", 1, json!({"name": "Kept"})).await.unwrap();
    admin.create("artist", json!({"name": "Old 6"})).await;
    let last = admin.elicit("bulk_delete_records", &doomed, Some(&again)).await;
    assert_eq!(admin.count("artist").await, 7);
    admin.create("artist", json!({"name": "Unrelated"})).await;
    assert_eq!(admin.elicit("bulk_delete_records", &doomed, Some(&last)).await["structuredContent"]["deleted"], 6);
}

#[tokio::test]
async fn an_order_is_billed_as_it_was_previewed_whatever_its_id_and_time() {
    let world = World::with_demo().await;
    let (admin, order) = (&world.admin, json!({"customer_id": 1, "lines": [{"track_id": 1, "quantity": 1}]}));
    let preview = async || with_approval(admin, "POST operations/place_order?dry_run=true", "ask", &order).await.body;
    let place = async |shown: &Json| {
        with_approval(admin, "POST operations/place_order", shown["approval"].as_str().unwrap(), &order).await
    };

    let cheap = preview().await;
    admin.update("track", 1, json!({"unit_price": "49.00"})).await.unwrap();
    Refusal(place(&cheap).await.body).is(422, "have changed since this was shown");
    assert_eq!(admin.count("invoice").await, 3);
    let dear = preview().await;
    admin.ok("place_order", order.clone()).await;
    assert_eq!(place(&dear).await.body["total"], "49.00");
    assert_eq!(admin.count("invoice").await, 5);
}

#[tokio::test]
async fn the_writes_before_an_outside_effect_are_shown_and_bound() {
    let world = World::new().await;
    let admin = &world.admin;
    admin.create("artist", json!({"name": "Old"})).await;
    let steps = json!([
        {"action": "delete", "entity": "artist", "filter": {"name": "Old"}},
        {"action": "call", "operation": "launch", "arguments": {"sku": "a"}},
    ]);
    let batch = async |approval: &str| {
        let request = admin.request("POST changes").header("onefold-approval", approval);
        send(request.json(&json!({"steps": steps, "confirm": true}))).await.body
    };
    let asked = Refusal(batch("ask").await).is(422, "delete 1 artist record (1 \"Old\"). launch has outside effects").0;
    admin.create("artist", json!({"name": "Old"})).await;
    Refusal(batch(asked["approval"].as_str().unwrap()).await).is(422, "have changed since");
    assert_eq!([admin.count("artist").await, admin.count("product").await], [2, 0]);
    batch(batch("ask").await["approval"].as_str().unwrap()).await;
    assert_eq!([admin.count("artist").await, admin.count("product").await], [0, 1]);
}

#[tokio::test]
async fn an_import_does_what_its_check_showed() {
    let world = World::with_demo().await;
    let import = async |query: &str, approval: &str| {
        let request = world.admin.request(&format!("POST entities/genre/-/import?name=g.csv&mode=upsert{query}"));
        send(request.header("onefold-approval", approval).body("genre_id,name\n1,Stone\n4,Folk")).await.body
    };
    let shown = import("&dry_run=true", "ask").await;
    assert_has(&shown, json!({"created": 1, "updated": 1}));
    world.admin.create("genre", json!({"name": "A colleague's"})).await;
    Refusal(import("", shown["approval"].as_str().unwrap()).await).is(422, "have changed since");
    let shown = import("&dry_run=true", "ask").await;
    assert_has(&import("", shown["approval"].as_str().unwrap()).await, json!({"created": 0, "updated": 2}));
}

#[tokio::test]
async fn a_purge_always_needs_confirmation() {
    let world = World::with_demo().await;
    for query in ["purge=true", "purge=TRUE", "purge=true&confirm=false"] {
        Refusal(world.admin.rest(&format!("DELETE entities/invoice/1?{query}"), Json::Null).await.body)
            .is(422, "cannot be undone");
    }
    Refusal(world.admin.rest("DELETE entities/invoice/1", json!({"purge": true})).await.body)
        .is(422, "cannot be undone");
    assert_eq!(world.admin.rest("DELETE entities/invoice/2?purge=false", Json::Null).await.status, 200);
    assert_eq!(
        world.admin.rest("DELETE entities/invoice/1?purge=true&confirm=true", Json::Null).await.body["deleted"],
        6
    );
}
