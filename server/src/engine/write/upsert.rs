//! Finds the record that has the same unique key as some data.

use sea_orm::sea_query::LockType;
use serde_json::{Map, Value as Json};

use super::{
    create::{Creation, create_one, default_tenant},
    echo::without_echo,
    update::{Edit, update_one},
};
use crate::{
    engine::{Work, lock_all},
    schema::{Code, Entity, Error, Field, Record, Result, Value},
    sql::Cond,
};

/// The condition for the key that `on` names, or else for the first key that the data gives in full.
pub fn same_unique_key(
    work: &Work,
    entity: &'static Entity,
    data: &Map<String, Json>,
    on: Option<&[String]>,
) -> Result<Cond> {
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

    let (mut cond, mut fields) = (Cond::live(entity), key.clone());
    // A unique key holds within a tenant: the one that a create would go to.
    match entity.tenant_field().filter(|_| !key.iter().all(|field| entity.key.contains(&field.index))) {
        Some(tenant) if given(tenant).is_none() => {
            cond = cond.and(Cond::one_of(tenant, [Value::Uuid(default_tenant(work)?)]))
        }
        tenant => fields.extend(tenant),
    }
    for field in fields {
        if let Some(value) = given(field) {
            let value = field.given_kind().parse(value).map_err(|why| Error::field(field.name, why))?;
            cond = Cond::all([cond, view.mask(entity, field), Cond::same(field, &value)]);
        }
    }
    Ok(cond)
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
    let same = same_unique_key(work, entity, data, on)?;
    if let Some(old) = lock_match(work, entity, same.clone()).await? {
        let data = &without_echo(work, &old, data.clone())?;
        return update_one(work, old, Edit { data, transition: None }).await;
    }
    match create_one(work, entity, data, Creation::Fresh).await {
        // Another call has created it since the look, so the next attempt updates it.
        Err(error)
            if error.code() == Code::Conflict
                && (error.is_lost_race() || lock_match(work, entity, same).await?.is_some()) =>
        {
            Err(error.lost_race())
        }
        created => created,
    }
}
