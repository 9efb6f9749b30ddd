//! The files that runs hold.

use uuid::Uuid;

use super::table::{FileRow, find_files, withdraw_files};
use crate::{
    schema::{File, Result},
    sql::{Col, lookup},
    store::Session,
};

/// It replaces an earlier one of the same name.
pub async fn hold_artifact(db: &Session, run_id: Uuid, file: &File) -> Result<()> {
    db.apply(withdraw_files([FileRow::run_id.eq(run_id), FileRow::name.eq(&file.name)])).await?;
    let held = [FileRow::run_id.set(run_id), FileRow::used.set(true), FileRow::expires_at.set(None)];
    db.apply(FileRow::TABLE.update(held, [FileRow::id.eq(file.id)])).await.map(drop)
}

pub async fn artifacts_of(db: &Session, run_id: Uuid) -> Result<Vec<File>> {
    find_files(db, [FileRow::run_id.eq(run_id), FileRow::expires_at.is_null()]).await
}

pub async fn withdraw_artifacts(db: &Session, run_id: Uuid) -> Result<()> {
    db.apply(withdraw_files([FileRow::run_id.eq(run_id)])).await.map(drop)
}

/// Those whose run is not in this column.
pub async fn withdraw_orphans(db: &Session, runs: Col<Uuid>) -> Result<()> {
    let its_run = runs.equals(FileRow::run_id);
    db.apply(withdraw_files([
        FileRow::run_id.is_set(),
        FileRow::expires_at.is_null(),
        lookup(runs, [its_run]).finds_none(),
    ]))
    .await
    .map(drop)
}
