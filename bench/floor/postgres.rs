//! The floor on PostgreSQL: one prepared statement for each request, on 16 connections that take turns.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicUsize, Ordering},
};

use onefold::{
    Result,
    serde_json::to_writer,
    tokio::{self, sync::Mutex},
};
use tokio_postgres::{
    Client, NoTls, Statement,
    types::{ToSql, Type},
};

use crate::{Bound, member};

pub struct Postgres {
    connections: Vec<(Client, Mutex<HashMap<&'static str, Statement>>)>,
    turn: AtomicUsize,
}

fn bound(value: &Bound) -> &(dyn ToSql + Sync) {
    match value {
        Bound::Small(number) => number,
        Bound::Int(number) => number,
        Bound::Float(number) => number,
        Bound::Bool(flag) => flag,
        Bound::Text(text) => text,
        Bound::Uuid(id) => id,
    }
}

impl Postgres {
    pub async fn connect(url: &str) -> Result<Self> {
        let mut connections = Vec::new();
        for _ in 0..16 {
            let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
            tokio::spawn(connection);
            connections.push((client, Mutex::default()));
        }
        Ok(Self { connections, turn: 0.into() })
    }

    pub async fn query(&self, sql: &'static str, values: &[Bound]) -> Result<Vec<u8>> {
        let (client, prepared) = &self.connections[self.turn.fetch_add(1, Ordering::Relaxed) % self.connections.len()];
        let known = prepared.lock().await.get(sql).cloned();
        let statement = match known {
            Some(statement) => statement,
            None => prepared.lock().await.entry(sql).or_insert(client.prepare(sql).await?).clone(),
        };
        let mut out = Vec::with_capacity(512);
        out.push(b'[');
        for row in client.query(&statement, &values.iter().map(bound).collect::<Vec<_>>()).await? {
            out.extend(if out.len() == 1 { &b"{"[..] } else { b",{" });
            for (at, column) in row.columns().iter().enumerate() {
                member(&mut out, at, column.name());
                match *column.type_() {
                    Type::INT4 => to_writer(&mut out, &row.get::<_, i32>(at)),
                    Type::INT8 => to_writer(&mut out, &row.get::<_, i64>(at)),
                    Type::FLOAT8 => to_writer(&mut out, &row.get::<_, f64>(at)),
                    Type::BOOL => to_writer(&mut out, &row.get::<_, bool>(at)),
                    _ => to_writer(&mut out, &row.get::<_, Option<&str>>(at)),
                }?;
            }
            out.push(b'}');
        }
        out.push(b']');
        Ok(out)
    }
}
