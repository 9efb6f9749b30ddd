//! The web console: a page whose scripts call the same operations as every other surface.

mod api;
mod desk;
mod proposals;
pub mod view;

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode, Uri, header},
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use include_dir::{Dir, include_dir};
use maud::{DOCTYPE, html};
use sha2::{Digest, Sha256};

use crate::{
    schema::{Error, Result, secrets},
    surfaces::{
        http::{Problem, SharedServer, authenticate, json_response},
        pages::{Browser, with_policy},
    },
};

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets/console");

/// Trusted types make it an error for a script to turn any text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub fn router(server: &SharedServer) -> Router<SharedServer> {
    let api = api::router()
        .merge(desk::router())
        .merge(proposals::router())
        .layer(middleware::from_fn_with_state(server.clone(), authenticate));
    Router::new()
        .route("/console", get(shell))
        .route("/console/", get(async || Redirect::to("/console")))
        .route("/console/{*page}", get(shell))
        .route("/console/api/session", get(session))
        .layer(middleware::map_response(async |response| with_policy(response, POLICY)))
        .route("/console/assets/{*file}", get(asset))
        .merge(api)
}

/// What the page would hold if it were loaded again, for a tab whose session has been replaced.
async fn session(browser: Browser) -> Response {
    json_response(&serde_json::json!({"user": browser.user.as_ref().map(|user| user.id), "proof": browser.proof()}))
}

async fn shell(browser: Browser, uri: Uri) -> Response {
    if browser.user.is_none() {
        return browser.sign_in_page(uri.path_and_query().map_or("/console", |here| here.as_str()), None);
    }
    let page = html! {
        (DOCTYPE)
        html lang="en" data-root="/" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="csrf" content=(browser.proof());
                title { (browser.server.engine.registry.name) }
                link rel="icon" href="/console/assets/icon.svg";
                link rel="stylesheet" href="/console/assets/console.css";
                script type="module" src="/console/assets/main.js" {}
            }
            body { noscript { "The console needs JavaScript." } }
        }
    };
    page.into_response()
}

/// A browser asks each time whether its copy still holds, so an upgrade never mixes old and new scripts.
async fn asset(Path(path): Path<String>, headers: HeaderMap) -> Result<Response, Problem> {
    let file = ASSETS.get_file(&path).ok_or_else(|| Error::not_found("The console has no such file."))?;
    let tag = format!("\"{}\"", secrets::hex(&Sha256::digest(file.contents())[..8]));
    let is_known = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let kind = mime_guess::from_path(&path).first_or_octet_stream().to_string();
    let head = [(header::ETAG, tag), (header::CACHE_CONTROL, "no-cache".into()), (header::CONTENT_TYPE, kind)];
    Ok(if is_known {
        (StatusCode::NOT_MODIFIED, head).into_response()
    } else {
        (head, file.contents()).into_response()
    })
}
