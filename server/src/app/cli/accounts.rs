//! The `user`, `service-account`, `token` and `key` commands.

use chrono::{TimeDelta, Utc};
use clap::Subcommand;
use uuid::Uuid;

use super::{say, settings::Settings};
use crate::{
    app::transact_as,
    engine::{Cx, Engine, Filter, Surface},
    modules::{
        identity::{
            Credential, Hashed, Keep, NewToken, NewUser, User, UserPatch, as_operator, factor, new_client, passwords,
            revoke_token, service_email, user_with_email,
        },
        oauth::rotate_signing_key,
        tenancy::Tenant,
    },
    schema::{Budget, Error, Result, Scope, case},
};

#[derive(Subcommand)]
pub enum UserCommand {
    /// Add a user
    Add {
        email: String,
        /// A global role; may be repeated
        #[arg(long = "role")]
        roles: Vec<String>,
        #[arg(long)]
        name: Option<String>,
        /// Read their password from standard input
        #[arg(long)]
        password_stdin: bool,
    },
    /// List the users
    List,
    /// Replace a user's global roles; name none to take them all away
    SetRole {
        email: String,
        roles: Vec<String>,
        #[arg(long = "role", hide = true)]
        more: Vec<String>,
    },
    /// Set a user's password, from standard input, and end their sessions, grants and tokens
    SetPassword {
        email: String,
        #[arg(long, hide = true)]
        password_stdin: bool,
    },
    /// End a user's password, sessions, grants and tokens, and print a link that sets a new password, once, within a day
    PasswordLink { email: String },
    /// Remove the second factor of a user who has lost it and their recovery codes
    ResetSecondFactor { email: String },
    /// Keep a user out, and end their password, sessions, grants and tokens
    Disable { email: String },
    /// Let a disabled user in again, once they have a new password or token
    Enable { email: String },
}

#[derive(Subcommand)]
pub enum ServiceAccountCommand {
    /// Add the user NAME@service.invalid, and print its OAuth client id and secret. They cannot be shown again
    Add {
        name: String,
        /// A global role; may be repeated
        #[arg(long = "role")]
        roles: Vec<String>,
        /// read, write or delete; each includes those before it
        #[arg(long, default_value_t = Scope::Delete)]
        scope: Scope,
    },
    /// Print another client id and secret for it. `token revoke` ends an earlier one
    Secret {
        name: String,
        #[arg(long, default_value_t = Scope::Delete)]
        scope: Scope,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Print a new personal token. It cannot be shown again
    Create {
        email: String,
        /// read, write or delete; each includes those before it [default: delete]
        #[arg(long = "scope", value_delimiter = ',')]
        scopes: Vec<Scope>,
        /// Let it reach only the tenant with this id
        #[arg(long)]
        tenant: Option<Uuid>,
        /// What the audit calls this client
        #[arg(long)]
        name: Option<String>,
        /// Let it expire after so many days
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
        days: Option<u16>,
        /// Make every call with it an agent's, over REST too
        #[arg(long)]
        agent: bool,
        /// The records that a model may write with it in an hour, without approval
        #[arg(long, default_value_t = Budget::USUAL.writes)]
        write_budget: u32,
        /// The records that a model may delete with it in an hour, without approval
        #[arg(long, default_value_t = Budget::USUAL.deletes)]
        delete_budget: u32,
    },
    /// List the tokens and grants, of everyone or of one user
    List { email: Option<String> },
    /// Revoke a token or a grant, given its id or the token itself
    Revoke { id: String },
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Replace the key that signs access tokens. The old one's tokens last out their hour
    Rotate {
        /// Refuse the old key's tokens at once; clients then refresh
        #[arg(long)]
        now: bool,
    },
}

async fn everyone(cx: &Cx) -> Result<Vec<User>> {
    cx.find(Filter::<User>::all()).sort(User::EMAIL.asc()).await
}

fn describe(user: User) -> String {
    let state = if user.disabled == Some(true) { "  (disabled)" } else { "" };
    format!("{}  {}  {}{state}", user.id, user.email, user.roles.unwrap_or_default().join(",")).trim_end().to_owned()
}

pub async fn user(engine: &Engine, settings: &Settings, command: UserCommand) -> Result<()> {
    let mut password = None;
    if matches!(command, UserCommand::Add { password_stdin: true, .. } | UserCommand::SetPassword { .. }) {
        password = Some(Hashed::new(&std::io::stdin().lines().next().transpose()?.unwrap_or_default()).await?);
    }
    let job = async |cx: &Cx| {
        let edit = async |email: String, patch| cx.update(user_with_email(cx, &email).await?.id, patch).await;
        let user = match command {
            UserCommand::List => return Ok(everyone(cx).await?.into_iter().map(describe).collect()),
            UserCommand::PasswordLink { email } => {
                return Ok(vec![
                    settings.link_base()
                        + &passwords::reset(cx.work.db(), user_with_email(cx, &email).await?.id).await?,
                ]);
            }
            UserCommand::Add { email, roles, name, .. } => {
                cx.create(NewUser { roles: Some(roles), name, ..NewUser::new(email) }).await?
            }
            UserCommand::SetPassword { email, .. } => user_with_email(cx, &email).await?,
            UserCommand::ResetSecondFactor { email } => {
                let user = user_with_email(cx, &email).await?;
                factor::remove(cx.work.db(), user.id).await.map(|()| user)?
            }
            UserCommand::SetRole { email, roles, more } => {
                edit(email, UserPatch { roles: Some([roles, more].concat()), ..Default::default() }).await?
            }
            UserCommand::Disable { email } => {
                edit(email, UserPatch { disabled: Some(true), ..Default::default() }).await?
            }
            UserCommand::Enable { email } => {
                edit(email, UserPatch { disabled: Some(false), ..Default::default() }).await?
            }
        };
        if let Some(password) = password {
            password.store(cx.work.db(), user.id, Keep::Nothing).await?;
        }
        Ok(vec![describe(user)])
    };
    transact_as(engine, &as_operator(engine, Surface::Cli).await?, "user", job)
        .await
        .map(|lines| lines.iter().for_each(say))
}

pub async fn service_account(engine: &Engine, command: ServiceAccountCommand) -> Result<()> {
    let job = async |cx: &Cx| {
        let (user, name, scope) = match command {
            ServiceAccountCommand::Add { name, roles, scope } => {
                (cx.create(NewUser { roles: Some(roles), ..NewUser::new(service_email(&name)) }).await?, name, scope)
            }
            ServiceAccountCommand::Secret { name, scope } => {
                (user_with_email(cx, &service_email(&name)).await?, name, scope)
            }
        };
        new_client(cx.work.db(), user.id, &name, scope).await
    };
    let (id, secret) = transact_as(engine, &as_operator(engine, Surface::Cli).await?, "service_account", job).await?;
    say(format!("client_id={id}\nclient_secret={secret}"));
    Ok(())
}

pub async fn token(engine: &Engine, command: TokenCommand) -> Result<()> {
    let operator = as_operator(engine, Surface::Cli).await?;
    match command {
        TokenCommand::Create { email, scopes, tenant, name, days, agent, write_budget, delete_budget } => {
            let job = async |cx: &Cx| {
                let (user_id, scope) =
                    (user_with_email(cx, &email).await?.id, scopes.into_iter().max().unwrap_or(Scope::Delete));
                if let Some(id) = tenant {
                    cx.get::<Tenant>(id).await?;
                }
                let expires_at = days.map(|days| Utc::now() + TimeDelta::days(days.into()));
                let budget = Budget { writes: write_budget, deletes: delete_budget };
                NewToken {
                    user_id,
                    name: name.as_deref(),
                    scope,
                    tenant_id: tenant,
                    expires_at,
                    is_agent: agent,
                    budget,
                }
                .store(cx.work.db())
                .await
            };
            say(transact_as(engine, &operator, "token", job).await?);
        }
        TokenCommand::List { email } => {
            let users = transact_as(engine, &operator, "token", everyone).await?;
            for user in users.iter().filter(|user| email.as_ref().is_none_or(|email| case::lower(email) == user.email))
            {
                for Credential { id, kind, name, scope, expires_at, is_agent, .. } in
                    Credential::all_of(&engine.store.reader(), user.id).await?
                {
                    let expiry = expires_at.map(|time| format!(", expires {}", time.date_naive())).unwrap_or_default();
                    let agent = if is_agent { ", agent" } else { "" };
                    say(format!("{id}  {}  {scope}  {name}  ({kind}{agent}{expiry})", user.email));
                }
            }
        }
        TokenCommand::Revoke { id } => revoke_token(engine, &id).await.map(|()| say("Revoked."))?,
    }
    Ok(())
}

pub async fn key(engine: &Engine, settings: &Settings, KeyCommand::Rotate { now }: KeyCommand) -> Result<()> {
    if settings.sign_in.signing_key.is_some() {
        return Err(Error::invalid("The key comes from ONEFOLD_SIGNING_KEY. Replace that file, and restart."));
    }
    rotate_signing_key(engine, now).await.map(|()| say("The key is replaced."))
}
