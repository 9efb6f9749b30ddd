//! Finds the reasons for approval in a call, and in a write.

use serde_json::Value as Json;

use super::{
    reason::Reason,
    related::{Related, subject},
};
use crate::{
    engine::{JournalEntry, Work, holds},
    schema::{Action, ApprovalRule, CoreTool, Field, Operation, Record, Result, Trigger, Value},
    sql::Change,
};

fn binding<'a>(work: &Work, rules: &'a [ApprovalRule]) -> impl Iterator<Item = (usize, &'a ApprovalRule)> + use<'a> {
    let is_agent = work.view().is_agent();
    rules.iter().enumerate().filter(move |(_, rule)| is_agent || rule.everyone)
}

pub async fn in_call(work: &Work, operation: &'static Operation, arguments: &Json) -> Result<Vec<Reason>> {
    let mut reasons = Vec::new();
    for (at, rule) in binding(work, &operation.approvals) {
        if let Some((when, entity)) = rule.when.as_ref().zip(operation.arguments.as_ref()) {
            let mut given = Record::empty(entity);
            for field in &entity.fields {
                let value = arguments.get(field.name).unwrap_or(&operation.input["properties"][field.name]["default"]);
                given.set(field, field.kind.parse(value).unwrap_or(Value::Null));
            }
            if !holds(work, &work.view().meeting(entity, when, Change::Still), &given).await? {
                continue;
            }
        }
        reasons.push(Reason::OnOperation(operation.name.into(), at));
    }
    // Where the application names who decides, the agent's user need not as well.
    if reasons.is_empty() && work.view().is_agent() && operation.is_irreversible() {
        reasons.push(Reason::Irreversible(operation.name.into()));
    }
    Ok(reasons)
}

/// What an update changes, or what a create gives beyond the defaults.
pub fn written_fields(entry: &JournalEntry) -> Vec<&'static Field> {
    let is_chosen = |field: &&Field, new: &Record| {
        let usual = field.fixed_default().and_then(|default| field.kind.parse(&default).ok());
        *new.get(field) != usual.unwrap_or(Value::Null)
    };
    match (entry.action, &entry.after) {
        (Action::Update, _) => entry.fields(),
        (Action::Create, Some(new)) => new.entity.data_fields().filter(|field| is_chosen(field, new)).collect(),
        _ => Vec::new(),
    }
}

/// A delete has the record on both sides.
pub fn change_of<'a>(entry: &'a JournalEntry, record: &'a Record) -> Change<'a> {
    Change::Actual { old: entry.before.as_ref(), new: entry.after.as_ref().unwrap_or(record) }
}

fn loses_secret(entry: &JournalEntry, record: &Record) -> bool {
    match entry.after {
        None => record.entity.fields.iter().any(|field| field.is_secret() && !record.get(field).is_null()),
        Some(_) => entry.action == Action::Update && entry.fields().into_iter().any(Field::is_secret),
    }
}

fn is_about(rule: &ApprovalRule, entry: &JournalEntry, record: &Record) -> bool {
    match rule.on {
        Trigger::Actions(actions) => actions.contains(&entry.action),
        Trigger::Field(at) => written_fields(entry).iter().any(|field| field.index == at),
        // An undo has the transition's name too, and moves the other way.
        Trigger::Transition(name) => record.entity.transitions().any(|(field, transition)| {
            let arrives = entry.after.as_ref().and_then(|after| after.get(field).as_text()) == Some(transition.to);
            transition.name == name && entry.origin.transition == Some(name) && arrives
        }),
        Trigger::Call => false,
    }
}

pub async fn in_write(work: &Work, entry: &JournalEntry, related: &Related<'_>) -> Result<Vec<Reason>> {
    let (view, mut reasons) = (work.view(), Vec::new());
    let Some(record) = subject(entry) else { return Ok(reasons) };
    let entity = record.entity;
    if view.is_agent() {
        reasons.extend(entry.purge.then_some(Reason::Purge));
        reasons.extend((!entity.mapping.is_owned && work.state().has_losses).then_some(Reason::Loss));
        reasons.extend((!entry.purge && loses_secret(entry, record)).then_some(Reason::Secret));
        reasons.extend((entity.builtin && entity.tenant != entity.key.first().copied()).then_some(Reason::Access));
        // Undoing an undo does again what the operation did, with no arguments to judge by.
        let undone = entry.origin.operation.filter(|_| work.unit.operation == CoreTool::UndoChanges.as_str());
        if let Some(operation) = undone.and_then(|name| view.registry.operation(name)) {
            reasons.extend((0..operation.approvals.len()).map(|at| Reason::OnOperation(operation.name.into(), at)));
        }
    }
    for (at, rule) in binding(work, &entity.approvals).filter(|(_, rule)| is_about(rule, entry, record)) {
        let mut is_met = rule.when.is_none();
        if let Some(when) = &rule.when {
            // On either side of the change, so that the change itself cannot take a record out of the condition.
            let cond = view.meeting(entity, when, change_of(entry, record));
            for side in entry.before.iter().chain(&entry.after) {
                is_met = is_met || related.holds(work, &cond, side).await? || holds(work, &cond, side).await?;
            }
        }
        reasons.extend(is_met.then(|| Reason::OnEntity(entity.audit_name.into(), at)));
    }
    Ok(reasons)
}
