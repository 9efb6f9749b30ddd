//! Gathers an operation's arguments from a request's path, query, headers and body.

use axum::{
    extract::Request,
    http::{HeaderMap, Uri},
};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value as Json, map::Entry};

use crate::{
    engine::Approval,
    schema::{Error, Kind, Operation, Registry, Result, Value, excerpt, members_of},
    surfaces::{
        contract::{Body, ENTITY, EntityRoute, Route},
        http::{json_object, malformed},
    },
};

/// Brackets in one name of a query, which is more than the deepest filter needs.
const BRACKETS: usize = 24;

/// The arguments in a URL's query, and in the places of its path that `pattern` names.
pub fn in_url(registry: &Registry, pattern: &str, uri: &Uri) -> Result<Map<String, Json>> {
    let mut arguments = uri.query().map(query).transpose()?.unwrap_or_default();
    let (is_of_entity, mut is_composite) = (pattern.starts_with(ENTITY), false);
    for (pattern, segment) in pattern.split('/').zip(uri.path().split('/')) {
        let Some(name) = pattern.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else { continue };
        // A composite id is percent-encoded already. A client may send it as it is, or encode it again, commas too.
        let value =
            if is_composite && name == "id" && segment.contains(',') { segment.to_owned() } else { decode(segment)? };
        is_composite |=
            is_of_entity && name == "entity" && registry.entity(&value).is_some_and(|entity| entity.key.len() > 1);
        merge(&mut arguments, [(name.to_owned(), value.into())])?;
    }
    Ok(arguments)
}

fn merge(arguments: &mut Map<String, Json>, further: impl IntoIterator<Item = (String, Json)>) -> Result<()> {
    for (name, value) in further {
        match arguments.entry(name) {
            Entry::Vacant(place) => _ = place.insert(value),
            Entry::Occupied(mut earlier) if text_of(earlier.get()) == text_of(&value) => _ = earlier.insert(value),
            Entry::Occupied(earlier) => {
                return Err(Error::field(excerpt(earlier.key()), "Is given twice, with different values."));
            }
        }
    }
    Ok(())
}

pub async fn read(registry: &Registry, route: &Route, request: Request) -> Result<Map<String, Json>> {
    let (head, body) = request.into_parts();
    let mut arguments = in_url(registry, &route.path, &head.uri)?;
    let is_versioned = matches!(route.verb, Some(EntityRoute::Update | EntityRoute::Transition | EntityRoute::Delete));
    merge(&mut arguments, in_headers(&head.headers, route.operation.commits(), is_versioned)?)?;

    let body = json_object(&head.headers, body).await?;
    match route.body {
        Body::Data => merge(&mut arguments, [("data".into(), body.into())])?,
        Body::Arguments | Body::Empty => merge(&mut arguments, body)?,
    }
    // The method says as much as `confirm` would, of a delete that can be undone.
    let is_on = |flag: &Json| Kind::Bool.parse(flag) == Ok(Value::Bool(true));
    let purges = route.operation.builtin && arguments.get("purge").is_some_and(is_on);
    if route.method == "DELETE" && route.operation.takes_confirm() && !purges {
        arguments.entry(Operation::CONFIRM).or_insert(true.into());
    }
    Ok(arguments)
}

fn text_of(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn decode(encoded: &str) -> Result<String> {
    let decoded = percent_decode_str(encoded).decode_utf8();
    decoded.map(Into::into).map_err(|_| malformed("The URL is not percent-encoded UTF-8."))
}

pub fn in_headers(headers: &HeaderMap, takes_key: bool, is_versioned: bool) -> Result<Vec<(String, Json)>> {
    let text = |name: &str| {
        headers
            .get(name)
            .map(|value| value.to_str().map_err(|_| malformed(format!("The {name} header must be ASCII."))))
            .transpose()
    };
    let mut arguments = Vec::new();
    if let Some(key) = text("Idempotency-Key")?.filter(|_| takes_key) {
        arguments.push((Operation::IDEMPOTENCY_KEY.to_owned(), key.into()));
    }
    arguments.extend(text(Approval::HEADER)?.map(|approval| (Approval::ARGUMENT.to_owned(), approval.into())));
    if let Some(tag) = text("If-Match")?.map(str::trim).filter(|tag| is_versioned && *tag != "*") {
        // Proxies that compress mark an ETag as weak, or add the coding, as in "3-gzip". The version is the same.
        let tag = tag.trim_start_matches("W/").replace('"', "");
        let coded = ["gzip", "br", "deflate", "zstd", "gunzip", "df"]
            .iter()
            .find_map(|coding| tag.strip_suffix(coding)?.strip_suffix(['-', ';', ':', '+']));
        let version = coded.map_or(&*tag, |tag| tag.trim_end_matches('-')).parse::<i64>();
        arguments.push((
            "version".to_owned(),
            version.map_err(|_| malformed("If-Match must be one ETag, such as \"3\"."))?.into(),
        ));
    }
    Ok(arguments)
}

/// Reads `a=1&filter[price][gte]=2`. Every value is a string, which the pipeline decodes by its declared type.
fn query(query: &str) -> Result<Map<String, Json>> {
    let mut root = Json::Object(Map::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.replace('+', " ")) {
        let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
        let (name, value) = (decode(name)?, Json::from(decode(value)?));
        let clash = || Error::field(excerpt(&name), "Clashes with another parameter of the same name.");
        if name.matches('[').count() > BRACKETS {
            return Err(Error::field(excerpt(&name), "Nests too deep."));
        }
        let mut place = &mut root;
        for part in name.trim_end_matches("[]").split('[').map(|part| part.strip_suffix(']').unwrap_or(part)) {
            if place.is_null() {
                *place = Map::new().into();
            }
            place = place.as_object_mut().ok_or_else(clash)?.entry(part).or_insert(Json::Null);
        }
        match place {
            Json::Null => *place = if name.ends_with("[]") { vec![value].into() } else { value },
            Json::Array(values) => values.push(value),
            Json::String(_) => *place = vec![place.take(), value].into(),
            _ => return Err(clash()),
        }
    }
    if let Some(filter @ Json::Object(_)) = root.get_mut("filter") {
        read_nulls("", filter);
    }
    Ok(members_of(root).into_iter().map(|(name, value)| (name, with_lists(value))).collect())
}

/// In a filter with brackets the word `null` is the missing value, as in JSON. `name` is what the value is given for.
fn read_nulls(name: &str, value: &mut Json) {
    match value {
        Json::Object(members) => members.iter_mut().for_each(|(name, member)| read_nulls(name, member)),
        Json::Array(items) => items.iter_mut().for_each(|item| read_nulls("", item)),
        _ if matches!(name, "contains" | "starts_with" | "ends_with") => {}
        Json::String(list) if matches!(name, "in" | "not_in") && list.split(',').any(|item| item == "null") => {
            *value = list.split(',').map(|item| Some(item).filter(|item| *item != "null")).collect();
        }
        Json::String(text) if text == "null" => *value = Json::Null,
        _ => {}
    }
}

/// `or[0][…]` and `or[1][…]` make a list.
fn with_lists(value: Json) -> Json {
    match value {
        Json::Object(members) if members.keys().all(|name| name.parse::<u16>().is_ok()) => {
            let mut items: Vec<_> = members.into_iter().collect();
            items.sort_by_key(|(at, _)| at.parse::<u16>().ok());
            items.into_iter().map(|(_, item)| with_lists(item)).collect()
        }
        Json::Object(members) => {
            Json::Object(members.into_iter().map(|(name, member)| (name, with_lists(member))).collect())
        }
        other => other,
    }
}
