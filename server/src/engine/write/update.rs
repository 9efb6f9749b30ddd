//! Updates a record, and moves it through its state machines.

use onefold_macros::boxed;
use serde_json::{Map, Value as Json};

use super::{
    delete::refusal_of,
    hooks::{check_together, run_after_hook, run_before_hook},
    input::{check_writable, read_data},
    integrity::{check_references, check_unique},
    rows::{reload, update_row, weigh},
    transition::{check_owner, move_on, refuse_state, transition_named},
};
use crate::{
    engine::{Origin, Work, holds, journal_update, mask_fields, spill_journal},
    schema::{Action, Entity, Field, FieldErrors, Record, Relative, Result, Rule, Source, Transition},
    sql::Change,
};

#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub data: &'a Map<String, Json>,
    pub transition: Option<&'a str>,
}

/// Takes the whole locked record, and gives the whole stored one.
#[boxed]
pub async fn update_one(work: &Work, old: Record, edit: Edit<'_>) -> Result<Record> {
    let (entity, view) = (old.entity, work.view());
    view.need_scope(Action::Update)?;
    if let Some(name) = edit.transition
        && let named @ (_, Transition { operation: Some(_), .. }) = transition_named(work, entity, name)?
    {
        move_on(work, named, &old, &mut old.clone()).await?;
        check_owner(work, named.1)?;
        if view.under_rules() {
            return update_one(&work.elevated(), old, edit).await;
        }
    }
    if (edit.transition.is_none() || !edit.data.is_empty()) && !view.may(entity, Action::Update) {
        return Err(refusal_of(work, Action::Update, &old));
    }

    let seen = mask_fields(work, &view, &old).await?;
    let mut faults = FieldErrors::default();
    let (mut new, mut written) = (old.clone(), Vec::new());
    for (field, value) in read_data(work, entity, edit.data.clone(), Some(&seen), &mut faults).await? {
        // Sending back what one has read is no write. A hidden value is never compared, since the answer would tell.
        if seen.cell(field) == Some(&value) {
            continue;
        } else if !field.transitions.is_empty() {
            return Err(refuse_state(work, &old, "It changes only by a transition.", field).await?);
        } else if !entity.can_update(field) {
            let why = match field.source {
                Source::Given => "Cannot be changed once set.",
                Source::Database => "Is read-only here.",
                _ => "Is set by the server.",
            };
            faults.add(field.name, why);
        }
        new.set(field, value);
        written.push(field);
    }
    faults.finish()?;

    let mut origin = work.origin;
    let edited = new.clone();
    if let Some(name) = edit.transition {
        let named = transition_named(work, entity, name)?;
        move_on(work, named, &old, &mut new).await?;
        origin.transition = Some(named.1.name);
    }
    let is_plain_update = edit.transition.is_none() || !written.is_empty();
    if is_plain_update {
        authorize_update(work, &old, &edited, &written).await?;
    }
    check_references(work, Some(&old), &new).await?;

    written.retain(|field| seen.cell(field).is_none());
    let new = store_update(&work.with_origin(origin), &old, new, written).await?;
    // Where the rule follows relations, the write itself may have changed what it finds.
    if is_plain_update && new.is_newer_than(&old) {
        check_stays_updatable(work, &old, if edit.transition.is_some() { &edited } else { &new }).await?;
    }
    Ok(new)
}

/// Whether writing this would change what the caller sees of the record.
pub async fn would_change(work: &Work, old: &Record, data: &Map<String, Json>) -> Result<bool> {
    let (seen, mut faults) = (mask_fields(work, &work.view(), old).await?, FieldErrors::default());
    let values = read_data(work, old.entity, data.clone(), Some(&seen), &mut faults).await?;
    faults.finish().map(|()| values.iter().any(|(field, value)| seen.cell(field) != Some(value)))
}

/// Makes the same edit to each of the locked records. A mistake in it is reported even if there are none.
pub async fn update_each(work: &Work, entity: &'static Entity, records: Vec<Record>, edit: Edit<'_>) -> Result<()> {
    let mut faults = FieldErrors::default();
    edit.transition.map_or(Ok(()), |name| check_owner(work, transition_named(work, entity, name)?.1))?;
    let absolute =
        edit.data.iter().map(|(name, value)| match entity.fields.iter().find(|field| field.answers_to(name)) {
            Some(field) if Relative::parse(&field.kind, value).is_some() && work.view().may_write(entity, field) => {
                None
            }
            _ => Some((name.clone(), value.clone())),
        });
    let absolute = absolute.flatten().collect();
    read_data(work, entity, absolute, None, &mut faults).await?;
    faults.finish()?;
    let work = &work.in_sets();
    for record in records {
        // A hook or a trigger on an earlier record may have changed this one.
        spill_journal(work).await?;
        let current = if entity.hooks.is_some() || entity.has_triggers() || record.is_abridged {
            reload(work, &record).await?
        } else {
            Some(record)
        };
        if let Some(old) = current.filter(|old| !old.is_deleted()) {
            let title = old.title();
            update_one(work, old, edit)
                .await
                .map_err(|error| if error.is_of_set() { error } else { error.during(title) })?;
        }
    }
    work.end_sets().await
}

/// The update rule must hold before and after, and the record must stay in the caller's sight.
pub async fn authorize_update(work: &Work, old: &Record, new: &Record, written: &[&'static Field]) -> Result<()> {
    let (entity, view) = (old.entity, work.view());
    let rule = view.rows(entity, Action::Update, Change::Actual { old: Some(old), new });
    if !holds(work, &rule, old).await? {
        return Err(refusal_of(work, Action::Update, old));
    }
    check_writable(work, written, Some(old), new).await?;
    check_stays_updatable(work, old, new).await
}

async fn check_stays_updatable(work: &Work, old: &Record, new: &Record) -> Result<()> {
    let (entity, view) = (old.entity, work.view());
    let rule = view.rows(entity, Action::Update, Change::Actual { old: Some(old), new });
    if holds(work, &rule.and(view.readable(entity)), new).await? {
        return Ok(());
    }
    Err(view.refusal(format!("This change would take {} out of the records that you may update.", old.title())))
}

/// Runs the hooks and checks of an update that is allowed, and stores it. One that changes nothing is not
/// stored, unless it wrote a `blind` field, which the writer cannot see: skipping it would tell them its value.
pub async fn store_update(work: &Work, old: &Record, mut new: Record, blind: Vec<&'static Field>) -> Result<Record> {
    if old.differences(&new).is_empty() && blind.is_empty() {
        weigh(work, old)?;
        work.state().unchanged.push(old.clone());
        return Ok(new);
    }
    let asked = new.clone();
    run_before_hook(work, Action::Update, Some(old), Some(&mut new)).await?;
    check_references(&work.system(), Some(&asked), &new).await?;
    check_together(&new)?;
    check_unique(work, Some(old), &new).await?;
    update_row(work, old, &mut new).await?;
    journal_update(work, old, &new, blind);
    run_after_hook(
        &work.with_origin(Origin { transition: None, ..work.origin }),
        Action::Update,
        Some(old),
        Some(&mut new),
    )
    .await?;
    Ok(new)
}

pub async fn passes_rule(work: &Work, rule: &Rule, old: &Record, new: &Record) -> Result<bool> {
    holds(work, &work.view().passing(old.entity, rule, Action::Update, Change::Actual { old: Some(old), new }), old)
        .await
}
