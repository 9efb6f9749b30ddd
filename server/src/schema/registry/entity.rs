//! The descriptor of one entity.

use serde_json::{Map, Value as Json, json};

use super::{
    approval::ApprovalRule,
    field::{Field, OnDelete, Reference, Source, Transition, WideReference},
    mapping::Mapping,
    operation::Callback,
    record::Record,
    rule::Rules,
};
use crate::schema::{Kind, Result, WordIndex};

/// The surfaces on which an entity or an operation appears, from most to fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    Everywhere,
    RestOnly,
    /// Only handlers reach it.
    Internal,
}

/// One direction of a reference.
#[derive(Clone, Debug)]
pub struct Relation {
    /// `None` for the inverse of a reference that names none: callers cannot follow it, but deletes do.
    pub name: Option<&'static str>,
    /// The position in the registry of the entity at the far end.
    pub target: usize,
    pub here: usize,
    pub there: usize,
    pub also: [&'static [usize]; 2],
    pub many: bool,
    /// Set where the far end holds the reference: what deleting a record here does to it.
    pub on_delete: Option<OnDelete>,
}

#[derive(Clone, Debug)]
pub struct Entity {
    /// Whether a write of it may start a run.
    pub is_watched: bool,
    pub name: &'static str,
    pub mapping: Mapping,
    pub description: &'static str,
    /// The declared fields, then `tenant_id`, `version`, `created_at`, `updated_at` and `deleted_at`.
    pub fields: Vec<Field>,
    /// The fields that are worked out where they are asked for. No record holds them.
    pub computed: Vec<Field>,
    pub key: Vec<usize>,
    pub uniques: Vec<Vec<usize>>,
    pub indexes: Vec<Vec<usize>>,
    pub references: Vec<WideReference>,
    pub soft_delete: bool,
    /// Whether each record belongs to a tenant.
    pub tenanted: bool,
    pub exposure: Exposure,
    pub rules: Rules,
    pub hooks: Option<Callback>,
    pub check: Option<fn(Record) -> Result<()>>,
    pub renamed_from: Option<&'static str>,
    /// For a table of others: the Rust path of its struct.
    pub declared_as: &'static str,
    /// Its own, and those of its fields and transitions.
    pub approvals: Vec<ApprovalRule>,
    /// The paths to the records whose labels its search looks in too.
    pub searches_labels_of: &'static [&'static str],
    /// The fields that the console's tables show at first, and the keys that they are sorted by.
    pub columns: &'static [&'static str],
    pub sort: &'static [&'static str],

    // The rest is worked out from the above.
    pub module: &'static str,
    pub builtin: bool,
    /// The name under which the audit records it, which outlives renames.
    pub audit_name: &'static str,
    /// The position of the field that names a record's tenant.
    pub tenant: Option<usize>,
    pub relations: Vec<Relation>,
    pub words: Option<WordIndex>,
}

impl Entity {
    pub fn new(name: &'static str, rules: Rules) -> Self {
        Self {
            is_watched: false,
            name,
            mapping: Mapping::owned(name),
            description: "",
            fields: Vec::new(),
            computed: Vec::new(),
            key: Vec::new(),
            uniques: Vec::new(),
            indexes: Vec::new(),
            references: Vec::new(),
            soft_delete: false,
            tenanted: false,
            exposure: Exposure::Everywhere,
            rules,
            hooks: None,
            check: None,
            renamed_from: None,
            declared_as: "",
            approvals: Vec::new(),
            searches_labels_of: &[],
            columns: &[],
            sort: &[],
            module: "",
            builtin: false,
            audit_name: name,
            tenant: None,
            relations: Vec::new(),
            words: None,
        }
    }

    /// Adds the fields that the runtime keeps.
    pub fn completed(mut self) -> Self {
        if self.tenanted {
            let on_delete = if self.builtin { OnDelete::Cascade } else { OnDelete::Restrict };
            self.tenant = Some(self.fields.len());
            self.fields.push(Field {
                description: "The tenant that it belongs to.",
                immutable: true,
                reference: Some(Reference { target: "tenant", relation: "tenant", inverse: None, on_delete }),
                ..Field::new("tenant_id", Kind::Uuid)
            });
        } else if self.builtin && self.name == "tenant" {
            self.tenant = self.key.first().copied();
        }
        let mut add = |name, kind, nullable| {
            self.fields.push(Field { source: Source::Runtime, nullable, ..Field::new(name, kind) });
            Some(self.fields.len() - 1)
        };
        if !self.key.is_empty() {
            self.mapping.version = add("version", Kind::I64, false);
        }
        if self.mapping.is_owned {
            self.mapping.created_at = add("created_at", Kind::Timestamp, false);
            self.mapping.updated_at = add("updated_at", Kind::Timestamp, false);
            if self.soft_delete {
                self.mapping.deleted_at = add("deleted_at", Kind::Timestamp, true);
            }
        }
        for (index, field) in self.fields.iter_mut().enumerate() {
            field.index = index;
            field.indexed = self.uniques.iter().chain(&self.indexes).chain([&self.key]).any(|set| set.contains(&index));
        }
        self
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn computed_field(&self, name: &str) -> Option<&Field> {
        self.computed.iter().find(|field| field.name == name)
    }

    pub fn relation(&self, name: &str) -> Option<&Relation> {
        self.relations.iter().find(|relation| relation.name == Some(name))
    }

    pub fn has_secrets(&self) -> bool {
        self.fields.iter().any(Field::is_secret)
    }

    pub fn has_untrusted(&self) -> bool {
        self.fields.iter().any(|field| field.untrusted)
    }

    pub fn key_fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.key.iter().map(|index| &self.fields[*index])
    }

    /// The key field, where the server or the database makes its values.
    pub fn generated_key(&self) -> Option<&Field> {
        let only = self.key_fields().next().filter(|_| self.key.len() == 1)?;
        let counts_up = self.mapping.is_owned && only.kind.is_integer();
        let made = counts_up || matches!(only.kind, Kind::Uuid) || (only.is_left_to_database && only.default.is_none());
        (made && only.reference.is_none() && only.source == Source::Given).then_some(only)
    }

    /// Whether a create must give this field.
    pub fn requires(&self, field: &Field) -> bool {
        let filled_in = field.default.is_some()
            || field.is_left_to_database
            || self.tenant == Some(field.index)
            || self.generated_key().is_some_and(|key| key.index == field.index);
        field.source == Source::Given && !field.nullable && !filled_in
    }

    /// Whether an update may change this field, rules permitting.
    pub fn can_update(&self, field: &Field) -> bool {
        field.source == Source::Given && !field.immutable && !self.key.contains(&field.index)
    }

    /// The fields that hold a record's data, as opposed to its version and timestamps.
    pub fn data_fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.fields.iter().filter(|field| field.source != Source::Runtime)
    }

    pub fn version(&self) -> Option<&Field> {
        self.fields.get(self.mapping.version?)
    }

    pub fn created_at(&self) -> Option<&Field> {
        self.fields.get(self.mapping.created_at?)
    }

    pub fn updated_at(&self) -> Option<&Field> {
        self.fields.get(self.mapping.updated_at?)
    }

    pub fn deleted_at(&self) -> Option<&Field> {
        self.fields.get(self.mapping.deleted_at?)
    }

    pub fn tenant_field(&self) -> Option<&Field> {
        self.tenant.map(|index| &self.fields[index])
    }

    pub fn transitions(&self) -> impl Iterator<Item = (&Field, &Transition)> {
        self.fields.iter().flat_map(|field| field.transitions.iter().map(move |transition| (field, transition)))
    }

    /// The JSON Schema of a record with these fields. None is required: rules and `fields` may leave any out.
    pub fn record_schema<'a>(&self, fields: impl Iterator<Item = &'a Field>) -> Map<String, Json> {
        let mut properties = Map::new();
        for field in fields.filter(|field| !field.is_secret()) {
            properties.insert(field.name.into(), field.schema(false).into());
            if let Some(alias) = field.alias {
                let mut schema = field.schema(false);
                schema.insert("deprecated".into(), true.into());
                properties.insert(alias.into(), schema.into());
            }
        }
        let members =
            [("type", json!("object")), ("description", json!(self.description)), ("properties", json!(properties))];
        members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}
