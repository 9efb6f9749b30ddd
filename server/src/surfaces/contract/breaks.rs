//! Compares a new contract with the committed one, and lists what would break a caller.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::{engine::Approval, schema::Operation};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flow {
    /// Callers send it, so it may only widen.
    In,
    /// Callers read it, so it may only narrow.
    Out,
}

struct Comparison<'a> {
    documents: [&'a Json; 2],
    breaks: BTreeSet<String>,
    visited: BTreeSet<(&'a str, Flow)>,
}

fn members(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Json) -> impl Iterator<Item = &Json> {
    value.as_array().into_iter().flatten()
}

pub fn in_openapi(old: &Json, new: &Json) -> BTreeSet<String> {
    let mut comparison = Comparison { documents: [old, new], breaks: BTreeSet::new(), visited: BTreeSet::new() };
    for (path, method, before) in members(&old["paths"])
        .flat_map(|(path, item)| members(item).map(move |(method, before)| (path, method, before)))
    {
        let route = format!("{} {path}", method.to_uppercase());
        match new["paths"][path].get(method) {
            Some(after) => comparison.route(&route, before, after),
            None => comparison.note(&route, "the route is gone"),
        }
    }
    comparison.breaks
}

pub fn in_tools(old: &Json, new: &Json) -> BTreeSet<String> {
    let mut comparison = Comparison { documents: [old, new], breaks: BTreeSet::new(), visited: BTreeSet::new() };
    for before in items(&old["tools"]) {
        let tool = format!("tool {}", before["name"].as_str().unwrap_or_default());
        let Some(after) = items(&new["tools"]).find(|after| after["name"] == before["name"]) else {
            comparison.note(&tool, "it is gone");
            continue;
        };
        match [before, after].map(|tool| tool["annotations"]["destructiveHint"] == true) {
            [false, true] => comparison.note(&tool, "it now needs confirm"),
            [true, false] => comparison.note(&tool, "it no longer takes confirm"),
            _ => {}
        }
        comparison.schema(&format!("{tool} input"), &before["inputSchema"], &after["inputSchema"], Flow::In);
        comparison.schema(&format!("{tool} result"), &before["outputSchema"], &after["outputSchema"], Flow::Out);
    }
    comparison.breaks
}

/// The alternatives of a schema, or the schema itself.
fn branches(schema: &Json) -> Vec<&Json> {
    let listed: Vec<_> = items(&schema["anyOf"]).chain(items(&schema["oneOf"])).flat_map(branches).collect();
    if listed.is_empty() { vec![schema] } else { listed }
}

/// The types that a schema allows, each with its format; none means any.
fn types(schema: &Json) -> BTreeSet<String> {
    let each = branches(schema).into_iter().flat_map(|branch| {
        let names = items(&branch["type"])
            .chain([&branch["type"]])
            .filter_map(Json::as_str)
            .chain(branch.get("$ref").map(|_| "object"));
        let format = branch["format"].as_str().filter(|format| ["uuid", "date", "date-time"].contains(format));
        let format = format.or(branch.get("x-scale").map(|_| "decimal"));
        names.map(move |name| format.filter(|_| name == "string").unwrap_or(name).to_owned())
    });
    each.collect()
}

fn is_about_previews(parameter: &Json) -> bool {
    parameter["name"] == Operation::DRY_RUN || parameter["name"] == Approval::HEADER
}

impl<'a> Comparison<'a> {
    fn note(&mut self, place: &str, what: &str) {
        self.breaks.insert(format!("{place}: {what}"));
    }

    fn route(&mut self, route: &str, before: &'a Json, after: &'a Json) {
        let twin = |of: &Json, among: &'a Json| {
            items(&among["parameters"]).find(|other| other["name"] == of["name"] && other["in"] == of["in"])
        };
        let place = |parameter: &Json| format!("{route} parameter {}", parameter["name"].as_str().unwrap_or_default());
        for parameter in items(&before["parameters"]) {
            match twin(parameter, after) {
                Some(now) => self.schema(&place(parameter), &parameter["schema"], &now["schema"], Flow::In),
                // A write that has no dry run has refused one all along.
                None if is_about_previews(parameter)
                    && items(&after["parameters"]).any(|now| now["name"] == "Idempotency-Key") => {}
                None => self.note(&place(parameter), "it is gone"),
            }
        }
        for parameter in items(&after["parameters"]).filter(|now| now["required"] == true) {
            if twin(parameter, before).is_none_or(|then| then["required"] != true) {
                self.note(&place(parameter), "it is now required");
            }
        }
        let json = |part: &'a Json| &part["content"]["application/json"]["schema"];
        match (json(&before["requestBody"]), json(&after["requestBody"])) {
            (Json::Null, Json::Null) => {}
            (Json::Null, now) if items(&self.resolved(1, now)["required"]).next().is_none() => {}
            (Json::Null, _) => self.note(route, "it now needs a body"),
            (_, Json::Null) => self.note(route, "it no longer takes a body"),
            (then, now) => self.schema(route, then, now, Flow::In),
        }
        for status in ["200", "201"] {
            self.schema(route, json(&before["responses"][status]), json(&after["responses"][status]), Flow::Out);
        }
    }

    fn resolved(&self, side: usize, schema: &'a Json) -> &'a Json {
        schema["$ref"]
            .as_str()
            .and_then(|target| self.documents[side].pointer(target.trim_start_matches('#')))
            .unwrap_or(schema)
    }

    fn schema(&mut self, place: &str, old: &'a Json, new: &'a Json, flow: Flow) {
        if let Some(name) = old["$ref"].as_str().and_then(|target| target.rsplit('/').next()) {
            if self.visited.insert((name, flow)) {
                self.schema(name, self.resolved(0, old), self.resolved(1, new), flow);
            }
            return;
        }
        let new = self.resolved(1, new);
        let [then, now] = [old, new].map(types);
        let (narrow, wide) = if flow == Flow::In { (&then, &now) } else { (&now, &then) };
        let is_text = |name: &str| ["uuid", "date", "date-time", "decimal"].contains(&name);
        let covers = |name: &String| {
            wide.contains(name)
                || (name == "integer" && wide.contains("number"))
                || (is_text(name) && wide.contains("string"))
        };
        if !wide.is_empty() && (narrow.is_empty() || !narrow.iter().all(covers)) {
            let [then, now] = [then, now]
                .map(|types| if types.is_empty() { "anything".into() } else { Vec::from_iter(types).join(" or ") });
            return self.note(place, &format!("its type changed from {then} to {now}"));
        }
        let [olds, news] = [old, new]
            .map(|schema| branches(schema).into_iter().filter(|branch| branch["type"] != "null").collect::<Vec<_>>());
        for (old, new) in olds.into_iter().zip(news) {
            if old.get("$ref").is_some() {
                self.schema(place, old, new, flow)
            } else {
                self.branch(place, old, self.resolved(1, new), flow)
            }
        }
    }

    fn branch(&mut self, place: &str, old: &'a Json, new: &'a Json, flow: Flow) {
        for value in items(&old["enum"])
            .filter(|value| !value.is_null() && new["enum"].is_array() && !items(&new["enum"]).any(|now| now == *value))
        {
            self.note(place, &format!("the value {value} is gone"));
        }
        if old["x-scale"] != new["x-scale"] && old["type"] == new["type"] {
            self.note(place, &format!("its scale changed from {} to {}", old["x-scale"], new["x-scale"]));
        } else if flow == Flow::In {
            self.constraints(place, old, new);
        }
        for (name, member) in members(&old["properties"]) {
            match new["properties"].get(name) {
                Some(now) => self.schema(&format!("{place}.{name}"), member, now, flow),
                None if name == Operation::DRY_RUN && new["properties"].get(Operation::IDEMPOTENCY_KEY).is_some() => {}
                None => self.note(&format!("{place}.{name}"), "it is gone"),
            }
        }
        let (lax, strict, what) =
            if flow == Flow::In { (old, new, "it is now required") } else { (new, old, "it may now be absent") };
        for name in items(&strict["required"])
            .filter(|name| !items(&lax["required"]).any(|other| other == *name))
            .filter_map(Json::as_str)
        {
            if new["properties"].get(name).is_some() {
                self.note(&format!("{place}.{name}"), what);
            }
        }
        if old.get("items").is_some() {
            self.schema(&format!("{place}[]"), &old["items"], &new["items"], flow);
        }
    }

    fn constraints(&mut self, place: &str, old: &Json, new: &Json) {
        let number = |bound: &Json| bound.as_f64().or_else(|| bound.as_str()?.parse().ok());
        let lower = ["minimum", "x-minimum", "minLength", "minItems"].map(|keyword| (keyword, 1.0));
        let upper = ["maximum", "x-maximum", "maxLength", "maxItems"].map(|keyword| (keyword, -1.0));
        let tighter = lower.into_iter().chain(upper).filter(|(keyword, sign)| {
            number(&new[keyword]).is_some_and(|now| number(&old[keyword]).is_none_or(|then| (now - then) * sign > 0.0))
        });
        let stricter = ["pattern", "format", "enum"].into_iter().filter(|keyword| match *keyword {
            "enum" => new["enum"].is_array() && !old["enum"].is_array(),
            _ => new.get(keyword).is_some_and(|now| *now != old[keyword] && now != "int64"),
        });
        for keyword in tighter.map(|(keyword, _)| keyword).chain(stricter) {
            self.note(place, &format!("its {} is now {}", keyword.trim_start_matches("x-"), new[keyword]));
        }
    }
}
