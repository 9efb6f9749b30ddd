//! Random queries give the same answers as a plain evaluation in memory.

use std::cmp::Ordering;

use onefold::serde_json::Value as Json;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::*;

const SIZES: [&str; 3] = ["small", "medium", "large"];
/// In their order.
const TEXTS: [&str; 10] = ["", "_", "a", "A", "ä", "ab", "b%", "é", "É", "z"];
const FIELDS: [&str; 9] = ["text", "flag", "count", "big", "price", "starts", "at", "size", "note"];

fn value_for(field: &str, rng: &mut StdRng) -> Json {
    match field {
        "text" | "note" => json!(TEXTS.choose(rng)),
        "flag" => json!(rng.random_bool(0.5)),
        "count" | "big" => json!(rng.random_range(-2..4)),
        "price" => json!(["-1.50", "0.10", "0.99", "2.00", "10.00"].choose(rng)),
        "starts" => json!(["2020-12-31", "2021-01-01", "2021-01-15", "2021-10-01"].choose(rng)),
        "at" => json!(
            ["2021-01-01T00:00:00Z", "2021-01-01T00:00:00.500Z", "2021-01-01T00:00:00.000001Z", "2020-06-01T12:00:00Z"]
                .choose(rng)
        ),
        _ => json!(SIZES.choose(rng)),
    }
}

fn own(path: &str) -> &str {
    path.rsplit('.').next().unwrap()
}

fn random_path(rng: &mut StdRng) -> String {
    format!("{}{}", ["", "", "", "parent.", "parent.parent."].choose(rng).unwrap(), FIELDS.choose(rng).unwrap())
}

fn random_filter(rng: &mut StdRng, depth: u8) -> Json {
    match rng.random_range(0..if depth == 0 { 1 } else { 7 }) {
        3 | 4 => {
            json!({*["and", "or"].choose(rng).unwrap(): [random_filter(rng, depth - 1), random_filter(rng, depth - 1)]})
        }
        5 => json!({"not": random_filter(rng, depth - 1)}),
        6 => json!({"children": {*["some", "none", "every"].choose(rng).unwrap(): random_filter(rng, 0)}}),
        _ => {
            let path = random_path(rng);
            let operators = [
                "eq",
                "ne",
                "lt",
                "lte",
                "gt",
                "gte",
                "in",
                "not_in",
                "is_null",
                "contains",
                "starts_with",
                "ends_with",
            ];
            let operator =
                *operators[..if ["text", "note"].contains(&own(&path)) { 12 } else { 9 }].choose(rng).unwrap();
            let operand = match operator {
                "is_null" => json!(rng.random_bool(0.5)),
                "in" | "not_in" => (0..rng.random_range(0..3)).map(|_| value_for(own(&path), rng)).collect(),
                _ => value_for(own(&path), rng),
            };
            json!({path: {operator: operand}})
        }
    }
}

fn cents(price: &Json) -> i64 {
    price.as_str().unwrap().replace('.', "").parse().unwrap()
}

fn compare(path: &str, a: &Json, b: &Json) -> Ordering {
    match own(path) {
        "flag" => a.as_bool().cmp(&b.as_bool()),
        "count" | "big" => a.as_i64().cmp(&b.as_i64()),
        "price" => cents(a).cmp(&cents(b)),
        "at" => a.as_str().unwrap().parse::<onefold::Timestamp>().unwrap().cmp(&b.as_str().unwrap().parse().unwrap()),
        "size" => SIZES.iter().position(|size| a == size).cmp(&SIZES.iter().position(|size| b == size)),
        "text" | "note" => TEXTS.iter().position(|text| a == text).cmp(&TEXTS.iter().position(|text| b == text)),
        _ => a.as_str().cmp(&b.as_str()),
    }
}

fn sorted(term: &str, a: &Json, b: &Json) -> Ordering {
    match (a.is_null() || b.is_null(), term.strip_prefix('-')) {
        (true, _) => a.is_null().cmp(&b.is_null()),
        (_, Some(path)) => compare(path, b, a),
        _ => compare(term, a, b),
    }
}

/// The live records.
struct Model(Vec<Json>);

impl Model {
    fn value(&self, record: &Json, path: &str) -> Json {
        match path.strip_prefix("parent.") {
            None => record[path].clone(),
            Some(rest) => self
                .0
                .iter()
                .find(|other| other["id"] == record["parent_id"])
                .map_or(Json::Null, |parent| self.value(parent, rest)),
        }
    }

    fn passes(&self, record: &Json, filter: &Json) -> bool {
        let only = |object: &Json| object.as_object().unwrap().clone().into_iter().next().unwrap();
        let (name, inner) = only(filter);
        let mut children = self.0.iter().filter(|other| other["parent_id"] == record["id"]);
        match name.as_str() {
            "and" => return items(&inner).iter().all(|part| self.passes(record, part)),
            "or" => return items(&inner).iter().any(|part| self.passes(record, part)),
            "not" => return !self.passes(record, &inner),
            _ => {}
        }
        let (value, (operator, operand)) = (self.value(record, &name), only(&inner));
        let lower = |text: &Json| text.as_str().unwrap().to_lowercase();
        match operator.as_str() {
            "some" => children.any(|child| self.passes(child, &operand)),
            "none" => !children.any(|child| self.passes(child, &operand)),
            "every" => children.all(|child| self.passes(child, &operand)),
            "is_null" => operand == value.is_null(),
            "eq" => value == operand,
            "ne" => value != operand,
            "in" => items(&operand).contains(&value),
            "not_in" => !items(&operand).contains(&value),
            _ if value.is_null() => false,
            "lt" => compare(&name, &value, &operand).is_lt(),
            "lte" => compare(&name, &value, &operand).is_le(),
            "gt" => compare(&name, &value, &operand).is_gt(),
            "gte" => compare(&name, &value, &operand).is_ge(),
            "contains" => lower(&value).contains(&lower(&operand)),
            "starts_with" => lower(&value).starts_with(&lower(&operand)),
            _ => lower(&value).ends_with(&lower(&operand)),
        }
    }

    fn groups(&self, records: &[&Json], path: &str) -> Json {
        let mut keys: Vec<Json> = records.iter().map(|record| self.value(record, path)).collect();
        keys.sort_by(|a, b| sorted(path, a, b));
        keys.dedup();
        let groups = keys.into_iter().map(|key| {
            let group = records.iter().filter(|record| self.value(record, path) == key);
            let priced = group.clone().filter(|record| !record["price"].is_null());
            let sum: i64 = priced.map(|record| cents(&record["price"]) * record["count"].as_i64().unwrap()).sum();
            let sum = format!("{}{}.{:02}", if sum < 0 { "-" } else { "" }, sum.abs() / 100, sum.abs() % 100);
            let notes: std::collections::BTreeSet<_> = group.clone().filter_map(|record| record["note"].as_str()).collect();
            let most = group.clone().filter_map(|record| self.value(record, "parent.big").as_i64()).max();
            json!({path: key, "n": group.count(), "sum": sum, "notes": notes.len(), "first": TEXTS.iter().find(|text| notes.contains(*text)), "most": most})
        });
        groups.collect()
    }
}

#[tokio::test]
async fn random_queries_agree_with_a_plain_evaluation() {
    let World { app: _app, admin } = World::new().await;
    let rng = &mut StdRng::seed_from_u64(20261225);
    let rows = (1..=60).map(|id| {
        let mut row = json!({"id": id, "parent_id": (id > 1 && rng.random_bool(0.7)).then(|| rng.random_range(1..id))});
        for (at, field) in FIELDS.into_iter().enumerate() {
            row[field] = if at > 2 && rng.random_bool(0.25) { Json::Null } else { value_for(field, rng) };
        }
        row
    });
    let mut rows: Vec<Json> = rows.collect();
    admin.fill("specimen", rows.clone()).await;
    let leaves: Vec<Json> = rows
        .iter()
        .filter(|row| !rows.iter().any(|other| other["parent_id"] == row["id"]))
        .map(|row| row["id"].clone())
        .take(6)
        .collect();
    admin.ok("bulk_delete_records", json!({"entity": "specimen", "ids": leaves, "confirm": true})).await;
    rows.retain(|row| !leaves.contains(&row["id"]));
    let model = Model(rows);

    let mut matched = 0;
    for _ in 0..150 {
        let filter = random_filter(rng, 3);
        let sort: Vec<String> = (0..rng.random_range(0..4))
            .map(|_| format!("{}{}", ["", "-"].choose(rng).unwrap(), random_path(rng)))
            .collect();
        let mut expected: Vec<&Json> = model.0.iter().filter(|record| model.passes(record, &filter)).collect();
        expected.sort_by(|a, b| {
            let by = |term: &String| {
                sorted(
                    term,
                    &model.value(a, term.trim_start_matches('-')),
                    &model.value(b, term.trim_start_matches('-')),
                )
            };
            sort.iter().map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        matched += expected.len();

        let query = json!({"entity": "specimen", "filter": filter, "sort": sort, "fields": ["id"], "limit": rng.random_range(3..30)});
        let ids: Json = expected.iter().map(|record| record["id"].clone()).collect();
        assert_eq!(pluck(&admin.pages("list_records", query.clone()).await, "id"), ids, "{query}");

        let path = random_path(rng);
        let measures = json!({"n": "count()", "sum": "sum(price * count)", "notes": "count_distinct(note)", "first": "min(note)", "most": "max(parent.big)"});
        let query = json!({"entity": "specimen", "filter": filter, "group_by": [path], "measures": measures});
        assert_eq!(
            admin.ok("aggregate_records", query.clone()).await["groups"],
            model.groups(&expected, &path),
            "{query}"
        );
    }
    assert!(matched > 2_000, "the filters must not all be empty: {matched}");
}
