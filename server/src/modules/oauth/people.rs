//! Which user a person at the outside provider is. A verified email links the two once, and from then on the
//! provider's own id for the person counts.

use super::provider::{Claims, Provider};
use crate::{
    engine::{Engine, Requester, Surface, UnitOptions, Work},
    modules::identity::{Access, NewUser, SubjectRow, User, UserPatch, caller_with_email, caller_with_id},
    schema::{Caller, Code, Error, Result},
    sql::lookup,
};

async fn write_as_runtime<F: Future<Output = Result<User>>>(
    engine: &Engine,
    job: impl FnOnce(Work) -> F + Clone,
) -> Result<()> {
    match engine.write(UnitOptions::new(&Requester::new(None, Surface::Rest), "sign_in"), job).await {
        // The user is there already, or is the last admin.
        Err(error) if error.code() == Code::Conflict => tracing::warn!(%error, "a sign-in left its user as they were"),
        outcome => drop(outcome?),
    }
    Ok(())
}

impl Provider {
    /// `Some(None)` where the linked user is disabled.
    async fn linked(&self, engine: &Engine, claims: &Claims) -> Result<Option<Option<Caller>>> {
        let this = [SubjectRow::issuer.eq(&self.issuer), SubjectRow::subject.eq(&claims.sub)];
        match engine.store.reader().first(lookup(SubjectRow::user_id, this)).await? {
            Some(id) => caller_with_id(engine, id).await.map(Some),
            None => Ok(None),
        }
    }

    /// For an access token, whose subject some providers spell otherwise than that of a sign-in.
    pub async fn bearer(&self, engine: &Engine, claims: &Claims) -> Result<Option<Caller>> {
        match (self.linked(engine, claims).await?, claims.verified_email()) {
            (None, Some(email)) => caller_with_email(engine, &email).await,
            (linked, _) => Ok(linked.flatten()),
        }
    }

    /// The user who has come back with this code.
    pub async fn sign_in(&self, engine: &Engine, origin: &str, code: &str, attempt: &str) -> Result<Caller> {
        let (claims, token) = self.redeem(origin, code, attempt).await?;
        let linked = self.linked(engine, &claims).await?;
        let lacks_groups = !self.roles.is_empty() && claims.groups(&self.groups_claim).is_none();
        let lacks_email = linked.is_none() && claims.verified_email().is_none();
        let about = if lacks_email || lacks_groups { self.userinfo(&claims, &token).await? } else { None };
        let sources = || [&claims].into_iter().chain(&about);
        let user = match linked {
            Some(user) => user.ok_or_else(|| Error::forbidden("Your user is disabled. Ask an admin."))?,
            None => self.link(engine, &claims, sources().find_map(Claims::verified_email)).await?,
        };
        let groups = sources().find_map(|claims| claims.groups(&self.groups_claim));
        if groups.is_none() && !self.roles.is_empty() {
            tracing::warn!(
                claim = self.groups_claim,
                "the provider gave no groups, so the user gets none of their roles"
            );
        }
        self.follow_groups(engine, user, &groups.unwrap_or_default()).await
    }

    async fn link(&self, engine: &Engine, claims: &Claims, email: Option<String>) -> Result<Caller> {
        let Some(email) = email else {
            tracing::warn!("a sign-in had neither email_verified nor xms_edov as true, beside an email");
            return Err(Error::forbidden(format!(
                "{} has not verified your email, or does not say so. Verify it there, or ask the operator.",
                self.name()
            )));
        };
        if self.creates_users && caller_with_email(engine, &email).await?.is_none() {
            let new = NewUser::new(&email);
            write_as_runtime(engine, move |work| async move { work.system().typed().create(new).await }).await?;
        }
        let user = caller_with_email(engine, &email).await?;
        let user =
            user.ok_or_else(|| Error::forbidden(format!("{email} has no access here. Ask an admin to add you.")))?;
        let db = engine.store.writer().await?;
        Access::of(&user).hold(&db).await?;
        let link = [
            SubjectRow::issuer.set(&self.issuer),
            SubjectRow::subject.set(&claims.sub),
            SubjectRow::user_id.set(user.id),
        ];
        db.apply(SubjectRow::TABLE.insert(link).or_ignore()).await?;
        db.commit().await?;
        // An address that has passed to someone else must not bring the account with it.
        self.linked(engine, claims).await?.flatten().ok_or_else(|| {
            let cure = "An admin can end that by disabling the user and enabling them again";
            Error::forbidden(format!("{email} is linked to another person at {}. {cure}.", self.name()))
        })
    }

    /// Gives and takes the roles that groups stand for, and leaves the user's others alone.
    async fn follow_groups(&self, engine: &Engine, user: Caller, groups: &[&str]) -> Result<Caller> {
        let is_mapped = |role: &String| self.roles.iter().any(|(_, mapped)| mapped == role);
        let earned = self.roles.iter().filter(|(group, _)| groups.contains(&group.as_str())).map(|(_, role)| role);
        let mut roles: Vec<_> = user.roles.iter().filter(|role| !is_mapped(role)).chain(earned).cloned().collect();
        roles.sort();
        roles.dedup();
        if roles.len() == user.roles.len() && roles.iter().all(|role| user.roles.contains(role)) {
            return Ok(user);
        }
        let (id, patch) = (user.id, UserPatch { roles: Some(roles), ..Default::default() });
        write_as_runtime(engine, move |work| async move { work.system().typed().update(id, patch).await }).await?;
        Ok(caller_with_id(engine, id).await?.unwrap_or(user))
    }
}
