//! Shows a caller what a call has done before it commits: for a dry run, and to ask for confirmation.

use serde_json::{Value as Json, json};

use super::{Cx, journal::Entry};
use crate::{
    Error, Result,
    query::View,
    registry::{Action, Exposure, Record},
    spelling::excerpt,
};

/// Records that one sentence names; the rest are counted.
const NAMED: usize = 5;

/// Why a write with an approval was not made.
pub const CHANGED: &str = "The records have changed since this was shown";

/// "a, b and 3 more".
pub fn enumerate(mut names: Vec<String>) -> String {
    let more = names.len().saturating_sub(NAMED);
    names.truncate(NAMED);
    names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// What some writes do, in words. Each is an action, an entity and the name of a record.
pub fn effect_of<'a>(writes: impl IntoIterator<Item = (&'a str, &'a str, String)>) -> String {
    let mut groups: indexmap::IndexMap<_, Vec<String>> = Default::default();
    for (action, entity, name) in writes {
        groups.entry((action, entity)).or_default().push(name);
    }
    let clauses = groups.into_iter().map(|((action, entity), mut names)| {
        // Deletes are made in reverse already.
        if !matches!(action, "delete" | "purge") {
            names.reverse();
        }
        let plural = if names.len() == 1 { "" } else { "s" };
        format!("{action} {} {entity} record{plural} ({})", names.len(), enumerate(names))
    });
    let clauses: Vec<_> = clauses.collect();
    if clauses.is_empty() { "change no record that you can see".into() } else { clauses.join("; ") }
}

impl Cx {
    /// This call's writes in which the caller may see a difference, each with the record as they may see it.
    pub(super) async fn visible_entries(&self) -> Result<Vec<(Entry, Record)>> {
        self.entries_in(self.callers_view()).await
    }

    /// What the caller sees by whichever way they come. A person may approve in the console what a model then sends.
    pub(super) fn persons_view(&self) -> View<'_> {
        let view = self.callers_view();
        View { depth: view.depth.max(Exposure::RestOnly), ..view }
    }

    pub(super) async fn entries_in(&self, view: View<'_>) -> Result<Vec<(Entry, Record)>> {
        let entries = self.ledger().entries.clone();
        let mut visible = Vec::new();
        for entry in entries {
            let seen = match &entry.after {
                Some(after) if entry.action != Action::Delete => self.sight(&view, after).await?,
                _ => entry.seen_before.clone().filter(|seen| seen.entity.exposure <= view.depth),
            };
            let differs = |seen: &Record| {
                entry.action != Action::Update || entry.fields().iter().any(|field| seen.cell(field).is_some())
            };
            visible.extend(seen.filter(differs).map(|seen| (entry, seen)));
        }
        Ok(visible)
    }

    pub(crate) async fn changes(&self) -> Result<Vec<Json>> {
        let changes = self.visible_entries().await?.into_iter().map(|(entry, seen)| {
            let [before, after] = entry.sides().map(|side| side.map(|side| side.only(|field| seen.cell(field).is_some()).to_json()));
            json!({"entity": seen.entity.name, "id": seen.id(), "action": entry.action_name(), "before": before, "after": after})
        });
        Ok(changes.collect())
    }

    /// What the caller must know beside the changes, as a member of the answer.
    pub(super) fn note_member(&self) -> Option<(String, Json)> {
        let notes = self.notes();
        (!notes.is_empty()).then(|| ("_note".into(), notes.join(" ").into()))
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.ledger().notes.clone();
        let more = notes.len().saturating_sub(NAMED);
        notes.truncate(NAMED);
        notes.extend((more > 0).then(|| format!("The same holds for {more} more.")));
        notes
    }

    pub(super) async fn confirmation_request(&self) -> Result<Error> {
        let (entries, notes) = (self.visible_entries().await?, self.notes());
        let says_effect = !entries.is_empty() || notes.is_empty();
        let effect = effect_of(entries.into_iter().rev().map(|(entry, seen)| {
            let label = seen.entity.fields.iter().find(|field| field.label && !seen.get(field).is_null());
            let label = label.map(|field| format!(" {:?}", excerpt(&field.kind.to_text(seen.get(field)))));
            (entry.action_name(), seen.entity.name, excerpt(&seen.id()) + &label.unwrap_or_default())
        }));
        let finality = if self.ledger().irreversible { " It cannot be undone." } else { "" };
        let sentences = says_effect.then(|| format!("This would {effect}.{finality}")).into_iter().chain(notes);
        Ok(Error::unconfirmed(sentences.collect::<Vec<_>>().join(" ")))
    }
}
