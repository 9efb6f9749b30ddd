//! An application on its database, and clients that call it from inside the process.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use onefold_macros::boxed;
use serde_json::Value as Json;
use uuid::Uuid;

use super::{application::App, modules::ModuleSettings};
use crate::{
    engine::{Cx, Engine, Requester, Surface, UnitOptions, Work, finish_commits},
    modules::{
        identity::{
            NewToken, NewUser, UserPatch, caller_with_id, create_token, ensure_operator, operator_caller, operator_id,
            user_with_email,
        },
        tenancy::{Membership, NewMembership},
    },
    schema::{Budget, Caller, Code, Error, Registry, Result, Scope, hex, holds_secret, sign_in, spelling},
    sql::{Migration, Schema},
    store::{KeySource, Migrator, Store, StoreOptions, secret_columns},
};

/// An application on its database. Demo data, plain routes and tests call it through a [`Client`].
///
/// A route of your own gets it as an extension:
///
/// ```
/// use onefold::{axum::{Extension, Router, routing::get}, prelude::*};
///
/// async fn user_count(Extension(instance): Extension<Instance>) -> String {
///     let count = instance.admin().transact(async |cx| cx.find(Filter::<User>::all()).count().await).await;
///     count.map_or("unknown".into(), |count| count.to_string())
/// }
///
/// let app = App::new("shop", "1.0.0").routes(Router::new().route("/users", get(user_count)));
/// ```
#[derive(Clone)]
pub struct Instance {
    pub(crate) engine: Engine,
    /// What the operator should know of the tables of others.
    pub(crate) notices: Vec<String>,
}

/// Calls an [`Instance`] as one user, through the same pipeline as every other surface.
///
/// ```
/// use onefold::{prelude::*, testing::TestApp};
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// let app = TestApp::start(App::new("shop", "1.0.0")).await?;
/// let ada = app.user("ada@example.com", &[]).await?;
///
/// let found = ada.call("get_record", json!({"entity": "user", "id": ada.id()})).await?;
/// assert_eq!(found["email"], "ada@example.com");
/// let visible = ada.transact(async |cx| cx.find(Filter::<User>::all()).await).await?;
/// assert_eq!(visible.len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    engine: Engine,
    user: Who,
    is_agent: bool,
}

#[derive(Clone, Copy)]
enum Who {
    Anonymous,
    Operator,
    User(Uuid),
}

pub async fn open_store(url: &str, options: StoreOptions) -> Result<Store> {
    let which = if options.beside.is_some() { "existing database" } else { "database of ONEFOLD_DATABASE_URL" };
    Store::open(url, options).await.map_err(|error| {
        Error::invalid(format!("The {which} cannot be opened. {}", error.cause().unwrap_or(error.detail())))
    })
}

/// Whether the database may come to hold a secret: in a field, on the way through its migrations, or in a run.
pub fn has_secrets(registry: &Registry, migrations: &[Migration]) -> bool {
    let mut schemas = migrations.chunks(1).flat_map(Schema::after);
    schemas.any(|schema| !secret_columns(&schema).is_empty())
        || registry.operations.iter().any(|operation| operation.is_background() && holds_secret(&operation.input))
}

impl Instance {
    /// Migrates, and on a first start makes the admin.
    pub(crate) async fn open(
        app: &App,
        registry: &'static Registry,
        migrations: &[Migration],
        (store, modules, keys): (Store, ModuleSettings, KeySource),
        admin_email: &str,
    ) -> Result<Self> {
        let (registry, notices) = match app.declared.adopts() {
            Some(_) => app.bound_registry(migrations, &store.catalog().await?)?,
            None => (registry, Vec::new()),
        };
        let (migrator, keyring) =
            (Migrator::new(&store, migrations), keys.load(&store, has_secrets(registry, migrations)).await?);
        #[cfg(feature = "sqlite")]
        crate::modules::backup::unpack(&store, &modules.storage).await?;
        migrator.apply(&keyring).await?;
        migrator.build_indexes(registry).await?;
        migrator.protect(&keyring).await?;
        let engine = Engine::new(registry, store, keyring, app.states.clone(), modules.into_modules()).await?;
        registry.entities.iter().for_each(|entity| entity.key_versions(&hex(&engine.seal_key)));
        finish_commits(&engine).await?;
        ensure_operator(&engine, admin_email).await.map(|()| Self { engine, notices })
    }

    /// A client that is not signed in.
    pub fn anonymous(&self) -> Client {
        Client { engine: self.engine.clone(), user: Who::Anonymous, is_agent: false }
    }

    /// A client for the admin that the first start made.
    pub fn admin(&self) -> Client {
        Client { engine: self.engine.clone(), user: Who::Operator, is_agent: false }
    }

    /// A client for the user with this email, who is added if need be, and given these global roles beside any
    /// that they have.
    pub async fn user(&self, email: &str, roles: &[&str]) -> Result<Client> {
        let ensure = async |cx: &Cx| {
            let user = match user_with_email(cx, email).await {
                Err(error) if error.code() == Code::NotFound => cx.create(NewUser::new(email)).await?,
                found => found?,
            };
            let mut held = user.roles.unwrap_or_default();
            let missing: Vec<String> =
                roles.iter().filter(|role| !held.iter().any(|held| held == *role)).map(|role| (*role).into()).collect();
            held.extend(missing);
            cx.update(user.id, UserPatch { roles: Some(held), ..UserPatch::default() }).await
        };
        Ok(Client {
            engine: self.engine.clone(),
            user: Who::User(self.admin().transact(ensure).await?.id),
            is_agent: false,
        })
    }

    /// As [`Instance::user`], for someone who has this role in a tenant.
    pub async fn member(&self, tenant_id: Uuid, email: &str, role: &str) -> Result<Client> {
        let client = self.user(email, &[]).await?;
        let membership = NewMembership { tenant_id: Some(tenant_id), ..NewMembership::new(client.id(), role) };
        let _: Membership = self.admin().transact(async |cx| cx.create(membership).await).await?;
        Ok(client)
    }
}

impl Client {
    /// The user's id, or the nil UUID for a client that is not signed in.
    pub fn id(&self) -> Uuid {
        match self.user {
            Who::Anonymous => Uuid::nil(),
            Who::Operator => operator_id(&self.engine),
            Who::User(id) => id,
        }
    }

    /// The same user's agent, which has no budget. Its [tokens](Client::token) are an agent's too.
    #[must_use]
    pub fn agent(&self) -> Self {
        Self { is_agent: true, ..self.clone() }
    }

    /// The user's roles and memberships are read anew for each call.
    #[boxed]
    pub(super) async fn requester(&self) -> Result<Requester> {
        let caller = match self.user {
            Who::Anonymous => None,
            Who::Operator => Some(operator_caller(&self.engine).await?),
            Who::User(id) => Some(caller_with_id(&self.engine, id).await?.ok_or_else(sign_in)?),
        };
        Ok(Requester::new(caller.map(|caller| Arc::new(Caller { is_agent: self.is_agent, ..caller })), Surface::Local))
    }

    /// Calls a tool or an operation by name, and gives what REST would answer.
    pub async fn call(&self, operation: &str, arguments: Json) -> Result<Json> {
        let registry = self.engine.registry;
        let Some(found) = registry.operation(operation) else {
            let names: Vec<_> = registry.operations.iter().map(|operation| operation.name).collect();
            return Err(Error::not_found(spelling::unknown("operation", operation, &names)));
        };
        let Json::Object(arguments) = arguments else { return Err(Error::invalid("The arguments must be an object.")) };
        let requester = self.requester().await?;
        Box::pin(self.engine.call(&requester, found, arguments)).await.map(Json::Object)
    }

    /// Runs typed code as a handler would run: under this user's rules, in one transaction, as one audited change.
    pub async fn transact<T>(&self, job: impl AsyncFnOnce(&Cx) -> Result<T>) -> Result<T> {
        let requester = self.requester().await?;
        Box::pin(transact_as(&self.engine, &requester, "transact", job)).await
    }

    /// Makes a personal token for this user, with the scope `read`, `write` or `delete`. The audit gives its `name`
    /// as the client.
    pub async fn token(&self, name: &str, scope: &str) -> Result<String> {
        let scope: Scope = scope.parse().map_err(Error::invalid)?;
        create_token(
            &self.engine,
            NewToken {
                user_id: self.id(),
                name: Some(name),
                scope,
                tenant_id: None,
                expires_at: None,
                is_agent: self.is_agent,
                budget: Budget::USUAL,
            },
        )
        .await
    }
}

/// Runs typed code as one change, which the audit calls `operation`. A panic goes on after the rollback, since it
/// may be a test's assertion.
pub async fn transact_as<T>(
    engine: &Engine,
    requester: &Requester,
    operation: &'static str,
    job: impl AsyncFnOnce(&Cx) -> Result<T>,
) -> Result<T> {
    let mut panic = None;
    let job = async |work: Work| {
        AssertUnwindSafe(job(&work.in_code().typed())).catch_unwind().await.unwrap_or_else(|payload| {
            Err(Error::of_arithmetic(&*payload).unwrap_or_else(|| {
                panic = Some(payload);
                Error::internal("panicked")
            }))
        })
    };
    let outcome = engine.write_once(UnitOptions::new(requester, operation), job).await;
    panic.map_or(outcome, |payload| std::panic::resume_unwind(payload))
}
