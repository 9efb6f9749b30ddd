//! Tables of others with rules, hooks and operations, beside entities of the application's own.

use onefold::{existing::LocalTimestamp, prelude::*, testing::TestApp};

use super::{is_postgres, outside, schema};
use crate::{roles, support::*};

/// Someone who buys.
#[entity(table = "user")]
#[access(read = chain(boss).some(email == caller.email))]
pub struct Person {
    #[field(key, default = database)]
    pub id: i64,
    #[field(column = "Full Name", label, search)]
    pub name: String,
    pub email: Option<String>,
    #[field(references = Person)]
    pub boss_id: Option<i64>,
    #[field(default = database, read = role(clerk))]
    pub created_at: LocalTimestamp,
    #[field(computed = purchases.count())]
    pub purchase_count: i64,
}

#[enumeration]
pub enum Stage {
    #[value(text = "it's new")]
    New,
    Sent,
}

/// What they buy.
#[entity(table = "order", hooks)]
#[access(read = via(person), create = via(person, read), write = role(clerk))]
pub struct Purchase {
    #[field(key, column = "OrderID", default = database)]
    pub id: i64,
    #[field(column = "UserID", references = Person, inverse = purchases, on_delete = cascade)]
    pub person_id: i64,
    #[field(column = "type", default = Stage::New)]
    #[transition(send, from = New, to = Sent, access = signed_in, undo = signed_in)]
    pub stage: Stage,
    #[field(read_only)]
    pub touched: i64,
}

impl Hooks for Purchase {
    async fn after_write(cx: &Cx, write: &Write<Self>) -> Result<()> {
        let Some(new) = write.new.as_ref().filter(|_| write.action == Action::Create) else { return Ok(()) };
        cx.elevated().create(NewReceipt::new(new.id)).await.map(drop)
    }
}

/// One of the application's own.
#[entity(search(purchase.person))]
#[access(read = via(purchase))]
pub struct Receipt {
    #[field(key)]
    pub id: i64,
    #[field(references = Purchase, inverse = receipts, on_delete = cascade)]
    pub purchase_id: i64,
}

async fn world() -> (TestApp, Api, Api) {
    let app = App::new("shop", "1.0.0").roles(roles::ALL).modules_in(module_path!());
    let app = TestApp::with_tables(app, schema()).await.unwrap();
    let ann = app.user("ann@example.com", &[]).await.unwrap();
    let [admin, ann] = [app.admin().token("test", "delete").await, ann.token("test", "delete").await]
        .map(|token| Api::new(app.url(), Some(&token.unwrap())));
    (app, admin, ann)
}

#[tokio::test]
async fn rules_hooks_and_references_work_across_both_kinds_of_table() {
    let (app, admin, ann) = world().await;
    assert_eq!(ann.computed("person", "purchase_count", json!({})).await, json!([0, 1]));
    assert_eq!(ann.read("person", 2).await.get("created_at"), None);
    ann.refused("create_record", json!({"entity": "purchase", "data": {"person_id": 1}}))
        .await
        .is(403, "You may not create");
    let bought = ann.create("purchase", json!({"person_id": 3})).await;
    assert_has(&bought, json!({"id": 4, "stage": "it's new", "touched": 0}));
    let found =
        ann.ok("list_records", json!({"entity": "receipt", "search": "bo", "fields": ["purchase.person.name"]})).await;
    assert_has(&found["records"], json!([{"purchase": {"id": 4, "person": {"name": "bo"}}}]));

    let sent = ann.ok("update_record", json!({"entity": "purchase", "id": 4, "transition": "send"})).await;
    assert_has(&sent, json!({"stage": "sent", "touched": 1}));
    assert_eq!(pluck(&ann.audit(json!({"entity": "purchase"})).await, "action"), json!(["create", "update"]));
    ann.undo(&[&sent]).await.unwrap();
    let typed = async |cx: &Cx| {
        let old = cx.find(Person::CREATED_AT.lt("2021-01-01T00:00:00".parse::<LocalTimestamp>()?)).await?;
        let new = cx.create(NewPurchase::new(old[0].id)).await?;
        cx.find(Receipt::PURCHASE_ID.eq(new.id)).count().await
    };
    assert_eq!(app.admin().transact(typed).await.unwrap(), 1);

    // A row of the application's own keeps no other program from deleting.
    outside(app.database().url(), "DELETE FROM \"order\" WHERE \"OrderID\" = 4").await;
    assert_eq!([ann.count("receipt").await, admin.count("receipt").await], [0, 2]);
    let deleted = admin.rest("DELETE entities/purchase/5", json!(null)).await.body;
    assert_eq!(deleted["deleted"], 2);
    admin.undo(&[&deleted]).await.unwrap();
    assert_eq!(admin.count("receipt").await, 2);
}

#[tokio::test]
async fn the_start_names_each_difference_that_matters() {
    let app = || App::new("shop", "1.0.0").roles(roles::ALL).modules_in(module_path!());
    let drifted =
        "CREATE TABLE \"user\" (id integer, \"Full Name\" text, boss_id numeric(4, 2), created_at timestamp NOT NULL)";
    let refusal = TestApp::with_tables(app(), drifted).await.err().unwrap().to_string();
    let kind = if is_postgres() { "is numeric(4,2)" } else { "is numeric(4, 2)" };
    for difference in
        ["no table or view \"order\"", "`person.email`", "is not there", "may be null", kind, "no primary key"]
    {
        assert!(refusal.contains(difference), "{difference}: {refusal}");
    }
    assert!(TestApp::start(app()).await.err().unwrap().to_string().contains("with_tables"));
}
