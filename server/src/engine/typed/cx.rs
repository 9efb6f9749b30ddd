//! What a handler works through. Its reads and writes take the same path as the generic tools.

use futures_util::future::BoxFuture;
use sea_orm::{DatabaseTransaction, sea_query::LockType};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::{
    entity::{Entity, NewRecord, Patch, Transition, from_record},
    filter::Filter,
    find::Find,
    state::State,
};
use crate::{
    engine::{
        Creation, Deleted, Edit, Sources, Work, create_one, delete_all, fetch_records, hold_read, lock_one,
        mask_fields, next_number, not_found, restore_one, spill_journal, update_one,
    },
    schema::{Caller, Code, Error, Key, Record, Result, Role, Rule, Test, Timestamp},
    sql::{Cond, Select},
};

/// What a handler or a hook works through. All its reads and writes share one transaction, and obey the caller's
/// rules unless it is [elevated](Cx::elevated).
///
/// Its writes are validated, hooked and audited as those of the generic tools are. An error that leaves the handler
/// rolls them all back.
///
/// ```
/// # use onefold::prelude::*;
/// use onefold::UserPatch;
///
/// /// Give yourself a name, unless you have one.
/// #[operation(access = signed_in)]
/// pub async fn name_myself(cx: &Cx) -> Result<User> {
///     let me = cx.get::<User>(cx.user()?.id).await?;
///     if me.name.is_some() {
///         return Err(Error::conflict("You have a name."));
///     }
///     // Only an admin may update a user by hand.
///     cx.elevated().update(me.id, UserPatch { name: Some(Some(me.email)), ..Default::default() }).await
/// }
/// # fn main() {}
/// ```
pub struct Cx {
    pub(crate) work: Work,
}

impl Work {
    pub fn typed(self) -> Cx {
        Cx { work: self }
    }
}

pub fn entity_of<E: Entity>(work: &Work) -> Result<&'static crate::schema::Entity> {
    let entity = work.view().registry.entity(E::__NAME);
    entity.ok_or_else(|| Error::internal(format!("the entity `{}` is not part of this application", E::__NAME)))
}

/// Runs a read or a write for code. If it fails after it has changed something, or in the database, the call can no longer commit.
pub(super) async fn for_code<T>(work: &Work, job: impl Future<Output = Result<T>>) -> Result<T> {
    let mutations = work.mutations();
    job.await.map_err(|error| {
        let mut state = work.state();
        let spoils = state.mutations != mutations || error.cause().is_some();
        if spoils && work.unit.writes {
            state.failure.get_or_insert_with(|| error.clone());
        }
        error.passed_on()
    })
}

async fn atomically<T>(work: &Work, write: BoxFuture<'_, Result<T>>) -> Result<T> {
    spill_journal(work).await?;
    for_code(work, write).await
}

/// A hook on a cascade runs when its parent has gone too. It gets the parent as it was, and cannot change it.
fn or_gone<E: Entity>(work: &Work, key: &Key, error: Error) -> Result<E> {
    let entity = entity_of::<E>(work)?;
    let gone = work.state().gone.get(&(entity.name, entity.format_id(key))).cloned();
    let gone = gone.filter(|_| work.follows_delete && error.code() == Code::NotFound);
    let record = gone.and_then(|(whole, seen)| if work.view().under_rules() { seen } else { Some(whole) });
    from_record(record.ok_or(error)?)
}

async fn to_typed<E: Entity>(work: &Work, record: Record) -> Result<E> {
    from_record(mask_fields(work, &work.view(), &record).await?)
}

async fn locked<E: Entity>(work: &Work, key: &Key, lock: LockType) -> Result<Record> {
    for_code(work, lock_one(work, entity_of::<E>(work)?, key, Deleted::Exclude, lock, None)).await
}

async fn edit<E: Entity>(work: &Work, key: E::Key, edit: Edit<'_>) -> Result<E> {
    let key = E::__key(key);
    match locked::<E>(work, &key, LockType::NoKeyUpdate).await {
        Ok(old) => to_typed(work, atomically(work, update_one(work, old, edit)).await?).await,
        Err(error) => or_gone(work, &key, error),
    }
}

impl Cx {
    /// The signed-in user, or `None` in a `public` call without one.
    pub fn caller(&self) -> Option<&Caller> {
        self.work.caller()
    }

    /// The signed-in user, or the error that asks the caller to sign in.
    pub fn user(&self) -> Result<&Caller> {
        self.work.user()
    }

    /// Whether the caller has a global role, as the rule `role(…)` asks. An admin has every role.
    ///
    /// For a tenant's role it says whether they have that one, or a higher, in some tenant.
    pub fn has_role(&self, role: Role) -> bool {
        self.work.callers_view().admitted_by(&Rule { test: Test::Role(role.name), text: role.name })
    }

    /// Whether the caller has this role, or a higher one, in a tenant.
    pub fn has_role_in(&self, tenant_id: Uuid, role: Role) -> bool {
        let tenants = self.work.callers_view().tenants_passing(&Rule { test: Test::Role(role.name), text: role.name });
        tenants.is_none_or(|tenants| tenants.contains(&tenant_id))
    }

    /// The next number of a series, from 1. A call that fails uses none, so the series has no gaps.
    ///
    /// Any value names a series, such as `("receipt", tenant_id, 2027)`. For a field, `#[field(numbered)]` is simpler.
    pub async fn next_number(&self, series: impl Serialize) -> Result<i64> {
        let series = serde_json::to_value(series)?;
        for_code(&self.work, next_number(&self.work, &json!([series]), 0)).await
    }

    /// The time of this call. It is the same throughout, and is what the audit records.
    pub fn now(&self) -> Timestamp {
        self.work.now()
    }

    /// A context that passes every rule, `never` included, and sees hidden fields and secrets.
    ///
    /// Validation, state machines and the credential's scope still hold, and the audit names the real caller. It
    /// reaches only the tenants in which the caller passes the operation's `access` rule. What is read through it
    /// is not filtered, so take care over what the handler returns.
    pub fn elevated(&self) -> Cx {
        self.work.elevated().typed()
    }

    /// The value of this type that was given to [`App::state`](crate::App::state).
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<State<T>> {
        self.work.engine().state()
    }

    /// Runs `job` once the change has made its other writes, in the same transaction, also in a dry run. Of several
    /// jobs with one name, only the first runs.
    ///
    /// It is for what depends on several records, such as a total: each line's hook names the job after its invoice.
    pub fn before_commit<F>(&self, name: impl Into<String>, job: impl FnOnce(Cx) -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.work.before_commit(name.into(), |work| job(work.typed()));
    }

    /// Runs `effect` once the transaction has committed, and never in a dry run or an attempt that is rolled back.
    ///
    /// The caller's answer waits for the effect. If it fails the failure is logged, and the call still succeeds. It is
    /// lost if the process dies just after the commit, so [enqueue](Cx::enqueue) what must happen.
    pub fn after_commit(&self, effect: impl Future<Output = Result<()>> + Send + 'static) {
        self.work.after_commit(effect);
    }

    /// The call's SeaORM transaction, for what the typed methods cannot say.
    ///
    /// **Nothing that goes through it is checked or recorded**: no rule, tenant, scope, soft delete, validation,
    /// hook, version or audit entry. Its writes roll back with the call, but show in no dry run and cannot be undone.
    /// So an agent's call that uses it needs approval, unless its operation is `read_only`.
    pub fn transaction(&self) -> Result<&DatabaseTransaction> {
        let mut state = self.work.state();
        (state.uses_key, state.has_own_sql) = (true, true);
        state.sources.iter_mut().for_each(Sources::add_unknown);
        self.work.db().transaction()
    }

    /// The record with this key, or the error "not found" where there is none that the caller may see.
    ///
    /// In a call that writes, the answer still holds when the call commits.
    pub async fn get<E: Entity>(&self, key: E::Key) -> Result<E> {
        let (work, entity, key) = (&self.work, entity_of::<E>(&self.work)?, E::__key(key));
        let select = Select::visible(&work.view(), entity, |_| true, Cond::key(entity, &key).and(Cond::live(entity)));
        let select = if work.unit.writes { select.locked(LockType::NoKeyUpdate) } else { select };
        let read = async {
            if let Some(found) = fetch_records(work, &select).await?.pop() {
                return Ok(found);
            }
            // There is no row to lock.
            hold_read(work, &select, &Cond::TRUE).await?;
            fetch_records(work, &select).await?.pop().ok_or_else(|| not_found(entity, &key))
        };
        for_code(work, read).await.map_or_else(|error| or_gone(work, &key, error), from_record)
    }

    /// The records that pass a filter. Await it for all of them, in key order.
    ///
    /// In a call that writes, the answer still holds when the call commits.
    pub fn find<E: Entity>(&self, filter: Filter<E>) -> Find<'_, E> {
        Find::new(&self.work, filter)
    }

    /// Creates a record.
    pub async fn create<N: NewRecord>(&self, new: N) -> Result<N::Entity> {
        let (entity, data) = (entity_of::<N::Entity>(&self.work)?, new.__data().0);
        to_typed(&self.work, atomically(&self.work, create_one(&self.work, entity, data, Creation::Fresh)).await?).await
    }

    /// Changes the fields that the patch gives.
    pub async fn update<P: Patch>(&self, key: <P::Entity as Entity>::Key, patch: P) -> Result<P::Entity> {
        edit::<P::Entity>(&self.work, key, Edit { data: &patch.__data().0, transition: None }).await
    }

    /// Moves a record through its state machine.
    pub async fn transition<E: Entity>(&self, key: E::Key, transition: Transition<E>) -> Result<E> {
        let data = transition.patch.unwrap_or_default().0;
        edit::<E>(&self.work, key, Edit { data: &data, transition: Some(transition.name) }).await
    }

    /// Deletes a record, and what cascades from it.
    pub async fn delete<E: Entity>(&self, key: E::Key) -> Result<()> {
        let key = E::__key(key);
        match locked::<E>(&self.work, &key, LockType::Update).await {
            Ok(old) => atomically(&self.work, delete_all(&self.work, vec![old], false)).await.map(drop),
            Err(error) => or_gone::<E>(&self.work, &key, error).map(drop),
        }
    }

    /// Brings a record back from the bin, with what was deleted along with it.
    pub async fn restore<E: Entity>(&self, key: E::Key) -> Result<E> {
        to_typed(
            &self.work,
            atomically(&self.work, restore_one(&self.work, entity_of::<E>(&self.work)?, &E::__key(key))).await?,
        )
        .await
    }
}
