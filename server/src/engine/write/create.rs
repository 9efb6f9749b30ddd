//! Creates a record.

use onefold_macros::boxed;
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::{
    existing::why_read_only,
    hooks::{check_together, run_after_hook, run_before_hook},
    input::{check_writable, read_data},
    integrity::{check_references, insert_or_explain},
    numbers::give_numbers,
};
use crate::{
    engine::{Work, holds, journal_write},
    schema::{Action, Entity, Error, Field, FieldErrors, Kind, Record, Result, Rule, Source, Value},
    sql::{Authority, Change},
};

const WHICH_TENANT: &str = "Is required, unless you belong to just one tenant. list_tenants shows yours.";

#[derive(Clone, Copy)]
pub enum Creation<'a> {
    Fresh,
    /// The record has a history elsewhere: it may be in any state, and the job checks its references at the end.
    /// With it come any version and timestamps to keep.
    Imported(&'a [(&'static Field, Value)]),
}

/// Gives the whole stored record.
#[boxed]
pub async fn create_one(
    work: &Work,
    entity: &'static Entity,
    data: Map<String, Json>,
    creation: Creation<'_>,
) -> Result<Record> {
    let view = work.view();
    view.need_scope(Action::Create)?;
    let refusal = || view.refusal(format!("You may not create this {}.{}", entity.name, why_read_only(entity)));
    if !view.may(entity, Action::Create) {
        return Err(refusal());
    }

    let mut faults = FieldErrors::default();
    let mut record = Record::empty(entity);
    let mut chosen = Vec::new();
    let is_left_out = |field: &&Field| !data.keys().any(|name| field.answers_to(name));
    let left_out: Vec<_> = entity.fields.iter().filter(is_left_out).collect();
    let has_new_key = entity.generated_key().is_some_and(|key| is_left_out(&key));
    for (field, value) in read_data(work, entity, data, None, &mut faults).await? {
        let usual = default_value(work, entity, field)
            .filter(|usual| *usual == value && (field.default.is_some() || !field.is_left_to_database));
        match why_not_given(work, entity, field, creation).filter(|_| usual.is_none()) {
            Some(objection) => faults.add(field.name, objection),
            None if usual.is_some() && !view.mask(entity, field).is(false) => record.set(field, value),
            None => {
                record.set(field, value);
                chosen.push(field);
            }
        }
    }
    for field in left_out {
        match default_value(work, entity, field) {
            usual if field.is_left_to_database => {
                record.set(field, usual.unwrap_or(Value::Null));
                record.filled.push(field.index);
            }
            Some(value) => record.set(field, value),
            None if field.source != Source::Given => return Err(refusal()),
            None if entity.requires(field) && !view.may_write(entity, field) => {
                let which = if view.mask(entity, field).is(false) { "one of its fields" } else { field.name };
                return Err(view.refusal(format!(
                    "You may not create this {}: {which} is required, and you may not write it.",
                    entity.name
                )));
            }
            None if entity.tenant == Some(field.index) => faults.add(field.name, WHICH_TENANT),
            None => faults.add(field.name, "Is required."),
        }
    }
    faults.finish()?;

    if !holds(work, &view.rows(entity, Action::Create, Change::Actual { old: None, new: &record }), &record).await? {
        return Err(refusal());
    }
    if matches!(creation, Creation::Imported(_)) && view.is_admin() && !view.is_agent() {
        // An export has what only the application's code writes, too.
        chosen.retain(|field| !field.write.as_ref().is_some_and(Rule::is_never));
    }
    check_writable(work, &chosen, None, &record).await?;
    match creation {
        Creation::Fresh => check_references(work, None, &record).await?,
        Creation::Imported(history) => history.iter().for_each(|(field, value)| record.set(field, value.clone())),
    }
    if entity.hooks.is_some() {
        let given = record.clone();
        run_before_hook(work, Action::Create, None, Some(&mut record)).await?;
        check_references(&work.system(), Some(&given), &record).await?;
    }
    give_numbers(work, &mut record).await?;
    check_together(&record)?;
    insert_or_explain(work, &mut record, has_new_key).await?;
    journal_write(work, Action::Create, None, Some(&record), None);
    run_after_hook(work, Action::Create, None, Some(&mut record)).await?;
    Ok(record)
}

/// The tenant that is meant where the caller names none.
pub fn default_tenant(work: &Work) -> Result<Uuid> {
    match (work.view().authority, work.caller().map(|caller| caller.memberships.as_slice())) {
        (Authority::Elevated(Some(reach)), _) if reach.len() == 1 => Ok(reach[0]),
        (_, Some([(id, _)])) => Ok(*id),
        _ => work.view().only_tenant().ok_or_else(|| Error::field("tenant_id", WHICH_TENANT)),
    }
}

/// What a field gets when the caller does not give it, or `None` where they must.
fn default_value(work: &Work, entity: &Entity, field: &Field) -> Option<Value> {
    let caller = work.caller();
    let value = match field.source {
        Source::CallerId => caller.map(|caller| Value::Uuid(caller.id)),
        Source::CallerEmail => caller.map(|caller| Value::Text(caller.email.clone())),
        Source::Series => Some(Value::Int(0)),
        Source::Runtime if field.nullable => None,
        Source::Runtime if matches!(field.kind, Kind::Timestamp) => Some(Value::Timestamp(work.now())),
        Source::Runtime => Some(Value::Int(1)),
        Source::Database => None,
        Source::Given if field.is_left_to_database && field.default.is_none() => None,
        Source::Given if entity.generated_key().is_some_and(|key| key.index == field.index) => {
            Some(if field.kind.is_integer() { Value::Null } else { Value::Uuid(Uuid::now_v7()) })
        }
        Source::Given if entity.tenant == Some(field.index) => default_tenant(work).ok().map(Value::Uuid),
        Source::Given => field.default.and_then(|default| field.kind.parse(&default()).ok()),
    };
    value.or(field.nullable.then_some(Value::Null))
}

/// Why the caller cannot choose this field's value, if they cannot.
fn why_not_given(work: &Work, entity: &Entity, field: &Field, creation: Creation<'_>) -> Option<String> {
    let view = work.view();
    let brings_history = matches!(creation, Creation::Imported(_)) && view.is_admin();
    if entity.generated_key().is_some_and(|key| key.index == field.index) {
        // A chosen key could probe for hidden records, or use up the sequence.
        let may_choose = brings_history || (entity.tenant.is_none() && (view.is_admin() || !view.under_rules()));
        (!may_choose).then(|| "Is made by the server; leave it out.".into())
    } else if field.source != Source::Given && !brings_history {
        let how = match field.source {
            Source::Series => "by the server",
            Source::Database => "by the database",
            _ => "from the signed-in user",
        };
        Some(format!("Is set {how}; leave it out."))
    } else if !field.transitions.is_empty() && !brings_history {
        let first = field.default.map(|default| default()).unwrap_or_default();
        Some(format!("Starts as {first}; move it on with a transition afterwards."))
    } else {
        None
    }
}
