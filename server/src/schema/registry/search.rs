//! What each entity's search looks in, and which of its fields have their words indexed.

use sha2::{Digest, Sha256};

use crate::schema::{Entity, Field, Kind, hex, spelling, words};

/// The table that has the words of an entity's records.
#[derive(Clone, Debug)]
pub struct WordIndex {
    /// It changes with all that decides the table's contents.
    pub table: &'static str,
    /// The positions of the fields, one for each column of words.
    pub fields: Vec<usize>,
}

impl WordIndex {
    pub const PREFIX: &str = "onefold_search_";
}

/// A name for something that is made from an entity's table as `definition` says.
pub fn derived_name(prefix: &str, entity: &Entity, definition: &str) -> String {
    let hash = Sha256::new_with_prefix(entity.mapping.table).chain_update(definition).finalize();
    format!("{prefix}{:.30}_{}", entity.mapping.table, hex(&hash[..4]))
}

impl Entity {
    pub fn text_labels(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.label && matches!(field.kind, Kind::Text))
    }

    /// The fields whose words are indexed.
    pub fn worded_fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.words.iter().flat_map(|index| &index.fields).map(|at| &self.fields[*at])
    }
}

fn end_of(entities: &[Entity], start: usize, path: &str) -> Result<usize, String> {
    let end = path.split('.').try_fold(start, |at, name| {
        let held = || entities[at].relations.iter().filter(|relation| relation.on_delete.is_none());
        held().find(|relation| relation.name == Some(name)).map(|relation| relation.target).ok_or_else(|| {
            let names: Vec<_> = held().filter_map(|relation| relation.name).collect();
            spelling::unknown(&format!("reference of `{}`:", entities[at].name), name, &names)
        })
    })?;
    let lacks = || format!("`{}` has no text that is its `label`", entities[end].name);
    entities[end].text_labels().next().map(|_| end).ok_or_else(lacks)
}

/// Takes entities whose relations are linked.
pub fn link(entities: &mut [Entity], mistakes: &mut Vec<String>) {
    let mut included = Vec::new();
    for (at, entity) in entities.iter().enumerate() {
        for path in entity.searches_labels_of {
            match end_of(entities, at, path) {
                Ok(end) => included.push(end),
                Err(why) => mistakes.push(format!("entity `{}`, `search({path})`: {why}", entity.name)),
            }
        }
    }
    for (at, entity) in entities.iter_mut().enumerate().filter(|(_, entity)| entity.mapping.is_owned) {
        let is_included =
            |field: &Field| included.contains(&at) && entity.text_labels().any(|label| label.index == field.index);
        let fields: Vec<_> = entity.fields.iter().filter(|field| field.search || is_included(field)).collect();
        let columns = entity.key_fields().chain(fields.iter().copied());
        let columns: Vec<_> = columns.map(|field| (field.column.name, field.kind.name(), field.language)).collect();
        let table = derived_name(WordIndex::PREFIX, entity, &format!("{} {columns:?}", words::VERSION));
        let fields: Vec<_> = fields.iter().map(|field| field.index).collect();
        entity.words = (!fields.is_empty()).then(|| WordIndex { table: table.leak(), fields });
    }
}
