//! Shows a caller what a call has done before it commits: for a dry run, and to ask for confirmation.

use serde_json::{Value as Json, json};

use super::{
    approval::fingerprint_of,
    journal::{JournalEntry, flush_journal},
    work::Work,
};
use crate::{
    engine::visible_part,
    schema::{Action, Confirmation, NAMED, Object, PlannedWrite, Record, Result, enumerate, excerpt},
    sql::View,
};

/// This call's writes in which the caller may see a difference, each with the record as they may see it.
pub async fn visible_entries(work: &Work) -> Result<Vec<(JournalEntry, Record)>> {
    entries_in(work, work.callers_view()).await
}

pub async fn entries_in(work: &Work, view: View<'_>) -> Result<Vec<(JournalEntry, Record)>> {
    let entries = work.state().entries.clone();
    let mut visible = Vec::new();
    for entry in entries {
        let seen = match &entry.after {
            Some(after) if entry.action != Action::Delete => visible_part(work, &view, after).await?,
            _ => entry.seen_before.clone().filter(|seen| seen.entity.exposure <= view.depth),
        };
        let differs = |seen: &Record| {
            entry.action != Action::Update || entry.fields().iter().any(|field| seen.cell(field).is_some())
        };
        visible.extend(seen.filter(differs).map(|seen| (entry, seen)));
    }
    Ok(visible)
}

pub async fn visible_changes(work: &Work) -> Result<Vec<Json>> {
    Ok(visible_entries(work).await?.iter().map(|(entry, seen)| shown_change(entry, seen)).collect())
}

/// For a change too large to hold: stores its entries so far, and keeps only their counts.
pub async fn forget_writes(work: &Work) -> Result<()> {
    for (entry, seen) in visible_entries(work).await? {
        *work.state().forgotten.entry((seen.entity.name, entry.verb().as_str())).or_default() += 1;
    }
    // A rehearsal, which gives an approval, has no attempts.
    if work.unit.attempts.is_none() || work.state().approval.is_some() {
        let fingerprint = fingerprint_of(work).await?;
        work.state().fingerprint = fingerprint;
    }
    flush_journal(work).await
}

/// Writes that a dry run simply lists.
const LISTED: usize = 20;
/// Updates whose values a request for confirmation gives.
const SAMPLED: usize = 3;

/// A dry run's answer. A large one has counts too, and if `is_sample`, only the first writes of each kind.
pub async fn preview_of(work: &Work, is_sample: bool) -> Result<Object> {
    let (entries, mut counts, mut changes) = (visible_entries(work).await?, Json::Null, Vec::new());
    let forgotten = work.state().forgotten.clone();
    let is_large = entries.len() > LISTED || !forgotten.is_empty();
    for (entry, seen) in &entries {
        let count = &mut counts[seen.entity.name][entry.verb().as_str()];
        let earlier = count.as_u64().unwrap_or_default();
        *count = (earlier + 1).into();
        if !(is_large && is_sample) {
            changes.push(shown_change(entry, seen));
        } else if earlier < NAMED as u64 {
            let mut change = shown_change(entry, seen);
            change["label"] = seen.label().into();
            changes.push(change);
        }
    }
    for ((entity, verb), more) in &forgotten {
        counts[entity][verb] = (counts[entity][verb].as_u64().unwrap_or_default() + *more as u64).into();
    }
    if !forgotten.is_empty() {
        work.add_note("`changes` has only some, and `counts` has them all.".into());
    } else if changes.len() < entries.len() {
        work.add_note(format!("`changes` has only the first {NAMED} of each kind, and `counts` has them all."));
    }
    let members = [
        Some(("dry_run".into(), true.into())),
        is_large.then(|| ("counts".into(), counts)),
        Some(("changes".into(), changes.into())),
        note_member(work),
    ];
    Ok(members.into_iter().flatten().collect())
}

/// A write as a preview has it, given its record as the reader sees it.
pub fn shown_change(entry: &JournalEntry, seen: &Record) -> Json {
    let [before, after] =
        entry.sides().map(|side| side.map(|side| side.only(|field| seen.cell(field).is_some()).to_json()));
    json!({"entity": seen.entity.name, "id": seen.id(), "action": entry.verb(), "before": before, "after": after})
}

/// What the caller must know beside the changes, as a member of the answer.
pub fn note_member(work: &Work) -> Option<(String, Json)> {
    let notes = first_notes(work);
    (!notes.is_empty()).then(|| ("_note".into(), notes.join(" ").into()))
}

pub fn first_notes(work: &Work) -> Vec<String> {
    let mut notes = work.state().notes.clone();
    let more = notes.len().saturating_sub(NAMED);
    notes.truncate(NAMED);
    notes.extend((more > 0).then(|| format!("The same holds for {more} more.")));
    notes
}

/// What an update does, in a sentence.
fn difference(entry: &JournalEntry, seen: &Record) -> Option<String> {
    let [Some(before), Some(after)] = entry.sides() else { return None };
    let fields = entry.fields().into_iter().filter(|field| !field.is_secret() && seen.cell(field).is_some());
    let fields: Vec<_> = fields
        .map(|field| {
            let [from, to] = [&before, &after].map(|side| excerpt(&field.kind.to_json(side.get(field)).to_string()));
            format!("{} goes from {from} to {to}", field.name)
        })
        .collect();
    (!fields.is_empty()).then(|| format!("In {}, {}.", seen.title(), enumerate(fields)))
}

pub async fn confirmation_of(work: &Work) -> Result<Confirmation> {
    let entries = visible_entries(work).await?;
    let updates = entries.iter().filter(|(entry, _)| entry.action == Action::Update);
    let differences = updates.filter_map(|(entry, seen)| difference(entry, seen)).take(SAMPLED).collect();
    let writes = entries.iter().map(|(entry, seen)| {
        let label = seen.label().map(|label| format!(" {label:?}"));
        PlannedWrite {
            action: entry.verb().to_string(),
            entity: seen.entity.name.into(),
            record: excerpt(&seen.id()) + &label.unwrap_or_default(),
        }
    });
    let (notes, is_irreversible) = (first_notes(work), work.state().irreversible);
    let unlisted = work.state().forgotten.iter().map(|(kind, count)| (*kind, *count)).collect();
    Ok(Confirmation {
        writes: writes.collect(),
        unlisted,
        differences,
        notes,
        is_irreversible,
        ..Confirmation::default()
    })
}
