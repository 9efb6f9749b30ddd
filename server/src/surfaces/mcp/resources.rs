//! Guides, entities, records and files as resources. Each is read by the tool that gives the same, under its rules.

use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};

use super::{message::Message, methods::Exchange, reply::Failure};
use crate::{
    engine::budget,
    modules::inbox::proposed_changes,
    schema::{Code, CoreTool, Error, Object, Result, query_text},
    surfaces::console::view,
};

const SCHEME: &str = "onefold://";
pub const RECORD: &str = "onefold://records/{entity}/{id}";
pub const FILE: &str = "onefold://files/{entity}/{id}/{field}";
const JSON: &str = "application/json";
const MARKDOWN: &str = "text/markdown";

pub fn templates() -> Json {
    json!({"resourceTemplates": [
        {"uriTemplate": RECORD, "name": "record", "title": "A record", "description": "One record, by its entity and id.", "mimeType": JSON},
        {"uriTemplate": FILE, "name": "file", "title": "A record's file", "description": "The text or the image in a file field, or else a link to it."},
    ]})
}

fn as_json(members: Object) -> Json {
    json!({"mimeType": JSON, "text": Json::Object(members).to_string()})
}

impl Exchange<'_> {
    pub fn resources(&self) -> Json {
        let (registry, view) = (self.engine.registry, self.requester.view(self.engine.registry));
        let guides = registry.guides.iter().filter(|guide| view.may_read_guide(guide)).map(|guide| {
            let uri = format!("{SCHEME}guides/{}", guide.topic);
            json!({"uri": uri, "name": guide.topic, "title": guide.title, "description": guide.summary, "mimeType": MARKDOWN})
        });
        let entities = view.entities().map(|entity| {
            let uri = format!("{SCHEME}entities/{}", entity.name);
            json!({"uri": uri, "name": entity.name, "description": entity.description, "mimeType": JSON})
        });
        json!({"resources": guides.chain(entities).collect::<Json>()})
    }

    pub async fn read(&self, message: &Message) -> Result<Json, Failure> {
        let uri = message.text("uri")?;
        match self.contents(uri).await {
            Ok(mut contents) => {
                contents.iter_mut().for_each(|content| content["uri"] = uri.into());
                Ok(json!({"contents": contents}))
            }
            Err(error) if [Code::NotFound, Code::Forbidden, Code::Invalid].contains(&error.code()) => {
                Err(message.no_resource(uri, error.detail()).into())
            }
            Err(error) => Err(self.rpc_error(error)),
        }
    }

    async fn contents(&self, uri: &str) -> Result<Vec<Json>> {
        if uri == view::URI {
            let meta = json!({"ui": {"prefersBorder": true}});
            return Ok(vec![
                json!({"mimeType": view::MEDIA_TYPE, "text": view::page(&self.engine.url_of("/"))?, "_meta": meta}),
            ]);
        }
        let path = uri.strip_prefix(SCHEME).unwrap_or_default().splitn(5, '/');
        let path: Vec<_> = path.map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        Ok(vec![match path.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
            ["guides", topic] => {
                let guide = Json::from(self.tool(CoreTool::GetGuide, json!({"topic": topic})).await?);
                json!({"mimeType": MARKDOWN, "text": format!("# {}\n\n{}", query_text(&guide["title"]), query_text(&guide["body"]))})
            }
            ["entities", entity] => as_json(self.tool(CoreTool::GetEntityMeta, json!({"entity": entity})).await?),
            ["records", entity, id] => {
                as_json(self.tool(CoreTool::GetRecord, json!({"entity": entity, "id": id})).await?)
            }
            ["files", entity, id, field] => {
                return self.file(json!({"entity": entity, "id": id, "field": field})).await;
            }
            // The view shows it, since a refusal has only the proposal's id.
            ["proposals", id] => {
                let mut proposal = self.tool(CoreTool::GetProposal, json!({"proposal_id": id})).await?;
                if let Ok(id) = id.parse() {
                    proposal.extend(proposed_changes(self.engine, self.requester, id).await?);
                }
                as_json(budget::fit_result(proposal))
            }
            _ => return Err(Error::not_found("There is no such resource.")),
        }])
    }

    /// A second part says what the content alone does not: that it is cut, or an outsider's.
    async fn file(&self, place: Json) -> Result<Vec<Json>> {
        let mut link = self.tool(CoreTool::CreateDownloadLink, place).await?;
        let kind = link.get("file").map(|file| file["content_type"].clone());
        let text = link.shift_remove("text").map(|text| json!({"mimeType": kind, "text": text}));
        let content = text.or(link.shift_remove("image").map(|image| json!({"mimeType": kind, "blob": image})));
        let says_more = content.is_none() || link.contains_key("_note") || link.contains_key("_untrusted");
        Ok(content.into_iter().chain(says_more.then(|| as_json(link))).collect())
    }
}
