//! Shows a caller what a call has done before it commits: for a dry run, and to ask for confirmation.

use serde_json::{Value as Json, json};

use super::{journal::JournalEntry, work::Work};
use crate::{
    engine::visible_part,
    schema::{Action, Confirmation, NAMED, PlannedWrite, Record, Result, excerpt},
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

pub async fn confirmation_of(work: &Work) -> Result<Confirmation> {
    let writes = visible_entries(work).await?.into_iter().map(|(entry, seen)| {
        let label = seen.label().map(|label| format!(" {label:?}"));
        PlannedWrite {
            action: entry.verb().to_string(),
            entity: seen.entity.name.into(),
            record: excerpt(&seen.id()) + &label.unwrap_or_default(),
        }
    });
    let (notes, is_irreversible) = (first_notes(work), work.state().irreversible);
    Ok(Confirmation { writes: writes.collect(), notes, is_irreversible, ..Confirmation::default() })
}
