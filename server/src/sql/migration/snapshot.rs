//! A snapshot of the application's tables: what `schema.json` holds, and what the planner compares.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Migration, convert, shapes};
use crate::{
    schema::{Entity, Field, Kind, Registry, Result, Source, Value, hex},
    sql::{Dialect, quoted},
};

/// The version of this file format.
const FORMAT: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    format: u32,
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    /// The name that it was created under, with its migration's number after the first: the audit goes by it, so
    /// that history follows a rename and does not pass to a later table of the same name.
    #[serde(rename = "lineage")]
    pub audit_name: String,
    pub key: Vec<String>,
    /// Whether the database counts the key up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_up: bool,
    pub columns: Vec<Column>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<Index>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
    #[serde(skip)]
    pub renamed_from: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "lineage")]
    pub audit_name: String,
    #[serde(flatten)]
    pub ty: Type,
    #[serde(default, skip_serializing_if = "is_default")]
    pub nullable: bool,
    /// For JSON: the [structure](super::shapes) that it must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<serde_json::Value>,
    /// The column whose text this one holds in lower case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folds: Option<String>,
    #[serde(skip)]
    pub renamed_from: Option<String>,
    #[serde(skip)]
    pub renamed_values: &'static [(&'static str, &'static str)],
    /// The value for rows that have none.
    #[serde(skip)]
    pub fill: Option<Value>,
    /// For a number of a series: the columns that tell the series apart.
    #[serde(skip)]
    pub series: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Type {
    #[serde(rename = "type")]
    pub name: String,
    /// For a list: the type of its items, which `scale` and `values` then describe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scale: u8,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unique: bool,
    /// Whether it leaves out the records in the bin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub live_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub columns: Vec<String>,
    pub table: String,
    pub to: Vec<String>,
}

impl Type {
    fn of(kind: &Kind) -> Self {
        let inner = if let Kind::List(item) = kind { item } else { kind };
        Self {
            name: kind.name().into(),
            item: matches!(kind, Kind::List(_)).then(|| inner.name().into()),
            scale: inner.scale().unwrap_or_default(),
            values: if let Kind::Enum(values) = inner {
                values.iter().map(|value| (*value).into()).collect()
            } else {
                Vec::new()
            },
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.item.is_some() { "list of " } else { "" })?;
        match self.item.as_ref().unwrap_or(&self.name).as_str() {
            "decimal" => write!(f, "decimal({})", self.scale),
            "enum" => write!(f, "enum({})", self.values.join(", ")),
            name => f.write_str(name),
        }
    }
}

impl Column {
    /// The shape that the values of `old` must be made to fit, with the one that they had, where it has changed.
    pub fn reshaped<'a>(&'a self, old: &'a Column) -> Option<(&'a serde_json::Value, &'a serde_json::Value)> {
        let former = old.shape.as_ref().or((old.ty != self.ty).then_some(&serde_json::Value::Bool(true)));
        former.zip(self.shape.as_ref()).filter(|(former, shape)| former != shape)
    }

    fn of(entity: &Entity, field: &Field) -> impl Iterator<Item = Column> + use<> {
        let fill = field.backfill.or(field.default).and_then(|make| field.kind.parse(&make()).ok());
        let is_numbered = field.source == Source::Series;
        let series = entity.tenant.iter().chain(field.series).map(|at| entity.fields[*at].name.to_owned());
        let column = Column {
            name: field.name.into(),
            series: is_numbered.then(|| series.collect()),
            audit_name: String::new(),
            ty: Type::of(&field.kind),
            nullable: field.nullable,
            shape: shapes::of(&field.kind),
            folds: None,
            renamed_from: field.renamed_from.map(Into::into),
            renamed_values: field.renamed_values,
            fill: fill.filter(|value| !value.is_null()).or(is_numbered.then_some(Value::Int(0))),
        };
        let folded = field.fold_column().map(|name| Column {
            name,
            nullable: true,
            folds: Some(field.name.into()),
            renamed_from: field.renamed_from.map(|former| format!("_fold_{former}")),
            fill: None,
            ..column.clone()
        });
        [column].into_iter().chain(folded)
    }
}

impl Table {
    fn of(entity: &Entity, entities: &[Entity]) -> Self {
        let name = |index: &usize| entity.fields[*index].name.to_owned();
        let key: Vec<String> = entity.key.iter().map(name).collect();
        let tenant: Vec<String> = entity.tenant.iter().map(name).collect();
        let mut indexes: Vec<Index> = Vec::new();
        let mut add = |parts: [&[String]; 3], unique, live_only| {
            let mut columns: Vec<String> = Vec::new();
            for column in parts.concat() {
                columns.extend((!columns.contains(&column)).then_some(column));
            }
            let index = Index { name: String::new(), columns, unique, live_only };
            if index.columns != key && !indexes.contains(&index) {
                indexes.push(index);
            }
        };
        // It serves a tenant's pages, and is what references from within the tenant point at.
        add([&tenant, &key, &[]], true, false);
        for set in &entity.uniques {
            let compared = set.iter().map(|index| entity.fields[*index].fold_column().unwrap_or_else(|| name(index)));
            add([&tenant, &compared.collect::<Vec<_>>(), &[]], true, entity.soft_delete);
        }
        // Ties are broken by the key, so with it at the end an index gives a page's whole order.
        for set in &entity.indexes {
            add([&tenant, &set.iter().map(name).collect::<Vec<_>>(), &key], false, false);
        }

        let mut references = Vec::new();
        for field in &entity.fields {
            let target = field
                .reference
                .as_ref()
                .and_then(|reference| entities.iter().find(|other| other.name == reference.target));
            let Some(target) = target else { continue };
            // A foreign key would put triggers on a table of others, and get in the way of their deletes.
            if !target.mapping.is_owned {
                add([&[field.name.to_owned()], &key, &[]], false, false);
                continue;
            }
            let within = if target.tenanted { tenant.as_slice() } else { &[] };
            let (own, far) =
                ([field.name.to_owned()], target.key_fields().map(|field| field.name.to_owned()).collect::<Vec<_>>());
            references.push(Reference {
                name: String::new(),
                columns: [within, &own].concat(),
                table: target.mapping.table.into(),
                to: [within, &far].concat(),
            });
            if entity.tenant != Some(field.index) {
                add([&own, &key, &[]], false, false);
            }
        }
        Table {
            name: entity.mapping.table.into(),
            audit_name: String::new(),
            counts_up: entity.generated_key().is_some_and(|key| key.kind.is_integer()),
            columns: entity.fields.iter().flat_map(|field| Column::of(entity, field)).collect(),
            key,
            indexes,
            references,
            renamed_from: entity.renamed_from,
        }
    }

    /// SQL for a record's id as callers write it.
    pub fn id_as_text(&self, dialect: Dialect) -> String {
        let parts = self.key.iter().filter_map(|name| self.column(name)).map(|column| {
            let name = quoted(&column.name);
            convert::as_text(dialect, &column.ty, &name).unwrap_or_else(|| format!("CAST({name} AS text)"))
        });
        parts.collect::<Vec<_>>().join(" || ',' || ")
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// A name that stays through renames, and changes with anything else about the columns. No entity's name has
    /// two underscores in a row, so it cannot clash with a table's.
    pub fn constraint_name(&self, columns: &[String], sort: &str) -> String {
        let columns: Vec<_> = columns.iter().filter_map(|name| self.column(name)).collect();
        let stem =
            |audit_name: &str| audit_name.split('~').next().unwrap_or_default().trim_start_matches('_').to_owned();
        let words: Vec<_> = columns.iter().map(|column| stem(&column.audit_name)).collect();
        let mut readable = format!("{}__{}", stem(&self.audit_name), words.join("_"));
        readable.truncate(54);
        let described: Vec<_> = columns
            .iter()
            .map(|column| format!("{} {} {}", column.audit_name, column.ty.name, column.ty.scale))
            .collect();
        let hash = Sha256::digest(format!("{} {sort} {}", self.audit_name, described.join(",")));
        format!("{readable}_{}", hex(&hash[..4]))
    }
}

impl Schema {
    pub fn empty() -> Self {
        Self { format: FORMAT, tables: Vec::new() }
    }

    /// The tables that the declarations call for, as yet without audit names or constraint names.
    pub fn declared(entities: &[Entity]) -> Self {
        let mut tables: Vec<_> = entities
            .iter()
            .filter(|entity| !entity.builtin && entity.mapping.is_owned)
            .map(|entity| Table::of(entity, entities))
            .collect();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Self { format: FORMAT, tables }
    }

    /// The schema after the last of `migrations`.
    pub fn after(migrations: &[Migration]) -> Result<Self, String> {
        let Some(Migration { name, schema, .. }) = migrations.last() else { return Ok(Self::empty()) };
        match serde_json::from_str::<Self>(schema) {
            Ok(schema) if schema.format <= FORMAT => Ok(schema),
            Ok(_) => Err(format!("migration `{name}` was written by a newer Onefold; upgrade the dependency")),
            Err(error) => Err(format!(
                "the schema.json of migration `{name}` cannot be read ({error}); restore it from version control"
            )),
        }
    }

    pub fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == name)
    }

    /// Tells the registry under which names the audit knows its entities and fields.
    pub fn lend_audit_names(&self, registry: &mut Registry) {
        for entity in registry.entities.iter_mut().filter(|entity| entity.mapping.is_owned) {
            let Some(table) = self.table(entity.mapping.table) else { continue };
            entity.audit_name = table.audit_name.clone().leak();
            for field in &mut entity.fields {
                table
                    .column(field.name)
                    .into_iter()
                    .for_each(|column| field.audit_name = column.audit_name.clone().leak());
            }
        }
    }
}
