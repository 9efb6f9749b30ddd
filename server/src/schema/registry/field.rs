//! The descriptor of one field.

use serde_json::{Map, Value as Json};

use super::{
    mapping::{Codec, StoredColumn},
    rule::Rule,
};
use crate::schema::{Constraints, FieldErrors, File, Kind, Limits, Shape, Value, limits, words::Language};

/// What happens to a record when the record that it refers to is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDelete {
    Restrict,
    Cascade,
    SetNull,
    /// Whatever the database's own foreign key does.
    Database,
}

/// Gives a value in its wire form.
pub trait MakeValue: Fn() -> Json + Send + Sync {}

impl<F: Fn() -> Json + Send + Sync> MakeValue for F {}

impl std::fmt::Debug for dyn MakeValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a function")
    }
}

/// A field's link to the key of another entity.
#[derive(Clone, Debug)]
pub struct Reference {
    pub target: &'static str,
    pub relation: &'static str,
    pub inverse: Option<&'static str>,
    pub on_delete: OnDelete,
}

/// A link by several fields, or to fields that are not the key.
#[derive(Clone, Debug)]
pub struct WideReference {
    pub fields: Vec<usize>,
    /// The target's fields, unless they are its key.
    pub keys: Vec<&'static str>,
    pub reference: Reference,
}

/// A move of a state machine.
#[derive(Clone, Debug)]
pub struct Transition {
    pub name: &'static str,
    pub from: Vec<&'static str>,
    pub to: &'static str,
    pub access: Rule,
    pub undo: Rule,
    /// The operation that alone makes it.
    pub operation: Option<&'static str>,
}

/// Where the value of a field comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Callers give it.
    Given,
    CallerId,
    CallerEmail,
    /// It is the next number of a series.
    Series,
    /// The database works it out, or callers cannot spell it.
    Database,
    /// The runtime keeps it: the version and the timestamps.
    Runtime,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: &'static str,
    pub description: &'static str,
    pub kind: Kind,
    pub column: StoredColumn,
    pub nullable: bool,
    pub limits: Limits,
    pub default: Option<&'static dyn MakeValue>,
    /// Whether a create that does not give it leaves it to the database.
    pub is_left_to_database: bool,
    /// Whether the default is worked out anew each time, and so cannot stand in a schema.
    pub default_varies: bool,
    pub source: Source,
    /// For a number: the positions of the fields that tell its series apart, beside the tenant.
    pub series: &'static [usize],
    pub immutable: bool,
    pub label: bool,
    pub search: bool,
    /// By which a search stems its words.
    pub language: Option<Language>,
    pub ignore_case: bool,
    /// Whether it is kept from agents.
    pub withheld: bool,
    /// Whether outsiders write it.
    pub untrusted: bool,
    pub read: Option<Rule>,
    pub write: Option<Rule>,
    pub reference: Option<Reference>,
    pub transitions: Vec<Transition>,
    pub renamed_from: Option<&'static str>,
    /// For an enum: each former value, with the present one.
    pub renamed_values: &'static [(&'static str, &'static str)],
    /// A former name that callers may still use.
    pub alias: Option<&'static str>,
    /// The value for the rows that exist when the field becomes required.
    pub backfill: Option<&'static dyn MakeValue>,

    /// For a field that is not stored: its expression, in the callers' language.
    pub computed: Option<String>,

    // The rest is worked out from the above.
    /// The position among its entity's fields.
    pub index: usize,
    /// The name under which the audit records it, which outlives renames.
    pub audit_name: &'static str,
    pub indexed: bool,
    pub constraints: Constraints,
    pub shape: Option<Shape>,
}

impl Field {
    /// The keyword that marks a withheld field in a schema.
    pub const WITHHELD: &str = "x-withheld";

    pub fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            description: "",
            column: StoredColumn { name, codec: Codec::of(&kind), existing: None },
            kind,
            nullable: false,
            limits: Limits::default(),
            default: None,
            is_left_to_database: false,
            default_varies: false,
            source: Source::Given,
            series: &[],
            immutable: false,
            label: false,
            search: false,
            language: None,
            ignore_case: false,
            withheld: false,
            untrusted: false,
            read: None,
            write: None,
            reference: None,
            transitions: Vec::new(),
            renamed_from: None,
            renamed_values: &[],
            alias: None,
            backfill: None,
            computed: None,
            index: 0,
            audit_name: name,
            indexed: false,
            constraints: Constraints::default(),
            shape: None,
        }
    }

    /// The default, where it is the same every time.
    pub fn fixed_default(&self) -> Option<Json> {
        self.default.filter(|_| !self.default_varies && !self.is_secret()).map(|make| make())
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.kind, Kind::Secret)
    }

    /// Its name, and its alias if it has one.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.alias)
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.alias == Some(name)
    }

    /// The column beside this one that holds its text in lower case, since neither database folds case the same
    /// way beyond ASCII.
    pub fn fold_column(&self) -> Option<String> {
        self.ignore_case.then(|| format!("_fold_{}", self.column.name))
    }

    /// Parses and checks a value that is to be written.
    pub(crate) fn admit(&self, given: Json, faults: &mut FieldErrors) -> Option<Value> {
        let is_null = given.is_null();
        let conformed = match &self.shape {
            Some(shape) if !is_null => shape.conform(given, self.name, faults),
            _ => given,
        };
        let outcome = self.given_kind().take(conformed).and_then(|value| {
            self.constraints.check(&self.kind, &value)?;
            self.column.existing.map_or(Ok(()), |column| column.check(&self.kind, &value))?;
            match &value {
                Value::Null if is_null && !self.nullable => Err("Is required, and cannot be null.".into()),
                Value::Text(text)
                    if self.indexed && self.column.existing.is_none() && text.len() > limits::INDEXED_TEXT_BYTES =>
                {
                    Err(format!("Is indexed, so must be at most {} bytes long.", limits::INDEXED_TEXT_BYTES))
                }
                _ => Ok(value),
            }
        });
        faults.keep(self.name, outcome)
    }

    /// The JSON Schema of a value as it is written, or as it is read: a stored value may be older than a constraint.
    pub fn schema(&self, constrained: bool) -> Map<String, Json> {
        let is_handle = constrained && matches!(self.kind, Kind::File);
        let mut schema = if is_handle { File::handle_schema() } else { self.kind.schema() };
        if constrained {
            self.limits.annotate(&mut schema);
        }
        if self.nullable {
            if let Some(kind @ Json::String(_)) = schema.get_mut("type") {
                *kind = vec![kind.take(), "null".into()].into();
            }
            if let Some(Json::Array(values)) = schema.get_mut("enum") {
                values.push(Json::Null);
            }
        }
        let marks = [(Self::WITHHELD, self.withheld), ("x-untrusted", self.untrusted)];
        schema.extend(marks.into_iter().filter(|(_, is_set)| *is_set).map(|(mark, _)| (mark.into(), true.into())));
        if !self.description.is_empty() {
            schema.insert("description".into(), self.description.into());
        }
        schema
    }
}
