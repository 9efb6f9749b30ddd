//! The inbox's routes. They take a browser's session, and nothing else.

use axum::{
    Router,
    extract::{Path, Query, Request},
    response::Response,
    routing::{get, post},
};
use onefold_macros::input;
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;

use super::api::Person;
use crate::{
    modules::inbox::{approve, count_waiting, list_proposals, reject, show_proposal},
    schema::conformed,
    surfaces::http::{Problem, SharedServer, detached, json_object, json_response},
};

pub fn router() -> Router<SharedServer> {
    Router::new()
        .route("/console/api/proposals", get(list))
        .route("/console/api/proposals/count", get(count))
        .route("/console/api/proposals/{id}", get(show))
        .route("/console/api/proposals/{id}/approve", post(say_yes))
        .route("/console/api/proposals/{id}/reject", post(say_no))
}

#[input]
struct Page {
    ended: Option<bool>,
    cursor: Option<Uuid>,
}

#[input]
struct Rejection {
    reason: Option<String>,
}

async fn list(
    Person { server, requester }: Person,
    Query(given): Query<Map<String, Json>>,
) -> Result<Response, Problem> {
    let Page { ended, cursor } = conformed(given)?;
    Ok(json_response(&list_proposals(&server.engine, &requester, ended == Some(true), cursor).await?))
}

async fn count(Person { server, requester }: Person) -> Result<Response, Problem> {
    Ok(json_response(&json!({"waiting": count_waiting(&server.engine, &requester).await?})))
}

async fn show(Person { server, requester }: Person, Path(id): Path<String>) -> Result<Response, Problem> {
    Ok(json_response(&show_proposal(&server.engine, &requester, id.parse().unwrap_or_default()).await?))
}

async fn say_yes(person: Person, Path(id): Path<String>) -> Result<Response, Problem> {
    let (engine, requester, parsed) =
        (person.server.engine.clone(), person.requester.clone(), id.parse().unwrap_or_default());
    detached(async move { approve(&engine, &requester, parsed).await }).await?;
    show(person, Path(id)).await
}

async fn say_no(person: Person, Path(id): Path<String>, request: Request) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let Rejection { reason } = conformed(json_object(&head.headers, body).await?)?;
    reject(&person.server.engine, &person.requester, id.parse().unwrap_or_default(), &reason.unwrap_or_default())
        .await?;
    show(person, Path(id)).await
}
