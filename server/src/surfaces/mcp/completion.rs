//! Completes the arguments of prompts and of resource templates, from what the caller may read.

use serde_json::{Value as Json, json};

use super::{
    message::{Message, RpcError},
    methods::Exchange,
    reply::Failure,
    resources::{FILE, RECORD},
};
use crate::schema::{Action, Choice, CoreTool, Kind, Result, case, excerpt, query_text};

/// The values in one answer. The protocol allows 100.
const OFFERED: usize = 50;

impl Exchange<'_> {
    pub async fn complete(&self, message: &Message) -> Result<Json, Failure> {
        let params = Json::from(message.params.clone());
        let text = |pointer: &str| params.pointer(pointer).and_then(Json::as_str).unwrap_or_default();
        let (name, typed, entity) =
            (text("/argument/name"), text("/argument/value").trim(), text("/context/arguments/entity"));
        let view = self.requester.view(self.engine.registry);
        let entities = || view.entities().filter(|entity| view.may(entity, Action::Read));
        let files = |entity| view.readable_fields(entity).into_iter().filter(|field| matches!(field.kind, Kind::File));
        let choice = match text("/ref/type") {
            "ref/prompt" => {
                let mut arguments = self.prompt_named(text("/ref/name"))?.arguments.iter();
                Some(arguments.find(|argument| argument.name == name).map_or(Choice::Text, |argument| argument.choice))
            }
            "ref/resource" if [RECORD, FILE].contains(&text("/ref/uri")) => None,
            _ => return Err(RpcError::invalid_params("`ref` must name a prompt or a resource template.").into()),
        };
        let names: Vec<&str> = match (choice, name) {
            (Some(Choice::Record(entity)), _) => return self.records(entity, typed, true).await,
            (None, "id") => return self.records(entity, typed, false).await,
            (Some(Choice::Value(values)), _) => values.to_vec(),
            (None, "entity") if text("/ref/uri") == FILE => {
                entities().filter(|each| files(each).count() > 0).map(|each| each.name).collect()
            }
            (Some(Choice::Entity), _) | (None, "entity") => entities().map(|each| each.name).collect(),
            (None, "field") => {
                entities().filter(|each| each.name == entity).flat_map(files).map(|field| field.name).collect()
            }
            _ => Vec::new(),
        };
        let typed = case::lower(typed);
        let mut names: Vec<_> = names.into_iter().filter(|name| name.contains(&typed)).collect();
        names.sort_by_key(|name| !name.starts_with(&typed));
        Ok(completion(names.into_iter().map(Into::into).collect()))
    }

    /// The one with that id, and those whose label has each typed word, those that start so first. A template takes only the id.
    async fn records(&self, entity: &str, typed: &str, with_label: bool) -> Result<Json, Failure> {
        let view = self.requester.view(self.engine.registry);
        let Ok(entity) = view.readable_entity(entity) else { return Ok(completion(Vec::new())) };
        let labels =
            view.readable_fields(entity).into_iter().filter(|field| field.label && matches!(field.kind, Kind::Text));
        let labels: Vec<_> = labels.map(|field| field.name).collect();
        let having = |test: &str, text: &str| json!({"or": labels.iter().map(|name| json!({*name: {test: excerpt(text)}})).collect::<Json>()});
        let words: Vec<_> = typed.split_whitespace().take(8).map(|word| having("contains", word)).collect();
        let filters = match words.is_empty() {
            true => vec![json!({})],
            false if labels.is_empty() => Vec::new(),
            false => vec![having("starts_with", typed), json!({"and": words})],
        };
        let by_id = entity.parse_id(typed.trim()).ok().filter(|_| !typed.trim().is_empty()).map(|key| {
            entity
                .key_fields()
                .zip(&key)
                .map(|(field, value)| (field.name.to_owned(), field.kind.to_json(value)))
                .collect()
        });
        let mut values = Vec::new();
        for filter in by_id.map(Json::Object).into_iter().chain(filters) {
            let query = json!({"entity": entity.name, "filter": filter, "fields": labels, "sort": labels, "limit": OFFERED + 1});
            let page = self.tool(CoreTool::ListRecords, query).await.map_err(|error| self.rpc_error(error))?;
            for record in page.get("records").and_then(Json::as_array).into_iter().flatten() {
                let key: Option<Vec<_>> =
                    entity.key_fields().map(|field| field.recall(&record[field.name]).ok()).collect();
                let id = entity.format_id(&key.unwrap_or_default());
                let label = labels
                    .iter()
                    .filter(|name| !record[**name].is_null())
                    .map(|name| excerpt(&query_text(&record[*name])));
                let label: Vec<_> = label.chain([format!("(id {id})")]).collect();
                let value = if with_label { label.join(" ") } else { id };
                values.extend((!values.contains(&value)).then_some(value));
            }
        }
        Ok(completion(values))
    }
}

fn completion(mut values: Vec<String>) -> Json {
    let has_more = values.len() > OFFERED;
    values.truncate(OFFERED);
    json!({"completion": {"values": values, "hasMore": has_more}})
}
