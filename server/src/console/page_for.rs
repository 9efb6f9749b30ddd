//! The console's page for what a tool has read or written: a result's `_web_url`.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value as Json};

use crate::registry::{Entity, Operation, Registry};

/// A longer address would take too much of the result, and some proxies refuse it.
const MOST_CHARS: usize = 1_500;

fn with_query(path: String, names: &[&str], values: &Map<String, Json>) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(names.iter().filter_map(|name| Some((name, crate::value::query_text(values.get(*name)?)))));
    format!("{path}?{}", query.finish()).trim_end_matches('?').to_owned()
}

fn record_page(entity: &Entity, record: &Map<String, Json>) -> Option<String> {
    let key = entity.key_fields().map(|field| field.kind.parse(record.get(field.name)?).ok());
    let id = entity.format_id(&key.collect::<Option<Vec<_>>>()?);
    let segment = utf8_percent_encode(&id, const { &NON_ALPHANUMERIC.remove(b'-') });
    Some(format!("records/{}/{segment}", entity.name))
}

/// The arguments that a page's address may need, to be kept before the call takes them all.
pub fn page_arguments(arguments: &Map<String, Json>) -> Map<String, Json> {
    let kept = arguments.iter().filter(|(name, _)| !["data", "steps"].contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// The path of the page, if there is one.
pub fn page_for(
    registry: &Registry,
    operation: &Operation,
    arguments: &Map<String, Json>,
    result: &Map<String, Json>,
) -> Option<String> {
    let name = if operation.builtin { operation.name } else { "" };
    let entity = || registry.entity(arguments.get("entity")?.as_str()?);
    let page = match name {
        _ if operation.writes() && result.contains_key(Operation::DRY_RUN) => return None,
        "list_records" | "get_entity_meta" => {
            let view = ["filter", "search", "sort", "deleted", "cursor", "limit"];
            with_query(format!("records/{}", entity()?.name), &view, arguments)
        }
        "aggregate_records" => {
            with_query(format!("charts/{}", entity()?.name), &["group_by", "measures", "filter"], arguments)
        }
        "get_record" | "create_record" | "update_record" | "restore_record" => record_page(entity()?, result)?,
        "get_audit" => {
            with_query("activity".into(), &["entity", "id", "actor", "client", "since", "change_id"], arguments)
        }
        "list_runs" => "runs".into(),
        _ if operation.is_background() || (operation.builtin && operation.module == crate::registry::RUNS_MODULE) => {
            format!("runs/{}", result.get("run_id").or(arguments.get("run_id"))?.as_str()?)
        }
        "create_upload_link" => return None,
        _ => format!("activity?change_id={}", result.get("_change_id")?.as_str()?),
    };
    Some(format!("/console/{page}")).filter(|path| path.len() <= MOST_CHARS)
}
