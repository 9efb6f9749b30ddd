//! The service's side: whom a gateway's token stands for, in the one request that it was made for.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use axum::{body::Body, extract::Request};
use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use chrono::{TimeDelta, Utc};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    engine::Engine,
    modules::{
        gateway::TOKEN_KIND,
        identity::{TemporaryToken, caller_with_email, operator_id},
        oauth::{Claims, Provider},
    },
    schema::{ADMIN, AuthMethod, Budget, Caller, Code, Error, Result, Scope, Timestamp, limits},
    sql::Dialect,
};

/// How old a token may be, clocks that differ included. It is remembered for twice as long.
const MOST_AGE: TimeDelta = TimeDelta::minutes(2);

/// The gateways that may call this application.
pub struct TrustedGateways {
    issuers: Vec<Provider>,
    /// The emails of the admins who are admins through a gateway too.
    admins: Vec<String>,
    started: Timestamp,
    /// The tokens that this process has taken, and when.
    spent: Mutex<HashMap<String, Timestamp>>,
}

impl TrustedGateways {
    pub fn new(issuers: Vec<Provider>, admins: Vec<String>) -> Self {
        Self { issuers, admins, started: Utc::now(), spent: Mutex::default() }
    }

    pub fn is_token(token: &str) -> bool {
        token.contains('.')
            && jsonwebtoken::decode_header(token).is_ok_and(|header| header.typ.as_deref() == Some(TOKEN_KIND))
    }

    /// The user whom the token names by email, within the scope that it names.
    pub async fn caller(
        &self,
        engine: &Engine,
        token: &str,
        audience: &str,
        request: &mut Request,
    ) -> Result<Option<Caller>> {
        // The claim only picks the keys to check the token with.
        let claimed =
            jsonwebtoken::dangerous::insecure_decode::<Json>(token).map(|token| token.claims).unwrap_or_default();
        let Some(gateway) = self.issuers.iter().find(|gateway| claimed["iss"] == gateway.issuer) else {
            return Ok(None);
        };
        let Some(claims) = gateway.verify(token, audience).await? else { return Ok(None) };
        let terms =
            claims.verified_email().zip(claims.scope.as_str().and_then(Scope::widest)).zip(claimed["jti"].as_str());
        let Some(((email, scope), id)) = terms else { return Ok(None) };
        if !is_for(&claimed, request).await?
            || !self.spend(engine, &claims, format!("{} {id}", gateway.issuer), scope).await?
        {
            return Ok(None);
        }
        // Each application makes its first admin by itself, by default with the same email.
        let is_granted = self.admins.contains(&email);
        let caller =
            caller_with_email(engine, &email).await?.filter(|caller| is_granted || caller.id != operator_id(engine));
        Ok(caller.map(|mut caller| {
            caller.roles.retain(|role| is_granted || role != ADMIN);
            let (for_model, agent) = (claims.for_model == true, &claimed["agent"]);
            // Two gateways cannot use up each other's budgets.
            let credential = Sha256::digest(format!("{} {} {}", gateway.issuer, caller.id, agent["credential_id"]));
            let credential_id = Uuid::from_bytes(credential.first_chunk().copied().unwrap_or_default());
            let budget = agent.get("budget").map_or(Some(Budget::USUAL), |given| Budget::deserialize(given).ok());
            Caller {
                scope,
                client: claims.client(),
                is_agent: for_model || agent.is_object(),
                budget,
                proof: AuthMethod::Gateway { for_model, is_trusted: is_granted, credential_id },
                ..caller
            }
        }))
    }

    /// Uses a token up, and says whether this was its first use.
    async fn spend(&self, engine: &Engine, claims: &Claims, id: String, scope: Scope) -> Result<bool> {
        let (now, issued) = (Utc::now(), claims.iat.unwrap_or_default() as i64);
        if (now.timestamp() - issued).abs() > MOST_AGE.num_seconds() {
            return Ok(false);
        }
        // On SQLite a read must not wait for the one writer. One process serves it, and remembers what it has seen.
        if engine.store.dialect() == Dialect::Sqlite && scope == Scope::Read {
            let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
            if spent.len() == spent.capacity() {
                spent.retain(|_, taken| now - *taken < MOST_AGE * 2);
            }
            return Ok(issued >= self.started.timestamp() && spent.insert(id, now).is_none());
        }
        let db = engine.store.writer().await?;
        let is_first = TemporaryToken::GatewayCall.store_until(&db, &id, None, "", now + MOST_AGE * 2).await?;
        db.commit().await.map(|()| is_first)
    }
}

async fn is_for(claims: &Json, request: &mut Request) -> Result<bool> {
    // A proxy may spell the same target with other escapes.
    let decoded = |target: &str| percent_decode_str(target).collect::<Vec<_>>();
    let target = request.uri().path_and_query().map(|target| decoded(target.as_str()));
    if claims["method"] != request.method().as_str() || claims["target"].as_str().map(decoded) != target {
        return Ok(false);
    }
    let body = axum::body::to_bytes(std::mem::take(request.body_mut()), limits::BODY_BYTES).await;
    let body = body.map_err(|_| Error::new(Code::TooLarge, "The body is over the limit, or ended early."))?;
    let is_same = claims["body_sha256"] == URL_SAFE_NO_PAD.encode(Sha256::digest(&body));
    *request.body_mut() = Body::from(body);
    Ok(is_same)
}
