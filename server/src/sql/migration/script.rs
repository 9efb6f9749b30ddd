//! Writes a planned migration as SQL for one database.

use super::{
    convert::conversion,
    ddl::{self, list, literal},
    matching::counterpart,
    plan::same_column,
    shapes,
    snapshot::{Column, Schema, Table},
    step::{CHECK, FIT, FOLD},
};
use crate::{
    schema::Value,
    sql::{Dialect, quoted},
};

pub const DATA_STEPS: &str =
    "-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.";

struct Script {
    dialect: Dialect,
    text: String,
}

pub fn write(dialect: Dialect, steps: &[String], old: &Schema, new: &Schema) -> String {
    let header: String = steps.iter().map(|step| format!("-- * {step}\n")).collect();
    let mut script = Script { dialect, text: header + "\n" };
    let pairs: Vec<(Option<&Table>, &Table)> =
        new.tables.iter().map(|table| (counterpart(old, table), table)).collect();
    let kept = || pairs.iter().filter_map(|(old, new)| Some(((*old)?, *new)));

    for table in &old.tables {
        let still = counterpart(new, table).map_or(&[][..], |table| &table.references);
        for reference in table
            .references
            .iter()
            .filter(|gone| dialect == Dialect::Postgres && !still.iter().any(|kept| kept.name == gone.name))
        {
            script.alter(table, format!("DROP CONSTRAINT {}", quoted(&reference.name)));
        }
    }
    for (old, new) in kept() {
        for index in old.indexes.iter().filter(|gone| !new.indexes.iter().any(|kept| kept.name == gone.name)) {
            script.run(format!("DROP INDEX {}", quoted(&index.name)));
        }
        script.rename(old, new);
    }
    let (mut rebuilt, mut halfway) = (Vec::new(), Vec::new());
    for (old, new) in &pairs {
        let Some(old) = old else {
            script.run(ddl::create_table(dialect, new, &new.name));
            continue;
        };
        let table = before_data_steps(dialect, old, new);
        rebuilt.extend(script.reshape(old, &table).then_some(&new.name));
        halfway.push((*old, table, new));
    }
    script.text += &format!("\n{DATA_STEPS}\n\n");
    for (old, table, new) in &halfway {
        rebuilt.extend(script.reshape(table, new).then_some(&new.name));
        script.number(old, new);
    }
    for table in old.tables.iter().filter(|table| counterpart(new, table).is_none()) {
        script.run(format!("DROP TABLE {}", quoted(&table.name)));
    }
    for (old, new) in &pairs {
        script.index(*old, new, rebuilt.contains(&&new.name));
    }
    for (old, new) in &pairs {
        script.refer(*old, new);
    }
    script.text.trim().replace("\n\n\n", "\n\n") + "\n"
}

/// A column whose values could stand in the way of its change stays as it is, so that a data step can mend them.
fn before_data_steps(dialect: Dialect, old: &Table, new: &Table) -> Table {
    let columns = new.columns.iter().map(|column| match same_column(old, column) {
        Some(before) if conversion(dialect, before, column).is_some_and(|change| !change.obstacles.is_empty()) => {
            Column { name: column.name.clone(), ..before.clone() }
        }
        _ => column.clone(),
    });
    Table { columns: columns.collect(), ..new.clone() }
}

impl Script {
    fn run(&mut self, statement: String) {
        self.text += &format!("{statement};\n");
    }

    fn alter(&mut self, table: &Table, change: String) {
        self.run(format!("ALTER TABLE {} {change}", quoted(&table.name)));
    }

    /// `shape` is the table as it is at that point, under its new names.
    fn check(&mut self, shape: &Table, wrong: &str, condition: &str) {
        self.text += &format!("{CHECK}These {} records {wrong}\n", shape.name);
        self.run(format!(
            "SELECT {} FROM {} WHERE {condition} ORDER BY {}",
            shape.id_as_text(self.dialect),
            quoted(&shape.name),
            list(&shape.key)
        ));
    }

    fn rename(&mut self, old: &Table, new: &Table) {
        if old.name != new.name {
            self.alter(old, format!("RENAME TO {}", quoted(&new.name)));
        }
        for (before, column) in new.columns.iter().filter_map(|column| Some((same_column(old, column)?, column))) {
            if before.name != column.name {
                self.alter(new, format!("RENAME COLUMN {} TO {}", quoted(&before.name), quoted(&column.name)));
            }
        }
    }

    /// Brings the columns up to date. Gives whether that took a new table, which has no indexes yet.
    fn reshape(&mut self, old: &Table, new: &Table) -> bool {
        let dialect = self.dialect;
        let as_it_is =
            |column: &Column| Column { ty: same_column(old, column).unwrap_or(column).ty.clone(), ..column.clone() };
        let shape = Table { columns: new.columns.iter().map(as_it_is).collect(), ..new.clone() };
        let removed: Vec<_> = old.columns.iter().filter(|column| same_column(new, column).is_none()).collect();
        if removed.iter().any(|column| column.name == "deleted_at") {
            self.run(format!("DELETE FROM {} WHERE \"deleted_at\" IS NOT NULL", quoted(&new.name)));
        }

        let (mut values, mut in_place) = (Vec::new(), Vec::new());
        let names = |table: &Table| {
            table.references.iter().map(|reference| reference.name.clone()).collect::<std::collections::BTreeSet<_>>()
        };
        let mut needs_new_table = !removed.is_empty() || names(old) != names(new);
        in_place.extend(removed.iter().map(|column| format!("DROP COLUMN {}", quoted(&column.name))));
        for column in &new.columns {
            let name = quoted(&column.name);
            let Some((before, conversion)) =
                same_column(old, column).and_then(|before| Some((before, conversion(dialect, before, column)?)))
            else {
                let fill = literal(dialect, column.fill.as_ref().unwrap_or(&Value::Null));
                let add = format!("ADD COLUMN {}", ddl::column(dialect, column));
                match column.fill {
                    Some(_) => {
                        in_place.extend([format!("{add} DEFAULT {fill}"), format!("ALTER COLUMN {name} DROP DEFAULT")])
                    }
                    None => in_place.push(add),
                }
                needs_new_table |= column.fill.is_some();
                values.push(fill);
                continue;
            };
            for (condition, wrong) in &conversion.obstacles {
                self.check(&shape, &format!("stand in the way of changing {}: they {wrong}", column.name), condition);
            }
            let changes = in_place.len();
            if conversion.value != name || ddl::column_type(dialect, before) != ddl::column_type(dialect, column) {
                in_place.push(format!(
                    "ALTER COLUMN {name} TYPE {} USING {}",
                    ddl::column_type(dialect, column),
                    conversion.value
                ));
            }
            if before.nullable != column.nullable {
                in_place.push(format!("ALTER COLUMN {name} {} NOT NULL", if column.nullable { "DROP" } else { "SET" }));
            }
            needs_new_table |= in_place.len() > changes;
            values.push(conversion.value);
        }
        if dialect == Dialect::Postgres || !needs_new_table {
            in_place.into_iter().for_each(|change| self.alter(new, change));
            return false;
        }

        // SQLite cannot alter a column. This is the order that its manual gives; foreign keys are off meanwhile.
        let (name, successor) = (&new.name, format!("{}__new", new.name));
        let columns: Vec<_> = new.columns.iter().map(|column| column.name.clone()).collect();
        self.run(ddl::create_table(dialect, new, &successor));
        if new.counts_up {
            self.run(format!("INSERT INTO sqlite_sequence (name, seq) SELECT '{successor}', seq FROM sqlite_sequence WHERE name = '{name}'"));
        }
        self.run(format!(
            "INSERT INTO {} ({})\nSELECT {} FROM {}",
            quoted(&successor),
            list(&columns),
            values.join(", "),
            quoted(name)
        ));
        self.run(format!("DROP TABLE {}", quoted(name)));
        self.run(format!("ALTER TABLE {} RENAME TO {}", quoted(&successor), quoted(name)));
        true
    }

    /// Numbers the records that there are, in the order in which they were made.
    fn number(&mut self, old: &Table, new: &Table) {
        let (table, key) = (quoted(&new.name), list(&new.key));
        for column in new.columns.iter().filter(|column| same_column(old, column).is_none_or(|before| before.nullable))
        {
            let Some(series) = &column.series else { continue };
            let within = if series.is_empty() { String::new() } else { format!("PARTITION BY {} ", list(series)) };
            let same: Vec<_> = new.key.iter().map(|part| format!("{table}.{0} = places.{0}", quoted(part))).collect();
            let name = quoted(&column.name);
            let place = format!("row_number() OVER ({within}ORDER BY {name} <> 0, \"created_at\", {key})");
            let places = format!("SELECT {key}, max({name}) OVER ({within}) + {place} AS _number FROM {table}");
            let these = format!("{} AND {table}.{name} = 0", same.join(" AND "));
            self.run(format!(
                "UPDATE {table} SET {name} = places._number FROM (\n    {places}\n) AS places WHERE {these}"
            ));
        }
    }

    fn index(&mut self, old: Option<&Table>, new: &Table, rebuilt: bool) {
        // New values in an enum or a required column need folding, and can clash under a key that was there before.
        let refilled = |name: &String| {
            let column = new.column(name).and_then(|column| new.column(column.folds.as_ref().unwrap_or(name)));
            column.zip(old).is_some_and(|(column, old)| {
                same_column(old, column)
                    .is_some_and(|before| before.ty != column.ty || before.nullable != column.nullable)
            })
        };
        for (column, old) in new.columns.iter().filter_map(|column| Some((column, same_column(old?, column)))) {
            if let Some(source) = column.folds.as_ref().filter(|source| old.is_none() || refilled(source)) {
                self.text += &format!("{FOLD}{}.{source}\n", new.name);
            } else if let Some((former, shape)) =
                old.and_then(|old| column.reshaped(old)).filter(|(_, shape)| **shape != true)
            {
                let removed = Some(shapes::removed_members(former, shape).join(", ")).filter(|names| !names.is_empty());
                self.text += &format!(
                    "{FIT}{}.{}{}\n",
                    new.name,
                    column.name,
                    removed.map(|names| format!(" without {names}")).unwrap_or_default()
                );
            }
        }
        for index in &new.indexes {
            let existed = old.is_some_and(|old| old.indexes.iter().any(|other| other.name == index.name));
            if index.unique && old.is_some() && (!existed || (rebuilt && index.columns.iter().any(refilled))) {
                let (columns, live) =
                    (list(&index.columns), if index.live_only { "\"deleted_at\" IS NULL" } else { "TRUE" });
                let repeated = format!(
                    "SELECT {columns} FROM {} WHERE {live} GROUP BY {columns} HAVING count(*) > 1",
                    quoted(&new.name)
                );
                let fields = index.columns.join(", ").replace("_fold_", "");
                self.check(
                    new,
                    &format!("share their {fields}, which must be unique"),
                    &format!("{live} AND ({columns}) IN ({repeated})"),
                );
            }
            if rebuilt || !existed {
                self.run(ddl::create_index(new, index));
            }
        }
    }

    fn refer(&mut self, old: Option<&Table>, new: &Table) {
        for reference in new
            .references
            .iter()
            .filter(|reference| old.is_none_or(|old| !old.references.iter().any(|other| other.name == reference.name)))
        {
            if let Some((field, _)) = reference.columns.last().zip(old) {
                let pairs = reference.to.iter().zip(&reference.columns);
                let pairs: Vec<_> = pairs
                    .map(|(to, from)| format!("target.{} = {}.{}", quoted(to), quoted(&new.name), quoted(from)))
                    .collect();
                let found =
                    format!("SELECT 1 FROM {} AS target WHERE {}", quoted(&reference.table), pairs.join(" AND "));
                let wrong =
                    format!("have a {field} that is the id of no {}", reference.table.trim_start_matches("onefold_"));
                self.check(new, &wrong, &format!("{} IS NOT NULL AND NOT EXISTS ({found})", quoted(field)));
            }
            if self.dialect == Dialect::Postgres {
                self.alter(new, format!("ADD {}", ddl::reference(reference)));
            }
        }
    }
}
