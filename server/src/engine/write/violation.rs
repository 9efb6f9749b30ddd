//! Says which field has broken a rule of a database that Onefold did not design.

use regex::Regex;

use crate::{
    engine::Work,
    schema::{Breach, Code, Entity, Error, Field, FieldErrors, Record, excerpt},
};

/// SQLite names a check by its text, and columns as `table.column`.
fn mentions(text: &str, field: &Field) -> bool {
    Regex::new(&format!(r"(?i)(^|[^\w']){}($|[^\w'.])", regex::escape(field.column.name)))
        .is_ok_and(|name| name.is_match(text))
}

/// Without `written`, the error has come at the end of the change.
pub fn explain(work: &Work, written: Option<&Record>, error: Error) -> Error {
    let Some(violation) = error.violation() else { return error };
    let view = work.callers_view();
    let subject = violation
        .subject
        .strip_prefix("index '")
        .map_or(violation.subject.as_str(), |name| name.trim_end_matches('\''));
    let named = |entity: &&Entity| violation.table.as_deref() == Some(entity.mapping.table);
    let entity = written.map(|record| record.entity).or_else(|| view.entities().find(named));
    let constraint =
        entity.and_then(|entity| entity.mapping.existing?.constraints.iter().find(|known| known.name == subject));
    let is_at_fault = |field: &&Field| match constraint {
        // The database names the value, and not its column.
        _ if violation.breach == Breach::Misfit => written.is_some_and(|record| {
            violation.message.contains(&format!("\"{}\"", field.kind.to_text(record.get(field))))
        }),
        Some(constraint) if constraint.columns.is_empty() => mentions(&constraint.definition, field),
        Some(constraint) => constraint.columns.iter().any(|column| column == field.column.name),
        None => violation.breach != Breach::Raised && mentions(subject, field),
    };
    let known = entity.into_iter().flat_map(|entity| view.known_fields(entity)).filter(|field| !field.is_digest());
    let fields: Vec<_> = known.filter(is_at_fault).collect();

    // A rule's text may name fields and values that others must not see.
    let rule = constraint.map_or(subject, |constraint| &constraint.definition);
    let rule = if view.is_admin() && !rule.is_empty() { format!(": {:.200}", rule) } else { String::new() };
    let (code, sentence) = match violation.breach {
        Breach::Unique => (Code::Conflict, format!("Clashes with another row, by a rule of the database{rule}.")),
        Breach::Reference => (Code::Invalid, format!("Breaks a reference of the database{rule}.")),
        Breach::Missing if fields.is_empty() => {
            (Code::Invalid, format!("Lacks a value that the database requires{rule}."))
        }
        Breach::Missing => (Code::Invalid, "Is required by the database.".into()),
        Breach::Misfit => (Code::Invalid, "Does not fit the type of its column in the database.".into()),
        Breach::Check if subject.is_empty() => {
            (Code::Invalid, format!("The database refuses it: {}.", excerpt(&violation.message)))
        }
        Breach::Check => (Code::Invalid, format!("Breaks a check of the database{rule}.")),
        // Its author wrote it for those who are refused.
        Breach::Raised => (Code::Invalid, format!("The database refuses it: {:.400}", violation.message)),
    };
    let mut faults = FieldErrors::default();
    fields.iter().for_each(|field| faults.add(field.name, &sentence));
    let explained = if fields.is_empty() { Error::new(code, sentence) } else { faults.into_error(code) };
    // The runtime has looked at the key and the unique fields, so another writer came between.
    let mut sets = entity.into_iter().flat_map(|entity| entity.uniques.iter().chain([&entity.key]));
    let is_race = violation.breach == Breach::Unique
        && sets.any(|set| set.len() == fields.len() && fields.iter().all(|field| set.contains(&field.index)));
    let explained = explained.caused_by(&violation.subject);
    if is_race && constraint.is_some_and(|constraint| !constraint.columns.is_empty()) {
        explained.lost_race()
    } else {
        explained
    }
}
