//! Runs an entity's hooks and its check of several fields together.

use futures_util::future::BoxFuture;

use super::rows::reload;
use crate::{
    engine::{Work, begin_code, unit::transaction::catch_panic},
    schema::{Action, Callback, Entity, Error, FieldErrors, Record, Result, limits},
};

/// The record as typed code can hold it: a key that the database has yet to make is 0.
fn with_stand_ins(record: &Record) -> Record {
    let mut record = record.clone();
    for field in record.entity.fields.iter().filter(|field| !field.nullable) {
        if record.get(field).is_null() {
            record.set(field, field.kind.stand_in());
        }
    }
    record
}

pub fn check_together(record: &Record) -> Result<()> {
    record.entity.check.map_or(Ok(()), |check| check(with_stand_ins(record)))
}

async fn run_hook(
    work: &Work,
    (name, hook): (&'static str, Hook),
    entity: &'static Entity,
    write: &mut RawWrite,
) -> Result<()> {
    if work.origin.hooks_entered >= limits::HOOK_DEPTH {
        return Err(Error::internal(format!("hooks set each other off more than {} levels deep", limits::HOOK_DEPTH)));
    }
    // It may read and write anything, also by SQL of its own.
    if work.takes_sets {
        work.end_sets().await?;
    }
    begin_code(work).await?;
    let work = work.for_hook(entity, name, write.action);
    catch_panic(hook(&work, write)).await.map_err(|error| work.name_hook(error))
}

fn hooks_of(record: Option<&Record>) -> Option<(&'static Entity, &'static Callback)> {
    record.and_then(|record| Some((record.entity, record.entity.hooks.as_ref()?)))
}

/// Lets the hook refuse the write, or change the fields of `new` in a create or an update.
pub async fn run_before_hook(
    work: &Work,
    action: Action,
    old: Option<&Record>,
    new: Option<&mut Record>,
) -> Result<()> {
    let Some((entity, hooks)) = hooks_of(old.or(new.as_deref())) else { return Ok(()) };
    let offered = new.as_deref().map(with_stand_ins);
    let mut write = RawWrite { action, old: old.cloned(), new: offered.clone() };
    run_hook(work, ("before_write", hooks.get::<RawHooks>()?.before), entity, &mut write).await?;
    let (Some(new), Some(offered), Some(returned)) = (new, offered, write.new) else { return Ok(()) };

    let mut faults = FieldErrors::default();
    for field in offered.differences(&returned) {
        let is_fixed =
            entity.tenant == Some(field.index) || (action != Action::Create && entity.key.contains(&field.index));
        if is_fixed || action == Action::Restore {
            return Err(Error::internal(format!(
                "a hook changed `{}.{}` in a {}",
                entity.name,
                field.name,
                action.name()
            )));
        }
        if let Some(value) = field.admit(field.kind.to_json(returned.get(field)), &mut faults) {
            new.set(field, value);
        }
    }
    faults.finish().map_err(|error| work.for_hook(entity, "before_write", action).name_hook(error.passed_on()))
}

/// Runs the hook, and brings `new` up to date with anything that it wrote.
pub async fn run_after_hook(work: &Work, action: Action, old: Option<&Record>, new: Option<&mut Record>) -> Result<()> {
    let Some((entity, hooks)) = hooks_of(old.or(new.as_deref())) else { return Ok(()) };
    let mutations = work.state().mutations;
    let mut write = RawWrite { action, old: old.cloned(), new: new.as_deref().cloned() };
    run_hook(work, ("after_write", hooks.get::<RawHooks>()?.after), entity, &mut write).await?;
    if let Some(new) = new.filter(|_| work.state().mutations != mutations)
        && let Some(stored) = reload(work, new).await?
    {
        *new = stored;
    }
    Ok(())
}

/// A write as hooks see it, with its type erased.
pub struct RawWrite {
    pub action: Action,
    pub old: Option<Record>,
    pub new: Option<Record>,
}

type Hook = for<'a> fn(&'a Work, &'a mut RawWrite) -> BoxFuture<'a, Result<()>>;

#[derive(Clone, Copy, Debug)]
pub struct RawHooks {
    pub before: Hook,
    pub after: Hook,
}
