//! Shows a caller what a call has done before it commits: for a dry run, and to ask for confirmation.

use serde_json::{Value as Json, json};

use super::{Cx, journal::Entry};
use crate::{
    Code, Error, Result,
    registry::{Action, Record},
    spelling::excerpt,
};

/// Records that one sentence names; the rest are counted.
const NAMED: usize = 5;

/// In a request for confirmation, what comes before this is fit to show to a person.
pub const NOT_YET: &str = "Nothing has changed yet.";

pub fn unconfirmed(consequence: &str) -> Error {
    Error::new(
        Code::ConfirmationRequired,
        format!("{consequence} {NOT_YET} To go ahead, call again with confirm: true."),
    )
}

/// "a, b and 3 more".
pub(super) fn enumerate(mut names: Vec<String>) -> String {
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
        let entries = self.ledger().entries.clone();
        let mut visible = Vec::new();
        for entry in entries {
            let seen = match &entry.after {
                Some(after) if entry.action != Action::Delete => self.sight(&self.callers_view(), after).await?,
                _ => entry.seen_before.clone(),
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

    pub(super) async fn confirmation_request(&self) -> Result<Error> {
        let effect = effect_of(self.visible_entries().await?.into_iter().rev().map(|(entry, seen)| {
            let label = seen.entity.fields.iter().find(|field| field.label && !seen.get(field).is_null());
            let label = label.map(|field| format!(" {:?}", excerpt(&field.kind.to_text(seen.get(field)))));
            (entry.action_name(), seen.entity.name, excerpt(&seen.id()) + &label.unwrap_or_default())
        }));
        let finality = if self.ledger().irreversible { " It cannot be undone." } else { "" };
        Ok(unconfirmed(&format!("This would {effect}.{finality}")))
    }
}
