//! Finds the record that a cell names by its label or by a unique field, as in `AC/DC` for an artist.
//!
//! The file is read once for its names, and each table once for the records that have them. So the time grows with
//! the two together, and the memory with the names.

use std::{collections::HashMap, sync::Arc};

use icu_normalizer::ComposingNormalizerBorrowed;
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::{
    cells::Reading,
    columns::{By, Target, tells_apart},
    formula,
    source::{Cell, Source},
};
use crate::{
    engine::{Work, default_tenant},
    schema::{Field, Hop, Kind, Record, Result, case, excerpt},
    sql::{Cond, Select},
};

/// The text of a cell, where it has to be looked up.
pub fn name_in(reading: &Reading<'_>, Target { field, lookup }: Target, cell: &Cell) -> Option<String> {
    let (_, by) = lookup?;
    let is_id = |value: Option<Json>| value.is_none_or(|value| field.kind.parse(&value).is_ok());
    if matches!(by, By::Id) && reading.value(field, cell.clone()).ok().is_none_or(is_id) {
        return None;
    }
    let text = reading.text(cell).filter(|text| !text.trim().is_empty())?;
    let is_missing = field.nullable && formula::is_null_word(&text) && reading.null_words_are_null();
    (!is_missing).then(|| text.trim().to_owned())
}

/// Names are the same whatever their case and spacing.
fn folded(name: &str) -> String {
    let words: Vec<_> = name.split_whitespace().collect();
    case::lower(&ComposingNormalizerBorrowed::new_nfc().normalize(&words.join(" ")))
}

struct Bearer {
    id: Json,
    tenant: Option<Uuid>,
    /// The name as the record spells it.
    name: String,
}

/// The names in one column, each with the records that bear it.
struct Index {
    hop: Hop,
    by: By,
    /// Whether each name could be an id. In a column with other names, `21` is a title.
    has_only_ids: bool,
    bearers: HashMap<String, Vec<Bearer>>,
}

impl Index {
    fn add(&mut self, record: &Record) {
        let entity = record.entity;
        let text = |field: &Field| record.cell(field).filter(|value| !value.is_null()).map(|it| field.kind.to_text(it));
        let mut names: Vec<String> = match self.by {
            By::Field(field) => text(field).into_iter().collect(),
            By::Id | By::Name => {
                let parts: Vec<_> = entity.fields.iter().filter(|field| field.label).filter_map(text).collect();
                // A person's names are written either way round.
                let labels = match parts.as_slice() {
                    [one, other] => vec![
                        format!("{one} {other}"),
                        format!("{other} {one}"),
                        format!("{one}, {other}"),
                        format!("{other}, {one}"),
                    ],
                    _ => vec![parts.join(" ")],
                };
                let unique = entity.fields.iter().filter(|field| entity.uniques.contains(&vec![field.index]));
                let is_id_a_name = self.has_only_ids || !self.hop.there.kind.is_integer();
                let others = unique.chain(is_id_a_name.then_some(self.hop.there)).filter_map(text);
                labels.into_iter().chain(others).collect()
            }
        };
        names.sort_by_cached_key(|name| folded(name));
        names.dedup_by_key(|name| folded(name));
        for name in names {
            if let Some(bearers) = self.bearers.get_mut(&folded(&name)) {
                let id = self.hop.there.kind.to_json(record.get(self.hop.there));
                bearers.push(Bearer { id, tenant: record.tenant(), name });
            }
        }
    }
}

/// Why a name leads to no one record.
pub struct Unresolved {
    pub why: String,
    pub is_unknown: bool,
}

/// By the name of the field that they are for.
pub struct Names(HashMap<&'static str, Vec<Index>>);

impl Names {
    pub async fn gather(work: &Work, source: &Arc<Source>) -> Result<Self> {
        let source = source.clone();
        let mut names = tokio::task::spawn_blocking(move || Self::in_file(&source)).await?;
        for index in names.0.values_mut().flatten() {
            let (entity, db) = (index.hop.target, work.db());
            let is_wanted = |field: &Field| {
                tells_apart(entity, field) || entity.key.contains(&field.index) || entity.tenant == Some(field.index)
            };
            let select = Select::visible(&work.view(), entity, is_wanted, Cond::live(entity));
            db.scan(select.built(db.dialect()), |row| select.decode(&row).map(|row| index.add(&row.record))).await?;
        }
        Ok(names)
    }

    fn in_file(source: &Source) -> Self {
        let (reading, mut names) = (Reading::new(source), Self(HashMap::new()));
        // The main pass reports any fault.
        drop(source.scan(&mut |row| {
            for (target, cell) in row.cells.iter().filter_map(|(column, cell)| Some((column.target()?, cell))) {
                if let Some(name) = name_in(&reading, target, cell)
                    && let Some(index) = names.index(target)
                {
                    index.has_only_ids &= target.field.kind.parse(&name.as_str().into()).is_ok();
                    index.bearers.entry(folded(&name)).or_default();
                }
            }
            Ok(())
        }));
        names
    }

    fn index(&mut self, Target { field, lookup }: Target) -> Option<&mut Index> {
        let (hop, by) = lookup?;
        let way = |by: By| if let By::Field(field) = by { Some(field.index) } else { None };
        let indexes = self.0.entry(field.name).or_default();
        if indexes.iter().all(|index| way(index.by) != way(by)) {
            indexes.push(Index { hop, by, has_only_ids: true, bearers: HashMap::new() });
        }
        indexes.iter_mut().find(|index| way(index.by) == way(by))
    }

    /// Whether the names are of records of the imported entity itself.
    pub fn are_of(&self, record: &Record) -> bool {
        self.0.values().flatten().any(|index| index.hop.target.name == record.entity.name)
    }

    /// Takes a record that the import has created, as the importer sees it.
    pub fn add(&mut self, record: &Record) {
        let indexes = self.0.values_mut().flatten().filter(|index| index.hop.target.name == record.entity.name);
        indexes.for_each(|index| index.add(record));
    }

    /// The id of the one record with this name, in the tenant of the row that has `data`.
    pub fn resolve(
        &mut self,
        work: &Work,
        target: Target,
        name: &str,
        data: &Map<String, Json>,
    ) -> Result<Json, Unresolved> {
        let unknown = |why| Unresolved { why, is_unknown: true };
        let index = self.index(target).ok_or_else(|| unknown(target.field.kind.expectation()))?;
        let (hop, shown) = (index.hop, excerpt(name));
        let given = |field: &Field| Kind::Uuid.parse(data.get(field.name)?).ok()?.as_uuid();
        let tenant = hop.source.tenant_field().filter(|_| hop.target.tenanted);
        let tenant = tenant.and_then(|field| given(field).or_else(|| default_tenant(work).ok()));
        let bearers = index.bearers.get(&folded(name)).into_iter().flatten();
        let mut found: Vec<_> = bearers.filter(|each| tenant.is_none() || each.tenant == tenant).collect();
        if found.iter().any(|each| each.name == name) {
            found.retain(|each| each.name == name);
        }
        let entity = hop.target.name;
        match (found.as_slice(), index.by) {
            ([only], _) => Ok(only.id.clone()),
            ([], By::Field(field)) => Err(unknown(format!("No {entity} has the {} {shown}.", field.name))),
            ([], _) => {
                let fields =
                    work.view().readable_fields(hop.target).into_iter().filter(|field| tells_apart(hop.target, field));
                let fields: Vec<_> = fields.chain([hop.there]).map(|field| field.name).collect();
                Err(unknown(format!("No {entity} has the id or the name {shown} (in {}).", fields.join(", "))))
            }
            (several, _) => {
                let ids: Vec<_> = several.iter().take(5).map(|each| excerpt(&each.id.to_string())).collect();
                let more = if several.len() > ids.len() { ", …" } else { "" };
                let why = format!(
                    "{shown} fits {} {entity} records, with the ids {}{more}. Give the id, in a column {}.",
                    several.len(),
                    ids.join(", "),
                    target.field.name
                );
                Err(Unresolved { why, is_unknown: false })
            }
        }
    }
}
