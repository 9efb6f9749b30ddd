//! What the console's scripts call. These routes are not part of the contract: they change with the scripts.

use axum::{
    Router,
    extract::{Path, Query, Request},
    response::Response,
    routing::{delete, get, post},
};
use serde_json::{Value as Json, json};

use crate::{
    engine::{Requester, Surface},
    modules::{
        identity::{caller_with_id, passwords},
        mail::{mail_page, send_mail_again},
    },
    schema::{AuthMethod, Caller, CoreTool, Error, Result, limits, members_of, sign_in},
    surfaces::{
        contract::tools,
        http::{Bearer, Problem, SharedServer, json_object, json_response},
    },
};

pub fn router() -> Router<SharedServer> {
    Router::new()
        .route("/console/api/boot", get(boot))
        .route("/console/api/call/{name}", post(call))
        .route("/console/api/tools", get(listing))
        .route("/console/api/credentials", get(credentials))
        .route("/console/api/credentials/{id}", delete(revoke))
        .route("/console/api/mail", get(mail))
        .route("/console/api/mail/{id}", post(mail_again))
        .route("/console/api/users/{id}/password-link", post(password_link))
}

/// A person at the console. A token does not pass, so none can lead to a password link.
pub struct Person {
    pub server: SharedServer,
    pub requester: Requester,
}

impl axum::extract::FromRequestParts<SharedServer> for Person {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut axum::http::request::Parts,
        server: &SharedServer,
    ) -> Result<Self, Problem> {
        let caller = parts.extensions.get().and_then(|Bearer(caller)| caller.clone());
        let caller = caller.filter(|caller| caller.proof == AuthMethod::Session).ok_or_else(sign_in)?;
        Ok(Self { server: server.clone(), requester: Requester::new(Some(caller), Surface::Console) })
    }
}

impl Person {
    fn user(&self) -> Result<&Caller> {
        self.requester.caller.as_deref().ok_or_else(sign_in)
    }

    async fn call(&self, name: &str, arguments: Json) -> Result<Json> {
        let engine = &self.server.engine;
        engine.call(&self.requester, engine.tool(&self.requester, name)?, members_of(arguments)).await.map(Json::Object)
    }
}

async fn boot(person: Person) -> Result<Response, Problem> {
    let (server, user) = (&person.server, person.user()?);
    let registry = server.engine.registry;
    let view = person.requester.view(registry);
    let mut entities = Vec::new();
    for entity in view.entities().collect::<Vec<_>>() {
        let mut meta = person.call(CoreTool::GetEntityMeta.as_str(), json!({"entity": entity.name})).await?;
        let is_seen = |key: &&&str| {
            let name = key.trim_start_matches('-');
            let mut computed = view.computed_fields(entity);
            view.readable_fields(entity).iter().any(|field| field.name == name)
                || computed.any(|field| field.name == name)
        };
        [meta["columns"], meta["sort"]] =
            [entity.columns, entity.sort].map(|keys| keys.iter().filter(is_seen).copied().collect());
        entities.push(meta);
    }
    let operations = view.operations().into_iter().map(|operation| {
        json!({
            "name": operation.name, "title": operation.title, "description": operation.description,
            "module": operation.module, "builtin": operation.builtin, "read_only": !operation.writes(),
            "takes_confirm": operation.takes_confirm(), "background": operation.is_background(),
            "outside_effects": operation.outside_effects, "input": operation.input,
        })
    });
    Ok(json_response(&json!({
        "application": registry.name,
        "user": {"id": user.id, "email": user.email, "admin": user.is_admin(), "roles": user.roles},
        "standing": user.standing(),
        "roles": {"global": registry.roles.global(), "tenant": registry.roles.tenant()},
        "mcp_url": server.engine.url_of("/mcp"),
        "assistant": server.settings.inference.as_ref().map(|inference| json!({"model": inference.model})),
        "has_schedules": user.is_admin() && registry.automations().any(|(_, automation)| automation.schedule.is_some()),
        "sees_automatic_runs": registry.automations().any(|(_, automation)| user.is_admin() || automation.share.iter().any(|rule| view.admitted_by(rule))),
        "has_webhooks": user.is_admin() || user.memberships.iter().any(|(_, role)| Some(role.as_str()) == registry.roles.owner()),
        "instructions": tools::instructions(registry),
        "entities": entities,
        "operations": operations.collect::<Json>(),
    })))
}

async fn call(person: Person, Path(name): Path<String>, request: Request) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    Ok(json_response(&person.call(&name, json_object(&head.headers, body).await?.into()).await?))
}

async fn listing(person: Person) -> Response {
    let registry = person.server.engine.registry;
    let usable = Requester::new(person.requester.caller, Surface::Mcp).view(registry).operations();
    json_response(&json!({
        "instructions": tools::instructions(registry),
        "tools": usable.iter().map(|operation| tools::definition(registry, operation)).collect::<Json>(),
        "size": tools::size(registry, usable.into_iter()),
        "budget": limits::LISTING_CHARS,
    }))
}

async fn credentials(person: Person, Query(arguments): Query<Json>) -> Result<Response, Problem> {
    Ok(json_response(&person.call("list_credentials", arguments).await?))
}

async fn revoke(person: Person, Path(id): Path<String>) -> Result<Response, Problem> {
    Ok(json_response(&person.call("revoke_credential", json!({"id": id, "confirm": true})).await?))
}

async fn mail(person: Person, Query(arguments): Query<Json>) -> Result<Response, Problem> {
    let cursor = arguments["cursor"].as_str().and_then(|cursor| cursor.parse().ok());
    Ok(json_response(&mail_page(&person.server.engine, person.user()?, cursor).await?))
}

async fn mail_again(person: Person, Path(id): Path<String>) -> Result<Response, Problem> {
    send_mail_again(&person.server.engine, person.user()?, id.parse().unwrap_or_default()).await?;
    Ok(json_response(&json!({})))
}

async fn password_link(person: Person, Path(id): Path<String>) -> Result<Response, Problem> {
    let engine = &person.server.engine;
    if person.user()?.is_agent {
        return Err(Error::forbidden("Only a person makes a password link.").into());
    }
    let other = caller_with_id(engine, id.parse().unwrap_or_default()).await?;
    let db = engine.store.writer().await?;
    let path = passwords::reset_by(&db, person.user()?, other).await?;
    db.commit().await?;
    Ok(json_response(&json!({"url": engine.url_of(&path)})))
}
