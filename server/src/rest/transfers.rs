//! The routes whose bodies are files: uploads, downloads, imports and exports.

use axum::{
    Extension, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::arguments;
use crate::{
    Error, Result,
    contract::routes::ENTITY,
    engine::{Approval, Visitor},
    files::Target,
    http::{self, Bearer, Problem, Shared, json_response, streams},
    input,
    registry::Operation,
    transfer::{Controls, Export, ImportOptions},
    value::{Kind, Value, conformed},
};

const FILE: &str = "/api/v1/entities/{entity}/{id}/files/{field}";

pub fn router() -> Router<Shared> {
    Router::new()
        .route("/api/v1/files", post(upload))
        .route(FILE, get(download).put(replace))
        .route(&format!("{ENTITY}/-/import"), post(import))
        .route(&format!("{ENTITY}/-/export"), get(export))
        .layer(DefaultBodyLimit::disable())
}

fn take_text(given: &mut Map<String, Json>, name: &str) -> Result<String> {
    let value =
        Kind::Text.parse(&given.shift_remove(name).unwrap_or_default()).map_err(|why| Error::field(name, why))?;
    Ok(value.as_text().unwrap_or_default().to_owned())
}

#[input]
pub struct Upload {
    /// With field: the file field that the file is meant for.
    entity: Option<String>,
    field: Option<String>,
    /// Or the operation that it is meant for.
    operation: Option<String>,
    /// The file's name.
    name: Option<String>,
}

async fn upload(
    State(server): State<Shared>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let input: Upload = conformed(arguments::in_url(server.engine.registry, "", request.uri())?)?;
    let target = match (input.entity, input.field, input.operation) {
        (Some(entity), Some(field), None) => Target::Field { entity, field, id: None },
        (None, None, Some(operation)) => Target::Operation(operation),
        _ => return Err(Error::invalid("Say what the file is for: entity and field, or operation.").into()),
    };
    let incoming = streams::incoming(request, &input.name.unwrap_or_default()).await?;
    let job = async move {
        server.engine.upload(&Visitor::over_rest(bearer.0), &target, Uuid::new_v4(), incoming, Map::new()).await
    };
    Ok((StatusCode::CREATED, json_response(&http::detached(job).await?)).into_response())
}

#[input]
pub struct FileField {
    entity: String,
    id: String,
    field: String,
}

async fn download(
    State(server): State<Shared>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let engine = &server.engine;
    let FileField { entity, id, field } = conformed(arguments::in_url(engine.registry, FILE, request.uri())?)?;
    let file = engine.reading(&Visitor::over_rest(bearer.0), "download").file_in(&entity, &id, &field).await?;
    Ok(streams::download(engine, file).await?)
}

async fn replace(
    State(server): State<Shared>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let mut given = arguments::in_url(server.engine.registry, FILE, request.uri())?;
    let name = take_text(&mut given, "name")?;
    let mut controls: Map<_, _> = arguments::in_headers(request.headers(), false, true)?.into_iter().collect();
    controls.extend(given.shift_remove_entry(Operation::DRY_RUN));
    let FileField { entity, id, field } = conformed(given)?;
    let (target, incoming) = (Target::Field { entity, field, id: Some(id) }, streams::incoming(request, &name).await?);
    let job = async move {
        server.engine.upload(&Visitor::over_rest(bearer.0), &target, Uuid::new_v4(), incoming, controls).await
    };
    Ok(json_response(&http::detached(job).await?))
}

async fn import(
    State(server): State<Shared>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let mut given = arguments::in_url(server.engine.registry, ENTITY, request.uri())?;
    given.extend(arguments::in_headers(request.headers(), true, false)?);
    let [entity, name, key] = ["entity", "name", Operation::IDEMPOTENCY_KEY].map(|name| take_text(&mut given, name));
    let dry_run = Kind::Bool.parse(&given.shift_remove(Operation::DRY_RUN).unwrap_or_default());
    let is_dry_run = dry_run.map_err(|why| Error::field(Operation::DRY_RUN, why))? == Value::Bool(true);
    let (key, approval) = (Some(key?).filter(|key| !key.is_empty()), Approval::take(&mut given)?);
    let (entity, controls) = (entity?, Controls { is_dry_run, key, approval });
    if controls.key.as_ref().is_some_and(|key| key.chars().count() > 200) {
        return Err(Error::field(Operation::IDEMPOTENCY_KEY, "Must have at most 200 characters.").into());
    }
    let (options, incoming) = (conformed::<ImportOptions>(given)?, streams::incoming(request, &name?).await?);
    let job = async move {
        server.engine.import_upload(&Visitor::over_rest(bearer.0), &entity, options, incoming, controls).await
    };
    Ok(json_response(&http::detached(job).await?))
}

async fn export(
    State(server): State<Shared>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let export: Export = conformed(arguments::in_url(server.engine.registry, ENTITY, request.uri())?)?;
    Ok(streams::attachment(server.engine.export(&Visitor::over_rest(bearer.0), export).await?))
}
