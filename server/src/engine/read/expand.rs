//! Attaches related records, with one statement for each relation however many records there are.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value as Json};

use super::fetch::fetch_rows;
use crate::{
    engine::Work,
    schema::{Error, Result, limits},
    sql::{Cond, Cost, Order, Row, Selection, Step},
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

pub async fn expand_relations(work: &Work, selection: &Selection, rows: &[Row]) -> Result<Vec<Map<String, Json>>> {
    Ok(show_with_related(work, selection, rows).await?.into_iter().map(|shown| shown.members).collect())
}

fn show_with_related<'a>(
    work: &'a Work,
    selection: &'a Selection,
    rows: &'a [Row],
) -> BoxFuture<'a, Result<Vec<Shown>>> {
    Box::pin(async move {
        let mut shown = Vec::with_capacity(rows.len());
        for Row { record, term_values, .. } in rows {
            let (mut members, mut weight) = (record.json_of(|field| selection.shows(field)), record.weight());
            for ((name, term), value) in selection.terms.iter().zip(term_values) {
                weight += value.as_text().map_or(0, str::len);
                members.insert(name.clone(), term.to_json(value)?);
            }
            shown.push(Shown { members, records: 1, weight });
        }

        let (mut all_records, mut all_weight) = (0, 0);
        for (step, beyond) in &selection.related {
            let (hop, most) =
                (step.hop, beyond.window.as_ref().map_or(limits::EXPANDED_PER_RECORD, |window| window.limit));
            let related = fetch_related(work, step, (beyond, most), rows).await?;
            for (Row { record, .. }, Shown { members, records: inside, weight }) in rows.iter().zip(&mut shown) {
                // Where the reference is hidden, so is the relation.
                if hop.pairs().any(|(here, _)| record.cell(here).is_none()) {
                    continue;
                }
                let found = hop.tie(record).and_then(|tie| related.get(&tie)).map_or(&[][..], Vec::as_slice);
                let kept = &found[..found.len().min(most)];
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
                if found.len() > most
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
    (beyond, most): (&Selection, usize),
    rows: &[Row],
) -> Result<HashMap<Vec<String>, Vec<Shown>>> {
    let hop = step.hop;
    let view = work.view();
    let cond = Cond::all([
        Cond::beyond_any(hop, rows.iter().map(|row| &row.record)),
        Cond::live(hop.target),
        Cond::all(hop.pairs().map(|(_, there)| view.mask(hop.target, there))),
        beyond.window.as_ref().map_or(Cond::TRUE, |window| window.cond.clone()),
    ]);
    let mut select = beyond.select(&view, cond, Some(hop));
    if hop.many {
        select.per_parent = Some((hop, most + 1));
        select.order =
            Some(beyond.window.as_ref().map_or_else(|| Order::by_key(hop.target), |window| window.order.clone()));
    } else if rows.len() == 1 && beyond.terms.is_empty() {
        select.cost = Cost::Slight;
    }
    let found = fetch_rows(work, &select.limit(limits::EXPANDED_RECORDS + 1)).await?;
    if found.len() > limits::EXPANDED_RECORDS {
        return Err(too_many());
    }
    let mut related: HashMap<_, Vec<Shown>> = HashMap::new();
    for (Row { record, .. }, shown) in found.iter().zip(show_with_related(work, beyond, &found).await?) {
        related.entry(hop.reversed().tie(record).unwrap_or_default()).or_default().push(shown);
    }
    Ok(related)
}
