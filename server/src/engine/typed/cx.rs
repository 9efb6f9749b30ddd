//! What a handler works through. Its reads and writes take the same path as the generic tools.

use futures_util::future::BoxFuture;
use sea_orm::{DatabaseTransaction, sea_query::LockType};
use serde_json::Map;

use super::{
    entity::{Entity, NewRecord, Patch, Transition, from_record},
    filter::Filter,
    find::Find,
    state::State,
};
use crate::{
    engine::{
        Creation, Deleted, Edit, Sources, Work, create_one, delete_all, fetch_records, lock_one, mask_fields,
        not_found, restore_one, spill_journal, update_one,
    },
    schema::{Caller, Error, Record, Result, Timestamp},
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

/// Runs a write. If it fails after it has changed something, the call can no longer commit.
async fn atomically<T>(work: &Work, write: BoxFuture<'_, Result<T>>) -> Result<T> {
    spill_journal(work).await?;
    let mutations = work.state().mutations;
    write.await.inspect_err(|error| {
        let mut state = work.state();
        if state.mutations != mutations || error.cause().is_some() {
            state.failure.get_or_insert_with(|| error.clone());
        }
    })
}

async fn to_typed<E: Entity>(work: &Work, record: Record) -> Result<E> {
    from_record(mask_fields(work, &work.view(), &record).await?)
}

async fn locked<E: Entity>(work: &Work, key: E::Key, lock: LockType) -> Result<Record> {
    lock_one(work, entity_of::<E>(work)?, &E::__key(key), Deleted::Exclude, lock, None).await
}

async fn edit<E: Entity>(work: &Work, key: E::Key, edit: Edit<'_>) -> Result<E> {
    let old = locked::<E>(work, key, LockType::NoKeyUpdate).await?;
    to_typed(work, atomically(work, update_one(work, old, edit)).await?).await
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
    /// Outside effects, such as mail, belong here, because a handler may run more than once. The caller's answer
    /// waits for the effect. If it fails the failure is logged, and the call still succeeds. An effect is lost if
    /// the process dies just after the commit.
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
    /// In an operation that writes, the record is locked until the call ends, so that what the handler decides from
    /// it still holds when it commits.
    pub async fn get<E: Entity>(&self, key: E::Key) -> Result<E> {
        let (entity, key) = (entity_of::<E>(&self.work)?, E::__key(key));
        let select =
            Select::visible(&self.work.view(), entity, |_| true, Cond::key(entity, &key).and(Cond::live(entity)));
        let select = if self.work.unit.writes { select.locked(LockType::NoKeyUpdate) } else { select };
        from_record(fetch_records(&self.work, &select).await?.pop().ok_or_else(|| not_found(entity, &key))?)
    }

    /// The records that pass a filter. Await it for all of them, in key order and without a lock.
    pub fn find<E: Entity>(&self, filter: Filter<E>) -> Find<'_, E> {
        Find::new(&self.work, filter)
    }

    /// Creates a record.
    pub async fn create<N: NewRecord>(&self, new: N) -> Result<N::Entity> {
        let (entity, data) = (entity_of::<N::Entity>(&self.work)?, new.__data().0);
        to_typed(&self.work, atomically(&self.work, create_one(&self.work, entity, &data, Creation::Fresh)).await?)
            .await
    }

    /// Changes the fields that the patch gives.
    pub async fn update<P: Patch>(&self, key: <P::Entity as Entity>::Key, patch: P) -> Result<P::Entity> {
        edit::<P::Entity>(&self.work, key, Edit { data: &patch.__data().0, transition: None }).await
    }

    /// Moves a record through its state machine.
    pub async fn transition<E: Entity>(&self, key: E::Key, transition: Transition<E>) -> Result<E> {
        edit::<E>(&self.work, key, Edit { data: &Map::new(), transition: Some(transition.name) }).await
    }

    /// Deletes a record, and what cascades from it.
    pub async fn delete<E: Entity>(&self, key: E::Key) -> Result<()> {
        let old = locked::<E>(&self.work, key, LockType::Update).await?;
        atomically(&self.work, delete_all(&self.work, vec![old], false)).await.map(drop)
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
