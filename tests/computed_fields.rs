//! Declared fields that are worked out: in queries, exports, rules and handlers.

use onefold::{prelude::*, serde_json::Value as Json};

use crate::support::*;

#[enumeration]
pub enum Payment {
    Open,
    Paid,
}

/// Someone who is billed.
#[entity]
#[access(read = signed_in, write = signed_in, delete = owed == 0)]
pub struct Payer {
    #[field(key)]
    pub id: i64,
    pub first: String,
    pub last: Option<String>,
    #[field(computed = first + " '{x}' " + last)]
    pub name: String,
    #[field(computed = bills.filter(payment == Payment::Open && !waived).sum(amount))]
    pub owed: Decimal<2>,
    #[field(computed = bills.sum(cost))]
    pub costs: i64,
    #[field(computed = bills.filter(paid_on > due_on).exists())]
    pub was_late: bool,
    #[field(computed = bills.avg(quantity))]
    pub usual_quantity: Option<Decimal<1>>,
}

/// What someone is to pay.
#[entity]
#[access(read = role(clerk) || amount < 100, create = amount <= 1000 && payer.owed < 500, update = signed_in)]
pub struct Bill {
    #[field(key)]
    pub id: i64,
    #[field(references = Payer, inverse = bills, on_delete = cascade)]
    pub payer_id: i64,
    pub price: Decimal<2>,
    pub quantity: i32,
    #[field(default = Payment::Open)]
    pub payment: Payment,
    #[field(default = false)]
    pub waived: bool,
    #[field(default = "2024-02-27")]
    pub due_on: Date,
    pub paid_on: Option<Date>,
    #[field(read = role(clerk))]
    pub cost: Option<i32>,
    #[field(computed = price * quantity)]
    pub amount: Decimal<2>,
    #[field(computed = amount / 8)]
    pub tax: Decimal<2>,
    #[field(computed = paid_on - due_on)]
    pub days_late: Option<i32>,
    #[field(computed = if paid_on.is_none() { "unpaid" } else if days_late > 0 { "late, " + payer.first } else { "in time" })]
    pub standing: String,
}

/// Ask in each typed way.
#[operation(access = signed_in, read_only)]
async fn typed_answers(cx: &Cx) -> Result<onefold::Json<Json>> {
    let bills = || Bill::PAYER.inverse();
    let ids = |payers: Vec<Payer>| payers.iter().map(|payer| payer.id).collect::<Vec<_>>();
    let owed = cx.find(Payer::OWED.gt(Decimal::ZERO)).sort(Payer::OWED.desc()).with(Payer::OWED).await?;
    let paid = || bills().filter(Bill::PAYMENT.eq(Payment::Paid));
    Ok(onefold::Json(json!({
        "owed": owed.iter().map(|(payer, owed)| json!([payer.id, owed])).collect::<Json>(),
        "many": ids(cx.find(bills().count().gte(2)).await?),
        "paid": ids(cx.find(paid().exists()).await?),
        "by_average": ids(cx.find(bills().avg(Bill::PRICE).gt(0.5)).sort(bills().max(Bill::AMOUNT).desc()).await?),
        "late": cx.find(Bill::PAID_ON.gt(Bill::DUE_ON).and(Bill::PAYER.has(Payer::FIRST.eq("Ada")))).count().await?,
        "names": cx.find(Bill::ID.eq(1)).with(Bill::PAYER.field(Payer::NAME)).await?[0].1,
    })))
}

async fn world() -> (World, Api, Api) {
    let world = World::of(App::new("bills", "1.0.0").roles(crate::roles::ALL).modules_in(module_path!())).await;
    world
        .admin
        .fill("payer", [json!({"first": "Ada", "last": "King"}), json!({"first": "Bo"}), json!({"first": "Cy"})])
        .await;
    let bills = [
        json!({"payer_id": 1, "price": "0.99", "quantity": 3, "cost": 1}),
        json!({"payer_id": 1, "price": "10.02", "quantity": 2, "payment": "paid", "paid_on": "2024-03-01", "cost": 2}),
        json!({"payer_id": 2, "price": "300.00", "quantity": 2}),
    ];
    world.admin.fill("bill", bills).await;
    let (clerk, guest) = (world.user("clerk", &["clerk"]).await, world.user("guest", &[]).await);
    (world, clerk, guest)
}

#[tokio::test]
async fn they_come_only_where_asked_for_and_work_like_any_field() {
    let (_world, clerk, _) = world().await;
    assert_eq!(clerk.read("payer", 1).await.get("owed"), None);
    let asked = clerk
        .get("entities/payer/1?expand=name,owed,was_late,usual_quantity,bills.tax,bills.standing,bills.days_late")
        .await
        .body;
    let bills = json!([{"tax": "0.37", "standing": "unpaid", "days_late": null}, {"tax": "2.51", "standing": "late, Ada", "days_late": 3}]);
    assert_has(
        &asked,
        json!({"first": "Ada", "name": "Ada '{x}' King", "owed": "2.97", "was_late": true, "usual_quantity": "2.5", "bills": bills}),
    );
    assert_eq!(
        clerk.computed("payer", "name", json!({"name": {"ends_with": "' "}})).await,
        json!(["Bo '{x}' ", "Cy '{x}' "])
    );
    assert_eq!(clerk.column("bill", "id", json!({"payer.owed": {"in": ["600", "1"]}})).await, json!([3]));
    let pages = clerk.pages("list_records", json!({"entity": "payer", "sort": ["-owed"], "limit": 1})).await;
    assert_eq!(pluck(&pages, "id"), json!([2, 1, 3]));
    let groups = json!({"entity": "bill", "group_by": ["payer.was_late"], "measures": {"sum": "sum(amount)"}});
    let expected = json!([{"payer.was_late": false, "sum": "600.00"}, {"payer.was_late": true, "sum": "23.01"}]);
    assert_eq!(clerk.ok("aggregate_records", groups).await["groups"], expected);
    let sheet = clerk.bytes("entities/payer/-/export?fields=first,owed,bills.count()&sort=-owed").await;
    assert_eq!(
        String::from_utf8(sheet).unwrap(),
        "\u{feff}first,owed,bills.count()\r\nBo,600.00,1\r\nAda,2.97,2\r\nCy,0.00,0\r\n"
    );

    let again = clerk.put("POST entities/payer/-/import?name=p.csv", "first,owed\nDi,600.00\n").await.body;
    assert_has(&again, json!({"created": 1, "ignored": ["owed"]}));

    let meta = clerk.ok("get_entity_meta", json!({"entity": "payer"})).await;
    let owed = json!({"name": "owed", "type": "decimal", "writable": [], "computed": "bills.sum(amount where payment = \"open\" and (not waived))"});
    assert_has(&meta["computed_fields"][1], owed);
    clerk.update("bill", 1, json!({"amount": "1.00"})).await.unwrap_err().is(422, "`amount` is computed");
}

#[tokio::test]
async fn they_see_only_what_the_caller_may_read() {
    let (_world, clerk, guest) = world().await;
    assert_eq!(guest.computed("payer", "owed", json!({})).await, json!(["2.97", "0.00", "0.00"]));
    assert_eq!(clerk.computed("payer", "costs", json!({})).await, json!([3, 0, 0]));
    let refusal = guest
        .refused("list_records", json!({"entity": "payer", "sort": ["costs"]}))
        .await
        .is(422, "Unknown payer field");
    assert!(refusal.detail().contains("owed, was_late"), "{}", refusal.detail());
    assert!(!guest.ok("get_entity_meta", json!({"entity": "payer"})).await.to_string().contains("cost"));
}

#[tokio::test]
async fn a_rule_sees_all_that_they_are_made_of() {
    let (_world, _, guest) = world().await;
    assert_eq!(guest.column("bill", "id", json!({})).await, json!([1, 2]));
    let create = async |payer: i64, price: &str| {
        guest.rest("POST entities/bill", json!({"payer_id": payer, "price": price, "quantity": 2})).await.status
    };
    assert_eq!([create(1, "500.01").await, create(2, "1.00").await, create(1, "5.00").await], [403, 403, 201]);
    guest.delete("payer", 2).await.unwrap_err().is(403, "may not");
    guest.delete("payer", 3).await.unwrap();
}

#[tokio::test]
async fn a_handler_asks_with_types() {
    let (_world, clerk, guest) = world().await;
    let expected = json!({"owed": [[2, "600.00"], [1, "2.97"]], "many": [1], "paid": [1], "by_average": [2, 1], "late": 1, "names": "Ada '{x}' King"});
    assert_has(&clerk.ok("typed_answers", json!({})).await, json!({"result": expected}));
    assert_eq!(guest.ok("typed_answers", json!({})).await["result"]["owed"], json!([[1, "2.97"]]));
}
