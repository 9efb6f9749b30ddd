//! Finishes a commit that spans two SQLite files.
//!
//! Onefold's own file commits first, and the file of others just after it. A crash between the two leaves audit entries for
//! writes that have not happened. So the first commit has a mark, which goes after the second, and a start that finds one
//! makes the writes again from their entries.

use std::collections::HashMap;

use onefold_macros::boxed;
use sea_orm::sea_query::{Expr, ExprTrait, Order};

use super::transaction::UnitOptions;
use crate::{
    engine::{
        AuditEntry, AuditRow, Engine, Requester, Surface, Verb, Work, about, bare_entries, delete_row, entry_numbered,
        fetch_records, insert_row, update_row,
    },
    schema::{Record, Result, Timestamp},
    sql::{Cond, Dialect, Select, lookup},
    store::MetaRow,
};

/// A mark's name goes on with the change's id. Its value is the time that the transaction's entries have.
const MARK: &str = "committing ";
const PAGE: usize = 200;

/// Call just before the commit.
pub async fn mark_commit(work: &Work) -> Result<()> {
    if !work.state().writes_existing || work.db().dialect() != Dialect::Sqlite {
        return Ok(());
    }
    let (name, store) = (format!("{MARK}{}", work.change_id()), work.engine().store.clone());
    work.db().set_meta(&name, &work.now().to_rfc3339()).await?;
    work.after_commit(async move { store.apply(MetaRow::TABLE.delete([MetaRow::name.eq(name)])).await.map(drop) });
    Ok(())
}

#[boxed]
pub async fn finish_commits(engine: &Engine) -> Result<()> {
    if engine.registry.entities.iter().all(|entity| entity.mapping.is_owned || entity.mapping.is_read_only) {
        return Ok(());
    }
    let marks = lookup((MetaRow::name, MetaRow::value), [MetaRow::name.expr().like(format!("{MARK}%"))]);
    for (name, at) in engine.store.reader().all(marks).await? {
        let these = AuditRow::change_id
            .eq(name[MARK.len()..].parse::<uuid::Uuid>()?)
            .and(AuditRow::at.eq(at.parse::<Timestamp>()?));
        let finish = async |work: Work| {
            // Its own process may have got further meanwhile.
            if work.db().meta(&name).await?.is_some() && is_missing(&work, &these).await? {
                write_again(&work.system(), &these).await?;
            }
            work.db().remove_meta(&name).await
        };
        if let Err(error) =
            engine.write_once(UnitOptions::new(&Requester::new(None, Surface::Cli), "recovery"), finish).await
        {
            tracing::error!(
                mark = name,
                ?error,
                "a change in the audit did not reach the database, and cannot be made again"
            );
            engine.store.apply(MetaRow::TABLE.delete([MetaRow::name.eq(name)])).await?;
        }
    }
    Ok(())
}

async fn stored(work: &Work, entry: &AuditEntry) -> Result<Option<Record>> {
    Ok(fetch_records(work, &Select::whole(entry.entity, Cond::key(entry.entity, &entry.key))).await?.pop())
}

async fn page_after(work: &Work, these: &Expr, seq: i64) -> Result<Vec<AuditEntry>> {
    let adopted = work.view().registry.entities.iter().filter(|entity| !entity.mapping.is_owned);
    let cond = these.clone().and(AuditRow::entity.is_in(adopted.map(|entity| entity.audit_name)));
    bare_entries(work, cond.and(AuditRow::seq.gt(seq)), Order::Asc, PAGE).await
}

/// Whether some of the rows are as they were before the change, with none as it left them and no later entry about any.
async fn is_missing(work: &Work, these: &Expr) -> Result<bool> {
    let mut is_missing = false;
    for entry in page_after(work, these, 0).await? {
        let own = about(entry.entity, &entry.key);
        let first = bare_entries(work, own.clone().and(these.clone()), Order::Asc, 1).await?;
        let last = bare_entries(work, own, Order::Desc, 1).await?;
        let Some(last) = last.first().filter(|last| (last.change_id, last.at) == (entry.change_id, entry.at)) else {
            return Ok(false);
        };
        let before = entry_numbered(work, first.first().unwrap_or(&entry).seq).await?.versions()[0];
        let (after, now) = (last.versions()[1], stored(work, &entry).await?.map(|record| record.version()));
        if before != after && now == after {
            return Ok(false);
        }
        is_missing |= before != after && now == before;
    }
    Ok(is_missing)
}

/// A row that another program has changed since stays as that one left it.
async fn write_again(work: &Work, these: &Expr) -> Result<()> {
    let (mut seq, mut untouched) = (0, HashMap::new());
    loop {
        let page = page_after(work, these, seq).await?;
        let Some(last) = page.last() else { return Ok(()) };
        seq = last.seq;
        for entry in &page {
            let (entry, old) = (entry_numbered(work, entry.seq).await?, stored(work, entry).await?);
            let is_as_before = old.as_ref().map(Record::version) == entry.versions()[0];
            if !*untouched.entry((entry.entity.name, entry.entity.format_id(&entry.key))).or_insert(is_as_before) {
                continue;
            }
            let mut new = old.clone().unwrap_or_else(|| Record::empty(entry.entity));
            for field in entry.entity.data_fields() {
                let value = entry.after.as_ref().and_then(|after| field.recall(after.get(field.audit_name)?).ok());
                value.into_iter().for_each(|value| new.set(field, value));
            }
            work.state().weight = 0;
            match old {
                Some(old) if matches!(entry.action, Verb::Delete | Verb::Purge) => delete_row(work, &old).await?,
                Some(old) => update_row(work, &old, &mut new).await?,
                None => _ = insert_row(work, &mut new, false).await?,
            }
        }
    }
}
