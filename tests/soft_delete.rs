//! Deleting, restoring, and what references make of both.

use crate::support::*;

#[tokio::test]
async fn a_deleted_record_frees_its_unique_values_and_cannot_return_while_they_are_taken() {
    let World { app: _app, admin } = World::new().await;
    let customer = |email| json!({"first_name": "A", "last_name": "B", "email": email});
    admin.create("customer", customer("zoë@example.com")).await;
    admin
        .refused("create_record", json!({"entity": "customer", "data": customer("ZOË@example.com")}))
        .await
        .is(409, "same email");
    admin.delete("customer", 1).await.unwrap();
    let second = admin.create("customer", customer("ZOË@example.com")).await["customer_id"].clone();
    assert_eq!(admin.restore("customer", 1).await.unwrap_err().is(409, "Another customer").fields(), ["email"]);
    admin.delete("customer", second).await.unwrap();
    assert_has(&admin.restore("customer", 1).await.unwrap(), json!({"deleted_at": null, "version": 3}));
    admin.restore("customer", 1).await.unwrap_err().is(409, "is not deleted");
}

#[tokio::test]
async fn a_restore_brings_back_only_what_went_with_it() {
    let World { app: _app, admin } = World::with_demo().await;
    let lines = || admin.column("invoice_line", "invoice_line_id", json!({"invoice_id": 1}));
    // In one batch, so that both deletes have the same time.
    let steps = [("invoice_line", 2), ("invoice", 1)]
        .map(|(entity, id)| json!({"action": "delete", "entity": entity, "id": id}));
    assert_eq!(
        admin.ok("apply_changes", json!({"steps": steps, "confirm": true})).await["results"],
        json!([{"deleted": 1}, {"deleted": 5}])
    );
    assert_eq!(lines().await, json!([]));
    admin.restore("invoice_line", 1).await.unwrap_err().is(409, "invoice 1, which is deleted");
    admin.restore("invoice", 1).await.unwrap();
    assert_eq!(lines().await, json!([1, 3, 4, 5]));
    let bin = admin.ok("list_records", json!({"entity": "invoice_line", "deleted": "only"})).await;
    assert_eq!(pluck(&items(&bin["records"]), "invoice_line_id"), json!([2]));
}

#[tokio::test]
async fn a_deleted_record_is_absent_from_every_hop() {
    let World { app: _app, admin } = World::with_demo().await;
    admin.delete("invoice_line", 1).await.unwrap();
    let invoice = admin.ok("get_record", json!({"entity": "invoice", "id": 1, "expand": ["lines"]})).await;
    assert_eq!(pluck(&items(&invoice["lines"]), "invoice_line_id"), json!([2, 3, 4, 5]));
    assert_eq!(
        admin.column("invoice", "invoice_id", json!({"lines": {"some": {"invoice_line_id": 1}}})).await,
        json!([])
    );
    assert_eq!(
        admin.ok("aggregate_records", json!({"entity": "invoice_line", "filter": {"invoice_id": 1}})).await["groups"],
        json!([{"count": 4}])
    );
    admin
        .refused("get_record", json!({"entity": "invoice_line", "id": 1}))
        .await
        .is(404, "No invoice_line has the id 1");
    admin.update("invoice_line", 1, json!({"quantity": 2})).await.unwrap_err().is(404, "");

    admin.delete("invoice", 2).await.unwrap();
    let line = json!({"invoice_id": 2, "track_id": 1, "unit_price": 1, "quantity": 1});
    assert_eq!(
        admin
            .refused("create_record", json!({"entity": "invoice_line", "data": line}))
            .await
            .is(422, "No invoice has")
            .fields(),
        ["invoice_id"]
    );
}

#[tokio::test]
async fn an_old_record_that_breaks_a_newer_rule_can_be_changed_and_deleted() {
    let World { app, admin } = World::new().await;
    admin.create("employee", json!({"last_name": "A", "first_name": "B"})).await;
    let lengthen = async |cx: &onefold::Cx| {
        let sql = format!("UPDATE employee SET last_name = '{}'", "x".repeat(500));
        Ok(onefold::sea_orm::ConnectionTrait::execute_unprepared(cx.transaction()?, &sql).await?)
    };
    app.admin().transact(lengthen).await.unwrap();
    admin.update("employee", 1, json!({"city": "Oslo"})).await.unwrap();
    assert_eq!(admin.delete("employee", 1).await.unwrap()["deleted"], 1);
    admin.restore("employee", 1).await.unwrap();
}

#[tokio::test]
async fn references_restrict_cascade_or_clear() {
    let World { app: _app, admin } = World::with_demo().await;
    admin.delete("artist", 1).await.unwrap_err().is(409, "by artist_id: album 1.");

    admin.create("shelf", json!({"code": "a"})).await;
    admin.create("slot", json!({"shelf_id": "a", "day": "2021-01-01"})).await;
    admin.fill("specimen", [specimen(json!({"shelf_id": "a"})), specimen(json!({"shelf_id": "a"}))]).await;
    admin.delete("specimen", 2).await.unwrap();
    assert_eq!(admin.delete("shelf", "a").await.unwrap()["deleted"], 2);
    assert_eq!(admin.count("slot").await, 0);
    assert_has(&admin.read("specimen", 1).await, json!({"shelf_id": null, "version": 2}));
    assert_eq!(admin.restore("specimen", 2).await.unwrap()["shelf_id"], json!(null));
    admin.restore("shelf", "a").await.unwrap_err().is(422, "has no bin");
}

#[tokio::test]
async fn a_cascade_ends_even_where_references_form_a_circle() {
    let World { app: _app, admin } = World::new().await;
    admin
        .fill("specimen", [json!(null), json!(1), json!(2)].map(|parent| specimen(json!({"parent_id": parent}))))
        .await;
    admin.update("specimen", 1, json!({"parent_id": 3})).await.unwrap();
    assert_eq!(admin.delete("specimen", 2).await.unwrap()["deleted"], 3);
    admin.restore("specimen", 2).await.unwrap();
    assert_eq!(admin.count("specimen").await, 3);
}

#[tokio::test]
async fn bulk_delete_takes_exactly_what_was_meant() {
    let World { app: _app, admin } = World::with_demo().await;
    let bulk = async |mut arguments: onefold::serde_json::Value| {
        (arguments["entity"], arguments["confirm"]) = ("invoice_line".into(), true.into());
        admin.tool("bulk_delete_records", arguments).await
    };
    for everything in
        [json!({}), json!({"and": [{}]}), json!({"or": [{}, {"quantity": 7}]}), json!({"quantity": {"not_in": []}})]
    {
        bulk(json!({"filter": everything})).await.unwrap_err().is(422, "Selects every record");
    }
    bulk(json!({"filter": {"quantiy": 1}})).await.unwrap_err().is(422, "Did you mean `quantity`?");
    bulk(json!({"filter": ""})).await.unwrap_err().is(422, "either ids or filter");
    bulk(json!({"ids": [1, 99]})).await.unwrap_err().is(404, "the id 99");
    bulk(json!({"filter": {"invoice_id": 1}, "expect": 4}))
        .await
        .unwrap_err()
        .is(409, "expected 4 records, but 5 match");
    assert_eq!(bulk(json!({"ids": []})).await.unwrap()["deleted"], 0);
    admin
        .refused("bulk_delete_records", json!({"entity": "track", "ids": [6, 1], "confirm": true}))
        .await
        .is(409, "still refer");
    assert_eq!([admin.count("invoice_line").await, admin.count("track").await], [10, 9]);

    assert_eq!(
        bulk(json!({"filter": {"invoice.customer.last_name": "North"}, "expect": 5})).await.unwrap()["deleted"],
        5
    );
    assert_eq!(bulk(json!({"ids": ["6", 7, 7]})).await.unwrap()["deleted"], 2);
}

#[tokio::test]
async fn a_record_that_goes_to_the_bin_lets_go_of_a_child_that_goes_for_good() {
    let World { app: _app, admin } = World::new().await;
    admin.create("gallery", json!({})).await;
    admin.create("photo", json!({"gallery_id": 1})).await;
    admin.update("gallery", 1, json!({"cover_id": 1})).await.unwrap();
    let deleted = admin.delete("gallery", 1).await.unwrap();
    assert_eq!([&deleted["deleted"], &admin.count("photo").await], [2, 0]);
    admin.undo(&[&deleted]).await.unwrap();
    assert_eq!(admin.column("gallery", "cover_id", json!({"cover.gallery_id": 1})).await, json!([1]));
}

#[tokio::test]
async fn a_restore_gives_back_children_that_have_no_bin_and_references_that_were_cleared() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("gallery", [json!({}), json!({}), json!({})]).await;
    admin.fill("photo", [1, 1, 2].map(|gallery| json!({"gallery_id": gallery}))).await;
    admin.delete("photo", 2).await.unwrap();
    for gallery in 1..=3 {
        admin.update("gallery", gallery, json!({"cover_id": 1})).await.unwrap();
    }
    let photo = admin.read("photo", 1).await;
    admin.delete("gallery", 1).await.unwrap();
    assert_eq!(admin.column("gallery", "cover_id", json!({})).await, json!([null, null]));
    admin.update("gallery", 3, json!({"cover_id": 3})).await.unwrap();

    assert_eq!(admin.restore("gallery", 1).await.unwrap()["cover_id"], 1);
    assert_eq!(admin.column("photo", "id", json!({})).await, json!([1, 3]), "the one deleted earlier stays so");
    assert_eq!(admin.read("photo", 1).await["created_at"], photo["created_at"]);
    assert_eq!(admin.column("gallery", "cover_id", json!({})).await, json!([1, 1, 3]), "a newer value stays");

    admin.delete("gallery", 1).await.unwrap();
    admin.create("photo", json!({"id": 1, "gallery_id": 2})).await;
    admin.restore("gallery", 1).await.unwrap_err().is(409, "photo");
    assert_eq!(admin.column("gallery", "id", json!({})).await, json!([2, 3]));
}
