//! Answers the requests to a link.

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    http::Method,
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodFilter, on},
};
use chrono::Utc;
use maud::html;
use serde_json::Map;
use tower_http::cors::CorsLayer;

use super::{Purpose, Terms};
use crate::{
    Code, Error, Result,
    engine::{Engine, Surface, Visitor},
    http::{self, Problem, Shared, json_response, streams},
    identity::secrets::Pass,
    pages,
    transfer::Controls,
};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'";

/// A link carries no cookie, so a page of any origin may use one.
pub fn router() -> Router<Shared> {
    let methods = || on(MethodFilter::GET.or(MethodFilter::PUT).or(MethodFilter::POST), answer);
    let router = Router::new().route("/links/{secret}", methods()).route("/links/{secret}/", methods());
    let router = router.route("/links/{secret}/{name}", methods()).layer(DefaultBodyLimit::disable());
    router
        .method_not_allowed_fallback(http::wrong_method)
        .layer(middleware::map_response(async |response| pages::guarded(response, POLICY)))
        .layer(CorsLayer::permissive())
}

fn dead_link() -> Error {
    Error::not_found("This link has been used or has expired, or the access that made it has ended.")
}

async fn answer(State(server): State<Shared>, request: Request) -> Response {
    let is_browser = request.headers().get("accept").is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"));
    match follow(&server, request, is_browser).await {
        Err(error) if is_browser => pages::Failure::from(error).into_response(),
        outcome => outcome.map_err(Problem).into_response(),
    }
}

async fn follow(server: &Shared, request: Request, is_browser: bool) -> Result<Response> {
    server.count_stranger(&request)?;
    let (engine, db) = (&server.engine, server.engine.store.reader());
    let mut segments = request
        .uri()
        .path()
        .split('/')
        .skip(2)
        .map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy());
    let [secret, name] = [segments.next(), segments.next()].map(|part| part.unwrap_or_default().into_owned());
    let found = match Pass::UploadLink.look_up(&db, &secret).await? {
        None => Pass::DownloadLink.look_up(&db, &secret).await?,
        found => found,
    };
    let terms: Terms = serde_json::from_str(&super::key_of(&secret)?.decrypt(&found.ok_or_else(dead_link)?.1)?)?;
    let caller = engine
        .resume(&terms.mandate)
        .await
        .map_err(|error| if error.code() == Code::Forbidden { dead_link() } else { error })?;
    let visitor = Visitor { caller: Some(caller.into()), surface: Surface::Link };
    let cx = engine.reading(&visitor, "link");
    Ok(match (&terms.purpose, matches!(*request.method(), Method::GET | Method::HEAD)) {
        (Purpose::Upload { .. } | Purpose::Import { .. }, true) => form(engine),
        (Purpose::Upload { .. } | Purpose::Import { .. }, false) => {
            let own = engine.clone();
            match http::detached(async move { receive(&own, &visitor, &secret, terms, &name, request).await }).await? {
                _ if is_browser => {
                    pages::layout(engine.registry.name, "Uploaded", html! { p { "You can close this page." } })
                        .into_response()
                }
                result => json_response(&result),
            }
        }
        (_, false) => return Err(Error::new(Code::MethodNotAllowed, "This link is for downloading. Use GET.")),
        (Purpose::Export(export), _) => streams::attachment(engine.export(&visitor, export.clone()).await?),
        (Purpose::Download { entity, id, field }, _) => {
            streams::download(engine, cx.file_in(entity, id, field).await?).await?
        }
        (Purpose::Artifact { run_id, artifact_id }, _) => {
            streams::download(engine, cx.artifact(*run_id, *artifact_id).await?).await?
        }
    })
}

/// For a person whom a model has given the link. Looking does not use it up.
fn form(engine: &Engine) -> Response {
    let content = html! {
        form method="post" enctype="multipart/form-data" {
            label { "File" input type="file" name="file" required; }
            button { "Upload" }
        }
    };
    pages::layout(engine.registry.name, "Upload a file", content).into_response()
}

async fn receive(
    engine: &Engine,
    visitor: &Visitor,
    secret: &str,
    terms: Terms,
    name: &str,
    request: Request,
) -> Result<Map<String, serde_json::Value>> {
    let is_dry_run = match request.uri().query().unwrap_or_default() {
        "" => false,
        "dry_run=true" if matches!(terms.purpose, Purpose::Import { .. }) => true,
        _ => return Err(Error::invalid("A link takes no parameters, but for ?dry_run=true on an import.")),
    };
    // It is taken for the time of the upload, so that of two at once only one goes through.
    let db = engine.store.writer().await?;
    let taken = Pass::UploadLink.take(&db, secret).await?;
    db.commit().await?;
    let (user_id, stored) = taken.ok_or_else(dead_link)?;
    let outcome = async {
        let incoming = streams::incoming(request, name).await?;
        match &terms.purpose {
            Purpose::Upload { target, handle } => engine.upload(visitor, target, *handle, incoming, Map::new()).await,
            Purpose::Import { entity, options } => {
                engine
                    .import_upload(
                        visitor,
                        entity,
                        options.clone(),
                        incoming,
                        Controls { is_dry_run, ..Default::default() },
                    )
                    .await
            }
            _ => Err(dead_link()),
        }
    };
    let outcome = outcome.await;
    if (is_dry_run || outcome.is_err()) && terms.expires_at > Utc::now() {
        let (db, caller) = (engine.store.writer().await?, visitor.caller.as_deref().ok_or_else(dead_link)?);
        // A link that was revoked while it was in use stays revoked.
        if caller.access().hold(&db).await.is_ok() && engine.check_access(Some(caller)).await.is_ok() {
            Pass::UploadLink.store_until(&db, secret, user_id, &stored, terms.expires_at).await?;
        }
        db.commit().await?;
    }
    outcome
}
