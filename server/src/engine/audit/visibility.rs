//! Which entries a caller may see, and which of their values.

use std::collections::{BTreeSet, HashMap};

use sea_orm::sea_query::{CaseStatement, Expr, ExprTrait, Func};
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;

use super::{
    entry::AuditEntry,
    past::{Past, Side},
    table::{AuditRow, Verb},
    undone::undone_among,
};
use crate::{
    engine::{Work, fetch_records},
    schema::{Action, Entity, Error, Field, Key, Kind, Record, Result, Value, case, members_of},
    sql::{Cond, Select, Sql, View},
};

/// A tenant's staff see the entries of its memberships that have ended, too.
pub fn shows_departures(view: &View<'_>, entity: &Entity) -> bool {
    entity.builtin && entity.name == "membership" && !view.is_admin() && !view.staff_tenants().is_empty()
}

/// The condition on an entry that the caller may see it.
pub fn visible_in_audit(work: &Work, only: Option<&'static Entity>) -> Expr {
    let (view, sql) = (work.callers_view(), Sql::new(work.db().dialect()));
    let entities = view.entities().filter(|entity| {
        view.may(entity, Action::Read) && !entity.key.is_empty() && only.is_none_or(|only| only.name == entity.name)
    });
    let literal = |text: String| Expr::Constant(text.into());
    // An admin sees all of an entity's entries, those of records that are gone too, unless their agent is kept from some.
    let (open, entities): (Vec<_>, Vec<_>) =
        entities.partition(|entity| view.is_admin() && !(view.is_agent() && view.keeps_from_agents(entity)));
    let granted = view.only_tenant().map(|only| AuditRow::tenant_id.is_null().or(AuditRow::tenant_id.eq(only)));
    let within_grant = |cond| Sql::all([cond].into_iter().chain(granted.clone()).collect());
    let is_open =
        within_grant(AuditRow::entity.expr().is_in(open.iter().map(|entity| literal(entity.audit_name.into()))));
    if entities.is_empty() {
        return is_open;
    }
    let never = Expr::Constant(false.into());
    // `CASE`, because PostgreSQL may evaluate the arms of an `OR` in any order, and so cast another entity's key.
    let cases = entities.into_iter().fold(CaseStatement::new().case(never.clone(), never.clone()), |cases, entity| {
        let record_passes =
            |cond: &Cond| {
                sql.exists(entity, &[], cond, |alias| {
                    let parts = entity.key_fields().enumerate().map(|(at, field)| {
                        field.joined(alias, None).eq(sql.dialect.key_part(AuditRow::record_key.expr(), at, &field.kind))
                    });
                    // A later record with the same key does not inherit this one's history.
                    Sql::all(
                        parts
                            .chain(entity.created_at().map(|field| {
                                Expr::col((alias.clone(), field.column.name)).eq(AuditRow::born_at.expr())
                            }))
                            .collect(),
                    )
                })
            };
        let shows_a_difference = entity.data_fields().filter_map(|field| {
            let mask = Some(view.mask(entity, field)).filter(|mask| !mask.is(false))?;
            let without = Func::cust("replace").args([
                AuditRow::fields.expr(),
                literal(format!(",{},", field.audit_name)),
                literal(String::new()),
            ]);
            let touched = AuditRow::fields.expr().ne(without);
            Some(if mask.is(true) { touched } else { touched.and(record_passes(&mask)) })
        });
        let is_no_update = AuditRow::action.is(Verb::Update).not();
        let differs = Sql::any([is_no_update].into_iter().chain(shows_a_difference).collect());
        let is_readable = match view.is_admin() && !view.hides_records_from_agents(entity) {
            true => within_grant(Expr::Constant(true.into())),
            false if shows_departures(&view, entity) => {
                AuditRow::tenant_id.is_in(view.staff_tenants()).or(record_passes(&view.readable(entity)))
            }
            false => record_passes(&view.readable(entity)),
        };
        cases.case(AuditRow::entity.is(entity.audit_name), is_readable.and(differs))
    });
    cases.finally(if open.is_empty() { never } else { is_open }).into()
}

/// The entries as callers see them: with only the fields that the caller may read now, and could have then.
pub async fn present_entries(work: &Work, entries: &[AuditEntry]) -> Result<Vec<Map<String, Json>>> {
    let view = work.callers_view();
    let mut sights: HashMap<_, Record> = HashMap::new();
    for entity in view.entities().filter(|entity| {
        entity.fields.iter().any(|field| field.read.is_some()) && (!view.is_admin() || view.is_agent())
    }) {
        let keys = entries.iter().filter(|entry| entry.entity.name == entity.name).map(|entry| &entry.key);
        let wanted = |field: &Field| field.read.is_some() || entity.key.contains(&field.index);
        let found = fetch_records(work, &Select::visible(&view, entity, wanted, Cond::keys(entity, keys))).await?;
        sights.extend(found.into_iter().map(|record| (record.identity(), record)));
    }
    let approvers = entries.iter().flat_map(|entry| &entry.approved).flat_map(|approved| approved.approvers.clone());
    let emails =
        user_emails(work, entries.iter().filter_map(|entry| entry.actor_id).chain(approvers).collect()).await?;
    let name_of = |id: &Uuid| emails.get(id).cloned().unwrap_or_else(|| id.to_string());

    let undone = undone_among(work, entries.iter().map(|entry| entry.change_id).collect()).await?;
    let (mut past, mut presented) = (Past::new(work), Vec::new());
    for entry in entries {
        let (entity, id) = (entry.entity, entry.entity.format_id(&entry.key));
        let sight = sights.get(&(entity.name, id.clone()));
        let readable = entity
            .fields
            .iter()
            .filter(|field| view.mask(entity, field).is(true) || sight.is_some_and(|seen| seen.cell(field).is_some()));
        let readable: Vec<_> = readable.collect();
        let hidden =
            [past.hidden(entry, Side::Before, &readable).await?, past.hidden(entry, Side::After, &readable).await?];
        let side = |values: &Option<Map<String, Json>>, hidden: &[&Field]| {
            let shown = readable.iter().filter(|field| hidden.iter().all(|hidden| hidden.index != field.index));
            values.as_ref().map(|values| {
                let named = shown.flat_map(|field| {
                    field.names().filter_map(|name| Some((name.to_owned(), values.get(field.audit_name)?.clone())))
                });
                named.collect::<Map<_, _>>()
            })
        };
        let shows_state = |name: &String| {
            let has =
                |fields: &[&Field]| fields.iter().any(|field| field.transitions.iter().any(|each| each.name == name));
            has(&readable) && !has(&hidden.concat())
        };
        let actor = entry.actor_id.as_ref().map(name_of);
        let has_value = |field: &Field| {
            [&entry.before, &entry.after]
                .into_iter()
                .flatten()
                .any(|side| side.get(field.audit_name).is_some_and(|value| !value.is_null()))
        };
        work.note_untrusted(readable.iter().filter(|field| has_value(field)).map(|field| (entity, *field)));
        let mut shown = members_of(json!({
            "change_id": entry.change_id,
            "at": Kind::Timestamp.to_json(&Value::Timestamp(entry.at)),
            "entity": entity.name,
            "id": id,
            "action": entry.action,
            "actor": actor,
            "client": entry.client,
            "surface": entry.surface,
            "operation": entry.operation,
            "before": side(&entry.before, &hidden[0]),
            "after": side(&entry.after, &hidden[1]),
        }));
        let secrets: Vec<_> = entry.secrets().filter(|_| view.is_admin()).map(|field| field.name).collect();
        let extras = [
            ("is_agent", entry.is_agent.then_some(json!(true))),
            ("proposal_id", entry.approved.as_ref().map(|approved| json!(approved.proposal_id))),
            ("approved_by", entry.approved.as_ref().map(|approved| approved.approvers.iter().map(name_of).collect())),
            ("undone_by", undone.get(&entry.change_id).map(|undo| json!(undo))),
            ("tenant_id", entry.tenant_id.map(|id| json!(id))),
            ("transition", entry.transition.clone().filter(shows_state).map(Json::from)),
            ("masked", hidden.iter().any(|side| !side.is_empty()).then_some(json!(true))),
            ("secrets", (!secrets.is_empty()).then(|| json!(secrets))),
            ("truncated", entry.is_too_large().then_some(json!(true))),
            ("erased", entry.erased.then_some(json!(true))),
        ];
        shown.extend(extras.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        presented.push(shown);
    }
    Ok(presented)
}

fn user_entity(work: &Work) -> Result<(&'static Entity, &'static Field)> {
    let users = work.view().registry.entity("user").and_then(|users| Some((users, users.field("email")?)));
    users.ok_or_else(|| Error::internal("the user entity is missing"))
}

/// The emails of those among these users that the caller may see.
async fn user_emails(work: &Work, ids: BTreeSet<Uuid>) -> Result<HashMap<Uuid, String>> {
    let (users, email) = user_entity(work)?;
    let keys: Vec<Key> = ids.into_iter().map(|id| vec![Value::Uuid(id)]).collect();
    let found =
        fetch_records(work, &Select::visible(&work.callers_view(), users, |_| true, Cond::keys(users, &keys))).await?;
    Ok(found
        .iter()
        .filter_map(|user| Some((user.key().first()?.as_uuid()?, user.get(email).as_text()?.to_owned())))
        .collect())
}

/// The nil id, which matches nothing, stands for an email that the caller cannot look up.
pub async fn find_actor(work: &Work, actor: &str) -> Result<Uuid> {
    if let Ok(id) = actor.parse() {
        return Ok(id);
    }
    let (users, email) = user_entity(work)?;
    let cond = work.callers_view().readable(users).and(Cond::same(email, &Value::Text(case::lower(actor))));
    let found = fetch_records(work, &Select::keys(users, cond)).await?;
    Ok(found.first().and_then(|user| user.key().first()?.as_uuid()).unwrap_or_default())
}
