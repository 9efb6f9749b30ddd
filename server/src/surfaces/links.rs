//! Answers the requests to a link.

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    http::{HeaderMap, Method},
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodFilter, on},
};
use chrono::Utc;
use maud::html;
use serde_json::Map;
use tower_http::cors::CorsLayer;

use crate::{
    engine::{Controls, Engine, Requester, Surface, Work},
    modules::{
        files::{file_in, upload_file},
        identity::{Access, TemporaryToken, resume_caller},
        links::{LinkPurpose, LinkTerms, link_key},
        runs::run_artifact,
        transfer::{export_file, import_upload},
    },
    schema::{Code, Error, Result},
    surfaces::{
        http::{Problem, SharedServer, detached, json_response, streams, wrong_method},
        pages::{Failure, layout, with_policy},
    },
};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'";

/// A link carries no cookie, so a page of any origin may use one.
pub fn router() -> Router<SharedServer> {
    let methods = || on(MethodFilter::GET.or(MethodFilter::PUT).or(MethodFilter::POST), answer);
    let router = Router::new().route("/links/{secret}", methods()).route("/links/{secret}/", methods());
    let router = router.route("/links/{secret}/{name}", methods()).layer(DefaultBodyLimit::disable());
    router
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::map_response(async |response| with_policy(response, POLICY)))
        .layer(CorsLayer::permissive())
}

fn dead_link() -> Error {
    Error::not_found("This link has been used or has expired, or the access that made it has ended.")
}

async fn answer(State(server): State<SharedServer>, request: Request) -> Response {
    let is_browser = request.headers().get("accept").is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"));
    match follow(&server, request, is_browser).await {
        Err(error) if is_browser => Failure::from(error).into_response(),
        outcome => outcome.map_err(Problem).into_response(),
    }
}

async fn follow(server: &SharedServer, request: Request, is_browser: bool) -> Result<Response> {
    server.count_anonymous(&request)?;
    let is_get = request.method() == Method::GET;
    let (engine, db) = (&server.engine, server.engine.store.reader());
    let mut segments = request
        .uri()
        .path()
        .split('/')
        .skip(2)
        .map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy());
    let [secret, name] = [segments.next(), segments.next()].map(|part| part.unwrap_or_default().into_owned());
    let found = match TemporaryToken::UploadLink.look_up(&db, &secret).await? {
        None => TemporaryToken::DownloadLink.look_up(&db, &secret).await?,
        found => found,
    };
    let terms: LinkTerms = serde_json::from_str(&link_key(&secret)?.decrypt(&found.ok_or_else(dead_link)?.1)?)?;
    let caller = resume_caller(engine, &terms.delegation)
        .await
        .map_err(|error| if error.code() == Code::Forbidden { dead_link() } else { error })?;
    let requester = Requester::new(Some(caller.into()), Surface::Link);
    let work = engine.reader(&requester, "link");
    Ok(match (&terms.purpose, matches!(*request.method(), Method::GET | Method::HEAD)) {
        (LinkPurpose::Upload { .. } | LinkPurpose::Import { .. }, true) => form(engine),
        (LinkPurpose::Upload { .. } | LinkPurpose::Import { .. }, false) => {
            let own = engine.clone();
            match detached(async move { receive(&own, &requester, &secret, terms, &name, request).await }).await? {
                _ if is_browser => {
                    layout(engine.registry.name, "Uploaded", html! { p { "You can close this page." } }).into_response()
                }
                result => json_response(&result),
            }
        }
        (_, false) => return Err(Error::new(Code::MethodNotAllowed, "This link is for downloading. Use GET.")),
        (purpose, _) => {
            // A link that works once gives the whole file, since there is no second request.
            let headers = if terms.is_single_use { HeaderMap::new() } else { request.headers().clone() };
            let response = send(&work, purpose, &headers).await?;
            requester.hand_over_untrusted(engine).await?;
            // Last, so that a failure does not use it up. Of two requests at once, only one gets the bytes.
            if terms.is_single_use && is_get {
                let db = engine.store.writer().await?;
                let taken = TemporaryToken::DownloadLink.take(&db, &secret).await?;
                db.commit().await?;
                taken.ok_or_else(dead_link)?;
            }
            response
        }
    })
}

async fn send(work: &Work, purpose: &LinkPurpose, headers: &HeaderMap) -> Result<Response> {
    let engine = work.engine();
    match purpose {
        LinkPurpose::Export(export) => {
            Ok(streams::attachment(export_file(engine, &work.unit.requester, export.clone()).await?))
        }
        LinkPurpose::Download { entity, id, field } => {
            streams::download(engine, file_in(work, entity, id, field).await?, headers).await
        }
        LinkPurpose::Artifact { run_id, artifact_id } => {
            streams::download(engine, run_artifact(work, *run_id, *artifact_id).await?, headers).await
        }
        LinkPurpose::Upload { .. } | LinkPurpose::Import { .. } => Err(dead_link()),
    }
}

/// For a person whom a model has given the link. Looking does not use it up.
fn form(engine: &Engine) -> Response {
    let content = html! {
        form method="post" enctype="multipart/form-data" {
            label { "File" input type="file" name="file" required; }
            button { "Upload" }
        }
    };
    layout(engine.registry.name, "Upload a file", content).into_response()
}

async fn receive(
    engine: &Engine,
    requester: &Requester,
    secret: &str,
    terms: LinkTerms,
    name: &str,
    request: Request,
) -> Result<Map<String, serde_json::Value>> {
    let is_dry_run = match request.uri().query().unwrap_or_default() {
        "" => false,
        "dry_run=true" if matches!(terms.purpose, LinkPurpose::Import { .. }) => true,
        _ => return Err(Error::invalid("A link takes no parameters, but for ?dry_run=true on an import.")),
    };
    // It is taken for the time of the upload, so that of two at once only one goes through.
    let db = engine.store.writer().await?;
    let taken = TemporaryToken::UploadLink.take(&db, secret).await?;
    db.commit().await?;
    let (user_id, stored) = taken.ok_or_else(dead_link)?;
    let outcome = async {
        let incoming = streams::incoming(request, name).await?;
        match &terms.purpose {
            LinkPurpose::Upload { target, handle } => {
                upload_file(engine, requester, target, *handle, incoming, Map::new()).await
            }
            LinkPurpose::Import { entity, options } => {
                import_upload(
                    engine,
                    requester,
                    entity,
                    options.clone(),
                    incoming,
                    Controls { dry_run: is_dry_run, ..Default::default() },
                )
                .await
            }
            _ => Err(dead_link()),
        }
    };
    let outcome = outcome.await;
    // A file that waits for approval has arrived.
    let has_failed = outcome.as_ref().is_err_and(|error| error.proposal().is_none());
    if (is_dry_run || has_failed) && terms.expires_at > Utc::now() {
        let (db, caller) = (engine.store.writer().await?, requester.caller.as_deref().ok_or_else(dead_link)?);
        // A link that was revoked while it was in use stays revoked.
        if Access::of(caller).hold(&db).await.is_ok() && engine.check_access(Some(caller)).await.is_ok() {
            TemporaryToken::UploadLink.store_until(&db, secret, user_id, &stored, terms.expires_at).await?;
        }
        db.commit().await?;
    }
    outcome
}
