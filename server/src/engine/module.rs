//! How a feature joins the engine, which knows none of them.
//!
//! A module is a folder under `modules/`. Its entities and operations, with their routes, are found by their macros, and it
//! declares its own tables with [`table!`](crate::sql::table). One that has settings, upkeep or a part in writes also
//! implements [`Module`], and is named in the list of `app/modules.rs`.

use std::{any::Any, sync::Arc};

use onefold_macros::boxed;
use serde_json::Value as Json;
use uuid::Uuid;

use super::{call::Call, runtime::Engine};
use crate::{
    engine::{JournalEntry, Work},
    schema::{Caller, Entity, Error, Field, FieldErrors, Object, Operation, Record, Result, Value},
    sql::Col,
    store::Session,
};

#[allow(unused_variables)]
pub trait Module: Any + Send + Sync {
    /// Runs once when a server starts.
    #[boxed]
    async fn start(&self, engine: &Engine) -> Result<()> {
        Ok(())
    }

    /// Runs beside the server, and returns once that is asked to stop.
    #[boxed]
    async fn work(&self, engine: &Engine) {}

    /// Whether some of its background work is due or under way. Tests wait for that.
    #[boxed]
    async fn is_busy(&self, engine: &Engine) -> Result<bool> {
        Ok(false)
    }

    /// Runs at the start and then each hour, on every replica.
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        Ok(())
    }

    /// Fails where a caller who was verified a while ago has lost a right.
    #[boxed]
    async fn check_caller(&self, engine: &Engine, caller: &Caller) -> Result<()> {
        Ok(())
    }

    fn observer(&self) -> Option<&dyn Observer> {
        None
    }

    fn jobs(&self) -> Option<&dyn Jobs> {
        None
    }

    fn remote(&self) -> Option<&dyn Remote> {
        None
    }

    fn gate(&self) -> Option<&dyn Gate> {
        None
    }

    /// The ids of what it keeps that was [made from records](crate::engine::Sources).
    fn holders(&self) -> Option<Col<Uuid>> {
        None
    }
}

/// Sees each write inside its transaction, whichever way it is made. Hooks will not do for that, since an undo runs none.
#[allow(unused_variables)]
pub trait Observer: Sync {
    /// Whether it is told of this entity's values, writes and undos. It is told of every purge.
    fn observes(&self, entity: &Entity) -> bool;

    /// May complete the arguments of an operation.
    #[boxed]
    async fn on_arguments(&self, work: &Work, operation: &Operation, arguments: &mut Json) -> Result<()> {
        Ok(())
    }

    /// May complete or refuse the values that a caller has given. `seen` is the record as they see it.
    #[boxed]
    async fn on_values(
        &self,
        work: &Work,
        values: &mut [(&'static Field, Value)],
        seen: Option<&Record>,
        faults: &mut FieldErrors,
    ) -> Result<()> {
        Ok(())
    }

    /// Runs after each statement that changes a record.
    #[boxed]
    async fn on_write(&self, work: &Work, old: Option<&Record>, new: Option<&Record>) -> Result<()> {
        Ok(())
    }

    /// Fails where the caller may not undo the writes of an entity that it observes.
    fn check_undo(&self, work: &Work) -> Result<()> {
        Ok(())
    }

    /// Runs before an undo takes a record back to `earlier`.
    fn on_undo(&self, work: &Work, now: Option<&Record>, earlier: &Record) -> Result<()> {
        Ok(())
    }

    /// Erases what it keeps of a record. `holders` are the ids of what was [made from it](crate::engine::Sources).
    #[boxed]
    async fn on_purge(&self, work: &Work, record: &Record, holders: &[Uuid]) -> Result<()> {
        Ok(())
    }

    /// Erases what lies outside the database, once purges have committed.
    #[boxed]
    async fn after_purge(&self, engine: &Engine) -> Result<()> {
        Ok(())
    }
}

/// Runs background operations later.
pub trait Jobs: Sync {
    /// Stores a job, which starts only if this unit of work commits. Gives what its caller is told.
    #[boxed]
    async fn enqueue(&self, work: &Work, operation: &Operation, arguments: Json) -> Result<Object>;

    /// Lets a job that waits for a decision go on, once this transaction commits.
    #[boxed]
    async fn wake(&self, db: &Session, id: Uuid) -> Result<()>;
}

/// Holds back the changes that need a person's approval. It sees the units of agents, and where the application
/// declares approvals for everyone, those of all but the operator.
pub trait Gate: Sync {
    /// Runs before each handler.
    #[boxed]
    async fn on_operation(&self, work: &Work, operation: &'static Operation, arguments: &Json) -> Result<()>;

    /// Sees each write once, whole.
    #[boxed]
    async fn on_writes(&self, work: &Work, entries: &[JournalEntry]) -> Result<()>;

    /// Fails with `approval_required` unless the unit may go on.
    #[boxed]
    async fn check(&self, work: &Work, next: Next) -> Result<()>;

    /// Stores a call that has failed that way, and gives its caller's error.
    #[boxed]
    async fn propose(&self, engine: &Engine, call: &Call) -> Result<Error>;

    /// Runs before untrusted text goes to an agent.
    #[boxed]
    async fn on_untrusted(&self, engine: &Engine, caller: &Caller) -> Result<()>;
}

/// What a unit does once the gate lets it pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    OutsideEffects,
    Commit,
}

/// Has the entities of other services, named `service.entity`.
pub trait Remote: Sync {
    fn services(&self) -> Arc<[String]>;

    fn takes(&self, call: &Call) -> bool;

    #[boxed]
    async fn answer(&self, engine: &Engine, call: Call) -> Result<Object>;
}
