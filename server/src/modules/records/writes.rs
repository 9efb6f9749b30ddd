//! The generic writes.

use onefold_macros::{input, operation, output};
use sea_orm::sea_query::LockType;

use crate::{
    engine::{
        Creation, Cx, Deleted, Edit, UniqueKey, Work, begin_purge, check_version, conform_arguments, create_one,
        delete_all, lock_all, lock_one, not_found, owner_of, purge_history, reload, restore_one, run_handler,
        show_written, update_one, without_echo,
    },
    schema::{Action, Entity, Error, Id, Names, Object, Operation, Record, Result, limits, with_cleared},
    sql::{Cond, parse_selection},
};

#[input]
pub struct CreateRecord {
    pub entity: String,
    /// The fields, as get_entity_meta describes them.
    pub data: Object,
}

/// Create one record, and get it back with its id.
#[operation(access = public)]
pub async fn create_record(Cx { work }: &Cx, input: CreateRecord) -> Result<Object> {
    let record = create_one(work, work.view().entity(&input.entity)?, input.data, Creation::Fresh).await?;
    show_written(work, &record).await
}

#[input]
pub struct UpdateRecord {
    pub entity: String,
    pub id: Id,
    /// The fields to change; null clears one. A number also takes {"add": n} or {"multiply": n}.
    pub data: Option<Object>,
    /// Fields to set to null.
    pub clear: Option<Names>,
    /// A state change that get_entity_meta lists.
    pub transition: Option<String>,
    /// Refuse if it is at another.
    pub version: Option<i64>,
}

/// Change some fields of one record, or move it to another state.
#[operation(access = public)]
pub async fn update_record(Cx { work }: &Cx, input: UpdateRecord) -> Result<Object> {
    let entity = work.view().readable_entity(&input.entity)?;
    let data = with_cleared(input.data, input.clear)?;
    let key = input.id.key(entity)?;
    let old = UniqueKey::of_id(entity, &key).lock_match(work).await?.ok_or_else(|| not_found(entity, &key))?;
    input.version.map_or(Ok(()), |version| check_version(&old, version))?;
    let data = without_echo(work, &old, data)?;
    let owner = input.transition.as_ref().map(|name| owner_of(work, entity, name)).transpose()?.flatten();
    if let Some(owner) = owner.filter(|owner| owner.is_plain_write() && work.view().may_call(owner))
        && let Some(argument) = owner.argument_for(entity)
    {
        return Box::pin(call_owner(work, owner, (argument, old), data)).await;
    }
    let record = update_one(work, old, Edit { data: &data, transition: input.transition.as_deref() }).await?;
    show_written(work, &record).await
}

/// Makes a transition by the operation that it belongs to. `data` has that one's other arguments.
async fn call_owner(
    work: &Work,
    owner: &'static Operation,
    (argument, old): (&str, Record),
    mut data: Object,
) -> Result<Object> {
    if let Some(name) = Operation::CONTROLS.into_iter().chain([argument]).find(|name| data.contains_key(*name)) {
        return Err(Error::field(name, "Does not belong among a transition's data."));
    }
    data.extend(old.entity.key_fields().map(|key| (argument.to_owned(), key.kind.to_json(old.get(key)))));
    let result =
        run_handler(work, owner, conform_arguments(&work.view(), owner, data)?.into()).await?.into_members()?;
    let mut record = show_written(work, &reload(work, &old).await?.unwrap_or(old)).await?;
    record.insert("_result".into(), result.into());
    Ok(record)
}

#[input]
pub struct DeleteRecord {
    pub entity: String,
    pub id: Id,
    /// Refuse if it is at another.
    pub version: Option<i64>,
    /// Admins only: erase it and its audit values for good.
    pub purge: Option<bool>,
}

#[output]
pub struct Removed {
    /// The records deleted, cascades included, that the caller could see.
    pub deleted: usize,
}

/// Delete one record, and what cascades from it. Without confirm, says what would go.
#[operation(access = public, destructive, idempotent)]
pub async fn delete_record(Cx { work }: &Cx, input: DeleteRecord) -> Result<Removed> {
    let entity = work.view().readable_entity(&input.entity)?;
    let (key, purge) = (input.id.key(entity)?, input.purge.unwrap_or_default());
    if purge {
        begin_purge(work).await?;
        if purge_history(work, entity, &key).await? {
            return Ok(Removed { deleted: 0 });
        }
    }
    let among = if purge { Deleted::Include } else { Deleted::Exclude };
    let record = lock_one(work, entity, &key, among, LockType::Update, input.version).await?;
    Ok(Removed { deleted: delete_all(work, vec![record], purge).await? })
}

#[input]
pub struct RestoreRecord {
    pub entity: String,
    pub id: Id,
}

/// Bring a deleted record back, with what its delete took.
#[operation(access = public, idempotent)]
pub async fn restore_record(Cx { work }: &Cx, input: RestoreRecord) -> Result<Object> {
    let entity = work.view().readable_entity(&input.entity)?;
    let record = restore_one(work, entity, &input.id.key(entity)?).await?;
    show_written(work, &record).await
}

#[input]
pub struct BulkDeleteRecords {
    pub entity: String,
    #[field(len = ..=limits::PAGE)]
    pub ids: Option<Vec<Id>>,
    /// As in list_records, instead of ids.
    pub filter: Option<Object>,
    /// Refuse unless exactly this many match.
    pub expect: Option<i64>,
}

/// Delete records by ids or by filter: all of them or none. Without confirm, says what would go.
#[operation(access = public, destructive, idempotent)]
pub async fn bulk_delete_records(Cx { work }: &Cx, input: BulkDeleteRecords) -> Result<Removed> {
    let view = work.view();
    let entity = view.readable_entity(&input.entity)?;
    if !view.may(entity, Action::Delete) {
        return Err(view.refusal(format!("You may not delete {} records.", entity.name)));
    }
    let expect = input.expect.filter(|expect| *expect != 0 || input.ids.as_ref().is_none_or(Vec::is_empty));
    let records = match (input.ids, input.filter) {
        // Models fill in the one that they do not mean as empty.
        (Some(ids), filter) if filter.as_ref().is_none_or(|filter| filter.is_empty() && !ids.is_empty()) => {
            by_ids(work, entity, &ids).await?
        }
        (ids, Some(filter)) if ids.as_ref().is_none_or(Vec::is_empty) => {
            lock_selection(work, entity, filter, LockType::Update).await?
        }
        _ => return Err(Error::field("ids", "Give either ids or filter.")),
    };
    check_expected(expect, records.len())?;
    Ok(Removed { deleted: delete_all(work, records, false).await? })
}

/// The records that a filter selects for a write.
pub async fn lock_selection(
    work: &Work,
    entity: &'static Entity,
    filter: Object,
    lock: LockType,
) -> Result<Vec<Record>> {
    let cond = parse_selection(&work.view(), entity, filter)?;
    work.view().note_on_hidden(&[&cond], []).into_iter().for_each(|note| work.add_note(note));
    lock_all(work, entity, cond, lock).await
}

async fn by_ids(work: &Work, entity: &'static Entity, ids: &[Id]) -> Result<Vec<Record>> {
    let keys = ids
        .iter()
        .map(|id| entity.parse_id(&id.0).map_err(|why| Error::field("ids", why)))
        .collect::<Result<Vec<_>>>()?;
    let records = lock_all(work, entity, Cond::keys(entity, &keys).and(Cond::live(entity)), LockType::Update).await?;
    let found: std::collections::HashSet<String> = records.iter().map(|record| record.id()).collect();
    match keys.iter().find(|key| !found.contains(&entity.format_id(key))) {
        Some(missing) => Err(not_found(entity, missing)),
        None => Ok(records),
    }
}

/// Refuses to go on where a selection is not the size that the caller said.
pub fn check_expected(expected: Option<i64>, found: usize) -> Result<()> {
    match expected.filter(|expected| usize::try_from(*expected) != Ok(found)) {
        Some(expected) => {
            Err(Error::conflict(format!("You expected {expected} records, but {found} match. Nothing has changed.")))
        }
        None => Ok(()),
    }
}
