//! What the HTTP surfaces share: the router, request ids, sign-in, problem documents and the health routes.

mod admission;
mod auth;
mod connections;
mod docs;
mod form;
mod health;
mod known;
mod linger;
mod observe;
mod outgoing;
mod rate;
pub mod streams;

use std::{sync::Arc, time::Duration};

pub use auth::{Bearer, authenticate};
use axum::{
    Extension, Router,
    extract::{Request, State},
    http::{HeaderValue, Method, header},
    middleware::{self, Next},
};
pub use connections::serve;
pub use form::{FORM_BYTES, Form};
use observe::observe;
pub use observe::{Problem, RequestId, json_response};
pub use outgoing::{client, read_json};
pub use rate::Address;
use rate::Limiter;

use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use url::Url;

use crate::{
    Code, Error, Instance, Result,
    engine::Engine,
    mcp, oauth,
    pages::{self, provider::Provider},
    rest,
    services::Gateways,
};

/// The settings that concern HTTP.
pub struct Serving {
    pub public_url: Url,

    /// Origins whose pages may call, beside the public URL's own.
    pub allowed_origins: Vec<String>,
    pub public_docs: bool,
    pub max_requests: usize,
    pub max_connections: usize,
    pub client_timeout: Duration,
    pub rate_limit: u32,
    pub trusted_proxies: u8,
    pub gateways: Gateways,
    pub redirect_allowlist: Vec<Url>,
    pub provider: Option<Provider>,
    pub inference: Option<rest::Inference>,
}

pub struct Server {
    pub engine: Engine,
    pub serving: Serving,

    pub streams: rest::Streams,
    known: known::Known,
    room: admission::Room,
    api_limiter: Limiter,
    sign_in_limiter: Limiter,
}

pub fn origin(text: &str) -> Result<Url, &'static str> {
    let is_origin = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    Url::parse(text.trim()).ok().filter(is_origin).ok_or("it must be like https://example.com, with no path")
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(|host| LOOPBACK.contains(&host))
}

pub const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub type Shared = Arc<Server>;

impl Serving {
    pub const MAX_REQUESTS: u32 = 512;
    pub const MAX_CONNECTIONS: u32 = 4_096;
    pub const CLIENT_TIMEOUT_MS: u32 = 30_000;
    /// With nothing else set, and no rate limit.
    pub fn at(public_url: Url) -> Self {
        let (allowed_origins, public_docs, rate_limit, trusted_proxies) = Default::default();
        let (redirect_allowlist, provider, inference) = Default::default();
        Self {
            public_url,
            max_requests: Self::MAX_REQUESTS as usize,
            max_connections: Self::MAX_CONNECTIONS as usize,
            client_timeout: Duration::from_millis(Self::CLIENT_TIMEOUT_MS.into()),
            allowed_origins,
            public_docs,
            rate_limit,
            trusted_proxies,
            gateways: Gateways::new(Vec::new(), Vec::new()),
            redirect_allowlist,
            provider,
            inference,
        }
    }

    pub fn bounds(&self) -> connections::Bounds {
        connections::Bounds { connections: self.max_connections, patience: self.client_timeout }
    }

    /// The public URL without a final slash: one string, everywhere.
    pub fn issuer(&self) -> String {
        self.public_url.origin().ascii_serialization()
    }

    pub fn origins(&self) -> Vec<String> {
        [self.issuer()].into_iter().chain(self.allowed_origins.iter().cloned()).collect()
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

/// A router sets it before its CORS layer, which must get to see a preflight: its method is none that a route takes.
pub async fn wrong_method() -> Problem {
    Problem(Error::new(Code::MethodNotAllowed, "This route does not take this method. See the Allow header."))
}

/// Only a router that stands alone answers the paths that it does not know.
pub fn routes(instance: &Instance, own_routes: Router, serving: Serving, stands_alone: bool) -> Result<Router> {
    let [api_limiter, sign_in_limiter] = Limiter::both(serving.rate_limit);
    instance.engine.site.url.get_or_init(|| serving.issuer());
    let server = Arc::new(Server {
        engine: instance.engine.clone(),
        known: Default::default(),
        room: admission::Room::for_requests(serving.max_requests),
        serving,
        streams: Default::default(),
        api_limiter,
        sign_in_limiter,
    });
    let sign_in = oauth::router()
        .merge(pages::router())
        .layer(middleware::from_fn_with_state(server.clone(), rate::limit_strangers));
    let api = rest::router(&server)
        .layer(middleware::from_fn_with_state(server.clone(), authenticate))
        .method_not_allowed_fallback(wrong_method)
        .layer(cors(&server.serving.origins()));
    let unknown = async || Problem(Error::not_found("There is no such route. /docs lists them."));
    // Each is one layer, since axum clones all that is under a layer for each request.
    let observed = middleware::from_fn_with_state(
        server.clone(),
        async |State(server): State<Shared>, request: Request, next: Next| {
            observe(&server, request, |request| next.run(request)).await
        },
    );
    let admitted = middleware::from_fn_with_state(
        server.clone(),
        async |State(server): State<Shared>, request: Request, next: Next| {
            observe(&server, request, |request| admission::admit(&server, request, next)).await
        },
    );
    let bounded = Router::new()
        .merge(docs::router())
        .merge(api)
        .merge(sign_in)
        .merge(crate::console::router(&server))
        .merge(crate::links::router())
        .with_state(server.clone())
        .merge(mcp::router(server.clone())?)
        .method_not_allowed_fallback(wrong_method);
    let exempt = health::router().with_state(server).method_not_allowed_fallback(wrong_method);
    let exempt = exempt.merge(own_routes.layer(Extension(instance.clone())));
    let exempt = if stands_alone { exempt.fallback(unknown) } else { exempt };
    Ok(bounded.layer(admitted).merge(exempt.layer(observed)))
}

/// Runs a job in a task of its own, so that it reaches its end, and cleans up, even if the client leaves.
pub async fn detached<T: Send + 'static>(job: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(tracing::Instrument::in_current_span(job)).await?
}
