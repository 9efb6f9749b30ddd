//! Dry runs, confirmation and idempotency keys.

use crate::support::*;

#[tokio::test]
async fn a_dry_run_shows_the_differences_and_uses_up_nothing() {
    let World { app: _app, admin } = World::with_demo().await;
    let preview = admin
        .ok(
            "update_record",
            json!({"entity": "track", "id": 1, "data": {"bytes": 5, "name": "Updraft"}, "dry_run": true}),
        )
        .await;
    let change =
        json!({"entity": "track", "id": "1", "action": "update", "before": {"bytes": null}, "after": {"bytes": 5}});
    assert_eq!(preview, json!({"dry_run": true, "changes": [change]}));

    let answer = admin.rest("POST entities/artist?dry_run=true", json!({"name": "A"})).await;
    assert_eq!((answer.status, &answer.body["changes"][0]["id"]), (200, &json!("4")));
    assert_eq!(admin.create("artist", json!({"name": "A"})).await["artist_id"], 4);
    admin.refused("delete_record", json!({"entity": "artist", "id": 1, "dry_run": true})).await.is(409, "still refer");
}

#[tokio::test]
async fn a_destructive_call_without_confirm_says_what_it_would_remove() {
    let World { app: _app, admin } = World::with_demo().await;
    for confirm in [json!(null), json!(false)] {
        let refusal = admin.refused("delete_record", json!({"entity": "invoice", "id": 3, "confirm": confirm})).await;
        assert_eq!(refusal.0["code"], "confirmation_required");
        refusal.is(
            422,
            "This would delete 1 invoice record (3); delete 2 invoice_line records (9, 10). Nothing has changed yet.",
        );
    }
    assert_eq!(admin.count("invoice_line").await, 10);
    admin
        .refused("create_record", json!({"entity": "artist", "data": {"name": "A"}, "confirm": true}))
        .await
        .is(422, "Unknown argument `confirm`");
}

#[tokio::test]
async fn a_key_belongs_to_one_caller_one_operation_and_one_set_of_arguments() {
    let world = World::new().await;
    let (clerk, admin) = (world.user("clerk", &["clerk"]).await, &world.admin);
    let post = |api: &Api, data| send(api.request("POST entities/product").header("idempotency-key", "k").json(&data));
    assert_eq!(post(&clerk, json!({"stock": 1})).await.status, 422, "a failure does not use the key up");
    let first = post(&clerk, json!({"sku": "a", "stock": 1})).await;
    let again = post(&clerk, json!({"stock": 1, "sku": "a"})).await;
    assert_eq!((again.status, &again.body), (201, &first.body));
    assert_eq!(
        clerk
            .ok("create_record", json!({"entity": "product", "data": {"sku": "a", "stock": 1}, "idempotency_key": "k"}))
            .await,
        first.body
    );
    Refusal(post(&clerk, json!({"sku": "b"})).await.body).is(422, "other arguments");

    assert_eq!(post(admin, json!({"sku": "b"})).await.status, 201);
    clerk
        .ok(
            "update_record",
            json!({"entity": "product", "id": 1, "data": {"stock": {"add": 1}}, "idempotency_key": "k"}),
        )
        .await;
    assert_eq!(admin.column("product", "stock", json!({})).await, json!([2, 0]));
}

#[tokio::test]
async fn a_replay_is_authorised_again_and_a_key_lapses() {
    let world = World::with_demo().await;
    let sales = world.user("sales", &["sales"]).await;
    let order = json!({"customer_id": 1, "lines": [{"track_id": 1}], "idempotency_key": "k"});
    let first = sales.ok("place_order", order.clone()).await;
    world.admin.update("customer", 1, json!({"support_rep_id": null})).await.unwrap();
    sales.refused("place_order", order.clone()).await.is(403, "no longer see");
    world.admin.update("customer", 1, json!({"support_rep_id": 1})).await.unwrap();

    for (hours, invoice_id) in [(23, &first["invoice_id"]), (25, &json!(5))] {
        let age = async |cx: &onefold::Cx| {
            let sql = format!(
                "UPDATE onefold_idempotency SET created_at = '{}'",
                (cx.now() - onefold::chrono::TimeDelta::hours(hours)).to_rfc3339()
            );
            Ok(onefold::sea_orm::ConnectionTrait::execute_unprepared(cx.transaction()?, &sql).await?)
        };
        world.app.admin().transact(age).await.unwrap();
        assert_eq!(sales.ok("place_order", order.clone()).await["invoice_id"], *invoice_id);
    }
}

#[tokio::test]
async fn a_replay_is_refused_outside_the_tenant_even_once_the_row_is_gone() {
    let world = World::new().await;
    let (left, kept) = (world.tenant("Left").await, world.tenant("Kept").await);
    world.member(&kept, "owner", "owner").await;
    let owner = world.member(&left, "owner", "owner").await;
    world.member(&left, "heir", "owner").await;
    let create = json!({"entity": "integration", "data": {"name": "n", "url": "https://example.com/", "tenant_id": left}, "idempotency_key": "k"});
    world.admin.delete("integration", owner.ok("create_record", create.clone()).await["id"].clone()).await.unwrap();
    owner.ok("create_record", create.clone()).await;
    world
        .admin
        .delete(
            "membership",
            world.admin.column("membership", "id", json!({"tenant_id": left, "user_id": owner.id})).await[0].clone(),
        )
        .await
        .unwrap();
    owner.refused("create_record", create).await.is(403, "no longer see");
}

#[tokio::test]
async fn a_preview_that_is_cut_to_size_says_how_much_there_is() {
    let World { app: _app, admin } = World::new().await;
    let steps = vec![json!({"action": "create", "entity": "artist", "data": {"name": "A"}}); 900];
    let preview = admin.ok("apply_changes", json!({"steps": steps, "dry_run": true})).await;
    assert_eq!((&preview["counts"]["artist"]["create"], items(&preview["changes"]).len()), (&json!(900), 5));
    assert!(preview["_note"].as_str().unwrap().contains("only the first 5"), "{preview}");
}

#[tokio::test]
async fn a_field_may_have_the_name_of_an_argument() {
    let World { app: _app, admin } = World::new().await;
    let data = json!({"dry_run": true, "confirm": true});
    assert_eq!(admin.rest("POST entities/rehearsal?dry_run=true", data.clone()).await.status, 200);
    assert_eq!(admin.count("rehearsal").await, 0);
    assert_has(&admin.rest("POST entities/rehearsal", data.clone()).await.body, data);
    admin.rest("PATCH entities/rehearsal/1", json!({"dry_run": false})).await;
    assert_eq!(admin.column("rehearsal", "dry_run", json!({})).await, json!([false]));
}

#[tokio::test]
async fn a_refused_or_previewed_call_does_not_move_the_count_of_keys() {
    let World { app: _app, admin } = World::new().await;
    let file = format!(
        "genre_id,name\n9007199254740991,Last\n{}",
        (1..=500).map(|id| format!("{id},G\n")).collect::<String>()
    );
    assert_eq!(admin.put("POST entities/genre/-/import?dry_run=true", file.clone()).await.status, 200);
    assert_eq!(admin.put("POST entities/genre/-/import", file + "x,Bad\n").await.status, 422);
    let create =
        json!({"action": "create", "entity": "genre", "data": {"genre_id": 9_007_199_254_740_991_i64, "name": "A"}});
    admin.refused("apply_changes", json!({"steps": [create, create]})).await;
    assert_eq!(admin.create("genre", json!({"name": "First"})).await["genre_id"], 1);
}

#[tokio::test]
async fn a_large_preview_gives_a_model_counts_labels_and_a_sample() {
    let world = World::new().await;
    let admin = &world.admin;
    admin.fill("genre", (0..130).map(|at| json!({"name": format!("Genre {at}")}))).await;
    let steps = json!([{"action": "update", "entity": "genre", "filter": {"version": 1}, "data": {"name": "Noise"}}]);
    let preview = admin.ok("apply_changes", json!({"steps": steps, "dry_run": true})).await;
    assert_eq!((&preview["counts"], items(&preview["changes"]).len()), (&json!({"genre": {"update": 130}}), 5));
    assert_has(
        &preview["changes"][0],
        json!({"label": "Noise", "before": {"name": "Genre 0"}, "after": {"name": "Noise"}}),
    );
    let whole = admin.rest("POST changes", json!({"steps": steps, "dry_run": true})).await.body;
    assert_eq!((&whole["counts"], items(&whole["changes"]).len()), (&preview["counts"], 130));
    let asked = admin.refused("apply_changes", json!({"steps": steps})).await;
    assert!(asked.detail().contains(r#"In genre 1, name goes from "Genre 0" to "Noise"."#), "{}", asked.detail());
}
