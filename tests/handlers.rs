//! What a handler can do through `Cx`, and what happens when it goes wrong.

use onefold::{
    Code, Cx, Filter, Instance,
    axum::{Extension, Router, routing::get},
    serde_json::Value as Json,
};
use onefold_app::store::{Artist, ArtistPatch, Employee, NewArtist, PlaylistTrack, Track};

use crate::{fixtures::shop::Outbox, support::*};

#[tokio::test]
async fn place_order_copies_prices_and_is_audited_under_the_real_caller() {
    let world = World::with_demo().await;
    let (sales, admin) = (world.user("sales", &["sales"]).await, &world.admin);
    admin.update("track", 2, json!({"unit_price": "1.29"})).await.unwrap();
    let invoice = sales
        .ok("place_order", json!({"customer_id": 2, "lines": [{"track_id": 1, "quantity": 3}, {"track_id": 2}]}))
        .await;
    assert_has(&invoice, json!({"invoice_id": 4, "total": "4.26", "billing_country": "Chile"}));
    admin.update("track", 2, json!({"unit_price": "9.99"})).await.unwrap();
    assert_eq!(sales.column("invoice_line", "unit_price", json!({"invoice_id": 4})).await, json!(["0.99", "1.29"]));
    let entries = admin.audit(json!({"change_id": invoice["_change_id"]})).await;
    assert_has(
        &json!(entries),
        json!([{"entity": "invoice", "actor": "sales@example.com", "operation": "place_order"}, {}, {}]),
    );

    let refusal =
        sales.refused("place_order", json!({"customer_id": 2, "lines": [{"track_id": 1}, {"track_id": 99}]})).await;
    assert_eq!(refusal.is(422, "No track has the id 99").fields(), ["lines[1].track_id"]);
    let refusal = sales.refused("place_order", json!({"lines": [{"track_id": 1, "quantity": 0, "price": 0}]})).await;
    assert_eq!(refusal.fields(), ["customer_id", "lines[0].quantity", "lines[0].price"]);
}

#[tokio::test]
async fn typed_calls_obey_the_callers_rules_unless_elevated() {
    let world = World::with_demo().await;
    world.admin.update("employee", 1, json!({"birth_date": "1970-01-01"})).await.unwrap();
    let job = async |cx: &Cx| {
        let long = Track::MILLISECONDS
            .gt(200_000)
            .and(!Track::NAME.contains("low"))
            .and(Filter::from_json(json!({"genre.name": {"ne": "Jazz"}})));
        let names: Vec<_> = cx
            .find(long.clone())
            .sort(Track::NAME.desc())
            .limit(2)
            .await?
            .into_iter()
            .map(|track| track.name)
            .collect();
        assert_eq!(
            (names, cx.find(long).count().await?),
            (vec!["String Theory".to_owned(), "Sodium Light".to_owned()], 3)
        );
        assert_eq!(cx.get::<PlaylistTrack>((1, 4)).await?.track_id, 4);

        let employee = cx.get::<Employee>(1).await?;
        assert!(employee.birth_date.is_none() && json!(employee).get("birth_date").is_none());
        assert_eq!(json!(cx.elevated().get::<Employee>(1).await?)["birth_date"], "1970-01-01");

        // An error that changed nothing can be handled, and the call goes on.
        assert_eq!(cx.create(NewArtist::new("A")).await.unwrap_err().code(), Code::Forbidden);
        let elevated = cx.elevated();
        assert_eq!(elevated.create(NewArtist::new("x".repeat(121))).await.unwrap_err().code(), Code::Invalid);
        let id = elevated.create(NewArtist::new("A")).await?.artist_id;
        elevated.update(id, ArtistPatch { name: Some("B".into()) }).await?;
        elevated.delete::<Artist>(id).await?;
        elevated.restore::<Artist>(id).await
    };
    let artist = world.app.user("sales@example.com", &[]).await.unwrap().transact(job).await.unwrap();
    assert_eq!(world.admin.read("artist", 4).await, json!(artist));
}

#[tokio::test]
async fn a_panic_a_hang_or_an_unexpected_error_rolls_back_and_tells_nothing() {
    let World { app: _app, admin } = World::new().await;
    for (how, status, code) in
        [("panic", 500, "internal"), ("hang", 503, "timeout"), ("leak", 500, "internal"), ("swallow", 500, "internal")]
    {
        let answer = admin.rest("POST operations/misbehave", json!({"how": how})).await;
        assert_has(
            &answer.body,
            json!({"status": status, "code": code, "request_id": answer.headers["x-request-id"].to_str().unwrap()}),
        );
        assert!(
            !["secret", "movement", "No such file"].iter().any(|inside| answer.body.to_string().contains(inside)),
            "{}",
            answer.body
        );
        assert_eq!(
            (admin.count("product").await, admin.audit(json!({"entity": "product"})).await.len()),
            (json!(0), 0),
            "{how}"
        );
    }
    assert!(admin.refused("misbehave", json!({"how": "panic"})).await.0["request_id"].is_string());
    admin.create("product", json!({"sku": "fine"})).await;
}

#[tokio::test]
async fn an_outside_effect_waits_for_the_commit_and_rules_out_previews_and_undo() {
    let outbox = Outbox::default();
    let World { app: _app, admin } = World::of(crate::fixtures::app().state(outbox.clone())).await;
    let launched = admin.ok("launch", json!({"sku": "a", "idempotency_key": "k"})).await;
    admin.ok("launch", json!({"sku": "a", "idempotency_key": "k"})).await;
    admin.refused("launch", json!({"sku": "a"})).await.is(409, "same sku");
    admin.refused("launch", json!({"sku": "b", "dry_run": true})).await.is(422, "cannot be previewed");
    let call = json!({"action": "call", "operation": "launch", "arguments": {"sku": "c"}});
    admin.refused("apply_changes", json!({"steps": [call], "dry_run": true})).await.is(422, "cannot be previewed");
    Refusal(
        admin
            .rest("POST changes", json!({"steps": [call, {"action": "restore", "entity": "product", "id": 99}]}))
            .await
            .body,
    )
    .is(404, "Step 2");
    admin.undo(&[&launched]).await.unwrap_err().is(409, "outside effects");
    assert_eq!(*outbox.0.lock().unwrap(), ["a"]);
}

#[tokio::test]
async fn hooks_run_on_every_path() {
    let World { app: _app, admin } = World::new().await;
    assert_eq!(admin.create("product", json!({"sku": "a", "stock": 1})).await["sku"], "A");
    admin.delete("product", 1).await.unwrap_err().is(409, "still in stock");
    admin.ok("buy", json!({"product_ids": [1]})).await;
    admin.fill("product", [json!({"sku": "b"})]).await;
    admin.ok("bulk_delete_records", json!({"entity": "product", "ids": [2], "confirm": true})).await;
    admin.restore("product", 2).await.unwrap();
    admin.ok("create_record", json!({"entity": "product", "data": {"sku": "c"}, "dry_run": true})).await;
    let movements = json!(["Create A", "Update A", "Create B", "Delete B", "Restore B"]);
    assert_eq!(admin.get("shortages/5").await.body, json!({"skus": ["B", "A"], "movements": movements}));
}

#[tokio::test]
async fn operations_and_plain_routes_can_have_paths_of_their_own() {
    let artists = async |Extension(instance): Extension<Instance>| {
        instance.admin().call("list_records", json!({"entity": "artist", "count": true})).await.unwrap()["total"]
            .to_string()
    };
    let world = World::of(crate::fixtures::app().routes(Router::new().route("/artists", get(artists)))).await;
    let admin = &world.admin;
    assert_eq!(world.anonymous().get("/artists").await.body, 0);
    admin.fill("product", [json!({"sku": "ab", "price": "2.50"}), json!({"sku": "b", "price": "0.50"})]).await;
    assert_eq!(admin.get("shortages/1?prefix=a").await.body["skus"], json!(["AB"]));
    assert_eq!(
        [admin.get("shortages/many").await.status, world.anonymous().get("shortages/1").await.status],
        [422, 401]
    );
    assert_eq!(admin.rest("POST operations/shortages", json!({"below": 1})).await.status, 404);
    assert!(!json!(admin.tools().await).to_string().contains("shortages"));

    // The SeaORM entity reads and writes the same columns, and a result that is no object is wrapped.
    assert_eq!(
        admin.rest("POST operations/flatten_prices", Json::Null).await.body["result"].as_array().map(Vec::len),
        Some(2)
    );
    assert_eq!(admin.column("product", "price", json!({})).await, json!(["1.00", "0.50"]));
}

#[tokio::test]
async fn the_seaorm_model_reads_every_type() {
    let World { app, admin } = World::new().await;
    admin
        .create(
            "specimen",
            specimen(
                json!({"price": "1.50", "tags": ["a"], "address": {"city": "Oslo"}, "at": "2021-01-01T00:00:00Z"}),
            ),
        )
        .await;
    let read = async |cx: &Cx| {
        use onefold::sea_orm::EntityTrait;
        let model = crate::fixtures::lab::specimen::Entity::find_by_id(1).one(cx.transaction()?).await?.unwrap();
        Ok((model, cx.get::<crate::fixtures::lab::Specimen>(1).await?))
    };
    let (model, record) = app.admin().transact(read).await.unwrap();
    assert_eq!(
        (model.price, model.size, model.at, model.address, model.extra),
        (record.price, record.size, record.at, record.address, None)
    );
    assert_eq!(model.tags.unwrap().0, ["a"]);
}

#[tokio::test]
async fn the_futures_that_a_handler_awaits_are_small_enough_for_its_stack() {
    let world = World::new().await;
    let sizes = async |cx: &onefold::Cx| {
        use onefold_app::store::{Artist, ArtistPatch, NewArtist};
        Ok([
            size_of_val(&cx.get::<Artist>(1)),
            size_of_val(&cx.create(NewArtist::new("A"))),
            size_of_val(&cx.update(1, ArtistPatch::default())),
            size_of_val(&cx.delete::<Artist>(1)),
            size_of_val(&cx.restore::<Artist>(1)),
        ])
    };
    let sizes = world.app.admin().transact(sizes).await.unwrap();
    assert!(sizes.iter().all(|size| *size < 2_000), "{sizes:?}");
}

#[tokio::test]
async fn a_handler_with_outside_effects_is_not_run_again_after_a_deadlock() {
    let outbox = Outbox::default();
    let World { app: _app, admin } = World::of(crate::fixtures::app().state(outbox.clone())).await;
    admin.fill("product", ["a", "b"].map(|sku| json!({"sku": sku, "stock": 2}))).await;
    let announce = |ids| admin.tool("announce", json!({"product_ids": ids, "pause_ms": 300}));
    let (first, second) = tokio::join!(announce([1, 2]), announce([2, 1]));
    let refusals: Vec<_> = [first, second].into_iter().filter_map(Result::err).collect();
    assert_eq!(outbox.0.lock().unwrap().len(), 2);
    assert_eq!(admin.column("product", "stock", json!({})).await, json!([refusals.len(), refusals.len()]));
    refusals.into_iter().for_each(|refusal| drop(refusal.is(409, "outside effects")));
}

#[tokio::test]
async fn an_invoices_total_stays_the_sum_of_its_lines() {
    let World { app: _app, admin } = World::with_demo().await;
    let totals = async || admin.column("invoice", "total", json!({})).await;
    let before = totals().await;
    assert_eq!(before, json!(["4.95", "2.97", "1.98"]));
    let deleted = admin.delete("invoice_line", 6).await.unwrap();
    assert_eq!(totals().await, json!(["4.95", "1.98", "1.98"]));
    admin.undo(&[&deleted]).await.unwrap();
    admin.delete("invoice", 2).await.unwrap();
    admin.restore("invoice", 2).await.unwrap();
    assert_eq!(totals().await, before);
    admin.update("invoice_line", 6, json!({"invoice_id": 3, "quantity": 2})).await.unwrap();
    assert_eq!(totals().await, json!(["4.95", "1.98", "3.96"]));
    admin.update("invoice", 1, json!({"total": "1.00"})).await.unwrap_err().is(422, "sum of the invoice's lines");

    let line = json!({"invoice_id": 1, "track_id": 1, "unit_price": "1.00", "quantity": 1});
    futures_util::future::join_all((0..8).map(|_| admin.create("invoice_line", line.clone()))).await;
    assert_eq!(totals().await[0], "12.95");
}
