//! An application on its database, and clients that call it from inside the process.

use std::sync::Arc;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::Value as Json;
use uuid::Uuid;

use crate::{
    App, Code, Cx, Error, Membership, NewMembership, NewUser, Result, UserPatch,
    caller::Scope,
    encryption::{KeySource, Keyring},
    engine::{Engine, Site, Surface, Visitor},
    identity::NewToken,
    migrate::{Migration, Migrator, Schema},
    registry::{ADMIN, Registry},
    spelling,
    store::Store,
    value::holds_secret,
};

/// An application on its database. Demo data, plain routes and tests call it through a [`Client`].
#[derive(Clone)]
pub struct Instance {
    pub(crate) engine: Engine,
}

/// Calls an [`Instance`] as one user, through the same pipeline as every other surface.
#[derive(Clone)]
pub struct Client {
    engine: Engine,
    user: Who,
}

#[derive(Clone, Copy)]
enum Who {
    Anonymous,
    Operator,
    User(Uuid),
}

pub(crate) async fn open_store(url: &str, allowance: crate::store::Allowance) -> Result<Store> {
    Store::open(url, allowance).await.map_err(|error| {
        Error::invalid(format!(
            "The database of ONEFOLD_DATABASE_URL cannot be opened. {}",
            error.cause().unwrap_or(error.detail())
        ))
    })
}

/// Whether the database may come to hold a secret: in a field, on the way through its migrations, or in a run.
fn has_secrets(registry: &Registry, migrations: &[Migration]) -> bool {
    let mut schemas = migrations.chunks(1).flat_map(Schema::after);
    schemas.any(|schema| !schema.secret_columns().is_empty())
        || registry.operations.iter().any(|operation| operation.is_background() && holds_secret(&operation.input))
}

async fn seal_key(store: &Store, keyring: &Keyring) -> Result<Vec<u8>> {
    if store.reader().meta("seal_key").await?.is_none() {
        let (db, key) = (store.writer().await?, STANDARD.encode(rand::random::<[u8; 32]>()));
        db.set_meta_once("seal_key", &if keyring.is_required { keyring.encrypt(&key)? } else { key }).await?;
        db.commit().await?;
    }
    Ok(STANDARD.decode(keyring.decrypt(&store.reader().meta("seal_key").await?.unwrap_or_default())?)?)
}

impl Instance {
    /// Migrates, and on a first start makes the admin.
    pub(crate) async fn open(
        app: &App,
        registry: &'static Registry,
        migrations: &[Migration],
        (store, site, keys): (Store, Site, KeySource),
        admin_email: &str,
    ) -> Result<Self> {
        let (migrator, keyring) =
            (Migrator::new(&store, migrations), keys.load(&store, has_secrets(registry, migrations)).await?);
        crate::backup::unpack(&store, &site.shelf).await?;
        migrator.apply(&keyring).await?;
        migrator.protect(&keyring).await?;
        let mut engine = Engine {
            registry,
            seal_key: seal_key(&store, &keyring).await?.into(),
            store,
            keyring,
            states: Arc::new(app.states.clone()),
            site: Arc::new(site),
            operator_id: Uuid::nil(),
        };
        if engine.store.reader().meta("operator_id").await?.is_none() {
            let first_start = async |cx: &Cx| {
                if cx.db().set_meta_once("operator_id", "").await? {
                    let admin = NewUser { roles: Some(vec![ADMIN.into()]), ..NewUser::new(admin_email) };
                    let admin = cx.system().create(admin).await.map_err(|error| error.during("ONEFOLD_ADMIN_EMAIL"))?;
                    cx.db().set_meta("operator_id", &admin.id.to_string()).await?;
                }
                Ok(())
            };
            engine.transact(&Visitor { caller: None, surface: Surface::Cli }, "first_start", first_start).await?;
        }
        engine.operator_id = engine.store.reader().meta("operator_id").await?.unwrap_or_default().parse()?;
        Ok(Self { engine })
    }

    /// A client that is not signed in.
    pub fn anonymous(&self) -> Client {
        Client { engine: self.engine.clone(), user: Who::Anonymous }
    }

    /// A client for the admin that the first start made.
    pub fn admin(&self) -> Client {
        Client { engine: self.engine.clone(), user: Who::Operator }
    }

    /// A client for the user with this email, who is added if need be, and given these global roles beside any
    /// that they have.
    pub async fn user(&self, email: &str, roles: &[&str]) -> Result<Client> {
        let ensure = async |cx: &Cx| {
            let user = match cx.user_with_email(email).await {
                Err(error) if error.code() == Code::NotFound => cx.create(NewUser::new(email)).await?,
                found => found?,
            };
            let mut held = user.roles.unwrap_or_default();
            let missing: Vec<String> =
                roles.iter().filter(|role| !held.iter().any(|held| held == *role)).map(|role| (*role).into()).collect();
            held.extend(missing);
            cx.update(user.id, UserPatch { roles: Some(held), ..UserPatch::default() }).await
        };
        Ok(Client { engine: self.engine.clone(), user: Who::User(self.admin().transact(ensure).await?.id) })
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
            Who::Operator => self.engine.operator_id,
            Who::User(id) => id,
        }
    }

    /// The user's roles and memberships are read anew for each call.
    async fn visitor(&self) -> Result<Visitor> {
        let caller = match self.user {
            Who::Anonymous => None,
            Who::Operator => Some(self.engine.operator().await?),
            Who::User(id) => Some(self.engine.caller_with_id(id).await?.ok_or_else(crate::query::sign_in)?),
        };
        Ok(Visitor { caller: caller.map(Arc::new), surface: Surface::Local })
    }

    /// Calls a tool or an operation by name, and gives what REST would answer.
    pub async fn call(&self, operation: &str, arguments: Json) -> Result<Json> {
        let registry = self.engine.registry;
        let Some(found) = registry.operation(operation) else {
            let names: Vec<_> = registry.operations.iter().map(|operation| operation.name).collect();
            return Err(Error::not_found(spelling::unknown("operation", operation, &names)));
        };
        let Json::Object(arguments) = arguments else { return Err(Error::invalid("The arguments must be an object.")) };
        let visitor = Box::pin(self.visitor()).await?;
        Box::pin(self.engine.call(&visitor, found, arguments)).await.map(Json::Object)
    }

    /// Runs typed code as a handler would run: under this user's rules, in one transaction, as one audited change.
    pub async fn transact<T>(&self, job: impl AsyncFnOnce(&Cx) -> Result<T>) -> Result<T> {
        let visitor = Box::pin(self.visitor()).await?;
        Box::pin(self.engine.transact(&visitor, "transact", job)).await
    }

    /// Makes a personal token for this user, with the scope `read`, `write` or `delete`. The audit gives its `name`
    /// as the client.
    pub async fn token(&self, name: &str, scope: &str) -> Result<String> {
        let scope: Scope = scope.parse().map_err(Error::invalid)?;
        self.engine
            .create_token(NewToken { user_id: self.id(), name: Some(name), scope, tenant_id: None, expires_at: None })
            .await
    }
}
