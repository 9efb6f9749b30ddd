//! What the HTTP surfaces share: the router, request ids, sign-in, problem documents and the health routes.

mod auth;
mod docs;
mod observe;

use std::sync::Arc;

pub use auth::{Bearer, authenticate};
use axum::{
    Extension, Router,
    extract::State,
    http::{HeaderValue, Method, header},
    middleware,
    routing::get,
    serve::ListenerExt,
};
pub use observe::{Problem, RequestId, json_response};
use serde_json::json;
use tokio::net::TcpListener;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use url::Url;

use crate::{Code, Error, Instance, Result, engine::Engine, mcp, rest};

/// The settings that concern HTTP.
pub struct Serving {
    pub public_url: Url,
    pub admin_token: Option<String>,
    /// Origins whose pages may call, beside the public URL's own.
    pub allowed_origins: Vec<String>,
    pub public_docs: bool,
}

pub struct Server {
    pub engine: Engine,
    pub serving: Serving,
}

pub type Shared = Arc<Server>;

impl Serving {
    pub fn origins(&self) -> Vec<String> {
        [self.public_url.origin().ascii_serialization()]
            .into_iter()
            .chain(self.allowed_origins.iter().cloned())
            .collect()
    }
}

/// It runs before sign-in, since a browser's preflight carries no token.
pub fn cors(origins: &[String]) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins.iter().filter_map(|origin| HeaderValue::from_str(origin).ok())))
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            header::WWW_AUTHENTICATE,
            header::ETAG,
            header::LOCATION,
            header::RETRY_AFTER,
            observe::REQUEST_ID,
        ])
}

pub fn router(instance: &Instance, own_routes: Router, serving: Serving) -> Result<Router> {
    let server = Arc::new(Server { engine: instance.engine.clone(), serving });
    let api = rest::router(&server)
        .layer(middleware::from_fn_with_state(server.clone(), authenticate))
        .layer(cors(&server.serving.origins()));
    let unknown = async || Problem(Error::not_found("There is no such route. /docs lists them."));
    let wrong_method = async || {
        Problem(Error::new(Code::MethodNotAllowed, "This route does not take this method. See the Allow header."))
    };
    let router = Router::new()
        .route("/healthz", get(async || json_response(&json!({"status": "ok"}))))
        .route("/readyz", get(ready))
        .merge(docs::router())
        .merge(api)
        .with_state(server.clone())
        .merge(mcp::router(server)?)
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .merge(own_routes.layer(Extension(instance.clone())));
    Ok(router.layer(middleware::from_fn(observe::observe)))
}

async fn ready(State(server): State<Shared>) -> Result<axum::response::Response, Problem> {
    server.engine.store.reader().fetch("SELECT 1 FROM onefold_meta LIMIT 1", Vec::new()).await?;
    Ok(json_response(&json!({"status": "ready"})))
}

/// Serves until `stop`, and then until the requests in hand are answered.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    stop: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, router).with_graceful_shutdown(stop).await
}
