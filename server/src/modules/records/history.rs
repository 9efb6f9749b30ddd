//! `get_audit` and `undo_changes`.

use onefold_macros::{input, operation, output};
use uuid::Uuid;

use crate::{
    engine::{AuditQuery, Cx, read_audit, read_changes, undo_all},
    schema::{Error, Id, Object, Result, Timestamp, limits, members_of},
};

#[input]
pub struct GetAudit {
    entity: Option<String>,
    /// One record; needs entity.
    id: Option<Id>,
    /// A user's email or id.
    actor: Option<String>,
    /// The name of a token or program.
    client: Option<String>,
    change_id: Option<Uuid>,
    since: Option<Timestamp>,
    /// List changes with counts, not entries with values.
    by_change: Option<bool>,
    newest_first: Option<bool>,
    #[field(range = 1..=limits::PAGE, default = limits::DEFAULT_PAGE)]
    limit: usize,
    cursor: Option<String>,
}

/// List who changed what and when, with the values before and after, oldest first.
#[operation(access = signed_in, read_only, route = "GET /api/v1/audit")]
async fn get_audit(Cx { work }: &Cx, input: GetAudit) -> Result<Object> {
    let entity = input.entity.map(|name| work.view().readable_entity(&name)).transpose()?;
    let key =
        input.id.map(|id| id.key(entity.ok_or_else(|| Error::field("entity", "Is required with id."))?)).transpose()?;
    let query = AuditQuery {
        entity,
        key,
        actor: input.actor.as_deref(),
        client: input.client.as_deref(),
        change_id: input.change_id,
        since: input.since,
        newest_first: input.newest_first.unwrap_or_default(),
        limit: input.limit,
        cursor: input.cursor.as_deref(),
    };
    if input.by_change == Some(true) { read_changes(work, query).await } else { read_audit(work, query).await }
        .map(members_of)
}

#[input]
pub struct UndoChanges {
    /// A write's _change_id, or an audit entry's change_id.
    #[field(len = 1..=limits::PAGE)]
    change_ids: Vec<Uuid>,
}

#[output]
pub struct Undone {
    /// The writes reversed that the caller can see.
    undone: usize,
}

/// Reverse whole earlier changes, unless a record has changed since.
/// Without confirm, says what it would do.
#[operation(access = signed_in, __may_destroy, timeout_secs = 3600, route = "POST /api/v1/changes/undo")]
async fn undo_changes(Cx { work }: &Cx, input: UndoChanges) -> Result<Undone> {
    work.require_confirmation();
    Ok(Undone { undone: undo_all(work, &input.change_ids).await? })
}
