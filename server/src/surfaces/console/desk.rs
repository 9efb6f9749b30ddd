//! The console's routes that are no operations.

use axum::{
    Router,
    extract::{Path, Query, Request},
    response::Response,
    routing::{get, post},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use uuid::Uuid;

use super::api::Person;
use crate::{
    engine::{Work, may_undo},
    modules::desk::{names_of, permitted_on, views},
    schema::{Error, Result, limits},
    surfaces::http::{Problem, SharedServer, json_object, json_response},
};

/// Changes in one question about undoing.
const MOST_CHANGES: usize = 100;

pub fn router() -> Router<SharedServer> {
    Router::new()
        .route("/console/api/permitted/{entity}", get(permitted))
        .route("/console/api/people", post(people))
        .route("/console/api/undoable", post(undoable))
        .route("/console/api/views/{entity}", get(list_views).post(save_view))
}

impl Person {
    fn reader(&self) -> Work {
        self.server.engine.reader(&self.requester, "console")
    }
}

async fn body<T: DeserializeOwned>(request: Request) -> Result<T> {
    let (head, body) = request.into_parts();
    serde_json::from_value(json_object(&head.headers, body).await?.into())
        .map_err(|why| Error::invalid(why.to_string()))
}

#[derive(Deserialize)]
struct Ids {
    ids: Vec<Uuid>,
}

async fn ids(request: Request, most: usize) -> Result<Vec<Uuid>> {
    let Ids { ids } = body(request).await?;
    if ids.len() > most { Err(Error::field("ids", format!("Must have at most {most} items."))) } else { Ok(ids) }
}

async fn permitted(
    person: Person,
    Path(entity): Path<String>,
    Query(query): Query<serde_json::Value>,
) -> Result<Response, Problem> {
    Ok(json_response(&permitted_on(&person.reader(), &entity, query["id"].as_str().unwrap_or_default()).await?))
}

async fn people(person: Person, request: Request) -> Result<Response, Problem> {
    Ok(json_response(&names_of(&person.reader(), ids(request, limits::PAGE).await?).await?))
}

async fn undoable(person: Person, request: Request) -> Result<Response, Problem> {
    let mut found = Vec::new();
    for id in ids(request, MOST_CHANGES).await? {
        found.extend(may_undo(&person.reader(), id).await?.then_some(id));
    }
    Ok(json_response(&json!({"ids": found})))
}

async fn list_views(person: Person, Path(entity): Path<String>) -> Result<Response, Problem> {
    Ok(json_response(&json!({"views": views::list(&person.reader(), &entity).await?})))
}

async fn save_view(person: Person, Path(entity): Path<String>, request: Request) -> Result<Response, Problem> {
    views::save(&person.reader(), &entity, body(request).await?).await?;
    Ok(json_response(&json!({})))
}
