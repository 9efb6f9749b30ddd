//! The approvals that an application declares, and rules that ask whether the caller is an agent.

use onefold::{Code, prelude::*, serde_json::Value as Json};

use crate::support::*;

#[enumeration]
pub enum Stage {
    Draft,
    Published,
}

/// Something for sale.
#[entity(approval(delete, when = stage == Stage::Published))]
#[access(read = signed_in && (!caller.is_agent || !confidential), write = role(clerk))]
pub struct Offer {
    #[field(key)]
    pub id: i64,
    #[field(approval(when = new.price < old.price, by = role(sales), everyone, not_proposer))]
    pub price: Decimal<2>,
    #[field(default = Stage::Draft)]
    #[transition(publish, from = Draft, to = Published, access = role(clerk), approval)]
    pub stage: Stage,
    #[field(default = false, write = !caller.is_agent)]
    pub confidential: bool,
    #[field(read = role(clerk))]
    pub margin: Option<i32>,
}

/// Money given back in a tenant.
#[entity(tenant)]
#[access(read = staff, write = never)]
pub struct Refund {
    #[field(key)]
    pub id: Uuid,
    pub amount: Decimal<2>,
}

/// A remark that is made with its refund.
#[entity(tenant)]
#[access(read = via(refund), write = never)]
pub struct Remark {
    #[field(key)]
    pub id: Uuid,
    #[field(references = Refund)]
    pub refund_id: Uuid,
}

#[input]
pub struct Repayment {
    #[field(default = "500.00")]
    pub amount: Decimal<2>,
}

/// Give money back.
#[operation(access = staff, approval(when = amount > 100, by = role(owner)))]
async fn repay(cx: &Cx, input: Repayment) -> Result<Refund> {
    let refund = cx.elevated().create(NewRefund::new(input.amount)).await?;
    cx.elevated().create(NewRemark::new(refund.id)).await.map(|_| refund)
}

/// Say whether a person calls.
#[operation(access = signed_in && !caller.is_agent, read_only)]
async fn greet(cx: &Cx) -> Result<bool> {
    Ok(!cx.user()?.is_agent)
}

/// Look something up elsewhere.
#[operation(access = signed_in, read_only, outside_effects)]
async fn look_up(_: &Cx) -> Result<String> {
    Ok("found".into())
}

/// Cut the first offer's price, and tell the world.
#[operation(access = role(clerk), outside_effects)]
async fn advertise(cx: &Cx) -> Result<Offer> {
    cx.update(1, OfferPatch { price: Some(Decimal::from_units(1)), ..Default::default() }).await
}

async fn shop() -> World {
    let world = World::of(App::new("shop", "1.0.0").roles(crate::roles::ALL).modules_in(module_path!())).await;
    world.admin.fill("offer", [json!({"price": "10.00"}), json!({"price": "20.00", "confidential": true})]).await;
    world
}

fn priced(data: Json) -> Json {
    json!({"entity": "offer", "id": 1, "data": data})
}

#[tokio::test]
async fn a_condition_on_a_field_binds_everyone_and_needs_someone_else() {
    let world = shop().await;
    let (program, clerk) = (world.user("kim", &["clerk", "sales"]).await, world.person("kim").await);
    world.user("sam", &["sales"]).await;
    let seller = world.person("sam").await;
    let patch = async |data| program.rest("PATCH entities/offer/1", data).await;
    assert_eq!(patch(json!({"price": "11.00"})).await.status, 200);
    let cut = patch(json!({"price": "9.00"})).await.body;
    assert!(
        cut["detail"].as_str().unwrap().contains("approval on offer (writing price) where `new.price < old.price`"),
        "{cut}"
    );
    assert_eq!(
        clerk.rest("POST /console/api/call/update_record", priced(json!({"price": "8.00"}))).await.body["code"],
        "approval_required"
    );
    assert_has(
        &clerk.review(&cut).await.body,
        json!({"may_approve": false, "may_reject": true, "why_not": "Someone else must approve this."}),
    );
    assert_eq!((clerk.approve(&cut).await.status, clerk.waiting().await, seller.waiting().await), (403, 0, 2));
    // A person's proposal is none of their agent's business.
    program.refused("get_proposal", json!({"proposal_id": cut["proposal_id"]})).await.is(404, "No proposal");

    // The seller cannot read the margin, so cannot approve a change to it.
    let mixed = patch(json!({"price": "7.00", "margin": 41})).await.body;
    let shown = seller.review(&mixed).await;
    assert_eq!((shown.status, seller.approve(&mixed).await.status), (404, 404));
    let steps = json!([{"action": "update", "entity": "offer", "id": 1, "data": {"price": "7.00"}}, {"action": "update", "entity": "offer", "id": 2, "data": {"margin": 41}}]);
    let batch = program.rest("POST changes", json!({"steps": steps})).await.body;
    let shown = seller.review(&batch).await.body;
    assert_has(
        &shown,
        json!({"may_approve": false, "changes": [{"before": {"price": "11.00"}, "after": {"price": "7.00"}}]}),
    );
    assert!(!shown.to_string().contains("margin"), "{shown}");
    assert_eq!(
        seller.approve(&batch).await.body["detail"],
        "You cannot approve this, because it changes what you may not read."
    );

    assert_eq!(seller.approve(&cut).await.body["status"], "applied");
    assert_has(
        &world.admin.audit(json!({"entity": "offer"})).await.pop().unwrap(),
        json!({"actor": "kim@example.com", "approved_by": ["sam@example.com"], "after": {"price": "9.00"}}),
    );

    // What cannot wait is refused, and the operator does not wait.
    assert_eq!(program.rest("POST operations/advertise", json!({})).await.body["code"], "forbidden");
    let lower =
        async |cx: &Cx| cx.update(1, OfferPatch { price: Some(Decimal::from_units(5)), ..Default::default() }).await;
    assert_eq!(
        world.app.user("kim@example.com", &[]).await.unwrap().transact(lower).await.unwrap_err().code(),
        Code::ApprovalRequired
    );
    world.app.admin().transact(lower).await.unwrap();
}

#[tokio::test]
async fn each_reason_needs_its_own_approver() {
    let world = shop().await;
    let (agent, clerk) = (world.agent("kim", &["clerk"]).await, world.person("kim").await);
    world.user("sam", &["sales"]).await;
    let seller = world.person("sam").await;
    let both = agent
        .propose(
            "update_record",
            json!({"entity": "offer", "id": 1, "data": {"price": "5.00"}, "transition": "publish"}),
        )
        .await;
    assert_has(
        &seller.approve(&both).await.body,
        json!({"status": "pending", "may_approve": false, "reasons": [{"is_approved": true}, {"is_approved": false}]}),
    );
    assert_eq!((seller.waiting().await, clerk.waiting().await), (0, 1));
    assert_has(
        &clerk.approve(&both).await.body,
        json!({"status": "applied", "approved_by": ["sam@example.com", "kim@example.com"]}),
    );

    // The condition of a delete is about the record that goes.
    agent.propose("delete_record", json!({"entity": "offer", "id": 1, "confirm": true})).await;
    let draft = agent.create("offer", json!({"price": "1.00"})).await;
    agent.delete("offer", draft["id"].clone()).await.unwrap();

    // An operation that only reads, but acts outside, waits too.
    let lookup = agent.propose("look_up", json!({})).await;
    clerk.approve(&lookup).await;
    assert_eq!(agent.decision(&lookup).await["result"], json!({"result": "found"}));
    // The agent's user cannot approve for the seller what the preview did not reach.
    let advert = agent.propose("advertise", json!({})).await;
    assert_eq!(clerk.approve(&advert).await.body["status"], "stale");
}

#[tokio::test]
async fn a_condition_on_arguments_asks_the_owner_of_that_tenant() {
    let world = shop().await;
    let [home, foreign] = [world.tenant("Home").await, world.tenant("Foreign").await];
    for (tenant, name, role) in [(&home, "kim", "agent"), (&home, "boss", "owner"), (&foreign, "rival", "owner")] {
        world.member(tenant, name, role).await;
    }
    let (agent, kim, boss, rival) = (
        world.agent("kim", &[]).await,
        world.person("kim").await,
        world.person("boss").await,
        world.person("rival").await,
    );
    agent.ok("repay", json!({"amount": "100.00"})).await;
    agent.propose("repay", json!({})).await;
    let large = agent.propose("repay", json!({"amount": "100.01"})).await;
    assert_eq!([kim.waiting().await, boss.waiting().await, rival.waiting().await], [0, 2, 0]);
    assert_eq!([kim.approve(&large).await.status, rival.review(&large).await.status], [403, 404]);
    assert_has(&boss.review(&large).await.body["changes"], json!([{"entity": "refund"}, {"entity": "remark"}]));
    assert_eq!(boss.approve(&large).await.body["status"], "applied");
    assert_eq!(world.admin.column("refund", "amount", json!({})).await, json!(["100.00", "100.01"]));
    // It binds only agents.
    assert_eq!(world.user("kim", &[]).await.rest("POST operations/repay", json!({})).await.status, 200);
}

#[tokio::test]
async fn a_rule_that_asks_for_agents_binds_an_admins_too() {
    let world = shop().await;
    for (name, role) in [("kim", "clerk"), ("boss", "admin")] {
        let (agent, program) = (world.agent(name, &[role]).await, world.user(name, &[]).await);
        assert_eq!(agent.column("offer", "id", json!({})).await, json!([1]));
        assert_eq!(pluck(&agent.audit(json!({"entity": "offer"})).await, "id"), json!(["1"]));
        agent
            .update("offer", 1, json!({"confidential": true}))
            .await
            .unwrap_err()
            .is(403, "You may not write this field");
        assert_eq!(agent.rest("POST operations/greet", json!({})).await.status, 403);
        assert_eq!(program.rest("POST operations/greet", json!({})).await.body["result"], true);
        assert_eq!(items(&program.get("entities/offer").await.body["records"]).len(), 2);
    }
}

#[tokio::test]
async fn declared_approvals_show_in_the_contract() {
    let world = shop().await;
    let price = json!({"on": "writing price", "when": "new.price < old.price", "binds": "everyone", "by": "role(sales)", "not_proposer": true});
    let publish = json!({"on": "the transition publish", "binds": "agents", "not_proposer": false});
    let delete = json!({"on": "delete", "when": "stage == Stage::Published", "binds": "agents", "not_proposer": false});
    assert_eq!(
        world.admin.ok("get_entity_meta", json!({"entity": "offer"})).await["approvals"],
        json!([delete, price, publish])
    );
    let paths = world.admin.get("openapi.json").await.body["paths"].take();
    let of = |path: &str, method: &str| paths[format!("/api/v1/{path}")][method]["x-approvals"].clone();
    assert_eq!([of("entities/offer/{id}", "patch"), of("entities/offer/{id}", "get")], [json!([price]), Json::Null]);
    assert_eq!(of("entities/offer/{id}/transitions/publish", "post"), json!([price, publish]));
    assert_has(&of("operations/repay", "post"), json!([{"when": "amount > 100", "by": "role(owner)"}]));
}
