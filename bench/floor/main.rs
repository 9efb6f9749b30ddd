//! The floor: about the least that a server can do for the benchmark's cases. It has prepared SQL, on SQLite group
//! commit, and no token check, rule, validation or audit. Usage: `bench-floor URL ADDRESS`.

mod postgres;
mod sqlite;

use std::collections::HashMap;

use onefold::{
    Result, Uuid,
    axum::{
        self, Json, Router,
        extract::{Path, Query, State},
        http::{StatusCode, header},
        response::{IntoResponse, Response},
        routing::{get, post},
    },
    serde_json, tokio,
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Item {
    #[serde(default)]
    id: i64,
    name: String,
    category: String,
    city: String,
    email: String,
    quantity: i32,
    price: i64,
    rating: f64,
    active: bool,
    note: Option<String>,
}

#[derive(Deserialize)]
struct Sale {
    #[serde(default)]
    item_id: i64,
    quantity: i32,
}

/// A value for a statement.
enum Bound {
    Small(i32),
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(Option<String>),
    Uuid(Uuid),
}

/// A statement, as each database spells it. Each names its values in order.
#[derive(Clone, Copy)]
struct Sql {
    sqlite: &'static str,
    postgres: &'static str,
}

const fn same(sql: &'static str) -> Sql {
    Sql { sqlite: sql, postgres: sql }
}

/// Writes the start of a member of the JSON object that `out` ends in. The names need no escaping.
fn member(out: &mut Vec<u8>, at: usize, name: &str) {
    [if at == 0 { "\"" } else { ",\"" }, name, "\":"].iter().for_each(|part| out.extend(part.as_bytes()));
}

enum Database {
    Sqlite(sqlite::Sqlite),
    Postgres(postgres::Postgres),
}

type Db = State<&'static Database>;
type Parameters = Query<HashMap<String, String>>;

fn answer(json: Result<Vec<u8>>) -> Response {
    match json {
        Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:?}")).into_response(),
    }
}

impl Database {
    async fn read(&self, sql: Sql, values: &[Bound]) -> Response {
        answer(match self {
            Self::Sqlite(db) => db.read(sql.sqlite, values),
            Self::Postgres(db) => db.query(sql.postgres, values).await,
        })
    }

    /// Gives the rows of the statement, or the key of an insert. `then` are further statements for SQLite.
    async fn write(&self, sql: Sql, values: Vec<Bound>, then: &'static [&'static str]) -> Result<Vec<u8>> {
        match self {
            Self::Sqlite(db) => db.write(sql.sqlite, values, then).await,
            Self::Postgres(db) => db.query(sql.postgres, &values).await,
        }
    }
}

async fn one(State(db): Db, Path(id): Path<i64>) -> Response {
    db.read(same("SELECT * FROM item WHERE id = $1"), &[Bound::Int(id)]).await
}

async fn page(State(db): Db, Query(mut query): Parameters) -> Response {
    let sql = same("SELECT * FROM item WHERE category = $1 ORDER BY name, id LIMIT 50");
    db.read(sql, &[Bound::Text(query.remove("category"))]).await
}

async fn expansion(State(db): Db, Query(query): Parameters) -> Response {
    let sql = same(
        "SELECT line.id AS line_id, line.quantity AS sold, remark, item.* FROM line JOIN item ON item.id = item_id \
         WHERE line.id <= $1 ORDER BY line.id DESC LIMIT 25",
    );
    db.read(sql, &[Bound::Int(query.get("up_to").and_then(|id| id.parse().ok()).unwrap_or_default())]).await
}

async fn tenants_page(State(db): Db, Query(query): Parameters) -> Response {
    let sql = same(
        "SELECT id, topic, body, amount, private FROM memo WHERE tenant_id = $1 AND (NOT private OR author_id = $2) \
         ORDER BY id LIMIT 50",
    );
    let id = |name| Bound::Uuid(query.get(name).and_then(|id| id.parse().ok()).unwrap_or_default());
    db.read(sql, &[id("tenant"), id("user")]).await
}

async fn search(State(db): Db, Query(mut query): Parameters) -> Response {
    let sql = Sql {
        sqlite: "SELECT line.* FROM words JOIN line ON id = words.rowid WHERE words MATCH $1 || '*' ORDER BY rank LIMIT 25",
        postgres: "SELECT line.* FROM line, to_tsquery('simple', $1 || ':*') wanted WHERE to_tsvector('simple', remark) @@ wanted \
            ORDER BY ts_rank(to_tsvector('simple', remark), wanted) DESC LIMIT 25",
    };
    db.read(sql, &[Bound::Text(query.remove("search"))]).await
}

async fn create(State(db): Db, Json(item): Json<Item>) -> Response {
    let sql = Sql {
        sqlite: "INSERT INTO item VALUES (NULL, $1, $2, $3, $4, $5, $6, $7, $8, $9)",
        postgres: "INSERT INTO item VALUES (DEFAULT, $1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING *",
    };
    let texts = [&item.name, &item.category, &item.city, &item.email].map(|text| Bound::Text(Some(text.clone())));
    let rest =
        [Bound::Small(item.quantity), Bound::Int(item.price), Bound::Float(item.rating), Bound::Bool(item.active)];
    let values = texts.into_iter().chain(rest).chain([Bound::Text(item.note.clone())]).collect();
    answer(db.write(sql, values, &[]).await.and_then(|stored| match serde_json::from_slice(&stored) {
        Ok(id) => Ok(serde_json::to_vec(&Item { id, ..item })?),
        Err(_) => Ok(stored),
    }))
}

async fn update(State(db): Db, Path(id): Path<i64>, Json(Sale { quantity, .. }): Json<Sale>) -> Response {
    let sql = same("UPDATE item SET quantity = $1 WHERE id = $2 RETURNING *");
    answer(db.write(sql, vec![Bound::Small(quantity), Bound::Int(id)], &[]).await)
}

async fn restock(State(db): Db, Json(Sale { item_id, quantity }): Json<Sale>) -> Response {
    let sql = Sql {
        sqlite: "UPDATE item SET quantity = quantity + $1 WHERE id = $2 RETURNING *",
        postgres: "WITH lines AS (INSERT INTO line (quantity, item_id, remark) VALUES ($1, $2, 'Ordered'), ($1, $2, 'Received')) \
            UPDATE item SET quantity = quantity + $1 WHERE id = $2 RETURNING *",
    };
    let then = &[
        "INSERT INTO line (quantity, item_id, remark) VALUES ($1, $2, 'Ordered')",
        "INSERT INTO line (quantity, item_id, remark) VALUES ($1, $2, 'Received')",
    ];
    answer(db.write(sql, vec![Bound::Small(quantity), Bound::Int(item_id)], then).await)
}

#[tokio::main]
async fn main() -> Result<()> {
    let [url, address] = [1, 2].map(|at| std::env::args().nth(at).expect("a URL and an address"));
    let db = match url.strip_prefix("sqlite://") {
        Some(path) => Database::Sqlite(sqlite::Sqlite::open(path)),
        None => Database::Postgres(postgres::Postgres::connect(&url).await?),
    };
    let router = Router::new()
        .route("/item", get(page).post(create))
        .route("/item/{id}", get(one).patch(update))
        .route("/line", get(expansion))
        .route("/search", get(search))
        .route("/memo", get(tenants_page))
        .route("/restock", post(restock));
    let router = router.with_state(&*Box::leak(Box::new(db)));
    Ok(axum::serve(tokio::net::TcpListener::bind(address).await?, router).await?)
}
