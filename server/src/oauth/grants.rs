//! Grants, and the codes and refresh tokens that lead to them. Deleting a grant ends all that it issued.

use chrono::{TimeDelta, Utc};
use sea_orm::Value;
use uuid::Uuid;

use super::fault::{Fault, refuse};
use crate::{
    Error, Result, Timestamp,
    caller::Scope,
    identity::secrets,
    store::{Session, Store},
};

const CODE_LASTS: TimeDelta = TimeDelta::seconds(60);
const REFRESH_LASTS: TimeDelta = TimeDelta::days(30);
/// Clients refresh in parallel, and repeat a refresh for over a minute.
const GRACE: TimeDelta = TimeDelta::minutes(2);
const REFRESH_PREFIX: &str = "ofr_";

pub struct Grant {
    pub id: Uuid,
    pub user_id: Uuid,
    pub client_id: String,
    pub resource: String,
    pub scope: Scope,
}

/// What a code is bound to, beside its grant.
pub struct Binding {
    pub redirect_uri: String,
    pub challenge: String,
}

impl Grant {
    /// Stores the grant, which lapses with its code unless that is redeemed, and gives the code. The client's earlier
    /// grants from this user keep no more than this one has.
    pub async fn begin(
        &self,
        db: &Session,
        client_name: &str,
        tenant_id: Option<Uuid>,
        binding: Binding,
    ) -> Result<String> {
        let (now, code) = (Utc::now(), secrets::random());
        self.narrow_earlier(db, tenant_id).await?;
        let insert = "INSERT INTO onefold_credentials (id, kind, user_id, name, scope, tenant_id, client_id, resource, created_at, expires_at) \
                      VALUES ($1, 'grant', $2, $3, $4, $5, $6, $7, $8, $9)";
        let who =
            [self.id.into(), self.user_id.into(), client_name.into(), self.scope.to_string().into(), tenant_id.into()];
        let rest =
            [self.client_id.as_str().into(), self.resource.as_str().into(), now.into(), (now + CODE_LASTS).into()];
        db.run(insert, [&who[..], &rest].concat()).await?;
        let insert =
            "INSERT INTO onefold_codes (hash, grant_id, redirect_uri, challenge, uses) VALUES ($1, $2, $3, $4, 0)";
        db.run(
            insert,
            vec![secrets::hash(&code).into(), self.id.into(), binding.redirect_uri.into(), binding.challenge.into()],
        )
        .await?;
        Ok(code)
    }

    async fn narrow_earlier(&self, db: &Session, tenant_id: Option<Uuid>) -> Result<()> {
        const EARLIER: &str = "user_id = $1 AND client_id = $2";
        let with = |more: Vec<Value>| [vec![self.user_id.into(), self.client_id.as_str().into()], more].concat();
        for wider in Scope::ALL.into_iter().filter(|scope| *scope > self.scope) {
            let narrow = format!("UPDATE onefold_credentials SET scope = $3 WHERE {EARLIER} AND scope = $4");
            db.run(&narrow, with(vec![self.scope.to_string().into(), wider.to_string().into()])).await?;
        }
        if let Some(only) = tenant_id {
            let end = format!("DELETE FROM onefold_credentials WHERE {EARLIER} AND tenant_id <> $3");
            db.run(&end, with(vec![only.into()])).await?;
            let narrow = format!("UPDATE onefold_credentials SET tenant_id = $3 WHERE {EARLIER}");
            db.run(&narrow, with(vec![only.into()])).await?;
        }
        Ok(())
    }

    /// Locks a grant that stands, so that its codes and tokens are dealt with one at a time.
    async fn lock(db: &Session, table: &str, secret: &str) -> Result<Option<Self>> {
        let lock = format!(
            "UPDATE onefold_credentials SET kind = kind WHERE id = (SELECT grant_id FROM {table} WHERE hash = $1) AND expires_at > $2 \
             AND user_id IN (SELECT id FROM onefold_user WHERE NOT disabled) RETURNING id, user_id, client_id, resource, scope"
        );
        let found =
            db.one::<(_, _, _, _, String)>(&lock, vec![secrets::hash(secret).into(), Utc::now().into()]).await?;
        found
            .map(|(id, user_id, client_id, resource, scope)| {
                Ok(Self { id, user_id, client_id, resource, scope: scope.parse().map_err(Error::internal)? })
            })
            .transpose()
    }

    /// Ends the grant for good, and refuses the request.
    pub async fn forfeit<T>(&self, db: Session, why: &str) -> Result<T, Fault> {
        db.run("DELETE FROM onefold_credentials WHERE id = $1", vec![self.id.into()]).await?;
        db.commit().await?;
        refuse("invalid_grant", why)
    }

    /// Uses a code up. It comes back with no binding where it had been used before.
    pub async fn by_code(db: &Session, code: &str) -> Result<Option<(Self, Option<Binding>)>> {
        let Some(grant) = Self::lock(db, "onefold_codes", code).await? else { return Ok(None) };
        let spend = "UPDATE onefold_codes SET uses = uses + 1 WHERE hash = $1 RETURNING uses, redirect_uri, challenge";
        let spent =
            db.one::<(i64, _, _)>(spend, vec![secrets::hash(code).into()]).await?.filter(|(uses, ..)| *uses == 1);
        Ok(Some((grant, spent.map(|(_, redirect_uri, challenge)| Binding { redirect_uri, challenge }))))
    }

    /// Retires a refresh token, and says whether it is being used again after its grace.
    pub async fn by_refresh_token(db: &Session, token: &str) -> Result<Option<(Self, bool)>> {
        let Some(grant) = Self::lock(db, "onefold_refresh_tokens", token).await? else { return Ok(None) };
        let retire = "UPDATE onefold_refresh_tokens SET retired_at = COALESCE(retired_at, $2) WHERE hash = $1 AND expires_at > $2 RETURNING retired_at";
        let now = Utc::now();
        let retired_at = db.one::<Timestamp>(retire, vec![secrets::hash(token).into(), now.into()]).await?;
        Ok(retired_at.map(|retired_at| (grant, now - retired_at > GRACE)))
    }

    /// Gives a new refresh token, and lets the grant and its client's registration last.
    pub async fn renew(&self, db: &Session) -> Result<String> {
        let (token, until) = (format!("{REFRESH_PREFIX}{}", secrets::random()), Utc::now() + REFRESH_LASTS);
        // Parallel refreshes leave several tokens. One line goes on, so that a thief cannot keep a line of their own.
        let retire = "UPDATE onefold_refresh_tokens SET retired_at = $2 WHERE grant_id = $1 AND retired_at IS NULL AND expires_at < $3";
        db.run(retire, vec![self.id.into(), Utc::now().into(), (until - GRACE).into()]).await?;
        let insert = "INSERT INTO onefold_refresh_tokens (hash, grant_id, expires_at) VALUES ($1, $2, $3)";
        db.run(insert, vec![secrets::hash(&token).into(), self.id.into(), until.into()]).await?;
        db.run("UPDATE onefold_credentials SET expires_at = $2 WHERE id = $1", vec![self.id.into(), until.into()])
            .await?;
        db.run(
            "UPDATE onefold_clients SET expires_at = NULL WHERE id = $1 AND expires_at IS NOT NULL",
            vec![self.client_id.as_str().into()],
        )
        .await?;
        Ok(token)
    }

    /// Ends the grant with this id or this refresh token, if it is the client's.
    pub async fn revoke(store: &Store, client_id: &str, id: Option<Uuid>, refresh_token: &str) -> Result<()> {
        let delete = "DELETE FROM onefold_credentials WHERE client_id = $1 \
                      AND (id = $2 OR id = (SELECT grant_id FROM onefold_refresh_tokens WHERE hash = $3))";
        store.write(delete, vec![client_id.into(), id.into(), secrets::hash(refresh_token).into()]).await.map(drop)
    }
}
