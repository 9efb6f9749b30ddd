//! The token and revocation endpoints.

use axum::{
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::fault::{Fault, refuse};
use crate::{
    modules::{
        identity::client_credential,
        oauth::{ACCESS_LIFETIME, Grant, sign_access_token, verify_access_token},
    },
    schema::{Result, Scope, secrets},
    store::Session,
    surfaces::http::{Form, Problem, Resource, Server, SharedServer, json_response},
};

pub async fn issue(
    State(server): State<SharedServer>,
    headers: HeaderMap,
    form: Result<Form, Problem>,
) -> Result<Response, Fault> {
    let form = form.map_err(|problem| problem.0)?;
    let is_code = match form.need("grant_type")? {
        "authorization_code" => true,
        "refresh_token" => false,
        "client_credentials" => return for_service_account(&server, &headers, &form).await,
        _ => {
            return refuse(
                "unsupported_grant_type",
                "The grant types are authorization_code, refresh_token and client_credentials.",
            );
        }
    };
    let (client_id, has_signed) = server.authenticate_client(&headers, &form).await?;
    let db = server.engine.store.writer().await?;
    let grant = if is_code {
        let (code, verifier) = (form.need("code")?, form.need("code_verifier")?);
        let Some((grant, binding)) = Grant::by_code(&db, code).await? else {
            return refuse("invalid_grant", "The code is unknown or has expired.");
        };
        let Some(binding) = binding else {
            return forfeit(&grant, db, "The code was used before, so what it issued is revoked.").await;
        };
        let is_own =
            grant.client_id == client_id && form.get("redirect_uri").is_none_or(|uri| uri == binding.redirect_uri);
        if !is_own || !(43..=128).contains(&verifier.len()) || secrets::digest(verifier) != binding.challenge {
            return forfeit(
                &grant,
                db,
                "The client, the redirect_uri or the code_verifier is not the one that the code was made for.",
            )
            .await;
        }
        grant
    } else {
        match Grant::by_refresh_token(&db, form.need("refresh_token")?)
            .await?
            .filter(|(grant, _)| grant.client_id == client_id)
        {
            None => return refuse("invalid_grant", "The refresh token is unknown, expired or revoked."),
            Some((grant, true)) => {
                return forfeit(&grant, db, "The refresh token was replaced some time ago, so its grant is revoked.")
                    .await;
            }
            Some((grant, false)) => grant,
        }
    };
    if grant.client_signs && !has_signed {
        return refuse("invalid_client", "The client's document names private_key_jwt, so send a client_assertion.");
    }
    if form.get("resource").is_some_and(|url| {
        Resource::named(url, &server.settings).is_none_or(|named| named.url(&server.settings) != grant.resource)
    }) {
        return refuse("invalid_target", format!("This grant is for {}.", grant.resource));
    }
    let refresh_token = grant.renew(&db).await?;
    db.commit().await?;
    tokens(&server, &grant, &form, Some(refresh_token)).await
}

async fn for_service_account(server: &Server, headers: &HeaderMap, form: &Form) -> Result<Response, Fault> {
    let (client_id, secret) = Server::presented_client(headers, form)?;
    let Some(account) = client_credential(&server.engine, &client_id, &secret).await? else {
        return refuse("invalid_client", "The client is no service account's, or its secret is wrong.");
    };
    let Some(resource) = form.get("resource").map_or(Some(Resource::Api), |url| Resource::named(url, &server.settings))
    else {
        return refuse("invalid_target", "The resource must be this server's /api/v1 or /mcp.");
    };
    let (id, resource) = (account.credential_id(), resource.url(&server.settings));
    tokens(
        server,
        &Grant { id, user_id: account.id, client_id, resource, scope: account.scope, client_signs: false },
        form,
        None,
    )
    .await
}

async fn tokens(server: &Server, grant: &Grant, form: &Form, refresh_token: Option<String>) -> Result<Response, Fault> {
    // Clients ask again for all that they first asked for, also where the person allowed less.
    let scope = form.get("scope").and_then(Scope::widest).map_or(grant.scope, |asked| asked.min(grant.scope));
    let mut answer = json!({
        "access_token": sign_access_token(&server.engine, grant, scope).await?,
        "token_type": "Bearer",
        "expires_in": ACCESS_LIFETIME.num_seconds(),
        "scope": scope.names().join(" "),
    });
    refresh_token.into_iter().for_each(|token| answer["refresh_token"] = token.into());
    Ok(json_response(&answer))
}

/// Either kind of token ends its whole grant. An unknown one is no error (RFC 7009).
pub async fn revoke(
    State(server): State<SharedServer>,
    headers: HeaderMap,
    form: Result<Form, Problem>,
) -> Result<Response, Fault> {
    let form = form.map_err(|problem| problem.0)?;
    let (id, secret) = Server::presented_client(&headers, &form)?;
    if client_credential(&server.engine, &id, &secret).await?.is_some() {
        return refuse(
            "unsupported_token_type",
            "A service account's token lasts out its hour, unless its secret is revoked.",
        );
    }
    let ((client_id, _), token) = (server.authenticate_client(&headers, &form).await?, form.need("token")?);
    let claims = verify_access_token(
        &server.engine,
        token,
        &[Resource::Mcp, Resource::Api].map(|resource| resource.url(&server.settings)),
    )
    .await?;
    Grant::revoke(&server.engine.store, &client_id, claims.map(|claims| claims.grant_id), token).await?;
    Ok(().into_response())
}

/// Ends the grant for good, and refuses the request.
async fn forfeit(grant: &Grant, db: Session, why: &str) -> Result<Response, Fault> {
    grant.end(&db).await?;
    db.commit().await?;
    refuse("invalid_grant", why)
}
