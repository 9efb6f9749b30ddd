//! What the HTTP surfaces share: the engine, the settings, and what bounds their requests.

use std::{sync::Arc, time::Duration};

use axum::http::{HeaderValue, Method, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use url::Url;

use super::{
    admission::Admission,
    connections::ConnectionLimits,
    gateways::TrustedGateways,
    observe::{Problem, REQUEST_ID},
    rate::RateLimiter,
    token_cache::TokenCache,
};
use crate::{
    engine::{Engine, traces::spawn_in_span},
    modules::{
        assistant::Inference,
        net::base_of,
        oauth::{ClientDocuments, Provider},
    },
    schema::{Code, Error, Result},
};

/// The settings that concern HTTP.
pub struct HttpSettings {
    pub public_url: Url,

    /// Origins whose pages may call, beside the public URL's own.
    pub allowed_origins: Vec<String>,
    pub public_docs: bool,
    pub max_requests: usize,
    pub max_connections: usize,
    pub client_timeout: Duration,
    pub rate_limit: u32,
    pub trusted_proxies: u8,
    pub gateways: TrustedGateways,
    pub redirect_allowlist: Vec<Url>,
    pub client_documents: ClientDocuments,
    pub provider: Option<Provider>,
    pub inference: Option<Inference>,
}

pub struct Server {
    pub engine: Engine,
    pub settings: HttpSettings,

    pub(super) known: TokenCache,
    pub admission: Admission,
    pub(super) api_limiter: RateLimiter,
    pub(super) sign_in_limiter: RateLimiter,
}

impl Server {
    pub fn new(engine: Engine, settings: HttpSettings) -> SharedServer {
        let [api_limiter, sign_in_limiter] = RateLimiter::both(settings.rate_limit);
        engine.url.get_or_init(|| settings.issuer());
        Arc::new(Self {
            engine,
            known: TokenCache::default(),
            admission: Admission::for_requests(settings.max_requests),
            settings,
            api_limiter,
            sign_in_limiter,
        })
    }
}

pub type SharedServer = Arc<Server>;

impl HttpSettings {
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
            gateways: TrustedGateways::new(Vec::new(), Vec::new()),
            redirect_allowlist,
            client_documents: ClientDocuments::default(),
            provider,
            inference,
        }
    }

    pub fn bounds(&self) -> ConnectionLimits {
        ConnectionLimits { connections: self.max_connections, timeout: self.client_timeout }
    }

    /// The public URL without a final slash: one string, everywhere.
    pub fn issuer(&self) -> String {
        base_of(&self.public_url)
    }

    pub fn origin(&self) -> String {
        self.public_url.origin().ascii_serialization()
    }

    /// The path that it is served under, or nothing.
    pub fn path(&self) -> &str {
        self.public_url.path().trim_end_matches('/')
    }

    pub fn origins(&self) -> Vec<String> {
        [self.origin()].into_iter().chain(self.allowed_origins.iter().cloned()).collect()
    }
}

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
            header::CONTENT_DISPOSITION,
            header::CONTENT_RANGE,
            header::ACCEPT_RANGES,
            REQUEST_ID,
        ])
}

/// A router sets it before its CORS layer, which must get to see a preflight: its method is none that a route takes.
pub async fn wrong_method() -> Problem {
    Problem(Error::new(Code::MethodNotAllowed, "This route does not take this method. See the Allow header."))
}

/// Runs a job in a task of its own, so that it reaches its end, and cleans up, even if the client leaves.
pub async fn detached<T: Send + 'static>(job: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    spawn_in_span(job).await?
}
