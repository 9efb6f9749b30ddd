//! The row of each file: what holds it, and otherwise when it expires.

use chrono::{TimeDelta, Utc};
use sea_orm::sea_query::Expr;
use uuid::Uuid;

use crate::{
    schema::{File, Result, Timestamp},
    sql::{Assignment, Mutation, Table, lookup, table},
    store::Session,
};

/// How long a file waits to be used, and how long one that a record gave up is kept for an undo.
pub const UNUSED_FOR: TimeDelta = TimeDelta::hours(24);

table!(
    /// `entity`, `field` and `record_key` name the record that has or last had it, as the audit does.
    FileRow = Table::new("onefold_files"), {
        id: Uuid, user_id: Uuid | null, name: String, size: i64, content_type: String, ready: bool, used: bool,
        entity: String | null, field: String | null, record_key: String | null, run_id: Uuid | null,
        expires_at: Timestamp | null,
    }
);

/// Of a file that nothing holds yet.
pub fn new_row(file: &File, user_id: Option<Uuid>, ready: bool) -> Mutation {
    FileRow::TABLE.insert([
        FileRow::id.set(file.id),
        FileRow::user_id.set(user_id),
        FileRow::name.set(&file.name),
        FileRow::size.set(file.size.cast_signed()),
        FileRow::content_type.set(&file.content_type),
        FileRow::ready.set(ready),
        expires_unless_used(),
    ])
}

pub fn expires_unless_used() -> Assignment {
    FileRow::expires_at.set(Utc::now() + UNUSED_FOR)
}

/// Marks files for removal. Once one is not ready, no write that is under way can take it.
pub fn withdraw_files(conds: impl IntoIterator<Item = Expr>) -> Mutation {
    FileRow::TABLE.update([FileRow::ready.set(false), FileRow::expires_at.set(Utc::now())], conds)
}

pub async fn find_files(db: &Session, conds: impl IntoIterator<Item = Expr>) -> Result<Vec<File>> {
    let found =
        lookup((FileRow::id, FileRow::name, FileRow::size, FileRow::content_type), conds).ascending(FileRow::name);
    Ok(db
        .all(found)
        .await?
        .into_iter()
        .map(|(id, name, size, content_type)| File { id, name, size: size.cast_unsigned(), content_type })
        .collect())
}
