//! Ties each declared entity to its table in the catalog, and finds where the two differ.

use super::catalog::{Catalog, CatalogTable, ForeignKey};
use crate::{
    schema::{Action, Entity, ExistingColumn, ExistingTable, Field, Form, Kind, Loss, OnDelete, Registry, Source},
    sql::{Dialect, quoted, search::scan::ScanIndex},
};

/// A smaller table is searched quickly enough without an index.
const SCANNED_ROWS: f64 = 20_000.0;

#[derive(Default)]
pub struct Differences {
    /// With these the application would give wrong answers.
    pub faults: Vec<String>,
    /// What the operator should know.
    pub notices: Vec<String>,
}

impl Catalog {
    pub fn bind(&self, registry: &mut Registry) -> Differences {
        let mut found = Differences::default();
        for at in 0..registry.entities.len() {
            if let Some(table) = self.table_of(&registry.entities[at]) {
                self.compare_references(&registry.entities, at, table, &mut found);
            }
        }
        for entity in registry.entities.iter_mut().filter(|entity| !entity.mapping.is_owned) {
            let name = entity.mapping.table;
            match (self.table_of(entity), self.broken.iter().find(|(broken, _)| broken == name)) {
                (Some(table), _) if table.may_read() => self.bind_entity(entity, table, &mut found),
                (Some(table), _) => found.faults.push(format!(
                    "{} may not be read. Run: {}",
                    self.title(table),
                    self.grant("SELECT", table)
                )),
                (None, Some((_, why))) => found.faults.push(format!("{name} cannot be read: {why}")),
                (None, None) => {
                    found.faults.push(format!("`{}`: there is no table or view {}", entity.name, quoted(name)))
                }
            }
        }
        let is_written = |entity: &Entity| !entity.mapping.is_owned && !entity.mapping.is_read_only;
        if self.lacks_temporary && registry.entities.iter().any(is_written) {
            found.notices.push(format!(
                "Imports and large undos will be refused. To allow them: GRANT TEMPORARY ON DATABASE {} TO {};",
                quoted(&self.database),
                self.role
            ));
        }
        found
    }

    fn bind_entity(&self, entity: &mut Entity, table: &CatalogTable, found: &mut Differences) {
        let (title, writes) = (self.title(table), !entity.mapping.is_read_only);
        // History goes by the table and the column, whatever they are called for callers.
        entity.audit_name = format!("{}.{}", table.schema, table.name).leak();
        let key: Vec<_> = entity.key_fields().map(|field| field.column.name).collect();
        for field in &mut entity.fields {
            let outcome = bind_field(field, table, key.contains(&field.column.name), writes);
            let grant = || format!(". Run: {}", self.grant("SELECT", table));
            let is_closed = table.column(field.column.name).is_some_and(|column| !column.may_read);
            let outcome = if is_closed { Err(format!("may not be read{}", grant())) } else { outcome };
            found.faults.extend(outcome.err().map(|why| {
                format!("`{}.{}`: the column {} of {title} {why}", entity.name, field.name, quoted(field.column.name))
            }));
        }
        let backing = table.uniques().into_iter().find(|set| set.iter().all(|column| key.contains(&column.as_str())));
        let mut key_order = entity.key.clone();
        key_order.sort_by_key(|at| {
            backing
                .and_then(|set| set.iter().position(|name| name == entity.fields[*at].column.name))
                .unwrap_or(usize::MAX)
        });
        if table.is_view && writes {
            found.faults.push(format!("`{}`: {title} is a view; declare it `read_only`", entity.name));
        } else if writes && backing.is_none() {
            found.faults.push(format!("`{}`: no primary key or unique index of {title} backs its key", entity.name));
        }
        if writes && !table.lacks.is_empty() {
            found.notices.push(format!(
                "Some writes of {title} will be refused. To allow them: {}",
                self.grant(&table.lacks.join(", "), table)
            ));
        }
        found.notices.extend(table.closed_sequences.iter().filter(|_| writes).map(|sequence| {
            format!(
                "Creates of {title} will be refused. To allow them: GRANT USAGE ON SEQUENCE {sequence} TO {};",
                self.role
            )
        }));
        let position = |name: &String| {
            entity
                .data_fields()
                .find(|field| field.column.name == name && field.kind.is_scalar())
                .map(|field| field.index)
        };
        let indexes = table.indexes.iter().map(|index| index.columns.iter().map_while(position).collect::<Vec<_>>());
        entity.indexes = indexes.filter(|set| !set.is_empty()).collect();
        entity.indexes.concat().into_iter().for_each(|at| entity.fields[at].indexed = true);

        let mut losses = self.losses(table);
        for column in table
            .columns
            .iter()
            .filter(|column| !column.is_generated && entity.data_fields().all(|field| field.column.name != column.name))
        {
            let condition =
                if column.may_read { format!("{} IS NOT NULL", quoted(&column.name)) } else { "true".into() };
            let what = "a value that Onefold does not serve goes with it";
            losses.push(Loss::of(Action::Delete, condition, what));
            let harm = if column.nullable || column.has_default() {
                "a delete may not be undone"
            } else {
                "creates will fail"
            };
            found.notices.extend(writes.then(|| {
                format!("`{}` lacks the column {} of {title}, so {harm}.", entity.name, quoted(&column.name))
            }));
        }
        let index = ScanIndex::of(entity).filter(|_| self.dialect == Dialect::Postgres && !table.is_view);
        let has_search_index =
            index.as_ref().is_some_and(|wanted| table.indexes.iter().any(|index| index.name == wanted.name));
        found.notices.extend(index.filter(|_| !has_search_index && table.rows > SCANNED_ROWS).map(|index| {
            format!(
                "A search of {title} reads the whole table. For an index, its owner can run:\n    {}",
                index.statement(table)
            )
        }));
        entity.mapping.existing = Some(Box::leak(Box::new(ExistingTable {
            schema: table.schema.clone(),
            may_lock: !table.is_view && !table.lacks.iter().any(|privilege| privilege == "UPDATE"),
            has_identity: table.columns.iter().any(|column| column.is_identity),
            key_order,
            constraints: table.constraints.clone(),
            losses,
            has_triggers: !table.triggers.is_empty(),
            outline: table.outline.clone(),
            has_search_index,
        })));
    }

    /// The runtime would delete or clear records that the database has come to protect.
    fn compare_references(&self, entities: &[Entity], at: usize, table: &CatalogTable, found: &mut Differences) {
        for relation in &entities[at].relations {
            let child = &entities[relation.target];
            let effect = match relation.on_delete {
                Some(OnDelete::Cascade) => "CASCADE",
                Some(OnDelete::SetNull) => "SET NULL",
                _ => continue,
            };
            let column = child.fields[relation.there].column.name;
            let is_this = |key: &&ForeignKey| key.table == table.name && key.columns.iter().any(|name| name == column);
            let key = self.table_of(child).and_then(|child| child.references.iter().find(is_this));
            found.notices.extend(key.filter(|key| key.on_delete != effect).map(|key| {
                format!(
                    "`{}.{}` is declared to {effect} on a delete, and the database says {}.",
                    child.name, child.fields[relation.there].name, key.on_delete
                )
            }));
        }
    }
}

fn bind_field(field: &mut Field, table: &CatalogTable, is_key: bool, writes: bool) -> Result<(), String> {
    if field.source == Source::Runtime {
        let names = table.columns.iter().filter(|column| column.may_read).map(|column| column.name.clone());
        let cast = table.columns.first().and_then(|column| column.cast.clone());
        let digest =
            ExistingColumn { form: Form::Digest(names.collect()), cast, is_generated: true, ..Default::default() };
        (field.column.name, field.audit_name, field.column.existing) =
            ("", "%version", Some(&*Box::leak(digest.into())));
        return Ok(());
    }
    let column = table.column(field.column.name).ok_or("is not there")?;
    field.audit_name = column.name.replace('%', "%25").replace(',', "%2C").leak();
    let existing = column.holding(&field.kind, is_key).ok_or_else(|| match (&field.kind, column.natural().0) {
        (Kind::Enum(declared), Kind::Enum(values)) => {
            let new: Vec<_> = values.iter().copied().filter(|value| !declared.contains(value)).collect();
            format!("has values that the enumeration lacks: {}", new.join(", "))
        }
        (Kind::Decimal(places), _) => format!("is {}, which does not fit a Decimal<{places}>", column.declared),
        (kind, _) => format!("is {}, which does not fit the type {}", column.declared, kind.name()),
    })?;
    field.column.existing = Some(Box::leak(existing.into()));
    if field.is_secret() {
        field.column.codec = crate::schema::Codec::Text;
    }
    let declared = field.fixed_default().and_then(|default| field.kind.parse(&default).ok());
    let is_own_default = declared.is_some() && declared == column.literal_default(&field.kind);
    field.is_left_to_database |= is_own_default || field.source == Source::Database;
    if column.nullable && !field.nullable && !table.is_view {
        Err("may be null; declare an `Option`".into())
    } else if column.is_generated && writes && field.source != Source::Database {
        Err("is generated; declare it `read_only`".into())
    } else {
        Ok(())
    }
}
