//! Reads JSON one object at a time: a list of them, a list within an object, or one object after another.

use std::{
    io::{self, BufRead, BufReader, Read},
    rc::Rc,
};

use regex::bytes::Regex;
use serde::{
    Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value as Json;

use super::{
    columns::Column,
    options::Format,
    source::{Cell, Meter, Row, Sink, Source, unreadable},
};
use crate::schema::{Error, Result, ValueCount, excerpt, limits};

/// So much shows how a file holds its objects.
const HEAD_BYTES: u64 = 8 << 10;

/// `last` has the members' names of the row before, with their columns.
fn row(source: &Source, last: &mut (Vec<String>, Vec<Rc<Column>>), number: u64, item: Json) -> Result<Row> {
    let Json::Object(members) = item else {
        return Err(Error::invalid("Must be an object, with a member for each field."));
    };
    if members.len() > limits::IMPORT_COLUMNS {
        return Err(Error::invalid(format!("Has more than {} members.", limits::IMPORT_COLUMNS)));
    } else if !members.keys().eq(&last.0) {
        *last =
            (members.keys().cloned().collect(), source.vocabulary.columns(members.keys().map(String::as_str), "field"));
    }
    Ok(Row { number, cells: last.1.iter().cloned().zip(members.into_values().map(Cell::Json)).collect() })
}

fn malformed(source: &Source, error: &serde_json::Error, line: usize) -> Error {
    match error.to_string().split(" at line").next().unwrap_or_default() {
        "invalid unicode code point" => source.miscoded(line as u64),
        _ if error.is_io() => unreadable(error),
        why => {
            let is_stray = matches!(why, "expected value" | "key must be a string");
            let rule = if is_stray { " JSON has no NaN, None or comments, and its quotes are double." } else { "" };
            Error::invalid(format!("Line {line}, column {} is not valid JSON: {why}.{rule}", error.column()))
        }
    }
}

/// Fails where one object has too many values, before they are all parsed.
struct Counted<'a, R> {
    text: R,
    values: &'a std::cell::Cell<ValueCount>,
}

impl<R: Read> Read for Counted<'_, R> {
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
    let (mut text, mut head) = (source.text(&meter)?, Vec::new());
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(unreadable)?;
    let (start, text) =
        (head.trim_ascii_start(), BufReader::new(Counted { text: head.as_slice().chain(text), values: &values }));
    let (is_list, wrapper) = (start.starts_with(b"["), wrapper(source, start));
    if !(is_list || start.starts_with(b"{") || start.is_empty() && source.format == Format::Jsonl) {
        // No further than the first object, which may hold a secret.
        let word = start.split(|byte| byte.is_ascii_whitespace() || b"[{".contains(byte)).next().unwrap_or_default();
        return Err(Error::invalid(match excerpt(&String::from_utf8_lossy(word)).as_str() {
            "" => "It is empty.".into(),
            word => format!("It starts with `{word}`, where a list of objects starts with [ or {{."),
        }));
    }
    let mut last = Default::default();
    let mut take = |number, item| {
        source.end_of_row(&meter);
        values.update(ValueCount::restarted);
        each(row(source, &mut last, number, item).map_err(|error| source.locate(error, number))?)
    };
    if source.format == Format::Jsonl && !is_list {
        for (at, line) in text.split(b'\n').enumerate() {
            let line = line.map_err(unreadable)?;
            if line.trim_ascii().is_empty() {
                source.end_of_row(&meter);
                continue;
            }
            let item = serde_json::from_slice(line.trim_ascii()).map_err(|error| malformed(source, &error, at + 1))?;
            drop(line);
            take(at as u64 + 1, item)?;
        }
        return Ok(());
    }
    let (mut json, mut failure) = (serde_json::Deserializer::from_reader(text), None);
    let mut items = Items { take: &mut take, failure: &mut failure };
    let read = match wrapper {
        _ if is_list => json.deserialize_seq(&mut items).and_then(|()| json.end()),
        Some(name) => {
            source.note(format!("only its list `{}` was read.", excerpt(&name)));
            json.deserialize_map(Wrapper { name, items: &mut items }).and_then(|()| json.end())
        }
        None => json.into_iter().zip(1..).try_for_each(|(item, number)| items.hand_over(number, item?)),
    };
    failure.map_or_else(|| read.map_err(|error| malformed(source, &error, error.line())), Err)
}

/// Hands over a list's items as they are parsed.
struct Items<'a> {
    take: &'a mut dyn FnMut(u64, Json) -> Result<()>,
    failure: &'a mut Option<Error>,
}

impl Items<'_> {
    fn hand_over<E: de::Error>(&mut self, number: u64, item: Json) -> Result<(), E> {
        (self.take)(number, item).map_err(|error| E::custom(self.failure.insert(error)))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut number = 0;
        while let Some(item) = items.next_element()? {
            number += 1;
            self.hand_over(number, item)?;
        }
        Ok(())
    }
}

/// The member that has the records, as in an API's answer `{"total": 2, "records": [{`. Only plain values come before it.
fn wrapper(source: &Source, start: &[u8]) -> Option<String> {
    let pattern =
        Regex::new(r#"^\{(?:\s*"[^"\\]*"\s*:\s*(?:"[^"\\]*"|[^,"\[{]*)\s*,)*\s*"([^"\\]*)"\s*:\s*\[\s*\{"#).ok()?;
    let name = String::from_utf8_lossy(&pattern.captures(start)?[1]).into_owned();
    Some(name).filter(|name| {
        source.format == Format::Json && !source.vocabulary.knows(name) && source.entity.relation(name).is_none()
    })
}

struct Wrapper<'a, 'b> {
    name: String,
    items: &'a mut Items<'b>,
}

impl<'de> Visitor<'de> for Wrapper<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            if name == self.name {
                members.next_value_seed(&mut *self.items)?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
