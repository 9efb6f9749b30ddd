//! Changes a row of a table that Onefold did not make, and finds out what the database has made of it.

use onefold_macros::boxed;
use sea_orm::{QueryResult, Statement};

use super::{rows::reload, violation::explain};
use crate::{
    engine::Work,
    schema::{Action, Breach, CoreTool, Entity, Error, Field, Record, Result},
    sql::existing_row,
};

/// To follow the sentence that refuses a write.
pub fn why_read_only(entity: &Entity) -> &'static str {
    match (entity.mapping.is_read_only, entity.key.is_empty()) {
        (false, _) => "",
        (true, true) => " It is a view or has no key, so it is read-only.",
        (true, false) => " It is served read-only.",
    }
}

fn is_stored(field: &Field) -> bool {
    field.column.existing.is_some_and(|column| !column.is_generated)
}

async fn run(work: &Work, record: &Record, statement: Statement, action: Action) -> Result<Vec<QueryResult>> {
    let entity = record.entity;
    if entity.mapping.is_read_only {
        return Err(Error::forbidden(format!("No {} can be written.{}", entity.name, why_read_only(entity))));
    }
    work.check_last("~constraints".into(), |work| async move {
        work.db().check_constraints_now().await.map_err(|error| explain(&work, None, error))
    });
    work.state().writes_existing = true;
    let outcome = match work.db().execute_counted(statement, action == Action::Create).await {
        Ok((1, rows)) => return Ok(rows),
        // In a circle of references, the database has taken it along with another.
        Ok((0, rows)) if action == Action::Delete && reload(work, record).await?.is_none() => return Ok(rows),
        Ok((0, _)) => Error::conflict(format!(
            "The database did not write this {}: a trigger or a policy has kept it from that.",
            entity.name
        )),
        Ok(_) => Error::conflict(format!("The database has several rows for {}, so none was written.", record.title())),
        Err(error)
            if action == Action::Delete && error.violation().is_some_and(|found| found.breach == Breach::Reference) =>
        {
            Error::conflict(format!("Other rows of the database still refer to {}.", record.title())).caused_by(error)
        }
        Err(error) => explain(work, Some(record), error),
    };
    work.state().failure = Some(outcome.clone());
    Err(outcome)
}

fn note_loss(work: &Work, what: &str) {
    let why = if work.callers_view().is_admin() { what } else { "the database does more than this shows" };
    let (note, state) = (format!("This cannot be undone: {why}."), &mut *work.state());
    (state.irreversible, state.has_losses) = (true, true);
    state.notes.extend((!state.notes.contains(&note)).then_some(note));
}

/// The losses are those of the table as the start found it. With a new column, reference or trigger there may be others.
async fn note_drift(work: &Work, entity: &'static Entity, action: Action) -> Result<()> {
    let Some(table) = entity.mapping.existing.filter(|_| action != Action::Create) else { return Ok(()) };
    if !work.state().outlines.contains_key(entity.name) {
        let now = work.db().outline(&table.schema, entity.mapping.table).await?;
        work.state().outlines.insert(entity.name, now);
    }
    let (columns, effects) = work.state().outlines[entity.name].clone();
    if effects != table.outline.1 || (action == Action::Delete && columns != table.outline.0) {
        note_loss(
            work,
            &format!("the schema around {} has changed since the server started. Restart it", entity.mapping.table),
        );
    }
    Ok(())
}

/// Keeps what an undo needs to store the `replaced` fields exactly as they are. Marks the change as one that cannot be
/// undone, where the database is about to do more than the audit will have.
async fn prepare_undo(work: &Work, record: &Record, action: Action, replaced: &[&Field]) -> Result<()> {
    note_drift(work, record.entity, action).await?;
    let is_set_off = |columns: &[String]| {
        action != Action::Update
            || columns.is_empty()
            || replaced.iter().any(|field| columns.iter().any(|name| name == field.column.name))
    };
    let all = record.entity.mapping.existing.iter().flat_map(|table| &table.losses);
    let losses: Vec<_> = all.filter(|loss| loss.action == action && is_set_off(&loss.columns)).collect();
    let fields: Vec<_> = replaced.iter().copied().filter(|field| existing_row::may_respell(field)).collect();
    if losses.is_empty() && fields.is_empty() {
        return Ok(());
    }
    let statement = existing_row::before_write(work.db().dialect(), record, &losses, &fields);
    let Some(row) = work.db().query(statement).await?.pop() else { return Ok(()) };
    for (at, loss) in losses.iter().enumerate() {
        if !row.try_get_by_index::<bool>(at)? {
            continue;
        } else if loss.is_referrer && work.unit.operation == CoreTool::UndoChanges.as_str() {
            return Err(Error::conflict(format!(
                "This cannot be undone: other records have come to refer to {}.",
                record.title()
            )));
        }
        note_loss(work, &loss.what);
    }
    let mut spellings = Vec::new();
    for (at, field) in (losses.len()..).zip(fields) {
        spellings.extend(row.try_get_by_index::<Option<String>>(at)?.map(|spelling| (field.index, spelling)));
    }
    work.state().spellings.insert(record.identity(), spellings);
    Ok(())
}

/// Puts the row as it is stored in the place of the record. `given` are the fields that the writer chose.
async fn take_stored(work: &Work, record: &mut Record, given: &[&Field]) -> Result<()> {
    let gone =
        || Error::conflict(format!("The database has not kept this {} where Onefold can read it.", record.entity.name));
    let mut stored = reload(work, record).await?.ok_or_else(gone)?;
    let changed =
        stored.differences(record).into_iter().filter(|field| given.iter().all(|given| given.index != field.index));
    stored.filled = changed.map(|field| field.index).chain(record.filled.iter().copied()).collect();
    *record = stored;
    Ok(())
}

#[boxed]
pub async fn insert(work: &Work, record: &mut Record) -> Result<()> {
    let entity = record.entity;
    let is_left_out = |field: &Field| {
        record.filled.contains(&field.index)
            || (record.get(field).is_null() && field.column.existing.is_some_and(|column| column.skips_null))
    };
    let given: Vec<_> = entity.fields.iter().filter(|field| is_stored(field) && !is_left_out(field)).collect();
    let rows = run(work, record, existing_row::insert(work.db().dialect(), record, &given), Action::Create).await?;
    let filled = record.filled.clone();
    for (row, (at, field)) in rows.iter().cycle().zip(entity.key_fields().enumerate()) {
        record.set(field, field.read(row, at)?);
    }
    record.filled = filled;
    take_stored(work, record, &[]).await?;
    prepare_undo(work, record, Action::Create, &[]).await
}

/// The fields that `new` has as [filled](Record::filled) are written too, and a trigger may well change them again.
#[boxed]
pub async fn update(work: &Work, old: &Record, new: &mut Record) -> Result<()> {
    let differs = |field: &&Field| old.get(field) != new.get(field) || new.spelling(field).is_some();
    let changed: Vec<_> = old.entity.data_fields().filter(|field| is_stored(field)).filter(differs).collect();
    if !changed.is_empty() {
        prepare_undo(work, old, Action::Update, &changed).await?;
        run(work, new, existing_row::update(work.db().dialect(), new, &changed), Action::Update).await?;
    }
    take_stored(work, new, &changed).await
}

#[boxed]
pub async fn delete(work: &Work, old: &Record) -> Result<()> {
    let stored: Vec<_> = old.entity.data_fields().filter(|field| is_stored(field)).collect();
    prepare_undo(work, old, Action::Delete, &stored).await?;
    run(work, old, existing_row::delete(work.db().dialect(), old), Action::Delete).await.map(drop)
}
