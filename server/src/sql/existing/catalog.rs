//! What a database says of its own tables.

use serde::Deserialize;

use crate::{
    schema::{Constraint, Entity, Value},
    sql::{Dialect, quoted},
};

/// The name under which a SQLite file of others is attached.
pub const ATTACHED: &str = "existing";

pub struct Catalog {
    pub dialect: Dialect,
    pub database: String,
    /// The role that Onefold has, as SQL spells it.
    pub role: String,
    /// Whether the role may not make temporary tables, in which large changes gather their audit entries.
    pub lacks_temporary: bool,
    pub tables: Vec<CatalogTable>,
    /// The functions that its users have written, each with its name and its text.
    pub functions: Vec<(String, String)>,
    /// The tables that the database itself cannot describe, with the reason.
    pub broken: Vec<(String, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CatalogTable {
    pub schema: String,
    pub name: String,
    pub comment: Option<String>,
    /// Also a materialised view, or a table that lies elsewhere.
    pub is_view: bool,
    pub is_partitioned: bool,
    /// As the planner guesses.
    pub rows: f64,
    pub may_enter: bool,
    /// Those of `INSERT`, `UPDATE` and `DELETE` that the role lacks.
    pub lacks: Vec<String>,
    /// The sequences of its defaults that the role may not use, as SQL spells them.
    pub closed_sequences: Vec<String>,
    /// Its number, if other tables inherit from it.
    pub inherited_oid: Option<String>,
    #[serde(skip)]
    pub outline: (String, String),
    /// Whether row-level security may hide rows from the role.
    pub hides_rows: bool,
    pub columns: Vec<CatalogColumn>,
    pub indexes: Vec<CatalogIndex>,
    pub references: Vec<ForeignKey>,
    pub constraints: Vec<Constraint>,
    pub triggers: Vec<CatalogTrigger>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CatalogColumn {
    pub name: String,
    pub comment: Option<String>,
    /// As the table's definition spells it.
    pub declared: String,
    /// On PostgreSQL: the name of the type below any domain and array, if it is a built-in one or an enum.
    pub base: String,
    pub cast: Option<String>,
    pub modifier: i32,
    pub is_array: bool,
    pub values: Vec<String>,
    pub nullable: bool,
    pub default: Option<String>,
    pub is_generated: bool,
    /// Whether it counts up, and takes no other value.
    pub is_identity: bool,
    pub may_read: bool,
    pub is_closed_to_inserts: bool,
    /// Whether the operator has said that it holds a credential, or that it does not.
    pub is_hidden: Option<bool>,
    /// On SQLite: that of the column which it refers to.
    pub collation: Option<String>,
    #[serde(skip)]
    pub sample: Option<Value>,
    #[serde(skip)]
    pub classes: Classes,
}

/// What a column of SQLite has been found to hold.
#[derive(Clone, Copy, Default)]
pub struct Classes {
    pub null: bool,
    pub integer: bool,
    pub real: bool,
    /// A number with more places than the column's type has.
    pub finer: bool,
    pub text: bool,
    pub blob: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CatalogIndex {
    pub name: String,
    /// Empty unless it is a plain index on all rows.
    pub columns: Vec<String>,
    /// On SQLite: one for each column.
    pub collations: Vec<String>,
    pub is_unique: bool,
    pub is_primary: bool,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub schema: String,
    pub table: String,
    pub to: Vec<String>,
    /// As SQL spells them, such as `SET NULL`.
    pub on_delete: String,
    pub on_update: String,
    /// Whether every row is known to keep it.
    pub is_checked: bool,
}

/// Also a rule of PostgreSQL.
#[derive(Deserialize)]
pub struct CatalogTrigger {
    pub name: String,
    /// It has those of `INSERT`, `UPDATE` and `DELETE` on which it fires.
    pub events: String,
    pub body: String,
}

impl CatalogTable {
    /// Whether a trigger on PostgreSQL seems to give the column its value in a new row. If not, the database refuses the row.
    pub fn fills(&self, column: &CatalogColumn) -> bool {
        let name = regex::escape(&column.name);
        let sets =
            || regex::Regex::new(&format!(r#"(?i)(new\."?{name}"?\s*:?=|tsvector_update_trigger\w*\('{name}')"#));
        !column.nullable
            && self.triggers.iter().any(|trigger| {
                trigger.body.contains(" BEFORE INSERT ") && sets().is_ok_and(|sets| sets.is_match(&trigger.body))
            })
    }
}

impl Catalog {
    /// The schema of a declaration that names none.
    pub fn usual_schema(&self) -> &'static str {
        if self.dialect == Dialect::Sqlite { ATTACHED } else { "public" }
    }

    pub fn table(&self, schema: &str, name: &str) -> Option<&CatalogTable> {
        self.tables.iter().find(|table| table.schema == schema && table.name == name)
    }

    pub fn table_of(&self, entity: &Entity) -> Option<&CatalogTable> {
        let schema = entity.mapping.schema.unwrap_or(self.usual_schema());
        self.table(schema, entity.mapping.table).filter(|_| !entity.mapping.is_owned)
    }

    /// The table as a sentence names it.
    pub fn title(&self, table: &CatalogTable) -> String {
        if self.dialect == Dialect::Sqlite { table.name.clone() } else { format!("{}.{}", table.schema, table.name) }
    }

    /// The statement that gives the role a privilege.
    pub fn grant(&self, privileges: &str, table: &CatalogTable) -> String {
        let usage = format!("GRANT USAGE ON SCHEMA {} TO {}; ", quoted(&table.schema), self.role);
        format!("{}GRANT {privileges} ON {} TO {};", if table.may_enter { "" } else { &usage }, table.sql(), self.role)
    }
}

impl CatalogTable {
    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.name))
    }

    pub fn column(&self, name: &str) -> Option<&CatalogColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn may_read(&self) -> bool {
        self.may_enter && self.columns.iter().any(|column| column.may_read)
    }

    /// The sets of columns that no two rows share, with the primary key first.
    pub fn uniques(&self) -> Vec<&[String]> {
        let mut found: Vec<_> =
            self.indexes.iter().filter(|index| index.is_unique && !index.columns.is_empty()).collect();
        found.sort_by_key(|index| !index.is_primary);
        found.into_iter().map(|index| index.columns.as_slice()).collect()
    }
}
