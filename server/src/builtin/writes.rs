//! The generic writes.

use sea_orm::sea_query::LockType;
use serde_json::Value as Json;

use super::arguments::{self, Id, Names, Object};
use crate::{
    Cx, Error, Result,
    engine::{Creation, Deleted, Edit},
    input, limits, operation, output,
    query::Cond,
    registry::{Action, Entity},
};

#[input]
pub struct CreateRecord {
    pub entity: String,
    /// The fields, as get_entity_meta describes them.
    pub data: Object,
}

/// Create one record, and get it back with its id.
#[operation(access = public)]
pub async fn create_record(cx: &Cx, input: CreateRecord) -> Result<Object> {
    let record = cx.create_record(cx.view().entity(&input.entity)?, &input.data, Creation::Fresh).await?;
    cx.show(&record).await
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
    /// Refuse unless the record is at this version.
    pub version: Option<i64>,
}

/// Change some fields of one record, or move it to another state. Fields left out keep their values.
#[operation(access = public)]
pub async fn update_record(cx: &Cx, input: UpdateRecord) -> Result<Object> {
    let entity = cx.view().readable_entity(&input.entity)?;
    let data = with_cleared(input.data, input.clear)?;
    let old =
        cx.lock_one(entity, &input.id.key(entity)?, Deleted::Exclude, LockType::NoKeyUpdate, input.version).await?;
    let record = cx.update_record(old, Edit { data: &data, transition: input.transition.as_deref() }).await?;
    cx.show(&record).await
}

pub fn with_cleared(data: Option<Object>, clear: Option<Names>) -> Result<Object> {
    let mut data = data.unwrap_or_default();
    for name in clear.unwrap_or_default().iter() {
        if data.insert(name.clone(), Json::Null).is_some_and(|given| !given.is_null()) {
            return Err(Error::field(
                "clear",
                format!("`{}` also has a value in data; choose one.", crate::spelling::excerpt(name)),
            ));
        }
    }
    Ok(data)
}

#[input]
pub struct DeleteRecord {
    pub entity: String,
    pub id: Id,
    /// Refuse unless the record is at this version.
    pub version: Option<i64>,
    /// Admins only: erase it and its audit values for good.
    pub purge: Option<bool>,
}

#[output]
pub struct Removed {
    /// The records deleted, cascades included, that the caller could see.
    pub deleted: usize,
}

/// Delete one record, and the records that cascade from it. Without confirm, says what would go.
#[operation(access = public, destructive, idempotent)]
pub async fn delete_record(cx: &Cx, input: DeleteRecord) -> Result<Removed> {
    let entity = cx.view().readable_entity(&input.entity)?;
    let (key, purge) = (input.id.key(entity)?, input.purge.unwrap_or_default());
    if purge {
        cx.begin_purge().await?;
        if cx.purge_history(entity, &key).await? {
            return Ok(Removed { deleted: 0 });
        }
    }
    let among = if purge { Deleted::Include } else { Deleted::Exclude };
    let record = cx.lock_one(entity, &key, among, LockType::Update, input.version).await?;
    Ok(Removed { deleted: cx.delete_records(vec![record], purge).await? })
}

#[input]
pub struct RestoreRecord {
    pub entity: String,
    pub id: Id,
}

/// Bring a deleted record back, with the records that were deleted along with it.
#[operation(access = public, idempotent)]
pub async fn restore_record(cx: &Cx, input: RestoreRecord) -> Result<Object> {
    let entity = cx.view().readable_entity(&input.entity)?;
    let record = cx.restore_record(entity, &input.id.key(entity)?).await?;
    cx.show(&record).await
}

#[input]
pub struct BulkDeleteRecords {
    pub entity: String,
    #[field(len = ..=limits::PAGE)]
    pub ids: Option<Vec<Id>>,
    /// As in list_records, instead of ids. It must not be empty.
    pub filter: Option<Object>,
    /// Refuse unless exactly this many match.
    pub expect: Option<i64>,
}

/// Delete many records of one entity, by ids or by filter: all of them or none. Without confirm, says what would go.
#[operation(access = public, destructive, idempotent)]
pub async fn bulk_delete_records(cx: &Cx, input: BulkDeleteRecords) -> Result<Removed> {
    let view = cx.view();
    let entity = view.readable_entity(&input.entity)?;
    if !view.may(entity, Action::Delete) {
        return Err(view.refusal(format!("You may not delete {} records.", entity.name)));
    }
    let records = match (input.ids, input.filter) {
        (Some(ids), None) => by_ids(cx, entity, &ids).await?,
        (None, Some(filter)) => {
            cx.lock_all(entity, arguments::selecting(&view, entity, filter)?, LockType::Update).await?
        }
        _ => return Err(Error::field("ids", "Give either ids or filter.")),
    };
    arguments::expect(input.expect, records.len())?;
    Ok(Removed { deleted: cx.delete_records(records, false).await? })
}

async fn by_ids(cx: &Cx, entity: &'static Entity, ids: &[Id]) -> Result<Vec<crate::registry::Record>> {
    let keys = ids
        .iter()
        .map(|id| entity.parse_id(&id.0).map_err(|why| Error::field("ids", why)))
        .collect::<Result<Vec<_>>>()?;
    let records = cx.lock_all(entity, Cond::keys(entity, &keys).and(Cond::live(entity)), LockType::Update).await?;
    let found: std::collections::HashSet<String> = records.iter().map(|record| record.id()).collect();
    match keys.iter().find(|key| !found.contains(&entity.format_id(key))) {
        Some(missing) => Err(crate::engine::not_found(entity, missing)),
        None => Ok(records),
    }
}
