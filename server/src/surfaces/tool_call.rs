//! A call whose result a model reads: it is cut to fit, and has the console's page for it as `_web_url`.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value as Json};

use crate::{
    engine::{Answer, Engine, Outcome, Requester, Surface, budget},
    modules::runs::LIST_RUNS,
    schema::{CoreTool, Entity, Object, Operation, RUNS_MODULE, Registry, Result, value},
};

/// A longer address would take too much of the result, and some proxies refuse it.
const MOST_CHARS: usize = 1_500;

fn with_query(path: String, names: &[&str], values: &Map<String, Json>) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(names.iter().filter_map(|name| Some((name, value::query_text(values.get(*name)?)))));
    format!("{path}?{}", query.finish()).trim_end_matches('?').to_owned()
}

fn record_page(entity: &Entity, record: &Map<String, Json>) -> Option<String> {
    let key = entity.key_fields().map(|field| field.recall(record.get(field.name)?).ok());
    let id = entity.format_id(&key.collect::<Option<Vec<_>>>()?);
    let segment = utf8_percent_encode(&id, const { &NON_ALPHANUMERIC.remove(b'-') });
    Some(format!("records/{}/{segment}", entity.name))
}

/// The arguments that a page's address may need, to be kept before the call takes them all.
fn page_arguments(arguments: &Json) -> Map<String, Json> {
    let kept =
        arguments.as_object().into_iter().flatten().filter(|(name, _)| !["data", "steps"].contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// The path of the page, if there is one.
fn page_for(
    registry: &Registry,
    operation: &Operation,
    arguments: &Map<String, Json>,
    result: &Map<String, Json>,
) -> Option<String> {
    use CoreTool::*;
    let entity = || registry.entity(arguments.get("entity")?.as_str()?);
    let page = match operation.tool {
        Some(ListRecords | GetEntityMeta) => {
            let view = ["filter", "search", "match", "sort", "deleted", "cursor", "limit"];
            with_query(format!("records/{}", entity()?.name), &view, arguments)
        }
        Some(AggregateRecords) => with_query(
            format!("charts/{}", entity()?.name),
            &["group_by", "measures", "filter", "search", "match", "having", "time_zone"],
            arguments,
        ),
        Some(GetRecord | CreateRecord | UpdateRecord | RestoreRecord) => record_page(entity()?, result)?,
        Some(GetAudit) => {
            with_query("activity".into(), &["entity", "id", "actor", "client", "since", "change_id"], arguments)
        }
        _ if operation.builtin && operation.name == LIST_RUNS => "runs".into(),
        _ if operation.is_background() || (operation.builtin && operation.module == RUNS_MODULE) => {
            format!("runs/{}", result.get("run_id").or(arguments.get("run_id"))?.as_str()?)
        }
        Some(CreateUploadLink) => return None,
        _ => format!("activity?change_id={}", result.get("_change_id")?.as_str()?),
    };
    Some(format!("/console/{page}")).filter(|path| path.len() <= MOST_CHARS)
}

pub async fn call_tool(
    engine: &Engine,
    requester: &Requester,
    operation: &'static Operation,
    arguments: Object,
) -> Result<Outcome> {
    let call = engine.prepare(requester.clone(), operation, arguments)?;
    let shown = engine.remote_for(&call).is_none().then(|| page_arguments(&call.arguments));
    let fitted = |answer: Answer| Answer { members: budget::fit_result(answer.members), ..answer };
    Ok(match engine.run(call).await? {
        Outcome::Done(mut answer) => {
            let page = shown.and_then(|shown| page_for(engine.registry, operation, &shown, &answer.members));
            // Only MCP has a place for an image.
            if operation.tool == Some(CoreTool::CreateDownloadLink) && requester.surface != Surface::Mcp {
                answer.members.shift_remove("image");
            }
            let mut answer = fitted(answer);
            answer.members.extend(page.map(|path| ("_web_url".into(), engine.url_of(&path).into())));
            Outcome::Done(answer)
        }
        Outcome::Previewed(answer) => Outcome::Previewed(fitted(answer)),
        unconfirmed => unconfirmed,
    })
}
