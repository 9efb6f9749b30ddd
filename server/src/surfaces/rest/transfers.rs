//! The routes whose bodies are files: uploads, downloads, imports and exports.

use axum::{
    Extension, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use onefold_macros::input;
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::arguments;
use crate::{
    engine::{Approval, Controls, Requester},
    modules::{
        files::{UploadTarget, file_in, upload_file},
        transfer::{Export, ImportOptions, export_file, import_upload},
    },
    schema::{Error, Kind, Operation, Result, Value, conformed},
    surfaces::{
        contract::{ENTITY, Upload},
        http::{Bearer, Problem, SharedServer, detached, json_response, streams},
    },
};

const FILE: &str = "/api/v1/entities/{entity}/{id}/files/{field}";

pub fn router() -> Router<SharedServer> {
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

async fn upload(
    State(server): State<SharedServer>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let input: Upload = conformed(arguments::in_url(server.engine.registry, "", request.uri())?)?;
    let target = match (input.entity, input.field, input.operation) {
        (Some(entity), Some(field), None) => UploadTarget::Field { entity, field, id: None },
        (None, None, Some(operation)) => UploadTarget::Operation(operation),
        _ => return Err(Error::invalid("Say what the file is for: entity and field, or operation.").into()),
    };
    let incoming = streams::incoming(request, &input.name.unwrap_or_default()).await?;
    let job = async move {
        upload_file(&server.engine, &Requester::over_rest(bearer.0), &target, Uuid::new_v4(), incoming, Map::new())
            .await
    };
    Ok((StatusCode::CREATED, json_response(&detached(job).await?)).into_response())
}

#[input]
pub struct FileField {
    entity: String,
    id: String,
    field: String,
}

async fn download(
    State(server): State<SharedServer>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let engine = &server.engine;
    let FileField { entity, id, field } = conformed(arguments::in_url(engine.registry, FILE, request.uri())?)?;
    let requester = Requester::over_rest(bearer.0);
    let file = file_in(&engine.reader(&requester, "download"), &entity, &id, &field).await?;
    requester.hand_over_untrusted(engine).await?;
    Ok(streams::download(engine, file, request.headers()).await?)
}

async fn replace(
    State(server): State<SharedServer>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let mut given = arguments::in_url(server.engine.registry, FILE, request.uri())?;
    let name = take_text(&mut given, "name")?;
    let mut controls: Map<_, _> = arguments::in_headers(request.headers(), false, true)?.into_iter().collect();
    controls.extend(given.shift_remove_entry(Operation::DRY_RUN));
    let FileField { entity, id, field } = conformed(given)?;
    let (target, incoming) =
        (UploadTarget::Field { entity, field, id: Some(id) }, streams::incoming(request, &name).await?);
    let job = async move {
        upload_file(&server.engine, &Requester::over_rest(bearer.0), &target, Uuid::new_v4(), incoming, controls).await
    };
    Ok(json_response(&detached(job).await?))
}

async fn import(
    State(server): State<SharedServer>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let mut given = arguments::in_url(server.engine.registry, ENTITY, request.uri())?;
    given.extend(arguments::in_headers(request.headers(), true, false)?);
    let [entity, name, key] = ["entity", "name", Operation::IDEMPOTENCY_KEY].map(|name| take_text(&mut given, name));
    let dry_run = Kind::Bool.parse(&given.shift_remove(Operation::DRY_RUN).unwrap_or_default());
    let is_dry_run = dry_run.map_err(|why| Error::field(Operation::DRY_RUN, why))? == Value::Bool(true);
    let (key, approval) = (Some(key?).filter(|key| !key.is_empty()), Approval::take(&mut given)?);
    let (entity, controls) =
        (entity?, Controls { dry_run: is_dry_run, idempotency_key: key, approval, confirm: false });
    if controls.idempotency_key.as_ref().is_some_and(|key| key.chars().count() > 200) {
        return Err(Error::field(Operation::IDEMPOTENCY_KEY, "Must have at most 200 characters.").into());
    }
    let (options, incoming) = (conformed::<ImportOptions>(given)?, streams::incoming(request, &name?).await?);
    let job = async move {
        import_upload(&server.engine, &Requester::over_rest(bearer.0), &entity, options, incoming, controls).await
    };
    Ok(json_response(&detached(job).await?))
}

async fn export(
    State(server): State<SharedServer>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let export: Export = conformed(arguments::in_url(server.engine.registry, ENTITY, request.uri())?)?;
    Ok(streams::attachment(export_file(&server.engine, &Requester::over_rest(bearer.0), export).await?))
}
