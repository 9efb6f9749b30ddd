//! Turns a bearer token into a caller, and tells a client that lacks one, or lacks a scope, where to get it.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    handler::Handler,
    http::{HeaderMap, HeaderValue, Method, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use onefold_macros::boxed;
use tower_http::cors::CorsLayer;

use super::{
    gateways::TrustedGateways,
    observe::Problem,
    rate::{Address, RateKey},
    resource::Resource,
    server::{Server, SharedServer},
    session::{SESSION_HEADER, session_caller},
    token_cache::Token,
};
use crate::{
    modules::{
        identity::{Identity, admin_token_proof, caller_with_token, client_name, operator_caller},
        oauth::caller_with_access_token,
    },
    schema::{Caller, Code, Error, Result, Scope, secrets},
};

/// The request's caller, or `None` where it came without a token.
#[derive(Clone)]
pub struct Bearer(pub Option<Arc<Caller>>);

fn token(headers: &HeaderMap) -> Option<&str> {
    let given = headers.get(header::AUTHORIZATION)?.to_str().ok().and_then(|value| value.split_once(' '));
    Some(given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim()))
}

pub async fn authenticate(State(server): State<SharedServer>, request: Request, next: Next) -> Response {
    server.with_caller(Resource::Api, request, |request| next.run(request)).await
}

/// As [`authenticate`], where pages of other origins may call. CORS comes first, since a preflight carries no token.
pub async fn authenticate_any_origin(
    server: &SharedServer,
    cors: &CorsLayer,
    request: Request,
    next: Next,
) -> Response {
    if request.headers().contains_key(header::ORIGIN) || request.method() == Method::OPTIONS {
        let signed_in = move |server, request| authenticate(server, request, next);
        return signed_in.layer(cors.clone()).call(request, server.clone()).await;
    }
    let mut response = server.with_caller(Resource::Api, request, |request| next.run(request)).await;
    response.headers_mut().append(header::VARY, HeaderValue::from_static("origin"));
    response
}

impl Server {
    /// Hands the request on with its [`Bearer`]. A token that is wrong is refused, even where none was needed.
    pub async fn with_caller<F: Future<Output = Response>>(
        &self,
        resource: Resource,
        mut request: Request,
        next: impl FnOnce(Request) -> F,
    ) -> Response {
        let (address, has_token) = (
            Address::of(&request, self.settings.trusted_proxies),
            request.headers().contains_key(header::AUTHORIZATION),
        );
        let mut response = match self.admit(&mut request, resource, address).await {
            Ok(caller) => {
                request.extensions_mut().insert(Bearer(caller));
                next(request).await
            }
            Err(error) => Problem(error).into_response(),
        };
        let challenge = response.extensions().get().and_then(|Problem(error)| match error.code() {
            Code::Unauthenticated => {
                Some(resource.challenge(&self.settings, has_token.then_some("invalid_token"), Scope::Delete))
            }
            _ => {
                error.needed_scope().map(|scope| resource.challenge(&self.settings, Some("insufficient_scope"), scope))
            }
        });
        response.headers_mut().extend(
            challenge
                .and_then(|challenge| HeaderValue::from_str(&challenge).ok())
                .map(|value| (header::WWW_AUTHENTICATE, value)),
        );
        response
    }

    /// Who a request's token or session stands for.
    pub async fn identify(&self, headers: &HeaderMap, resource: Resource) -> Result<Option<Arc<Caller>>> {
        let token = match token(headers) {
            Some(token) => token,
            None if resource == Resource::Api => {
                return Ok(Box::pin(session_caller(headers, self)).await?.map(Arc::new));
            }
            None => return Ok(None),
        };
        let (digest, store) = (Token::of(token, resource), &self.engine.store);
        if let Some(known) = self.known.get(&digest, store) {
            return Ok(Some(known));
        }
        let now = store.verified_now();
        let caller = self.caller(token, resource).await?;
        // It spares each call over MCP a copy.
        let caller =
            caller.map(|caller| Arc::new(Caller { is_agent: caller.is_agent || resource == Resource::Mcp, ..caller }));
        Ok(caller.inspect(|caller| self.known.keep(digest, now, caller.clone())))
    }

    /// Counts a request that has no caller against the rate limit.
    pub fn count_anonymous(&self, request: &Request) -> Result<()> {
        self.api_limiter.count(RateKey::Anonymous(Address::of(request, self.settings.trusted_proxies)))
    }

    async fn admit(&self, request: &mut Request, resource: Resource, address: Address) -> Result<Option<Arc<Caller>>> {
        let mut caller = self.identify(request.headers(), resource).await?;
        // A gateway's token is good for one request, so it is never among the known ones.
        let unknown = token(request.headers()).filter(|_| caller.is_none() && resource == Resource::Api);
        if let Some(token) = unknown.filter(|token| TrustedGateways::is_token(token)).map(str::to_owned) {
            let audience = resource.url(&self.settings);
            caller =
                Box::pin(self.settings.gateways.caller(&self.engine, &token, &audience, request)).await?.map(Arc::new);
        }
        let (headers, token) = (request.headers(), token(request.headers()));
        self.api_limiter
            .count(caller.as_ref().map_or(RateKey::Anonymous(address), |caller| RateKey::User(caller.id)))?;
        match caller {
            None if token.is_some() => Err(Error::new(
                Code::Unauthenticated,
                "The token is unknown, expired, revoked, or for another resource.",
            )),
            None if headers.contains_key(SESSION_HEADER) => {
                Err(Error::new(Code::Unauthenticated, "Your session has ended. Sign in again."))
            }
            caller => Ok(caller),
        }
    }

    #[boxed]
    async fn caller(&self, token: &str, resource: Resource) -> Result<Option<Caller>> {
        // Digests are compared, so that the time taken tells nothing about the token.
        if self.engine.module::<Identity>()?.admin_token.as_deref().map(secrets::hash) == Some(secrets::hash(token)) {
            let (client, proof) = (Some("admin token".into()), admin_token_proof(&self.engine, token));
            return Ok(Some(Caller { client, proof, ..operator_caller(&self.engine).await? }));
        }
        if !token.contains('.') {
            return caller_with_token(&self.engine, token).await;
        }
        if TrustedGateways::is_token(token) {
            return Ok(None);
        }
        let own = caller_with_access_token(&self.engine, token, resource.url(&self.settings)).await?;
        // The provider's tokens never open /mcp: they were not issued for it, and nobody consented to the client.
        let provider = self.settings.provider.as_ref().filter(|_| own.is_none() && resource == Resource::Api);
        let Some((provider, audience)) =
            provider.and_then(|provider| Some((provider, provider.api_audience.as_ref()?)))
        else {
            return Ok(own);
        };
        let Some(claims) = provider.verify(token, audience).await? else { return Ok(None) };
        let is_later = |caller: &Caller| claims.iat.unwrap_or_default() * 1e6 >= caller.revoked_at as f64;
        let caller = provider.bearer(&self.engine, &claims).await?.filter(is_later);
        Ok(caller.map(|caller| Caller { client: claims.client().map(client_name), ..caller }))
    }
}
