//! Calls that race.

use std::collections::HashSet;

use futures_util::future::{join, join_all};
use onefold::serde_json::Value as Json;

use crate::support::*;

fn statuses<T>(outcomes: &[Result<T, Refusal>]) -> Vec<u64> {
    let mut statuses: Vec<_> =
        outcomes.iter().map(|outcome| outcome.as_ref().map_or_else(Refusal::status, |_| 200)).collect();
    statuses.sort_unstable();
    statuses
}

fn one_winner(of: usize, others: u64) -> Vec<u64> {
    [vec![200], vec![others; of - 1]].concat()
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_concurrent_updates_all_count() {
    let World { app: _app, admin } = World::new().await;
    admin.create("product", json!({"sku": "a"})).await;
    let outcomes = join_all((0..50).map(|_| admin.update("product", 1, json!({"stock": {"add": 1}})))).await;
    assert_eq!(statuses(&outcomes), [200; 50]);
    assert_has(&admin.read("product", 1).await, json!({"stock": 50, "version": 51}));
    let stocks: Vec<_> =
        admin.audit(json!({"entity": "product"})).await.iter().map(|entry| entry["after"]["stock"].clone()).collect();
    assert_eq!(stocks, (0..=50).collect::<Vec<_>>(), "the audit has a record's changes in their order");

    let versioned = (0..10).map(|n| {
        admin.tool("update_record", json!({"entity": "product", "id": 1, "version": 51, "data": {"stock": n}}))
    });
    assert_eq!(statuses(&join_all(versioned).await), one_winner(10, 412));
}

/// Over REST, since an agent's writes share no commit.
async fn plainly(api: &Api, line: impl AsRef<str>, data: Json) -> Result<Json, Refusal> {
    let answer = api.rest(line.as_ref(), data).await;
    if answer.status < 300 { Ok(answer.body) } else { Err(Refusal(answer.body)) }
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_that_share_a_commit_succeed_and_fail_each_by_itself() {
    let World { app: _app, admin } = World::new().await;
    // Of each three, one is good, one repeats its key, and one is invalid.
    let create = |n: usize| {
        let data = json!({"code": (n / 3).to_string(), "room": (n % 3 == 2).then_some("not a room")});
        plainly(&admin, "POST entities/shelf", data)
    };
    let outcomes = join_all((0..60).map(create)).await;
    assert!(outcomes.chunks(3).all(|three| statuses(three) == [200, 409, 422]), "{:?}", statuses(&outcomes));
    let answered: HashSet<_> =
        outcomes.iter().flatten().map(|made| (made["code"].clone(), made["_change_id"].clone())).collect();
    let audit = admin.audit(json!({"entity": "shelf"})).await;
    let audited: HashSet<_> =
        audit.iter().map(|entry| (entry["after"]["code"].clone(), entry["change_id"].clone())).collect();
    assert_eq!((audited, audit.len(), admin.count("shelf").await), (answered, 20, json!(20)));

    let customer =
        |id: Option<i64>, email| json!({"customer_id": id, "first_name": "A", "last_name": "B", "email": email});
    admin.create("customer", customer(Some(1), "a@example.com")).await;
    plainly(&admin, "POST entities/customer", customer(Some(9_000), "a@example.com"))
        .await
        .unwrap_err()
        .is(409, "email");
    let next = admin.create("customer", without(&customer(None, "b@example.com"), &["customer_id"])).await;
    assert_eq!(next["customer_id"], 2, "a refused key is not used up");
}

#[tokio::test(flavor = "multi_thread")]
async fn updates_that_share_a_commit_all_count() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("shelf", (0..12).map(|n| json!({"code": n.to_string()}))).await;
    // Each shelf gets three additions, one that is too large, and a room that only one can have.
    let edits =
        [1, 2, 4, 100].map(|more| json!({"capacity": {"add": more}})).into_iter().chain([json!({"room": "AA"})]);
    let update = |(n, data)| plainly(&admin, format!("PATCH entities/shelf/{n}"), data);
    let outcomes = join_all(edits.flat_map(|data| (0..12).map(move |n| (n, data.clone()))).map(update)).await;
    assert_eq!(statuses(&outcomes), [vec![200; 37], vec![409; 11], vec![422; 12]].concat());
    assert_eq!(admin.column("shelf", "capacity", json!({})).await, json!(vec![17; 12]));
    assert_eq!(admin.column("shelf", "version", json!({"room": "AA"})).await, json!([5]));
    let audit = admin.audit(json!({"entity": "shelf"})).await;
    let audited = |written: &Json| audit.iter().filter(|entry| entry["change_id"] == written["_change_id"]).count();
    assert_eq!((outcomes.iter().flatten().map(audited).collect(), audit.len()), (vec![1; 37], 12 + 37));
}

#[tokio::test(flavor = "multi_thread")]
async fn updates_that_share_a_commit_keep_each_callers_rules() {
    let world = World::with_demo().await;
    let admin = &world.admin;
    admin.create("employee", json!({"last_name": "B", "first_name": "B", "email": "other@example.com"})).await;
    admin.update("customer", 1, json!({"support_rep_id": 2})).await.unwrap();
    let (sales, other) = (world.user("sales", &["sales"]).await, world.user("other", &["sales"]).await);
    let allowed = [(admin, [200, 200, 404]), (&sales, [404, 200, 404]), (&other, [200, 404, 404])];
    let (calls, expected): (Vec<_>, Vec<_>) = (0..90)
        .map(|n| {
            let ((caller, statuses), at) = (allowed[n % 3], n / 3 % 3);
            let line = format!("PATCH entities/customer/{}", [1, 2, 99][at]);
            (async move { caller.rest(&line, json!({"city": n.to_string()})).await.status }, statuses[at])
        })
        .unzip();
    assert_eq!(join_all(calls).await, expected);
    assert_eq!(admin.column("customer", "version", json!({"customer_id": {"lte": 2}})).await, json!([22, 21]));
}

#[tokio::test(flavor = "multi_thread")]
async fn exactly_one_of_twenty_orders_gets_the_last_unit() {
    let World { app: _app, admin } = World::new().await;
    admin.create("product", json!({"sku": "a", "stock": 1})).await;
    let outcomes = join_all((0..20).map(|_| admin.tool("buy", json!({"product_ids": [1], "pause_ms": 20})))).await;
    assert_eq!(statuses(&outcomes), one_winner(20, 409));
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_retries_make_one_record_and_get_one_answer() {
    let World { app: _app, admin } = World::new().await;
    let create = json!({"entity": "artist", "data": {"name": "A"}, "idempotency_key": "k"});
    let answers = join_all((0..20).map(|_| admin.ok("create_record", create.clone()))).await;
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_eq!(admin.count("artist").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn races_for_a_unique_value_name_the_field_and_upserts_all_succeed() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("shelf", (0..10).map(|n| json!({"code": n.to_string()}))).await;
    let outcomes = join_all((0..10).map(|n| admin.update("shelf", n, json!({"room": "AA"})))).await;
    assert_eq!(statuses(&outcomes), one_winner(10, 409));
    assert!(outcomes.iter().all(|outcome| outcome.as_ref().err().is_none_or(|refusal| refusal.fields() == ["room"])));

    let upsert = json!({"steps": [{"action": "upsert", "entity": "product", "data": {"sku": "A"}}]});
    assert_eq!(statuses(&join_all((0..10).map(|_| admin.tool("apply_changes", upsert.clone()))).await), [200; 10]);
    assert_eq!(admin.count("product").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deadlock_is_retried_unseen() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("product", ["a", "b"].map(|sku| json!({"sku": sku, "stock": 5}))).await;
    let outcomes =
        join_all([[1, 2], [2, 1]].map(|ids| admin.tool("buy", json!({"product_ids": ids, "pause_ms": 300})))).await;
    assert_eq!(statuses(&outcomes), [200, 200]);
    assert_eq!(admin.column("product", "stock", json!({})).await, json!([3, 3]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reference_never_lands_on_a_record_that_is_being_deleted() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("artist", (0..30).map(|_| json!({"name": "A"}))).await;
    let race = |id: i32| {
        join(
            admin.tool("create_record", json!({"entity": "album", "data": {"title": "T", "artist_id": id}})),
            admin.delete("artist", id),
        )
    };
    for (created, deleted) in join_all((1..=30).map(race)).await {
        assert!(matches!(statuses(&[created, deleted])[..], [200, 409 | 422]));
    }
    assert_eq!(admin.column("album", "album_id", json!({"artist": null})).await, json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn two_owners_cannot_both_leave() {
    let world = World::new().await;
    let tenant = world.tenant("A").await;
    let owners = [world.member(&tenant, "ann", "owner").await, world.member(&tenant, "bob", "owner").await];
    let outcomes =
        join_all(owners.iter().map(|owner| owner.tool("remove_member", json!({"user_id": owner.id, "confirm": true}))))
            .await;
    assert_eq!(statuses(&outcomes), [200, 409]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_that_follows_the_audit_misses_no_entry() {
    let World { app: _app, admin } = World::new().await;
    let writers = (0..8).map(|writer| {
        let admin = admin.clone();
        tokio::spawn(async move {
            for _ in 0..8 {
                admin.fill("artist", (0..1 + writer * 3).map(|_| json!({"name": "A"}))).await;
            }
        })
    });
    let writers: Vec<_> = writers.collect();
    let (mut seen, mut cursor) = (HashSet::new(), json!(null));
    loop {
        let finished = writers.iter().all(|writer| writer.is_finished());
        let page = admin
            .get(&format!("audit?entity=artist&limit=1000&cursor={}", cursor.as_str().unwrap_or_default()))
            .await
            .body;
        assert!(items(&page["entries"]).iter().all(|entry| seen.insert(entry["id"].to_string())));
        cursor = page["last_cursor"].clone();
        if finished {
            break;
        }
    }
    assert_eq!(seen.len(), 736);
}
