//! The `user` and `token` commands.

use chrono::{TimeDelta, Utc};
use clap::Subcommand;

use super::say;
use crate::{
    Cx, Filter, NewUser, Result, User, UserPatch,
    caller::Scope,
    engine::{Engine, Surface},
    identity::NewToken,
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
    /// Refuse all of a user's credentials
    Disable { email: String },
    /// Accept a disabled user's credentials again
    Enable { email: String },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Print a new personal token. It cannot be shown again
    Create {
        email: String,
        /// read, write or delete; each includes those before it [default: delete]
        #[arg(long = "scope", value_delimiter = ',')]
        scopes: Vec<Scope>,
        /// What the audit calls this client
        #[arg(long)]
        name: Option<String>,
        /// Let it expire after so many days
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
        days: Option<u16>,
    },
    /// List the tokens, of everyone or of one user
    List { email: Option<String> },
    /// Revoke a token, given its id or the token itself
    Revoke { id: String },
}

pub async fn user(engine: &Engine, command: UserCommand) -> Result<()> {
    let job = async |cx: &Cx| {
        let (email, patch) = match command {
            UserCommand::List => return cx.find(Filter::<User>::all()).sort(User::EMAIL.asc()).await,
            UserCommand::Add { email, roles, name } => {
                return Ok(vec![cx.create(NewUser { roles: Some(roles), name, ..NewUser::new(email) }).await?]);
            }
            UserCommand::SetRole { email, roles, more } => {
                (email, UserPatch { roles: Some([roles, more].concat()), ..Default::default() })
            }
            UserCommand::Disable { email } => (email, UserPatch { disabled: Some(true), ..Default::default() }),
            UserCommand::Enable { email } => (email, UserPatch { disabled: Some(false), ..Default::default() }),
        };
        Ok(vec![cx.update(cx.user_with_email(&email).await?.id, patch).await?])
    };
    for user in engine.transact(&engine.as_operator(Surface::Cli).await?, "user", job).await? {
        let state = if user.disabled == Some(true) { "  (disabled)" } else { "" };
        say(format!("{}  {}  {}{state}", user.id, user.email, user.roles.unwrap_or_default().join(",")).trim_end());
    }
    Ok(())
}

pub async fn token(engine: &Engine, command: TokenCommand) -> Result<()> {
    match command {
        TokenCommand::Create { email, scopes, name, days } => {
            let job = async |cx: &Cx| {
                let (user_id, scope) =
                    (cx.user_with_email(&email).await?.id, scopes.into_iter().max().unwrap_or(Scope::Delete));
                let expires_at = days.map(|days| Utc::now() + TimeDelta::days(days.into()));
                NewToken { user_id, name: name.as_deref(), scope, expires_at }.store(cx.db()).await
            };
            say(engine.transact(&engine.as_operator(Surface::Cli).await?, "token", job).await?);
        }
        TokenCommand::List { email } => {
            for token in engine
                .tokens()
                .await?
                .iter()
                .filter(|token| email.as_ref().is_none_or(|email| email.to_lowercase() == token.email))
            {
                let expiry =
                    token.expires_at.map(|time| format!("  expires {}", time.date_naive())).unwrap_or_default();
                say(format!("{}  {}  {}  {}{expiry}", token.id, token.email, token.scope, token.name));
            }
        }
        TokenCommand::Revoke { id } => engine.revoke_token(&id).await.map(|()| say("Revoked."))?,
    }
    Ok(())
}
