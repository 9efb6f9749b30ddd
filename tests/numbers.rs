//! Numbers without gaps.

use futures_util::future::join_all;
use onefold::{prelude::*, serde_json::Value as Json};

use crate::support::*;

/// Numbered in each year of each tenant.
#[entity(tenant, hooks)]
#[access(read = member, write = member)]
pub struct Voucher {
    #[field(key)]
    pub id: Uuid,
    #[field(immutable)]
    pub year: i16,
    #[field(numbered(year))]
    pub number: i64,
    #[field(default = false)]
    pub fails: bool,
    #[field(default = false, approval)]
    pub is_large: bool,
    #[field(write = never)]
    pub code: Option<String>,
}

impl Hooks for Voucher {
    async fn after_write(_: &Cx, write: &Write<Self>) -> Result<()> {
        if write.new.as_ref().is_some_and(|new| new.fails) { Err(Error::conflict("It fails.")) } else { Ok(()) }
    }
}

/// Issue a voucher with a code.
#[operation(access = member)]
pub async fn issue(cx: &Cx) -> Result<Voucher> {
    let code = Some(format!("V-{:03}", cx.next_number(("code", 2027)).await?));
    cx.elevated().create(NewVoucher { code, ..NewVoucher::new(2027) }).await
}

async fn world() -> (World, Api) {
    let world = World::of(App::new("numbers", "1.0.0").roles(crate::roles::ALL).modules_in(module_path!())).await;
    let ann = world.member(&world.tenant("A").await, "ann", "agent").await;
    (world, ann)
}

async fn numbers(api: &Api, year: i32) -> Json {
    let sorted = json!({"entity": "voucher", "filter": {"year": year}, "sort": ["number"]});
    pluck(&api.pages("list_records", sorted).await, "number")
}

#[tokio::test(flavor = "multi_thread")]
async fn each_series_of_each_tenant_counts_from_one_whatever_fails_or_races() {
    let (world, ann) = world().await;
    let bob = world.member(&world.tenant("B").await, "bob", "agent").await;
    let creates = (0..48).map(|at| {
        let line = if at % 6 == 5 { "POST entities/voucher?dry_run=true" } else { "POST entities/voucher" };
        [&ann, &bob][at / 24].rest(line, json!({"year": 2026 + at / 6 % 2, "fails": at % 6 == 4}))
    });
    assert_eq!(join_all(creates).await.iter().filter(|answer| answer.status == 201).count(), 32);
    for (api, year) in [(&ann, 2026), (&ann, 2027), (&bob, 2026), (&bob, 2027)] {
        assert_eq!(numbers(api, year).await, json!([1, 2, 3, 4, 5, 6, 7, 8]));
    }
    let last = ann.column("voucher", "id", json!({"year": 2027, "number": 8})).await[0].clone();
    ann.update("voucher", last.clone(), json!({"number": 9})).await.unwrap_err().is(422, "set by the server");
    ann.refused("create_record", json!({"entity": "voucher", "data": {"year": 2027, "number": 9}}))
        .await
        .is(422, "set by the server");
    ann.delete("voucher", last).await.unwrap();
    assert_has(&ann.ok("issue", json!({"dry_run": true})).await, json!({"result": {"number": 9, "code": "V-001"}}));
    assert_has(&ann.ok("issue", json!({})).await, json!({"number": 9, "code": "V-001"}));
    assert_has(&bob.ok("issue", json!({})).await, json!({"number": 9, "code": "V-002"}));
}

#[tokio::test]
async fn an_export_comes_back_with_its_numbers_and_with_what_only_code_may_write() {
    let (world, ann) = world().await;
    let ids = [ann.ok("issue", json!({})).await, ann.ok("issue", json!({})).await].map(|voucher| voucher["id"].clone());
    world.admin.delete("voucher", ids[0].clone()).await.unwrap();
    let export = world.admin.bytes("entities/voucher/-/export").await;
    world.admin.delete("voucher", ids[1].clone()).await.unwrap();
    world.sql("DELETE FROM onefold_numbers").await;
    let imported = world.admin.put("POST entities/voucher/-/import?name=a.csv", export.clone()).await;
    assert_eq!(imported.status, 200, "{}", imported.body);
    assert_eq!(world.admin.bytes("entities/voucher/-/export").await, export);
    assert_eq!(ann.create("voucher", json!({"year": 2027})).await["number"], 3);
    let own = ann.put("POST entities/voucher/-/import?name=a.csv", "year,code\n2027,V-9\n").await;
    Refusal(own.body).is(403, "You may not write this field");
}

#[tokio::test]
async fn a_proposal_stays_good_while_others_take_numbers() {
    let (world, ann) = world().await;
    let proposal = world
        .agent("ann", &[])
        .await
        .propose("create_record", json!({"entity": "voucher", "data": {"year": 2027, "is_large": true}}))
        .await;
    ann.create("voucher", json!({"year": 2027})).await;
    assert_eq!(world.person("ann").await.approve(&proposal).await.status, 200);
    assert_eq!(numbers(&ann, 2027).await, json!([1, 2]));
}

#[tokio::test]
async fn an_imported_number_is_not_used_again_once_its_record_is_gone() {
    let (world, ann) = world().await;
    let tenant = ann.create("voucher", json!({"year": 2027})).await["tenant_id"].clone();
    let file = format!("tenant_id,year,number\n{},2027,2\n", tenant.as_str().unwrap());
    let imported = world.admin.put("POST entities/voucher/-/import?name=a.csv", file).await.body;
    world.admin.undo(&[&imported]).await.unwrap();
    assert_eq!(ann.create("voucher", json!({"year": 2027})).await["number"], 3);
}
