//! `undo_changes`.

use onefold::serde_json::Value as Json;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::*;

#[tokio::test]
async fn an_undo_reverses_cascades_as_a_new_change_that_can_be_undone_too() {
    let World { app: _app, admin } = World::with_demo().await;
    let deleted = admin.delete("invoice", 1).await.unwrap();
    admin
        .refused("undo_changes", json!({"change_ids": [deleted["_change_id"]]}))
        .await
        .is(422, "restore 5 invoice_line records");
    let undone = admin.undo(&[&deleted]).await.unwrap();
    assert_eq!([&undone["undone"], &admin.count("invoice_line").await], [6, 10]);
    assert_has(
        &admin.audit(json!({"change_id": undone["_change_id"]})).await[0],
        json!({"entity": "invoice", "action": "restore", "operation": "undo_changes"}),
    );
    admin.undo(&[&deleted]).await.unwrap_err().is(409, "changed since");

    admin.undo(&[&undone]).await.unwrap();
    admin.restore("invoice", 1).await.unwrap();
    assert_eq!(admin.count("invoice_line").await, 10);
}

#[tokio::test]
async fn an_undo_is_refused_naming_the_records_that_changed_since() {
    let World { app: _app, admin } = World::with_demo().await;
    let step = json!({"action": "update", "entity": "track", "filter": {"album_id": 1}, "data": {"bytes": 1}});
    let batch = admin.ok("apply_changes", json!({"steps": [step], "confirm": true})).await;
    let later = [
        admin.update("track", 1, json!({"bytes": 2})).await.unwrap(),
        admin.update("track", 3, json!({"composer": "C"})).await.unwrap(),
    ];
    admin.undo(&[&batch]).await.unwrap_err().is(409, "track 3, track 1 changed since");
    assert_eq!(admin.column("track", "bytes", json!({"album_id": 1})).await, json!([2, 1, 1]));
    admin.undo(&[&later[0], &batch, &later[1]]).await.unwrap();
    assert_eq!(admin.column("track", "bytes", json!({"album_id": 1})).await, json!([null, null, null]));

    let artist = admin.create("artist", json!({"name": "A"})).await;
    admin.create("album", json!({"title": "T", "artist_id": 4})).await;
    admin.undo(&[&artist]).await.unwrap_err().is(409, "album 4");
    admin.undo(&[&json!({"_change_id": onefold::Uuid::nil()})]).await.unwrap_err().is(404, "No change");
}

#[tokio::test]
async fn an_undo_that_would_need_a_secret_is_refused() {
    let world = World::with_demo().await;
    let owner = world.user("owner", &[]).await;
    let id = owner.column("integration", "id", json!({})).await[0].clone();
    let renamed = owner.update("integration", id.clone(), json!({"name": "Chat"})).await.unwrap();
    owner.undo(&[&renamed]).await.unwrap();
    let rekeyed = owner.update("integration", id.clone(), json!({"api_key": "new"})).await.unwrap();
    owner.undo(&[&rekeyed]).await.unwrap_err().is(409, "needs a secret");
    let deleted = owner.delete("integration", id.clone()).await.unwrap();
    owner.undo(&[&deleted]).await.unwrap_err().is(409, &format!("integration {} needs a secret", id.as_str().unwrap()));
}

#[tokio::test]
async fn an_undo_needs_the_right_to_make_the_reverse_write_or_the_operations_leave() {
    let world = World::with_demo().await;
    let (sales, clerk, customer) = (
        world.user("sales", &["sales"]).await,
        world.user("clerk", &["clerk"]).await,
        world.user("customer", &[]).await,
    );
    let edit = world.admin.update("customer", 1, json!({"city": "Oslo"})).await.unwrap();
    clerk.undo(&[&edit]).await.unwrap_err().is(404, "No change");
    sales.undo(&[&edit]).await.unwrap();
    sales
        .undo(&[&world.admin.update("track", 1, json!({"bytes": 1})).await.unwrap()])
        .await
        .unwrap_err()
        .is(403, "may not update");
    customer
        .undo(&[&customer.create("ticket", json!({"subject": "s"})).await])
        .await
        .unwrap_err()
        .is(403, "may not delete");

    let order = sales.ok("place_order", json!({"customer_id": 1, "lines": [{"track_id": 1}]})).await;
    sales.undo(&[&order]).await.unwrap_err().is(403, "`place_order`");
    let undone = world.admin.undo(&[&order]).await.unwrap();
    sales.undo(&[&undone]).await.unwrap_err().is(403, "`place_order`");

    // The hook's own write is reversed with the rest, and the hook does not run again.
    clerk.create("product", json!({"sku": "a", "stock": 1})).await;
    let bought = sales.ok("buy", json!({"product_ids": [1]})).await;
    sales.undo(&[&bought]).await.unwrap_err().is(403, "`buy`");
    clerk.undo(&[&bought]).await.unwrap();
    assert_eq!(
        [&clerk.read("product", 1).await["stock"], &clerk.get("shortages/0").await.body["movements"]],
        [&json!(1), &json!(["Create A"])]
    );
}

#[tokio::test]
async fn all_that_one_client_did_can_be_found_and_undone() {
    let World { app, admin } = World::with_demo().await;
    let agent = Api::new(app.url(), Some(&app.admin().token("runaway agent", "delete").await.unwrap()));
    let since = admin.update("track", 9, json!({"bytes": 9})).await.unwrap()["updated_at"].clone();
    agent.update("track", 1, json!({"name": "Oops"})).await.unwrap();
    agent.delete("playlist_track", "1,1").await.unwrap();
    admin.update("track", 2, json!({"name": "Meant"})).await.unwrap();
    agent.update("track", 1, json!({"name": "Oops again"})).await.unwrap();

    let changes = pluck(&admin.audit(json!({"client": "runaway agent", "since": since})).await, "change_id");
    assert_eq!(admin.ok("undo_changes", json!({"change_ids": changes, "confirm": true})).await["undone"], 3);
    assert_eq!(admin.column("track", "name", json!({"track_id": {"lte": 2}})).await, json!(["Updraft", "Meant"]));
    assert_eq!(admin.count("playlist_track").await, 3);
}

fn random_step(rng: &mut StdRng) -> Json {
    let (id, shelf, day) = (
        rng.random_range(1..9),
        ["a", "b", "c"].choose(rng).unwrap(),
        ["2021-01-01", "2021-01-02"].choose(rng).unwrap(),
    );
    let edit = json!({"count": {"add": rng.random_range(0..3)}, "shelf_id": rng.random_bool(0.6).then_some(shelf), "parent_id": rng.random_bool(0.5).then(|| rng.random_range(1..9))});
    let steps = [
        json!({"action": "create", "entity": "specimen", "data": specimen(json!({"parent_id": id, "tags": [shelf], "price": "0.10"}))}),
        json!({"action": "update", "entity": "specimen", "id": id, "data": edit}),
        json!({"action": "update", "entity": "specimen", "filter": {"id": {"gt": id}}, "data": {"note": shelf, "extra": {"day": day}}}),
        json!({"action": "delete", "entity": "specimen", "id": id}),
        json!({"action": "restore", "entity": "specimen", "id": id}),
        json!({"action": "upsert", "entity": "shelf", "data": {"code": shelf, "room": (["AA", "BB", "CC", "DD"].choose(rng))}}),
        json!({"action": "delete", "entity": "shelf", "id": shelf}),
        json!({"action": "upsert", "entity": "slot", "data": {"shelf_id": shelf, "day": day, "remark": id.to_string()}}),
        json!({"action": "upsert", "entity": "product", "data": {"sku": shelf.to_uppercase(), "stock": id % 2}}),
        json!({"action": "delete", "entity": "product", "filter": {"stock": 0}}),
    ];
    steps.choose(rng).unwrap().clone()
}

async fn live_data(admin: &Api) -> Json {
    let mut data = vec![admin.get("shortages/0").await.body];
    for entity in ["specimen", "shelf", "slot", "product"] {
        data.push(admin.get(&format!("entities/{entity}?limit=1000")).await.body);
    }
    without(&json!(data), &["version", "updated_at"])
}

#[tokio::test]
async fn random_writes_are_previewed_exactly_and_undone_in_reverse_to_the_start() {
    for seed in [1, 2] {
        let World { app: _app, admin } = World::new().await;
        let rng = &mut StdRng::seed_from_u64(seed);
        admin.fill("shelf", ["a", "b"].map(|code| json!({"code": code}))).await;
        admin
            .fill("specimen", (0..8).map(|n| specimen(json!({"shelf_id": "a", "parent_id": (n > 3).then_some(n - 3)}))))
            .await;

        let (mut states, mut changes) = (vec![live_data(&admin).await], Vec::new());
        for _ in 0..60 {
            let steps: Vec<_> = (0..rng.random_range(1..3)).map(|_| random_step(rng)).collect();
            let preview = admin.tool("apply_changes", json!({"steps": steps, "dry_run": true})).await;
            assert_eq!(states.last(), Some(&live_data(&admin).await), "a dry run changes nothing");
            let (preview, change) =
                match (preview, admin.tool("apply_changes", json!({"steps": steps, "confirm": true})).await) {
                    (Ok(preview), Ok(change)) => (preview, change),
                    (preview, change) => {
                        assert!(
                            preview == change && change.is_err_and(|refusal| refusal.status() < 500),
                            "{steps:?}: {preview:?}"
                        );
                        continue;
                    }
                };
            let entries = admin.audit(json!({"change_id": change["_change_id"]})).await;
            let differences =
                without(&json!(entries), &["change_id", "actor", "client", "surface", "is_agent", "operation", "at"]);
            assert_eq!(differences, without(&preview["changes"], &["at"]), "{steps:?}");
            if !entries.is_empty() {
                states.push(live_data(&admin).await);
                changes.push(change);
            }
        }
        assert!(changes.len() > 20, "enough writes must succeed: {}", changes.len());

        // One by one for the later half, and then the rest at once.
        for change in changes.split_off(changes.len() / 2).iter().rev() {
            admin.undo(&[change]).await.unwrap();
            states.pop();
            assert_eq!(states.last(), Some(&live_data(&admin).await), "seed {seed}");
        }
        admin.undo(&changes.iter().collect::<Vec<_>>()).await.unwrap();
        assert_eq!(live_data(&admin).await, states[0], "seed {seed}");
    }
}

#[tokio::test]
async fn an_undo_leaves_alone_what_others_put_in_the_bin() {
    let World { app: _app, admin } = World::new().await;
    let shelf = admin.create("shelf", json!({"code": "a"})).await;
    let made = admin.create("specimen", specimen(json!({"shelf_id": "a"}))).await;
    let deleted = admin.delete("specimen", 1).await.unwrap();
    admin.undo(&[&shelf]).await.unwrap_err().is(409, "specimen 1 (in the bin)");
    admin.undo(&[&deleted, &made]).await.unwrap();
    assert_eq!(admin.undo(&[&shelf]).await.unwrap()["undone"], 2, "what an undo took back goes too, and is counted");
}

#[tokio::test]
async fn an_undo_gives_no_right_and_no_knowledge_that_the_caller_lacks() {
    let world = World::with_demo().await;
    let (owner, agent, customer) =
        (world.user("owner", &[]).await, world.user("agent", &[]).await, world.user("customer", &[]).await);
    let ticket = customer.create("ticket", json!({"subject": "s"})).await;
    agent.update("ticket", ticket["id"].clone(), json!({"internal_note": "n"})).await.unwrap();
    customer.undo(&[&ticket]).await.unwrap_err().is(403, "may not delete");

    let stranger = world.user("stranger", &[]).await;
    world.admin.update("ticket", ticket["id"].clone(), json!({"assignee_id": stranger.id})).await.unwrap();
    let cleared = world.admin.update("ticket", ticket["id"].clone(), json!({"assignee_id": null})).await.unwrap();
    agent.undo(&[&cleared]).await.unwrap_err().is(422, "No user has the id");

    // Writing a secret's own value is answered as any other write of it.
    let id = owner.column("integration", "id", json!({})).await[0].clone();
    let guess = owner.update("integration", id, json!({"api_key": "not a real key"})).await.unwrap();
    owner.undo(&[&guess]).await.unwrap_err().is(409, "needs a secret");

    let clerk = world.user("clerk", &["clerk"]).await;
    clerk.create("gallery", json!({})).await;
    let both = json!({"entity": "gallery", "id": 1, "transition": "open", "data": {"rent": 5}});
    clerk.undo(&[&world.admin.ok("update_record", both).await]).await.unwrap_err().is(403, "rent");
}
