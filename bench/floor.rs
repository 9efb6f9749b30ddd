//! The floor: about the least that a server can do for the benchmark's cases on SQLite. It has prepared SQL and group
//! commit, and no token check, rule, validation or audit. Usage: `bench-floor FILE ADDRESS`.

use std::{cell::OnceCell, collections::HashMap, sync::mpsc};

use onefold::{
    axum::{
        self, Json, Router,
        extract::{Path, Query, State},
        http::StatusCode,
        routing::get,
    },
    tokio::{self, sync::oneshot},
};
use rusqlite::{Connection, Params, params};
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

type Write = (Item, oneshot::Sender<Item>);

fn open() -> Connection {
    Connection::open(std::env::args().nth(1).expect("a file")).expect("the database opens")
}

fn read(sql: &str, values: impl Params) -> rusqlite::Result<Vec<Item>> {
    thread_local!(static READER: OnceCell<Connection> = const { OnceCell::new() });
    READER.with(|reader| {
        let mut statement = reader.get_or_init(open).prepare_cached(sql)?;
        let rows = statement.query_map(values, |row| {
            let (id, name, category, city, email, quantity, price, rating, active, note) = row.try_into()?;
            Ok(Item { id, name, category, city, email, quantity, price, rating, active, note })
        });
        rows?.collect()
    })
}

async fn one(Path(id): Path<i64>) -> Result<Json<Item>, StatusCode> {
    read("SELECT * FROM item WHERE id = ?", [id])
        .ok()
        .and_then(|mut found| found.pop())
        .map(Json)
        .ok_or(StatusCode::NOT_FOUND)
}

async fn page(Query(query): Query<HashMap<String, String>>) -> Result<Json<Vec<Item>>, StatusCode> {
    let page = read("SELECT * FROM item WHERE category = ? ORDER BY name, id LIMIT 50", [query.get("category")]);
    page.map(Json).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn create(State(writer): State<mpsc::Sender<Write>>, Json(item): Json<Item>) -> Result<Json<Item>, StatusCode> {
    let (answer, stored) = oneshot::channel();
    drop(writer.send((item, answer)));
    stored.await.map(Json).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

fn write(writes: &mpsc::Receiver<Write>) -> rusqlite::Result<()> {
    let db = open();
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    let mut insert = db.prepare("INSERT INTO item VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for first in writes {
        db.execute_batch("BEGIN IMMEDIATE")?;
        let mut group = Vec::new();
        for (item, answer) in [first].into_iter().chain(writes.try_iter()) {
            let Item { name, category, city, email, quantity, price, rating, active, note, .. } = &item;
            let id = insert.insert(params![name, category, city, email, quantity, price, rating, active, note])?;
            group.push((Item { id, ..item }, answer));
        }
        db.execute_batch("COMMIT")?;
        group.into_iter().for_each(|(item, answer)| drop(answer.send(item)));
    }
    Ok(())
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let (writer, writes) = mpsc::channel();
    std::thread::spawn(move || write(&writes).expect("the writes succeed"));
    let router = Router::new().route("/item", get(page).post(create)).route("/item/{id}", get(one)).with_state(writer);
    axum::serve(tokio::net::TcpListener::bind(std::env::args().nth(2).expect("an address")).await?, router).await
}
