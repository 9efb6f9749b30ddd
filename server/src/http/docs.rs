//! The docs page: Swagger UI from the binary, which makes no outside request.

use std::sync::Arc;

use axum::{
    Router,
    extract::Path,
    http::header,
    response::{IntoResponse, Response},
    routing::get,
};

use super::{Problem, Shared};
use crate::Error;

const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

pub fn router() -> Router<Shared> {
    let page = async || {
        ([(header::CONTENT_SECURITY_POLICY, POLICY)], axum::response::Html(include_str!("../../assets/docs.html")))
    };
    let script = async || ([(header::CONTENT_TYPE, "text/javascript")], include_str!("../../assets/docs.js"));
    Router::new()
        .route("/docs", get(page))
        .route("/docs/", get(page))
        .route("/docs/start.js", get(script))
        .route("/docs/{file}", get(asset))
}

async fn asset(file: Result<Path<String>, axum::extract::rejection::PathRejection>) -> Result<Response, Problem> {
    let file = file
        .ok()
        .filter(|Path(file)| ["swagger-ui.css", "swagger-ui-bundle.js", "favicon-32x32.png"].contains(&file.as_str()));
    let found = file
        .and_then(|Path(file)| utoipa_swagger_ui::serve(&file, Arc::new(utoipa_swagger_ui::Config::default())).ok()?);
    let found = found.ok_or_else(|| Error::not_found("The docs page has no such file."))?;
    Ok(([(header::CONTENT_TYPE, found.content_type)], found.bytes.into_owned()).into_response())
}
