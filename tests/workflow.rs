//! Transitions that belong to an operation, rules over chains, roles in handlers, and answers that rules have narrowed.

use onefold::{prelude::*, serde_json::Value as Json};

use crate::{roles, support::*};

/// Someone on the staff.
#[entity(soft_delete)]
#[access(read = chain(boss).some(email == caller.email), write = boss.chain(boss).some(email == caller.email))]
pub struct Worker {
    #[field(key)]
    pub id: i64,
    pub email: String,
    #[field(references = Worker, inverse = reports)]
    pub boss_id: Option<i64>,
    #[field(read = chain(reports).none(email == caller.email))]
    pub review: Option<String>,
}

/// Who buys.
#[entity]
#[access(read = signed_in, delete = signed_in, create = signed_in)]
pub struct Buyer {
    #[field(key)]
    pub id: i64,
    #[field(label)]
    pub first_name: String,
    #[field(label)]
    pub last_name: Option<String>,
    #[field(write = role(clerk))]
    pub credit: i32,
}

#[enumeration]
pub enum Stage {
    Placed,
    Shipped,
    Void,
}

/// What they buy.
#[entity(check = is_dated)]
#[access(read = worker.chain(boss).some(email == caller.email))]
pub struct Sale {
    #[field(key)]
    pub id: i64,
    #[field(references = Buyer, inverse = sales)]
    pub buyer_id: i64,
    #[field(references = Worker)]
    pub worker_id: i64,
    #[field(default = Stage::Placed)]
    #[transition(ship, from = Placed, to = Shipped, operation = ship_sale)]
    #[transition(void, from = Placed, to = Void, operation = void_sale, access = role(clerk))]
    pub stage: Stage,
    pub shipped_on: Option<Date>,
}

fn is_dated(sale: &Sale) -> Result<()> {
    if (sale.stage == Stage::Shipped) == sale.shipped_on.is_some() {
        Ok(())
    } else {
        Err(Error::invalid("A shipment has a date."))
    }
}

#[input]
pub struct Shipment {
    #[field(references = Sale)]
    pub which: i64,
    pub on: Date,
    #[field(references = Worker)]
    pub packers: Option<Vec<i64>>,
}

/// Ship a sale.
#[operation(access = role(sales), undo = role(sales))]
pub async fn ship_sale(cx: &Cx, Shipment { which, on, .. }: Shipment) -> Result<Date> {
    cx.transition(which, Sale::ship().with(SalePatch { shipped_on: Some(Some(on)), ..Default::default() }))
        .await
        .map(|_| on)
}

#[input]
pub struct Which {
    #[field(references = Sale)]
    pub sale_id: i64,
}

/// Void a sale.
#[operation(access = role(sales), destructive)]
pub async fn void_sale(cx: &Cx, Which { sale_id }: Which) -> Result<()> {
    cx.transition(sale_id, Sale::void()).await.map(drop)
}

/// Ship a sale by the wrong way.
#[operation(access = role(sales))]
pub async fn sneak(cx: &Cx, Which { sale_id }: Which) -> Result<()> {
    cx.elevated().transition(sale_id, Sale::ship()).await.map(drop)
}

/// Tell a secret, once a person agrees.
#[operation(access = signed_in, approval)]
pub async fn reveal(_: &Cx) -> Result<String> {
    Ok("secret".into())
}

/// The workers `w1@` to `w30@` each report to the one before. `w3@` and `w30@` have a sale each, to two of three buyers.
async fn world() -> World {
    let world = World::of(App::new("workflow", "1.0.0").roles(roles::ALL).modules_in(module_path!())).await;
    let worker = |id: i32| json!({"email": format!("w{id}@example.com"), "boss_id": (id > 1).then_some(id - 1), "review": "fine"});
    world.admin.fill("worker", (1..=30).map(worker)).await;
    world
        .admin
        .fill("buyer", ["Ada", "Bo", "Cy"].map(|name| json!({"first_name": name, "last_name": "King", "credit": 0})))
        .await;
    world
        .admin
        .fill("sale", [(1, 3), (2, 30)].map(|(buyer, worker)| json!({"buyer_id": buyer, "worker_id": worker})))
        .await;
    world
}

#[tokio::test]
async fn a_transition_is_made_only_by_its_operation_which_each_surface_offers() {
    let world = world().await;
    let (rep, onlooker) = (world.user("w4", &["sales"]).await, world.user("w1", &[]).await);
    let ship = |id, data: Json| json!({"entity": "sale", "id": id, "transition": "ship", "data": data});
    let date = json!({"on": "2027-01-05"});
    for api in [&rep, &world.admin] {
        api.refused("update_record", ship(2, json!({}))).await.is(422, "on: Is required");
        api.refused("sneak", json!({"sale_id": 2})).await.is(422, "made by the operation ship_sale");
        let all =
            json!({"action": "update", "entity": "sale", "filter": {"id": 2}, "transition": "ship", "data": date});
        api.refused("apply_changes", json!({"steps": [all], "confirm": true}))
            .await
            .is(422, "made by the operation ship_sale");
    }
    onlooker.refused("update_record", ship(2, date.clone())).await.is(403, "You may not ship");
    rep.refused("ship_sale", json!({"which": 1, "on": "2027-01-05"})).await.is(404, "No sale");
    rep.refused("update_record", ship(2, json!({"on": "2027-01-05", "which": 1}))).await.is(422, "which");
    rep.refused("void_sale", json!({"sale_id": 2, "confirm": true})).await.is(403, "You may not void");
    world
        .admin
        .refused("update_record", json!({"entity": "sale", "id": 2, "transition": "void"}))
        .await
        .is(422, "void_sale");

    let preview = rep.rest("POST entities/sale/2/transitions/ship?dry_run=true", date.clone()).await.body;
    assert_eq!(preview["result"], json!({"result": "2027-01-05"}));
    let shipped = rep.rest("POST entities/sale/2/transitions/ship", date.clone()).await.body;
    assert_has(
        &shipped,
        json!({"stage": "shipped", "shipped_on": "2027-01-05", "version": 2, "_result": {"result": "2027-01-05"}}),
    );
    rep.refused("update_record", ship(2, date)).await.is(409, "It is now shipped");
    rep.undo(&[&shipped]).await.unwrap();
    assert_has(&rep.read("sale", 2).await, json!({"stage": "placed", "shipped_on": null}));

    let offered = async |api: &Api| api.ok("get_entity_meta", json!({"entity": "sale"})).await["transitions"].clone();
    assert_eq!(offered(&onlooker).await, json!([]));
    assert_has(
        &offered(&rep).await,
        json!([{"name": "ship", "operation": "ship_sale", "argument": "which", "data": {"required": ["on"]}}]),
    );
    let api = world.admin.get("openapi.json").await.body;
    assert_eq!(api["paths"].get("/api/v1/entities/sale/{id}/transitions/void"), None);
    let packers = json!({"items": {"x-references": "worker"}});
    assert_has(
        &api["components"]["schemas"]["sale.transition.ship"],
        json!({"required": ["on"], "properties": {"packers": packers}}),
    );
    let tool = rep.tools().await.into_iter().find(|tool| tool["name"] == "ship_sale").unwrap();
    assert_eq!(tool["inputSchema"]["properties"]["which"]["description"], "Refers to sale by id.");
}

#[tokio::test]
async fn a_rule_follows_a_chain_of_any_length() {
    let world = world().await;
    let (top, middle) = (world.user("w1", &[]).await, world.user("w20", &[]).await);
    assert_eq!([top.count("worker").await, middle.count("worker").await], [30, 11]);
    assert_eq!(
        [top.column("sale", "id", json!({})).await, middle.column("sale", "id", json!({})).await],
        [json!([1, 2]), json!([2])]
    );
    assert_eq!(middle.column("worker", "review", json!({"id": {"lt": 22}})).await, json!([null, "fine"]));

    let hire = |boss| json!({"entity": "worker", "data": {"email": "new@example.com", "boss_id": boss}});
    middle.ok("create_record", hire(30)).await;
    middle.refused("create_record", hire(19)).await.is(403, "You may not create");
    middle.update("worker", 20, json!({"review": "great"})).await.unwrap_err().is(403, "");
    middle.update("worker", 25, json!({"boss_id": 28})).await.unwrap_err().is(403, "out of the records");
    world.admin.update("worker", 1, json!({"boss_id": 30})).await.unwrap();
    assert_eq!(middle.count("worker").await, 31, "a circle ends");
    world.sql("UPDATE worker SET deleted_at = created_at WHERE id = 25").await;
    assert_eq!(middle.count("worker").await, 5, "so does a chain at a record in the bin");
}

#[tokio::test]
async fn an_answer_says_where_rules_may_have_kept_related_records_from_it() {
    const NOTE: &str = "This covers only the sale records that you may see.";
    let world = world().await;
    let (sees_all, sees_one) = (world.user("w1", &[]).await, world.user("w20", &[]).await);
    let none = json!({"sales": {"none": {}}});
    let calls = [
        ("list_records", json!({"filter": none}), true),
        ("list_records", json!({"filter": {"sales": {"every": {"stage": "placed"}}}}), true),
        ("list_records", json!({"filter": {"not": {"sales": {"some": {}}}}}), true),
        ("list_records", json!({"sort": ["sales.count()"]}), true),
        ("get_record", json!({"id": 1, "fields": ["sales.exists()"]}), true),
        ("aggregate_records", json!({"group_by": ["sales.count()"]}), true),
        ("export_records", json!({"filter": none}), true),
        ("list_records", json!({"related": {"sales": {"filter": {"buyer.sales": {"none": {}}}}}}), true),
        ("aggregate_records", json!({"filter": {"sales.count()": 0}}), true),
        ("list_records", json!({"filter": {"sales": {"some": {}}}, "expand": ["sales"]}), false),
    ];
    for (tool, mut arguments, is_noted) in calls {
        arguments["entity"] = "buyer".into();
        for (api, is_noted) in [(&sees_all, is_noted), (&sees_one, is_noted), (&world.admin, false)] {
            assert_eq!(api.ok(tool, arguments.clone()).await["_note"], json!(is_noted.then_some(NOTE)), "{arguments}");
        }
    }
    let asked = sees_all.refused("bulk_delete_records", json!({"entity": "buyer", "filter": none})).await;
    asked.is(422, NOTE).is(422, "\"Cy King\"");
    sees_all
        .refused("create_record", json!({"entity": "buyer", "data": {"first_name": "Di"}}))
        .await
        .is(403, "credit is required");
}

#[tokio::test]
async fn a_dry_run_keeps_back_a_result_that_needs_approval() {
    let world = world().await;
    let dry_run = json!({"dry_run": true});
    assert_eq!(world.admin.rest("POST operations/reveal?dry_run=true", json!({})).await.body["result"], "secret");
    assert_eq!(world.admin.ok("reveal", dry_run).await.get("result"), None);
}

#[tokio::test]
async fn a_handler_asks_for_roles_as_a_rule_does() {
    let world = world().await;
    let [home, other] =
        [world.tenant("A").await, world.tenant("B").await].map(|id| id.as_str().unwrap().parse().unwrap());
    world.app.user("ann@example.com", &[roles::clerk.name]).await.unwrap();
    let ask = async |cx: &Cx| {
        let global =
            [roles::clerk, roles::sales, roles::admin, roles::customer].map(|role| cx.elevated().has_role(role));
        let within = [(home, roles::customer), (home, roles::owner), (other, roles::customer)];
        Ok((global, within.map(|(tenant, role)| cx.has_role_in(tenant, role))))
    };
    let ann = world.app.member(home, "ann@example.com", "agent").await.unwrap();
    assert_eq!(ann.transact(ask).await.unwrap(), ([true, false, false, true], [true, false, false]));
    assert_eq!(world.app.admin().transact(ask).await.unwrap(), ([true; 4], [true; 3]));
}

#[tokio::test]
async fn an_operation_in_a_batch_finds_what_the_steps_before_it_have_led_to() {
    let World { app: _app, admin } = World::with_demo().await;
    let invoice = admin.ok("place_order", json!({"customer_id": 1, "lines": [{"track_id": 1, "quantity": 5}]})).await;
    let this = json!({"invoice_id": invoice["invoice_id"]});
    let fewer = json!({"action": "update", "entity": "invoice_line", "filter": this, "data": {"quantity": 1}});
    let refund = json!({"action": "call", "operation": "refund_invoice", "arguments": this});
    let done = admin.ok("apply_changes", json!({"steps": [fewer, refund], "confirm": true})).await;
    assert_has(&done["results"][1], json!({"total": "0.99", "refunded": "0.99"}));
}
