//! Lets a caller read a record, change a field, and send all of it back.

use chrono::SubsecRound;

use crate::{
    engine::{Work, check_version},
    schema::{Code, Error, Object, Record, Result, Source, Value},
};

/// Takes out what the server has added to an answer, once that has shown the record to be as it was read. What
/// differs otherwise stays, to be refused.
pub fn without_echo(work: &Work, old: &Record, mut data: Object) -> Result<Object> {
    let entity = old.entity;
    data.retain(|name, _| !["_change_id", "_note", "_result", "_untrusted", "_web_url"].contains(&name.as_str()));
    // The version comes first.
    for field in entity.fields.iter().filter(|field| field.source == Source::Runtime) {
        let Some(given) = data.get(field.name) else { continue };
        let is_of = |kept: Option<usize>| kept == Some(field.index);
        let is_same = match (field.kind.parse(given).map_err(|why| Error::field(field.name, why))?, old.get(field)) {
            (Value::Null, _) => true,
            (Value::Int(version), _) => {
                check_version(old, version)?;
                work.view().computed_fields(entity).for_each(|computed| drop(data.shift_remove(computed.name)));
                true
            }
            // JavaScript keeps milliseconds, and some libraries seconds.
            (Value::Timestamp(time), Value::Timestamp(stored)) => {
                [0, 3, 6].map(|places| stored.trunc_subsecs(places)).contains(&time)
            }
            _ => false,
        };
        if is_same {
            data.shift_remove(field.name);
        } else if is_of(entity.mapping.updated_at) {
            let detail = format!(
                "{} was last changed at another time than updated_at says. Read it again, then retry.",
                old.title()
            );
            return Err(Error::new(Code::StaleVersion, detail));
        }
    }
    Ok(data)
}
