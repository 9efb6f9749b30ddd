//! Rate limits: for each caller, and for each address on the routes that need no sign-in. Each replica counts alone.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr},
    num::NonZeroU32,
};

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderValue, header},
    middleware::Next,
    response::Response,
};
use governor::{DefaultKeyedRateLimiter, Quota};
use uuid::Uuid;

use super::{observe::Problem, server::SharedServer};
use crate::schema::{Code, Error, Result};

/// Requests a second, and in a burst, from one address to the sign-in and OAuth routes.
const SIGN_IN: (u32, u32) = (10, 60);

/// Where a request came from. An IPv6 address stands for its whole /64, which one subscriber has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address(pub IpAddr);

impl Address {
    /// Each trusted proxy appends its peer to `X-Forwarded-For`. What stands further left is the client's own claim.
    pub fn of(request: &Request, proxies: u8) -> Self {
        let hops = request
            .headers()
            .get_all("x-forwarded-for")
            .iter()
            .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
        let forwarded = proxies
            .checked_sub(1)
            .and_then(|skipped| hops.rev().nth(skipped.into()))
            .and_then(|hop| str::from_utf8(hop.trim_ascii()).ok());
        let forwarded =
            forwarded.and_then(|hop| hop.parse().or_else(|_| hop.parse::<SocketAddr>().map(|peer| peer.ip())).ok());
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
        Self(match forwarded.or(peer).unwrap_or(Ipv6Addr::UNSPECIFIED.into()).to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RateKey {
    User(Uuid),
    Anonymous(Address),
}

pub struct RateLimiter(Option<DefaultKeyedRateLimiter<RateKey>>);

impl RateLimiter {
    fn new(rate: u32, burst: u32) -> Self {
        let quota = NonZeroU32::new(rate).zip(NonZeroU32::new(burst));
        Self(quota.map(|(rate, burst)| DefaultKeyedRateLimiter::keyed(Quota::per_second(rate).allow_burst(burst))))
    }

    /// The limiters of the API and of the sign-in routes. A rate of 0 turns both off.
    pub fn both(rate: u32) -> [Self; 2] {
        [Self::new(rate, rate.saturating_mul(2)), Self::new(rate.min(SIGN_IN.0), rate.saturating_mul(6).min(SIGN_IN.1))]
    }

    pub fn count(&self, who: RateKey) -> Result<()> {
        let Some(limiter) = &self.0 else { return Ok(()) };
        // Now and then, forget those who have been quiet.
        if rand::random_ratio(1, 4_096) {
            limiter.retain_recent();
        }
        limiter
            .check_key(&who)
            .map_err(|_| Error::new(Code::RateLimited, "Too many requests. Slow down, and try again."))
    }
}

/// For the routes that need no sign-in. Their answers hold secrets, so none may be cached either.
pub async fn limit_anonymous(
    State(server): State<SharedServer>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let address = Address::of(&request, server.settings.trusted_proxies);
    server.sign_in_limiter.count(RateKey::Anonymous(address))?;
    request.extensions_mut().insert(address);
    let mut response = next.run(request).await;
    response.headers_mut().extend(
        [(header::CACHE_CONTROL, "no-store"), (header::PRAGMA, "no-cache")]
            .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    Ok(response)
}
