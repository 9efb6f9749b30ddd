//! Runs an entity's hooks and its check of several fields together.

use super::Cx;
use crate::{
    Error, Result,
    error::Faults,
    limits,
    registry::{Action, RawWrite, Record},
    value::Value,
};

/// The record as typed code can hold it: a key that the database has yet to make is 0.
fn with_stand_in_key(record: &Record) -> Record {
    let mut record = record.clone();
    if let Some(key) = record.entity.generated_key().filter(|key| record.get(key).is_null()) {
        record.set(key, Value::Int(0));
    }
    record
}

pub(super) fn check_together(record: &Record) -> Result<()> {
    record.entity.check.map_or(Ok(()), |check| check(with_stand_in_key(record)))
}

impl Cx {
    fn enter_hook(&self) -> Result<Cx> {
        if self.origin.hooks_entered >= limits::HOOK_DEPTH {
            return Err(Error::internal(format!(
                "hooks set each other off more than {} levels deep",
                limits::HOOK_DEPTH
            )));
        }
        Ok(self.for_hook())
    }

    /// Lets the hook refuse the write, or change the fields of `new` in a create or an update.
    pub(super) async fn before_write(
        &self,
        action: Action,
        old: Option<&Record>,
        new: Option<&mut Record>,
    ) -> Result<()> {
        let Some(hooks) = old.or(new.as_deref()).and_then(|record| record.entity.hooks) else { return Ok(()) };
        let offered = new.as_deref().map(with_stand_in_key);
        let mut write = RawWrite { action, old: old.cloned(), new: offered.clone() };
        self.engine().keyring.lend((hooks.before)(&self.enter_hook()?, &mut write)).await?;
        let (Some(new), Some(offered), Some(returned)) = (new, offered, write.new) else { return Ok(()) };

        let (entity, mut faults) = (new.entity, Faults::default());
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
            if let Some(value) = field.admit(&field.kind.to_json(returned.get(field)), &mut faults) {
                new.set(field, value);
            }
        }
        faults.finish()
    }

    /// Runs the hook, and brings `new` up to date with anything that it wrote.
    pub(super) async fn after_write(
        &self,
        action: Action,
        old: Option<&Record>,
        new: Option<&mut Record>,
    ) -> Result<()> {
        let Some(hooks) = old.or(new.as_deref()).and_then(|record| record.entity.hooks) else { return Ok(()) };
        let mutations = self.ledger().mutations;
        let mut write = RawWrite { action, old: old.cloned(), new: new.as_deref().cloned() };
        self.engine().keyring.lend((hooks.after)(&self.enter_hook()?, &mut write)).await?;
        if let Some(new) = new.filter(|_| self.ledger().mutations != mutations)
            && let Some(stored) = self.reload(new).await?
        {
            *new = stored;
        }
        Ok(())
    }
}
