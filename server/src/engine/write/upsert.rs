//! Finds the record that has the same unique key as some data.

use sea_orm::sea_query::LockType;
use serde_json::{Map, Value as Json};

use super::{
    create::{Creation, create_one, default_tenant},
    echo::without_echo,
    sets::{is_known_absent, with_key},
    update::{Edit, update_one},
};
use crate::{
    engine::{Work, holds, known_holder, lock_all},
    schema::{Code, Entity, Error, Field, Key, Record, Result, Value},
    sql::Cond,
};

/// The values of a key or of a unique index.
pub struct UniqueKey {
    values: Record,
    fields: Vec<&'static Field>,
    cond: Cond,
}

impl UniqueKey {
    /// The one that `on` names, or else the first that the data gives in full.
    pub fn of(work: &Work, entity: &'static Entity, data: &Map<String, Json>, on: Option<&[String]>) -> Result<Self> {
        let view = work.view();
        let readable = view.readable_fields(view.readable_entity(entity.name)?);
        let keys = [&entity.key].into_iter().chain(&entity.uniques).filter_map(|set| {
            set.iter()
                .map(|index| readable.iter().copied().find(|field| field.index == *index))
                .collect::<Option<Vec<&Field>>>()
        });
        let keys: Vec<_> = keys.collect();
        let given = |field: &Field| {
            data.iter().find(|(name, value)| field.answers_to(name) && !value.is_null()).map(|(_, value)| value)
        };
        let is_named = |key: &[&Field]| {
            on.is_none_or(|on| {
                on.len() == key.len() && key.iter().all(|field| on.iter().any(|name| field.answers_to(name)))
            })
        };
        let Some(key) = keys.iter().find(|key| is_named(key) && key.iter().all(|field| given(field).is_some())) else {
            let choices: Vec<_> =
                keys.iter().map(|key| key.iter().map(|field| field.name).collect::<Vec<_>>().join(" with ")).collect();
            return Err(Error::field(
                "on",
                format!("An upsert matches on a unique key that data gives in full: {}.", choices.join(", or ")),
            ));
        };

        let mut unique = Self { values: Record::empty(entity), fields: key.clone(), cond: Cond::live(entity) };
        // A unique key holds within a tenant: the one that a create would go to.
        unique
            .fields
            .extend(entity.tenant_field().filter(|_| !key.iter().all(|field| entity.key.contains(&field.index))));
        for field in &unique.fields {
            let (value, mask) = match given(field) {
                Some(value) => (
                    field.given_kind().parse(value).map_err(|why| Error::field(field.name, why))?,
                    view.mask(entity, field),
                ),
                None => (Value::Uuid(default_tenant(work)?), Cond::TRUE),
            };
            unique.cond = Cond::all([unique.cond, mask, Cond::same(field, &value)]);
            unique.values.set(field, value);
        }
        Ok(unique)
    }

    pub fn of_id(entity: &'static Entity, key: &Key) -> Self {
        let cond = Cond::key(entity, key).and(Cond::live(entity));
        Self { values: with_key(entity, key), fields: entity.key_fields().collect(), cond }
    }

    /// The live record that has it, if the caller can see that, locked for a write.
    pub async fn lock_match(&self, work: &Work) -> Result<Option<Record>> {
        let entity = self.values.entity;
        match known_holder(work, &self.values, &self.fields) {
            Some(Some(holder)) => {
                let is_match = holds(work, &work.view().readable(entity).and(self.cond.clone()), &holder).await?;
                Ok(is_match.then_some(holder))
            }
            Some(None) => Ok(None),
            None => lock_match(work, entity, self.cond.clone()).await,
        }
    }

    /// Whether a record with it is known not to be there.
    pub fn is_known_absent(&self, work: &Work) -> bool {
        is_known_absent(work, &self.values, &self.fields)
    }
}

pub async fn lock_match(work: &Work, entity: &'static Entity, same: Cond) -> Result<Option<Record>> {
    Ok(lock_all(work, entity, same, LockType::NoKeyUpdate).await?.pop())
}

/// Gives the whole stored record.
pub async fn upsert_one(
    work: &Work,
    entity: &'static Entity,
    data: &Map<String, Json>,
    on: Option<&[String]>,
) -> Result<Record> {
    let same = UniqueKey::of(work, entity, data, on)?;
    if let Some(old) = same.lock_match(work).await? {
        let data = &without_echo(work, &old, data.clone())?;
        return update_one(work, old, Edit { data, transition: None }).await;
    }
    match create_one(work, entity, data.clone(), Creation::Fresh).await {
        // Another call has created it since the look, so the next attempt updates it.
        Err(error)
            if error.code() == Code::Conflict && (error.is_lost_race() || same.lock_match(work).await?.is_some()) =>
        {
            Err(error.lost_race())
        }
        created => created,
    }
}
