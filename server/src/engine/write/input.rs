//! Reads the `data` of a write, and checks that the caller may write each field in it.

use serde_json::{Map, Value as Json};

use crate::{
    engine::{Work, holds_throughout},
    schema::{Code, Entity, Field, FieldErrors, Record, Relative, Result, Source, Value, spelling},
    sql::Change,
};

/// The values given, each valid for its field. In an update, `seen` is the record as the caller sees it.
pub async fn read_data(
    work: &Work,
    entity: &'static Entity,
    data: Map<String, Json>,
    seen: Option<&Record>,
    faults: &mut FieldErrors,
) -> Result<Vec<(&'static Field, Value)>> {
    let view = work.view();
    let known = view.known_fields(entity);
    let mut values: Vec<(&'static Field, Value)> = Vec::new();
    for (name, given) in data {
        let name = name.as_str();
        let Some(field) = known.iter().copied().find(|field| field.answers_to(name)) else {
            faults.add_with(spelling::excerpt(name), || {
                if view.computed_fields(entity).any(|field| field.name == name) {
                    return format!("`{name}` is computed; leave it out.");
                }
                let accepted: Vec<_> =
                    known.iter().filter(|field| view.may_write(entity, field)).map(|field| field.name).collect();
                spelling::unknown(&format!("{} field", entity.name), name, &accepted)
            });
            continue;
        };
        if field.source == Source::Runtime {
            faults.add(field.name, "Is kept by the server; leave it out.");
            continue;
        }
        let value = match seen.zip(Relative::parse(&field.kind, &given)) {
            // What another program has stored need not be valid, and can be sent back all the same.
            None if let Some(same) = seen
                .and_then(|seen| seen.cell(field))
                .filter(|same| field.column.existing.is_some() && field.kind.to_json(same) == given) =>
            {
                Some(same.clone())
            }
            None => field.admit(given, faults),
            Some((seen, relative)) => {
                let result = relative.and_then(|relative| relative.apply(&field.kind, seen.get(field)));
                faults.keep(field.name, result).and_then(|result| field.admit(result, faults))
            }
        };
        match (value, values.iter().find(|(earlier, _)| earlier.index == field.index)) {
            (Some(value), None) => values.push((field, value)),
            (Some(value), Some((_, earlier))) if value != *earlier => {
                faults.add(field.name, "Is given under both its names, with different values.");
            }
            _ => {}
        }
    }
    for observer in work.engine().observers().filter(|observer| observer.observes(entity)) {
        observer.on_values(work, &mut values, seen, faults).await?;
    }
    Ok(values)
}

/// Checks the fields' own write rules.
pub async fn check_writable(work: &Work, fields: &[&'static Field], old: Option<&Record>, new: &Record) -> Result<()> {
    let view = work.view();
    let mut faults = FieldErrors::default();
    for field in fields {
        let rule = view.writable(new.entity, field, Change::Actual { old, new });
        if !holds_throughout(work, &rule, old, new).await? {
            faults.add(field.name, "You may not write this field.");
        }
    }
    faults.finish_as(Code::Forbidden)
}
