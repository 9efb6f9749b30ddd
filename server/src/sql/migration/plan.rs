//! Plans the migration from the last snapshot to the declarations: its steps, and what they would lose.

use super::{
    Migration,
    convert::conversion,
    matching::{self, counterpart},
    script, shapes,
    snapshot::{Column, Schema, Table},
};
use crate::{schema::Result, sql::Dialect};

/// A step that loses data, with the name by which an author allows it.
#[derive(Debug)]
pub struct Loss {
    pub name: String,
    pub what: String,
}

#[derive(Debug)]
pub struct Plan {
    number: usize,
    old: Schema,
    new: Schema,
    /// Each step as a sentence.
    pub steps: Vec<String>,
    pub losses: Vec<Loss>,
    /// What cannot be planned at all, each with its cure.
    pub refusals: Vec<String>,
}

pub fn same_column<'a>(table: &'a Table, column: &Column) -> Option<&'a Column> {
    table.columns.iter().find(|other| other.audit_name == column.audit_name)
}

impl Plan {
    /// The migration that would follow `earlier`.
    pub fn new(earlier: &[Migration], new: Schema) -> Result<Self, String> {
        Ok(Self::between(Schema::after(earlier)?, new, earlier.len() + 1))
    }

    pub fn between(old: Schema, mut new: Schema, number: usize) -> Self {
        matching::trace(&old, &mut new, number);
        let mut plan = Self {
            number,
            old: old.clone(),
            new: new.clone(),
            steps: Vec::new(),
            losses: Vec::new(),
            refusals: Vec::new(),
        };
        let added: Vec<_> = new.tables.iter().filter(|table| counterpart(&old, table).is_none()).collect();
        for table in &new.tables {
            match counterpart(&old, table) {
                Some(before) => plan.compare(before, table),
                None => plan.steps.push(format!("add {}", table.name)),
            }
        }
        for table in old.tables.iter().filter(|table| counterpart(&new, table).is_none()) {
            let likeness =
                |other: &&&Table| other.columns.iter().filter(|column| table.column(&column.name).is_some()).count();
            let heir = added.iter().max_by_key(likeness).map(|heir| (heir.name.as_str(), "entity"));
            plan.remove(table.name.clone(), &table.name, "removes the entity with all its records", heir);
        }
        plan
    }

    fn remove(&mut self, name: String, former: &str, what: &str, heir: Option<(&str, &str)>) {
        let hint = heir.map(|(heir, attribute)| {
            format!(" (if it is now `{heir}`, declare that with `#[{attribute}(renamed_from = {former})]`)")
        });
        self.steps.push(format!("remove {name}"));
        self.losses.push(Loss { name, what: format!("{what}{}", hint.unwrap_or_default()) });
    }

    fn compare(&mut self, old: &Table, new: &Table) {
        let entity = &new.name;
        if old.name != new.name {
            self.steps.push(format!("rename {} to {entity}", old.name));
        }
        let key = |table: &Table| {
            table.key.iter().filter_map(|name| Some(table.column(name)?.audit_name.clone())).collect::<Vec<_>>()
        };
        if key(old) != key(new) || old.counts_up != new.counts_up {
            self.refusals.push(format!(
                "The key of {entity} cannot change. Declare a new entity, and copy the records in a data step."
            ));
        }
        let fields = |table: &'_ Table| {
            table.columns.iter().filter(|column| column.folds.is_none()).cloned().collect::<Vec<_>>()
        };
        let added: Vec<_> = fields(new).into_iter().filter(|column| same_column(old, column).is_none()).collect();
        for column in &fields(new) {
            match same_column(old, column) {
                Some(before) => self.compare_column(entity, before, column),
                None if column.name == "deleted_at" => self.steps.push(format!("turn on soft delete for {entity}")),
                None if column.name == "tenant_id" => self.refusals.push(format!(
                    "The records of {entity} have no tenant to go to. Declare a new entity, and copy them in a data step."
                )),
                None if !column.nullable && column.fill.is_none() => self.refusals.push(format!(
                    "{entity}.{} is new and required, so existing records need a value. Give it a `default` or a `backfill`, or make it an `Option`.",
                    column.name
                )),
                None => self.steps.push(format!("add {entity}.{}", column.name)),
            }
        }
        for column in fields(old).iter().filter(|column| same_column(new, column).is_none()) {
            let heir =
                added.iter().rev().max_by_key(|added| added.ty == column.ty).map(|heir| (heir.name.as_str(), "field"));
            let (what, heir) = match column.name.as_str() {
                "deleted_at" => ("turns soft delete off, and erases the records in the bin", None),
                _ => ("removes the field with its values", heir),
            };
            self.remove(format!("{entity}.{}", column.name), &column.name, what, heir);
        }
        for (verb, from, lacking) in [("remove", old, new), ("add", new, old)] {
            for index in
                from.indexes.iter().filter(|index| !lacking.indexes.iter().any(|other| other.name == index.name))
            {
                let sort = if index.unique { "unique key" } else { "index" };
                self.steps.push(format!("{verb} {sort} on {entity} ({})", index.columns.join(", ")));
            }
            for reference in from
                .references
                .iter()
                .filter(|reference| !lacking.references.iter().any(|other| other.name == reference.name))
            {
                self.steps.push(format!(
                    "{verb} reference from {entity} ({}) to {}",
                    reference.columns.join(", "),
                    reference.table
                ));
            }
        }
    }

    fn compare_column(&mut self, entity: &str, old: &Column, new: &Column) {
        let name = format!("{entity}.{}", new.name);
        if old.name != new.name {
            self.steps.push(format!("rename {entity}.{} to {}", old.name, new.name));
        }
        if old.ty != new.ty {
            self.steps.push(format!("change {name} from {} to {}", old.ty, new.ty));
        }
        if let Some((former, shape)) = new.reshaped(old) {
            self.steps.push(format!("change the struct of {name}"));
            let removed = shapes::removed_members(former, shape);
            let what = format!(
                "removes the member {} (to keep its values, rename it with `#[serde(rename)]` or in a data step)",
                removed.join(", ")
            );
            self.losses.extend((!removed.is_empty()).then(|| Loss { name: name.clone(), what }));
        }
        if old.nullable != new.nullable {
            self.steps.push(format!("make {name} {}", if new.nullable { "optional" } else { "required" }));
        }
        match conversion(Dialect::Sqlite, old, new) {
            Some(conversion) => self.losses.extend(conversion.loss.map(|what| Loss { name, what })),
            None => self.refusals.push(format!(
                "{name} cannot go from {} to {} by itself. Add a new field, fill it in a data step, and then remove the old one.",
                old.ty, new.ty
            )),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.refusals.is_empty()
    }

    /// The migration, named `name` or else after its first step.
    pub fn migration(&self, name: Option<&str>) -> Migration {
        let name = name
            .or((self.number == 1).then_some("initial"))
            .or(self.steps.first().map(String::as_str))
            .unwrap_or("data");
        let words: Vec<_> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(8).collect();
        let [sqlite, postgres] = [Dialect::Sqlite, Dialect::Postgres]
            .map(|dialect| script::write(dialect, &self.steps, &self.old, &self.new));
        let schema = serde_json::to_string_pretty(&self.new).unwrap_or_default() + "\n";
        Migration::new(&format!("{:04}_{}", self.number, words.join("_").to_lowercase()), [sqlite, postgres, schema])
    }
}
