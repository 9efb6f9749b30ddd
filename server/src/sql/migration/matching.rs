//! Works out which declared table or column is which of the last snapshot's.

use super::snapshot::{Schema, Table};

/// What the earlier thing was called, if there was one. A `renamed_from` that has been carried out is ignored, so it
/// may stay in the code. A name that another thing is taking over by a rename is no longer its former owner's.
fn former_name<'a>(
    name: &'a str,
    renamed_from: Option<&'a str>,
    existed: impl Fn(&str) -> bool,
    handed_on: &[&str],
) -> Option<&'a str> {
    match renamed_from {
        Some(former) if !existed(name) && existed(former) => Some(former),
        _ => Some(name).filter(|name| existed(name) && !handed_on.contains(name)),
    }
}

fn handed_on<'a>(
    all: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    existed: impl Fn(&str) -> bool,
) -> Vec<&'a str> {
    all.filter_map(|(name, renamed_from)| renamed_from.filter(|former| !existed(name) && existed(former))).collect()
}

/// Gives each table and column of `new` its audit name, and names the constraints.
pub fn trace(old: &Schema, new: &mut Schema, number: usize) {
    let fresh = |name: &str| if number == 1 { name.to_owned() } else { format!("{name}~{number}") };
    let declared = new.clone();
    let existed = |name: &str| old.table(name).is_some();
    let taken = handed_on(declared.tables.iter().map(|table| (table.name.as_str(), table.renamed_from)), existed);
    for (table, declared) in new.tables.iter_mut().zip(&declared.tables) {
        let before =
            former_name(&declared.name, declared.renamed_from, existed, &taken).and_then(|name| old.table(name));
        table.audit_name = before.map_or_else(|| fresh(&table.name), |before| before.audit_name.clone());

        let existed = |name: &str| before.is_some_and(|before| before.column(name).is_some());
        let taken = handed_on(
            declared.columns.iter().map(|column| (column.name.as_str(), column.renamed_from.as_deref())),
            existed,
        );
        for (column, declared) in table.columns.iter_mut().zip(&declared.columns) {
            let former = former_name(&declared.name, declared.renamed_from.as_deref(), existed, &taken);
            column.audit_name = match before {
                None => column.name.clone(),
                Some(before) => former
                    .and_then(|name| before.column(name))
                    .map_or_else(|| fresh(&column.name), |c| c.audit_name.clone()),
            };
        }
    }
    let traced = new.clone();
    for (table, named) in new.tables.iter_mut().zip(&traced.tables) {
        for index in &mut table.indexes {
            index.name = named.constraint_name(&index.columns, &format!("index {} {}", index.unique, index.live_only));
        }
        for reference in &mut table.references {
            let target = traced
                .table(&reference.table)
                .map_or_else(|| reference.table.clone(), |target| target.constraint_name(&reference.to, "target"));
            reference.name = named.constraint_name(&reference.columns, &format!("reference {target}"));
        }
    }
}

/// The table of `schema` that has the same audit name.
pub fn counterpart<'a>(schema: &'a Schema, table: &Table) -> Option<&'a Table> {
    schema.tables.iter().find(|other| other.audit_name == table.audit_name)
}
