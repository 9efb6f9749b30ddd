//! Grants, and the codes and refresh tokens that lead to them. Deleting a grant ends all that it issued.

use chrono::{TimeDelta, Utc};
use sea_orm::sea_query::ExprTrait;
use uuid::Uuid;

use super::registrations::ClientRow;
use crate::{
    modules::identity::{CredentialRow, UserRow},
    schema::{Budget, Error, Result, Scope, Timestamp, secrets},
    sql::{Col, Lookup, Table, lookup, table},
    store::{Session, Store},
};

const CODE_LASTS: TimeDelta = TimeDelta::seconds(60);
const REFRESH_LASTS: TimeDelta = TimeDelta::days(30);
/// Clients refresh in parallel, and repeat a refresh for over a minute.
const GRACE: TimeDelta = TimeDelta::minutes(2);
const REFRESH_PREFIX: &str = "ofr_";

table!(CodeRow = Table::new("onefold_codes"), { hash: Vec<u8>, grant_id: Uuid, redirect_uri: String, challenge: String, uses: i64 });
table!(RefreshRow = Table::new("onefold_refresh_tokens"), { hash: Vec<u8>, grant_id: Uuid, retired_at: Timestamp | null, expires_at: Timestamp });

type GrantRow = CredentialRow;

pub struct Grant {
    pub id: Uuid,
    pub user_id: Uuid,
    pub client_id: String,
    pub resource: String,
    pub scope: Scope,
    /// Whether its client's document has said that the client signs each request for a token.
    pub client_signs: bool,
}

/// What the person chose at consent, beside the scope.
pub struct Consent<'a> {
    pub client_name: &'a str,
    pub tenant_id: Option<Uuid>,
    pub is_agent: bool,
    pub budget: Budget,
}

/// What a code is bound to, beside its grant.
pub struct Binding {
    pub redirect_uri: String,
    pub challenge: String,
}

impl Grant {
    /// Stores the grant, which expires with its code unless that is redeemed, and gives the code. The client's earlier
    /// grants from this user keep no more than this one has.
    pub async fn begin(
        &self,
        db: &Session,
        Consent { client_name, tenant_id, is_agent, budget }: Consent<'_>,
        binding: Binding,
    ) -> Result<String> {
        let (now, code) = (Utc::now(), secrets::random());
        self.narrow_earlier(db, tenant_id, budget).await?;
        let grant = [
            GrantRow::id.set(self.id),
            GrantRow::kind.set("grant"),
            GrantRow::user_id.set(self.user_id),
            GrantRow::name.set(client_name),
            GrantRow::scope.set(self.scope.to_string()),
            GrantRow::tenant_id.set(tenant_id),
            GrantRow::client_id.set(self.client_id.clone()),
            GrantRow::resource.set(self.resource.clone()),
            GrantRow::is_agent.set(is_agent),
            GrantRow::client_signs.set(self.client_signs),
            GrantRow::created_at.set(now),
            GrantRow::expires_at.set(now + CODE_LASTS),
        ];
        db.apply(GrantRow::TABLE.insert(grant.into_iter().chain(GrantRow::budget(budget)))).await?;
        let bound = [
            CodeRow::hash.set(secrets::hash(&code)),
            CodeRow::grant_id.set(self.id),
            CodeRow::redirect_uri.set(binding.redirect_uri),
            CodeRow::challenge.set(binding.challenge),
            CodeRow::uses.set(0),
        ];
        db.apply(CodeRow::TABLE.insert(bound)).await.map(|_| code)
    }

    async fn narrow_earlier(&self, db: &Session, tenant_id: Option<Uuid>, budget: Budget) -> Result<()> {
        let earlier = || GrantRow::user_id.eq(self.user_id).and(GrantRow::client_id.eq(&self.client_id));
        let wider = Scope::ALL.into_iter().filter(|scope| *scope > self.scope).map(|scope| scope.to_string());
        db.apply(
            GrantRow::TABLE
                .update([GrantRow::scope.set(self.scope.to_string())], [earlier(), GrantRow::scope.is_in(wider)]),
        )
        .await?;
        for (column, most) in [(GrantRow::write_budget, budget.writes), (GrantRow::delete_budget, budget.deletes)] {
            db.apply(GrantRow::TABLE.update([column.set(most)], [earlier(), column.gt(most)])).await?;
        }
        if let Some(only) = tenant_id {
            db.apply(GrantRow::TABLE.delete([earlier(), GrantRow::tenant_id.ne(only)])).await?;
            db.apply(GrantRow::TABLE.update([GrantRow::tenant_id.set(only)], [earlier()])).await?;
        }
        Ok(())
    }

    /// Locks a grant that stands, so that its codes and tokens are dealt with one at a time.
    async fn lock(db: &Session, id: Lookup<Col<Uuid>>) -> Result<Option<Self>> {
        let enabled = lookup(UserRow::id, [UserRow::disabled.is_false()]);
        let lock = GrantRow::TABLE.update(
            [GrantRow::kind.set("grant")],
            [GrantRow::id.is_among(id), GrantRow::expires_at.gt(Utc::now()), GrantRow::user_id.is_among(enabled)],
        );
        let found = db
            .apply_returning(
                lock,
                (
                    GrantRow::id,
                    GrantRow::user_id,
                    GrantRow::client_id,
                    GrantRow::resource,
                    GrantRow::scope,
                    GrantRow::client_signs,
                ),
            )
            .await?;
        found
            .map(|(id, user_id, client_id, resource, scope, client_signs)| {
                let (client_id, resource) = client_id.zip(resource).unwrap_or_default();
                Ok(Self {
                    id,
                    user_id,
                    client_id,
                    resource,
                    client_signs,
                    scope: scope.parse().map_err(Error::internal)?,
                })
            })
            .transpose()
    }

    /// Ends the grant for good.
    pub async fn end(&self, db: &Session) -> Result<()> {
        db.apply(GrantRow::TABLE.delete([GrantRow::id.eq(self.id)])).await.map(drop)
    }

    /// Uses a code up. It comes back with no binding where it had been used before.
    pub async fn by_code(db: &Session, code: &str) -> Result<Option<(Self, Option<Binding>)>> {
        let this = || [CodeRow::hash.eq(secrets::hash(code))];
        let Some(grant) = Self::lock(db, lookup(CodeRow::grant_id, this())).await? else { return Ok(None) };
        let spend = CodeRow::TABLE.update([CodeRow::uses.add(1)], this());
        let spent = db
            .apply_returning(spend, (CodeRow::uses, CodeRow::redirect_uri, CodeRow::challenge))
            .await?
            .filter(|(uses, ..)| *uses == 1);
        Ok(Some((grant, spent.map(|(_, redirect_uri, challenge)| Binding { redirect_uri, challenge }))))
    }

    /// Retires a refresh token, and says whether it is being used again after its grace.
    pub async fn by_refresh_token(db: &Session, token: &str) -> Result<Option<(Self, bool)>> {
        let this = || RefreshRow::hash.eq(secrets::hash(token));
        let Some(grant) = Self::lock(db, lookup(RefreshRow::grant_id, [this()])).await? else { return Ok(None) };
        let now = Utc::now();
        let retire = RefreshRow::TABLE.update(
            [RefreshRow::retired_at.set_to(RefreshRow::retired_at.expr().if_null(now))],
            [this(), RefreshRow::expires_at.gt(now)],
        );
        let retired_at = db.apply_returning(retire, RefreshRow::retired_at).await?.flatten();
        Ok(retired_at.map(|retired_at| (grant, now - retired_at > GRACE)))
    }

    /// Gives a new refresh token, and lets the grant and its client's registration last.
    pub async fn renew(&self, db: &Session) -> Result<String> {
        let (token, until) = (format!("{REFRESH_PREFIX}{}", secrets::random()), Utc::now() + REFRESH_LASTS);
        // Parallel refreshes leave several tokens. One line goes on, so that a thief cannot keep a line of their own.
        let others = [
            RefreshRow::grant_id.eq(self.id),
            RefreshRow::retired_at.is_null(),
            RefreshRow::expires_at.lt(until - GRACE),
        ];
        db.apply(RefreshRow::TABLE.update([RefreshRow::retired_at.set(Utc::now())], others)).await?;
        db.apply(RefreshRow::TABLE.insert([
            RefreshRow::hash.set(secrets::hash(&token)),
            RefreshRow::grant_id.set(self.id),
            RefreshRow::expires_at.set(until),
        ]))
        .await?;
        db.apply(GrantRow::TABLE.update([GrantRow::expires_at.set(until)], [GrantRow::id.eq(self.id)])).await?;
        db.apply(ClientRow::TABLE.update(
            [ClientRow::expires_at.set(None)],
            [ClientRow::id.eq(&self.client_id), ClientRow::expires_at.is_set()],
        ))
        .await
        .map(|_| token)
    }

    /// Ends the grant with this id or this refresh token, if it is the client's.
    pub async fn revoke(store: &Store, client_id: &str, id: Option<Uuid>, refresh_token: &str) -> Result<()> {
        let of_token =
            || GrantRow::id.is_among(lookup(RefreshRow::grant_id, [RefreshRow::hash.eq(secrets::hash(refresh_token))]));
        store
            .apply(
                GrantRow::TABLE
                    .delete([GrantRow::client_id.eq(client_id), id.map_or_else(of_token, |id| GrantRow::id.eq(id))]),
            )
            .await
            .map(drop)
    }
}
