//! Attaches related records, with one statement for each relation however many records there are.

use std::collections::{BTreeMap, HashMap};

use futures_util::future::BoxFuture;
use serde_json::{Map, Value as Json};

use super::fetch::fetch_records;
use crate::{
    engine::Work,
    schema::{Error, Record, Result, limits},
    sql::{Cond, Cost, Select, Selection, Step},
};

/// A record as it is shown. A related record is copied to each place where it shows, so the copies are counted
/// before they are made.
struct Shown {
    members: Map<String, Json>,
    /// The records in it, itself included, and the bytes of their values.
    records: usize,
    weight: usize,
}

fn too_many() -> Error {
    let message =
        format!("Brings in more than {} related records. Lower the limit, or expand less.", limits::EXPANDED_RECORDS);
    Error::field("expand", message)
}

pub async fn expand_relations(
    work: &Work,
    selection: &Selection,
    records: &[Record],
) -> Result<Vec<Map<String, Json>>> {
    Ok(show_with_related(work, selection, records).await?.into_iter().map(|shown| shown.members).collect())
}

fn show_with_related<'a>(
    work: &'a Work,
    selection: &'a Selection,
    records: &'a [Record],
) -> BoxFuture<'a, Result<Vec<Shown>>> {
    Box::pin(async move {
        let mut shown: Vec<Shown> = records
            .iter()
            .map(|record| Shown {
                members: record.json_of(|field| selection.shows(field)),
                records: 1,
                weight: record.weight(),
            })
            .collect();
        let (mut all_records, mut all_weight) = (0, 0);
        for (step, beyond) in &selection.related {
            let hop = step.hop;
            let related = fetch_related(work, step, beyond, records).await?;
            for (record, Shown { members, records: inside, weight }) in records.iter().zip(&mut shown) {
                // Where the reference is hidden, so is the relation.
                let Some(value) = record.cell(hop.here) else { continue };
                let found = related
                    .get(&hop.here.kind.to_text(value))
                    .filter(|_| !value.is_null())
                    .map_or(&[][..], Vec::as_slice);
                let kept = &found[..found.len().min(limits::EXPANDED_PER_RECORD)];
                for copy in kept {
                    (*inside, all_records) = (*inside + copy.records, all_records + copy.records);
                    (*weight, all_weight) = (*weight + copy.weight, all_weight + copy.weight);
                    work.db().hold(copy.weight)?;
                }
                if all_records > limits::EXPANDED_RECORDS {
                    return Err(too_many());
                } else if all_weight > limits::READ_BYTES {
                    return Err(Error::too_heavy());
                }
                let mut kept = kept.iter().map(|copy| Json::Object(copy.members.clone()));
                members
                    .insert(hop.name.into(), if hop.many { kept.collect() } else { kept.next().unwrap_or_default() });
                if found.len() > limits::EXPANDED_PER_RECORD
                    && let Json::Array(names) = members.entry("_more").or_insert(Json::Array(Vec::new()))
                {
                    names.push(hop.name.into());
                }
            }
        }
        Ok(shown)
    })
}

/// The records beyond one step, by the value that ties them to the near end.
async fn fetch_related(
    work: &Work,
    step: &Step,
    beyond: &Selection,
    records: &[Record],
) -> Result<HashMap<String, Vec<Shown>>> {
    let hop = step.hop;
    let values: BTreeMap<_, _> =
        records.iter().map(|record| record.get(hop.here)).map(|value| (hop.here.kind.to_text(value), value)).collect();
    let view = work.view();
    let cond = Cond::all([
        Cond::one_of(hop.there, values.into_values().cloned()),
        Cond::live(hop.target),
        view.mask(hop.target, hop.there),
    ]);
    let mut select =
        Select::visible(&view, hop.target, |field| beyond.needs(field) || field.index == hop.there.index, cond);
    select.per_parent = hop.many.then_some((hop.there, limits::EXPANDED_PER_RECORD + 1));
    if !hop.many && records.len() == 1 {
        select.cost = Cost::Slight;
    }
    let found = fetch_records(work, &select.limit(limits::EXPANDED_RECORDS + 1)).await?;
    if found.len() > limits::EXPANDED_RECORDS {
        return Err(too_many());
    }
    let mut related: HashMap<String, Vec<Shown>> = HashMap::new();
    for (record, shown) in found.iter().zip(show_with_related(work, beyond, &found).await?) {
        related.entry(hop.there.kind.to_text(record.get(hop.there))).or_default().push(shown);
    }
    Ok(related)
}
