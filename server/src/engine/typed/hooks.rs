//! Code that runs around every write of one entity.

use super::{
    cx::Cx,
    entity::{Entity, from_record, into_record},
};
use crate::{
    engine::{RawHooks, RawWrite},
    schema::{Action, Callback, Result},
};

/// One write of a record.
///
/// [`Hooks`] get both sides whole. A trigger gets them without secrets, and without the fields that its roles may not read.
///
/// ```
/// # use onefold::prelude::*;
/// fn changes_email(write: &Write<User>) -> bool {
///     matches!((&write.old, &write.new), (Some(old), Some(new)) if old.email != new.email)
/// }
/// # fn main() {}
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Write<E> {
    /// Create, update, delete or restore.
    pub action: Action,
    /// The record before; `None` in a create.
    pub old: Option<E>,
    /// The record after; `None` in a delete. Before a create, an integer key that the database makes is still 0.
    pub new: Option<E>,
}

/// Implement this for an entity declared with `#[entity(hooks)]`.
///
/// Hooks run inside the write's transaction, on every path: generic tools, batches, imports, cascades and handlers.
/// They also run in dry runs and retries, so [enqueue](Cx::enqueue) outside effects. An undo runs none, because
/// it reverses the hooks' own writes too. Their `cx` has the caller's rights.
///
/// ```
/// # use onefold::prelude::*;
/// /// A stay in one room.
/// #[entity(hooks)]
/// pub struct Booking {
///     #[field(key)]
///     pub id: i64,
///     pub room: String,
/// }
///
/// impl Hooks for Booking {
///     async fn before_write(_cx: &Cx, write: &mut Write<Self>) -> Result<()> {
///         if let Some(booking) = &mut write.new {
///             booking.room = booking.room.to_uppercase();
///         }
///         Ok(())
///     }
/// }
/// # fn main() {}
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is declared with `hooks`, but has none",
    note = "add `impl Hooks for {Self} {{ … }}`, or remove the option"
)]
pub trait Hooks: Entity {
    /// Runs once the caller's rules have allowed the write. An error refuses it. In a create or an update, changes
    /// to `write.new` are validated and stored.
    fn before_write(cx: &Cx, write: &mut Write<Self>) -> impl Future<Output = Result<()>> + Send {
        let _ = (cx, write);
        async { Ok(()) }
    }

    /// Runs once the row is written. An error rolls the whole call back.
    fn after_write(cx: &Cx, write: &Write<Self>) -> impl Future<Output = Result<()>> + Send {
        let _ = (cx, write);
        async { Ok(()) }
    }
}

fn typed<E: Entity>(raw: &RawWrite) -> Result<Write<E>> {
    let [old, new] = [&raw.old, &raw.new].map(|side| side.clone().map(from_record).transpose());
    Ok(Write { action: raw.action, old: old?, new: new? })
}

/// The hooks of `E`, with the type erased.
pub fn raw_hooks<E: Hooks>() -> Callback {
    Callback::new(RawHooks {
        before: |work, raw| {
            Box::pin(async move {
                let mut write = typed::<E>(raw)?;
                E::before_write(&work.clone().typed(), &mut write).await?;
                raw.new =
                    raw.new.as_ref().zip(write.new).map(|(offered, returned)| into_record(returned, offered.entity));
                Ok(())
            })
        },
        after: |work, raw| Box::pin(async move { E::after_write(&work.clone().typed(), &typed::<E>(raw)?).await }),
    })
}
