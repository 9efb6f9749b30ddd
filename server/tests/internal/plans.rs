//! Asks the database how it would run statements that must seek in an index.
//!
//! `ONEFOLD_TEST_PLAN_ROWS` sets the size of the table.

use onefold_macros::entity;
use sea_orm::Statement;
use uuid::Uuid;

use crate::{
    app::{App, testing::TestApp},
    engine::{Cx, Entity},
    modules::{identity::caller_with_id, tenancy::NewTenant},
    schema::{Exposure, Reach, Result, Role, Value},
    sql::{Cond, Dialect, Select, View, WordTable},
};

/// Spread evenly over fifty tenants.
#[entity(tenant, soft_delete)]
#[access(read = member)]
pub struct Event {
    #[field(key)]
    pub id: i64,
    #[field(index)]
    pub rank: Option<i64>,
    #[field(index)]
    pub name: String,
}

async fn seed(cx: &Cx) -> Result<Uuid> {
    let rows = std::env::var("ONEFOLD_TEST_PLAN_ROWS").map_or(Ok(50_000), |rows| rows.parse::<usize>())?;
    for number in 1..50 {
        cx.create(NewTenant::new(number.to_string())).await?;
    }
    let tenant = cx.create(NewTenant::new("0")).await?;
    for first in (0..rows).step_by(50_000) {
        let insert = format!(
            "WITH RECURSIVE n (i) AS (SELECT CAST({first} AS bigint) UNION ALL SELECT i + 1 FROM n WHERE i < {first} + 49999) \
             INSERT INTO event (rank, name, tenant_id, version, created_at, updated_at) \
             SELECT CASE WHEN i % 7 > 0 THEN i * 7919 % 100003 END, CAST(i * 7919 % 100003 AS text), t.id, 1, t.created_at, t.created_at \
             FROM n CROSS JOIN onefold_tenant t WHERE t.name = CAST(i % 50 AS text) ORDER BY i"
        );
        cx.work.db().script(&insert).await?;
    }
    cx.work.db().script("ANALYZE").await.map(|()| tenant.id)
}

#[tokio::test]
async fn a_tenants_pages_seek_in_an_index_that_starts_with_the_tenant() {
    let mut app = App::new("plans", "1").roles(&[Role { name: "owner", reach: Reach::Staff }]);
    app.declared.entities.push(<Event as Entity>::__descriptor().clone());
    let app = TestApp::start(app).await.unwrap();
    let tenant = app.admin().transact(seed).await.unwrap();
    let member = app.member(tenant, "member@example.com", "owner").await.unwrap();
    let caller = caller_with_id(&app.engine, member.id()).await.unwrap();
    let view = View::of(app.engine.registry, caller.as_ref(), Exposure::Everywhere);
    let (entity, db) = (view.entity("event").unwrap(), app.engine.store.reader());

    let (middle, key) = (Value::Text("5".into()), Value::Int(20_000));
    let pages = [
        ("id", vec![]),
        ("-id", vec![]),
        ("id", vec![key.clone()]),
        ("rank", vec![]),
        ("rank", vec![Value::Int(50_000), key.clone()]),
        ("name", vec![]),
        ("name", vec![middle, key]),
    ];
    for (sort, after) in pages {
        let mut select = Select::visible(&view, entity, |_| true, Cond::live(entity)).limit(26);
        let order = view.order(entity, &[sort.to_owned()]).unwrap();
        (select.order, select.after) = (Some(order.clone()), after.clone());
        for bands in order.stretches(&select.after) {
            select.bands = bands;
            let statement = select.built(db.dialect());
            let (explain, column) =
                if db.dialect() == Dialect::Sqlite { ("EXPLAIN QUERY PLAN", 3) } else { ("EXPLAIN", 0) };
            let rows = db.query(Statement { sql: format!("{explain} {}", statement.sql), ..statement }).await.unwrap();
            let plan =
                rows.iter().map(|row| row.try_get_by_index::<String>(column).unwrap()).collect::<Vec<_>>().join("\n");
            println!("{sort} after {after:?}: {plan}");
            assert!(
                plan.contains(if sort == "name" { "onefold_sorted_event_" } else { "event__tenant_id_" })
                    && !["Sort", "TEMP B-TREE", "Seq Scan"].iter().any(|slow| plan.contains(slow)),
                "{plan}"
            );
        }
    }
}

/// Searched by its text.
#[entity]
pub struct Remark {
    #[field(key)]
    pub id: i64,
    #[field(search)]
    pub text: String,
}

#[tokio::test]
async fn a_write_seeks_its_new_words_although_all_were_new_when_statistics_were_taken() {
    let mut app = App::new("plans", "1");
    app.declared.entities.push(<Remark as Entity>::__descriptor().clone());
    let app = TestApp::start(app).await.unwrap();
    let dialect = app.engine.store.dialect();
    if dialect == Dialect::Postgres {
        return; // It renews its statistics by itself.
    }
    let words = WordTable::of(app.engine.registry.entity("remark").unwrap(), dialect).unwrap();
    let plans = async |cx: &Cx| {
        let load = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) \
                    INSERT INTO remark (text, version, created_at, updated_at) SELECT 'word', 1, '', '' FROM n; ANALYZE";
        cx.work.db().script(load).await?;
        let mut plans = Vec::new();
        for statement in [words.due(0), words.any_due()] {
            let rows = cx.work.db().fetch(&format!("EXPLAIN QUERY PLAN {statement}"), Vec::new()).await?;
            plans.push(rows.iter().map(|row| row.try_get_by_index::<String>(3).unwrap()).collect::<String>());
        }
        Ok(plans)
    };
    for plan in app.admin().transact(plans).await.unwrap() {
        assert!(plan.contains("_due"), "{plan}");
    }
}
