//! One row of an entity, and its id.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::{
    entity::{Entity, Relation},
    field::Field,
};
use crate::schema::{Kind, Result, Timestamp, Value, spelling};

/// Everything but the unreserved characters of RFC 3986.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The values of an entity's key fields.
pub type Key = Vec<Value>;

#[derive(Clone)]
pub struct Record {
    pub entity: &'static Entity,
    /// One for each field: `None` where it was not asked for, or may not be read.
    pub cells: Vec<Option<Value>>,
    /// Whether it has [lost its long values](Record::abridge). It must then be read again to be written.
    pub is_abridged: bool,
    /// In a write to a table of others: the positions of the fields whose values are up to the database.
    pub filled: Vec<usize>,
    /// By position: how such a table has a value, where writing the value would store something else.
    pub spellings: Vec<(usize, String)>,
}

impl Record {
    pub fn empty(entity: &'static Entity) -> Self {
        Self {
            entity,
            cells: vec![None; entity.fields.len()],
            is_abridged: false,
            filled: Vec::new(),
            spellings: Vec::new(),
        }
    }

    pub fn cell(&self, field: &Field) -> Option<&Value> {
        self.cells.get(field.index)?.as_ref()
    }

    /// The value, taking one that is not at hand as null.
    pub fn get(&self, field: &Field) -> &Value {
        self.cell(field).unwrap_or(&Value::Null)
    }

    pub fn set(&mut self, field: &Field, value: Value) {
        self.cells[field.index] = Some(value);
        self.filled.retain(|at| *at != field.index);
        self.spellings.retain(|(at, _)| *at != field.index);
    }

    pub fn spelling(&self, field: &Field) -> Option<&str> {
        self.spellings.iter().find(|(at, _)| *at == field.index).map(|(_, spelling)| spelling.as_str())
    }

    pub fn unset(&mut self, field: &Field) {
        self.cells[field.index] = None;
    }

    pub fn key(&self) -> Key {
        self.entity.key_fields().map(|field| self.get(field).clone()).collect()
    }

    pub fn id(&self) -> String {
        self.entity.format_id(&self.key())
    }

    /// The record as a sentence names it: `invoice 7`.
    pub fn title(&self) -> String {
        format!("{} {}", self.entity.name, spelling::excerpt(&self.id()))
    }

    /// The start of its label fields' values, joined.
    pub fn label(&self) -> Option<String> {
        let fields = self.entity.fields.iter().filter(|field| field.label && !self.get(field).is_null());
        let texts = fields.map(|field| spelling::excerpt(&field.kind.to_text(self.get(field))));
        texts.reduce(|first, next| format!("{first} {next}")).map(|label| label.trim().to_owned())
    }

    /// Tells records apart across entities.
    pub fn identity(&self) -> (&'static str, String) {
        (self.entity.name, self.id())
    }

    /// 0 where its entity has none.
    pub fn version(&self) -> i64 {
        self.entity.version().and_then(|field| self.get(field).as_int()).unwrap_or_default()
    }

    /// It tells the record from an earlier one with the same key.
    pub fn born_at(&self) -> Timestamp {
        match self.entity.created_at().map(|field| self.get(field)) {
            Some(Value::Timestamp(time)) => *time,
            _ => Timestamp::UNIX_EPOCH,
        }
    }

    /// Whether a write has made this out of `old`.
    pub fn is_newer_than(&self, old: &Record) -> bool {
        self.version() != old.version() || !self.differences(old).is_empty()
    }

    /// Sets a field that the runtime keeps, if the entity has it.
    pub fn keep(&mut self, field: Option<&Field>, value: Value) {
        field.into_iter().for_each(|field| self.set(field, value.clone()));
    }

    pub fn tenant(&self) -> Option<Uuid> {
        self.get(self.entity.tenant_field()?).as_uuid()
    }

    pub fn is_deleted(&self) -> bool {
        self.entity.deleted_at().is_some_and(|field| !self.get(field).is_null())
    }

    /// About how many bytes its values take.
    pub fn weight(&self) -> usize {
        self.cells.iter().flatten().map(Value::weight).sum()
    }

    /// Keeps little of each long value, but for keys, references and files.
    pub fn abridge(&mut self) {
        let entity = self.entity;
        let is_needed = |field: &Field| {
            let ties = |relation: &Relation| relation.here == field.index || relation.also[0].contains(&field.index);
            entity.key.contains(&field.index) || entity.relations.iter().any(ties) || matches!(field.kind, Kind::File)
        };
        for field in entity.fields.iter().filter(|field| !is_needed(field)) {
            if let Some(short) = self.get(field).abridged() {
                self.set(field, short);
                self.is_abridged = true;
            }
        }
    }

    pub fn abridged(mut self) -> Self {
        self.abridge();
        self
    }

    /// The data fields whose values differ between the two.
    pub fn differences(&self, other: &Record) -> Vec<&'static Field> {
        self.entity.data_fields().filter(|field| self.get(field) != other.get(field)).collect()
    }

    /// A copy with only the fields that `keep` accepts.
    pub fn only(&self, keep: impl Fn(&Field) -> bool) -> Record {
        let cells = self.entity.fields.iter().map(|field| self.cell(field).filter(|_| keep(field)).cloned());
        Record {
            entity: self.entity,
            cells: cells.collect(),
            is_abridged: self.is_abridged,
            filled: self.filled.clone(),
            spellings: Vec::new(),
        }
    }

    /// The record as callers see it, which is never with a secret.
    pub fn to_json(&self) -> Map<String, Json> {
        self.json_of(|_| true)
    }

    pub fn json_of(&self, wanted: impl Fn(&Field) -> bool) -> Map<String, Json> {
        let mut members = Map::with_capacity(self.cells.len() + 1);
        for (name, field) in self.entity.members(wanted) {
            members.extend(self.cell(field).map(|value| (name.to_owned(), field.kind.to_json(value))));
        }
        members
    }
}

impl Entity {
    fn members(&self, wanted: impl Fn(&Field) -> bool) -> impl Iterator<Item = (&'static str, &Field)> {
        let fields = self.fields.iter().filter(move |field| !field.is_secret() && wanted(field));
        fields.flat_map(|field| field.names().map(move |name| (name, field)))
    }

    /// The text of a list of records as [`Record::json_of`] gives them, written without building those.
    pub fn json_text<'a>(
        &self,
        records: impl ExactSizeIterator<Item = &'a Record>,
        wanted: impl Fn(&Field) -> bool,
    ) -> Result<String> {
        let members: Vec<_> =
            self.members(wanted).map(|(name, field)| (format!(",{}:", Json::from(name)), field)).collect();
        let mut text = Vec::with_capacity(records.len() * members.len() * 32);
        text.push(b'[');
        for record in records {
            text.extend_from_slice(if text.len() == 1 { b"{" } else { b",{" });
            let present = members.iter().filter_map(|(name, field)| Some((name, field, record.cell(field)?)));
            for (at, (name, field, value)) in present.enumerate() {
                text.extend_from_slice(&name.as_bytes()[usize::from(at == 0)..]);
                serde_json::to_writer(&mut text, &field.kind.shown(value))?;
            }
            text.push(b'}');
        }
        text.push(b']');
        Ok(String::from_utf8(text)?)
    }

    /// A key as callers write it. The parts of a composite key are percent-encoded and joined with commas.
    pub fn format_id(&self, key: &[Value]) -> String {
        let parts = self.key_fields().zip(key).map(|(field, value)| field.kind.to_text(value));
        match self.key.len() {
            1 => parts.collect(),
            _ => parts.map(|part| utf8_percent_encode(&part, RESERVED).to_string()).collect::<Vec<_>>().join(","),
        }
    }

    pub fn parse_id(&self, id: &str) -> Result<Key, String> {
        let parts: Option<Vec<String>> = match self.key.len() {
            0 => return Err(format!("{} records have no id. Find them with a filter.", self.name)),
            1 => Some(vec![id.to_owned()]),
            _ => id.split(',').map(|part| Some(percent_decode_str(part).decode_utf8().ok()?.into_owned())).collect(),
        };
        let Some(parts) = parts.filter(|parts| parts.len() == self.key.len()) else {
            let names: Vec<_> = self.key_fields().map(|field| field.name).collect();
            return Err(format!("Must be {}, each part percent-encoded.", names.join(",")));
        };
        self.key_fields().zip(parts).map(|(field, part)| field.given_kind().parse(&part.into())).collect()
    }
}
