//! Reads JSON Lines, and a JSON list of objects, one object at a time.

use std::io::{self, BufRead, BufReader, Read};

use serde::{
    Deserializer as _,
    de::{self, SeqAccess, Visitor},
};
use serde_json::Value as Json;

use super::{
    options::Format,
    source::{Cell, Meter, Row, Sink, Source, not_utf8, unreadable},
};
use crate::schema::{Error, Field, Result, ValueCount, limits, spelling};

fn row(source: &Source, number: u64, item: Json) -> Result<Row> {
    let Json::Object(members) = item else {
        return Err(Error::invalid("Must be an object, with a member for each field."));
    };
    let mut cells: Vec<(&Field, _)> = Vec::new();
    for (name, value) in members {
        let unknown =
            || Error::field(spelling::excerpt(&name), spelling::unknown("field", &name, &source.field_names()));
        let field = source.field_for(&name).ok_or_else(unknown)?;
        if cells.iter().any(|(earlier, _)| earlier.name == field.name) {
            return Err(Error::field(field.name, "Is given twice."));
        }
        cells.push((field, Cell::Json(value)));
    }
    Ok(Row { number, cells })
}

fn malformed(error: &serde_json::Error, line: usize) -> Error {
    match error.to_string().split(" at line").next().unwrap_or_default() {
        "invalid unicode code point" => not_utf8(&format!("Line {line}")),
        _ if error.is_io() => unreadable(error),
        why => Error::invalid(format!("Line {line}, column {} is not valid JSON: {why}.", error.column())),
    }
}

/// Fails where one object has too many values, before they are all parsed.
struct RateKey<'a, R> {
    text: R,
    values: &'a std::cell::Cell<ValueCount>,
}

impl<R: Read> Read for RateKey<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, mut values) = (self.text.read(buffer)?, self.values.get());
        if values.read(&buffer[..count]) > limits::JSON_VALUES {
            return Err(io::Error::other(format!("an object has more than {} values", limits::JSON_VALUES)));
        }
        self.values.set(values);
        Ok(count)
    }
}

pub fn scan(source: &Source, each: Sink<'_>) -> Result<()> {
    let meter = Meter::default();
    let values = std::cell::Cell::new(ValueCount::default());
    let mut text = BufReader::new(RateKey { text: source.text(&meter)?, values: &values });
    let is_list = text.fill_buf().map_err(unreadable)?.trim_ascii_start().starts_with(b"[");
    let mut take = |number, item| {
        source.end_of_row(&meter);
        values.update(ValueCount::restarted);
        each(row(source, number, item).map_err(|error| source.locate(error, number))?)
    };
    if source.format == Format::Jsonl && !is_list {
        for (at, line) in text.split(b'\n').enumerate() {
            match line.map_err(unreadable)?.trim_ascii() {
                [] => source.end_of_row(&meter),
                line => take(at as u64 + 1, serde_json::from_slice(line).map_err(|error| malformed(&error, at + 1))?)?,
            }
        }
        return Ok(());
    }
    let (mut json, mut failure) = (serde_json::Deserializer::from_reader(text), None);
    let read = match is_list {
        true => json.deserialize_seq(Items { take: &mut take, failure: &mut failure }).and_then(|()| json.end()),
        false => {
            return Err(Error::invalid(
                "It must be a list of objects. For one object on each line, set the option format to jsonl.",
            ));
        }
    };
    failure.map_or_else(|| read.map_err(|error| malformed(&error, error.line())), Err)
}

/// Hands over a list's items as they are parsed.
struct Items<'a> {
    take: &'a mut dyn FnMut(u64, Json) -> Result<()>,
    failure: &'a mut Option<Error>,
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut number = 0;
        while let Some(item) = items.next_element()? {
            number += 1;
            (self.take)(number, item).map_err(|error| de::Error::custom(self.failure.insert(error)))?;
        }
        Ok(())
    }
}
