//! Any sequence of edits ends in the schema of a fresh start, with the surviving values unchanged.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;
use crate::schema::Codec;

/// The values of each field, under a tag that outlives renames: its description.
type Values = HashMap<&'static str, Json>;

fn sample(kind: &Kind, row: i64) -> Json {
    match kind {
        Kind::Text => json!(format!("É'{row}")),
        Kind::Bool => json!(row % 2 == 0),
        Kind::Date => json!(format!("2021-01-0{row}")),
        Kind::Decimal(_) => json!(format!("{row}.5")),
        _ => json!(row),
    }
}

fn random_edit(spec: &mut Vec<Entity>, rng: &mut StdRng, name: &'static str) {
    let (at, target) = (rng.random_range(0..spec.len()), spec.choose(rng).unwrap().name);
    let is_referred_to = spec
        .iter()
        .flat_map(|each| &each.fields)
        .any(|field| field.reference.as_ref().is_some_and(|r| r.target == spec[at].name));
    let count = spec.len();
    let edited = &mut spec[at];
    let position = Some(rng.random_range(0..edited.fields.len())).filter(|position| *position > 0);
    let toggle = |sets: &mut Vec<Vec<usize>>, set: Vec<usize>| {
        if sets.extract_if(.., |known| *known == set).count() == 0 {
            sets.push(set);
        }
    };
    match (rng.random_range(0..12), position) {
        (0, _) => spec.push(entity(name, [])),
        (1, _) if count > 1 && !is_referred_to => drop(spec.remove(at)),
        (2, _) if edited.renamed_from.is_none() => {
            let former = std::mem::replace(&mut edited.name, name);
            (edited.mapping.table, edited.renamed_from) = (name, Some(former));
            let references =
                spec.iter_mut().flat_map(|each| &mut each.fields).filter_map(|field| field.reference.as_mut());
            references.filter(|reference| reference.target == former).for_each(|reference| reference.target = name);
        }
        (3, _) => edited.soft_delete = !edited.soft_delete,
        (4, _) => edited.fields.push(Field { description: name, ..reference(name, target, OnDelete::Cascade) }),
        (5, Some(position)) if edited.fields[position].renamed_from.is_none() => {
            let field = &mut edited.fields[position];
            field.renamed_from = Some(std::mem::replace(&mut field.name, name));
            field.column.name = name;
        }
        (6, Some(position)) => {
            edited.fields.remove(position);
            for sets in [&mut edited.uniques, &mut edited.indexes] {
                sets.retain(|set| !set.contains(&position));
                sets.iter_mut().flatten().filter(|index| **index > position).for_each(|index| *index -= 1);
            }
        }
        (7, Some(position)) => toggle(&mut edited.indexes, vec![position]),
        (8, Some(position)) if !matches!(edited.fields[position].kind, Kind::Bool) => {
            let field = &mut edited.fields[position];
            field.ignore_case = matches!(field.kind, Kind::Text) && rng.random_bool(0.5);
            toggle(&mut edited.uniques, vec![position]);
        }
        (9, Some(position)) => edited.fields[position].nullable = !edited.fields[position].nullable,
        (10, Some(position)) => {
            let kind = &mut edited.fields[position].kind;
            match kind {
                Kind::I32 => *kind = Kind::I64,
                Kind::Decimal(scale) => *scale += 1,
                _ => {}
            }
            edited.fields[position].column.codec = Codec::of(&edited.fields[position].kind);
        }
        _ => {
            let kind = [Kind::Text, Kind::Bool, Kind::I32, Kind::Date, Kind::Decimal(1)].choose(rng).unwrap().clone();
            edited.fields.push(Field { description: name, ..optional(name, kind) });
        }
    }
}

async fn values(project: &Project, spec: &[Entity]) -> Values {
    let mut values = Values::new();
    for each in spec {
        let records = project.records(each.name).await;
        for field in &each.fields[1..] {
            // A decimal keeps its value when it gains places.
            let plain = |value: &Json| match (&field.kind, value.as_str()) {
                (Kind::Decimal(_), Some(text)) => json!(text.trim_end_matches('0')),
                _ => value.clone(),
            };
            values.insert(field.description, records.iter().map(|record| plain(&record[field.name])).collect());
        }
    }
    values
}

/// Gives each entity three records, with a value in every field.
async fn populate(project: &Project, spec: &[Entity]) {
    for each in spec {
        for _ in project.records(each.name).await.len()..3 {
            project.create(each.name, json!({})).await.unwrap();
        }
    }
    for (each, row) in spec.iter().flat_map(|each| (1..=3).map(move |row| (each, row))) {
        let data =
            Json::Object(each.fields[1..].iter().map(|field| (field.name.into(), sample(&field.kind, row))).collect());
        project.admin().call("update_record", json!({"entity": each.name, "id": row, "data": data})).await.unwrap();
    }
}

#[tokio::test]
async fn random_edits_end_in_a_fresh_schema_with_the_values_kept() {
    let mut compared = 0;
    for seed in 0..4 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut spec = vec![entity("first", []), entity("second", [])];
        let mut project = Project::new(&spec).await;
        for round in 0..16 {
            populate(&project, &spec).await;
            let (before, existing) = (values(&project, &spec).await, spec.clone());
            for edit in 0..3 {
                random_edit(&mut spec, rng, format!("n{round}_{edit}").leak());
            }
            // What is new in this round has no values yet, and so cannot be required.
            for field in spec
                .iter_mut()
                .flat_map(|each| &mut each.fields[1..])
                .filter(|field| !before.contains_key(field.description))
            {
                field.nullable = true;
            }
            project
                .evolve(&spec)
                .await
                .unwrap_or_else(|error| panic!("seed {seed}, round {round}: {error}\nfrom {existing:?}"));
            for (tag, now) in values(&project, &spec).await {
                compared += before
                    .get(tag)
                    .inspect(|then| assert_eq!(&now, *then, "seed {seed}, round {round}, {tag}"))
                    .iter()
                    .count();
            }
            for each in &mut spec {
                each.renamed_from = None;
                each.fields.iter_mut().for_each(|field| field.renamed_from = None);
            }
            if round % 4 == 3 {
                project.assert_as_if_fresh(&spec).await;
            }
        }
    }
    assert!(compared > 200, "{compared}");
}
