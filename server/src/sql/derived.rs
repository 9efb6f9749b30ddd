//! The indexes that the runtime makes from the declarations, outside any migration: for searches, and for sorts by text.

use std::collections::BTreeSet;

use crate::{
    schema::{Entity, Kind, Registry, WordIndex, collation, derived_name},
    sql::{Dialect, WordTable, quoted},
};

const SORTED: &str = "onefold_sorted_";

pub struct DerivedIndex {
    /// It changes with the definition.
    pub name: String,
    /// The table and the columns that it is made from.
    pub table: &'static str,
    pub columns: BTreeSet<&'static str>,
    pub create: String,
    /// Set for a search's.
    pub words: Option<WordTable>,
}

impl DerivedIndex {
    pub fn all(registry: &'static Registry, dialect: Dialect) -> Vec<Self> {
        let mut all = Vec::new();
        for entity in &registry.entities {
            all.extend(entity.words.as_ref().zip(WordTable::of(entity, dialect)).map(|(index, words)| Self {
                name: index.table.into(),
                table: entity.mapping.table,
                columns: words.sources(),
                create: words.create(),
                words: Some(words),
            }));
            all.extend(Self::sorted(entity, dialect).filter(|_| entity.mapping.is_owned && !entity.builtin));
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|a, b| a.name == b.name);
        all
    }

    /// A declared index has text in the order of its bytes, which serves only `eq`. So each text in one gets a second
    /// index, which is in the order of sorts from that text on.
    fn sorted(entity: &'static Entity, dialect: Dialect) -> impl Iterator<Item = Self> {
        let compare_as_stored = |set: &&Vec<usize>| set.iter().all(|at| !entity.fields[*at].ignore_case);
        let declared =
            entity.indexes.iter().chain(entity.uniques.iter().filter(compare_as_stored)).chain([&entity.key]);
        let references = entity.fields.iter().filter(|field| field.reference.is_some()).map(|field| vec![field.index]);
        let is_live_only = |set| entity.soft_delete && entity.uniques.contains(set) && !entity.indexes.contains(set);
        let sets = declared.map(move |set| (entity.tenant.iter().chain(set).copied().collect(), is_live_only(set)));
        let sets = sets.chain(references.map(|set| (set, false)));
        let is_text = |at: usize| matches!(entity.fields[at].kind, Kind::Text);
        sets.flat_map(move |(set, is_live_only): (Vec<usize>, bool)| {
            let firsts: Vec<_> = (0..set.len()).filter(|first| is_text(set[*first])).collect();
            firsts.into_iter().map(move |first| {
                let all = || set.iter().chain(entity.key.iter().filter(|at| !set.contains(at)));
                let parts = all().enumerate().map(|(place, at)| match quoted(entity.fields[*at].column.name) {
                    name if is_text(*at) && (first..set.len()).contains(&place) => {
                        format!("{name} COLLATE {}", collation::NAME)
                    }
                    name => name,
                });
                let (parts, table) = (parts.collect::<Vec<_>>().join(", "), entity.mapping.table);
                // Other programs lack the collation, and SQLite counts rows by the narrowest index that has them all.
                let (wider, version) =
                    if dialect == Dialect::Sqlite { (", NULL", collation::version()) } else { ("", "") };
                let definition =
                    format!("({parts}{wider}){}", if is_live_only { " WHERE deleted_at IS NULL" } else { "" });
                let name = derived_name(SORTED, entity, &format!("{definition} {version}"));
                let create = format!("CREATE INDEX {name} ON {} {definition}", quoted(table));
                Self {
                    name,
                    table,
                    columns: all().map(|at| entity.fields[*at].column.name).collect(),
                    create,
                    words: None,
                }
            })
        })
    }

    /// Whether a table or an index of this name is one of them, or a part of one.
    pub fn is_named(name: &str) -> bool {
        name.starts_with(SORTED) || Self::is_for_search(name)
    }

    pub fn is_for_search(name: &str) -> bool {
        name.starts_with(WordIndex::PREFIX)
    }

    pub fn drop(dialect: Dialect, name: &str) -> String {
        if Self::is_for_search(name) {
            WordTable::drop(dialect, name)
        } else {
            format!("DROP INDEX IF EXISTS {};", quoted(name))
        }
    }

    /// Gives the names of those that are in order. One goes with a table that is made anew, and a trigger's function
    /// is tied to the name of its schema.
    pub fn present(dialect: Dialect) -> &'static str {
        match dialect {
            Dialect::Sqlite => {
                "SELECT name FROM sqlite_master WHERE type = 'index' AND name GLOB 'onefold_sorted_*' UNION ALL \
                 SELECT substr(name, 1, length(name) - 7) FROM sqlite_master WHERE name GLOB 'onefold_search_*_update'"
            }
            Dialect::Postgres => {
                "SELECT indexname::text FROM pg_indexes WHERE schemaname = current_schema() UNION ALL \
                 SELECT proname::text FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid \
                 WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) \
                 AND proconfig[1] = format('search_path=%I, pg_temp', current_schema())"
            }
        }
    }
}
