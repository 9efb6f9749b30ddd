//! Answers MCP's methods from the registry.

use std::collections::HashMap;

use serde_json::{
    Value as Json, json,
    value::{RawValue, to_raw_value},
};

use super::{
    approval,
    confirmation::Elicitation,
    message::{Message, RpcError, VERSIONS},
    reply::{Failure, LISTING_TTL_MS, Reply, tool_error, tool_result},
    resources,
    tasks::{self, Tasks},
};
use crate::{
    engine::{Engine, Outcome, Requester},
    modules::runs::GET_RUN_STATUS,
    schema::{CoreTool, Error, Object, Operation, Registry, Result, members_of},
    surfaces::{console::view, contract::tools, tool_call::call_tool},
};

/// Each tool's definition.
pub struct Definitions(HashMap<&'static str, Box<RawValue>>);

impl Definitions {
    pub fn new(registry: &'static Registry) -> Result<Self> {
        let define = |operation: &Operation| {
            let mut tool = tools::definition(registry, operation);
            if view::shows(operation) {
                tool["_meta"] = json!({"ui": {"resourceUri": view::URI}});
            }
            Ok((operation.name, to_raw_value(&tool)?))
        };
        tools::all(registry).map(define).collect::<Result<_>>().map(Self)
    }
}

/// One request, and who sends it.
pub struct Exchange<'a> {
    pub engine: &'a Engine,
    pub definitions: &'a Definitions,
    pub requester: &'a Requester,
    pub request_id: &'a str,
}

impl<'a> Exchange<'a> {
    pub async fn answer(&self, message: &mut Message) -> Result<Reply<'a>, Failure> {
        let registry = self.engine.registry;
        let server = || json!({"name": registry.name, "version": registry.version});
        Ok(match message.method.as_str() {
            "tools/call" => self.call(message).await?,
            "tools/list" => {
                let usable = self.requester.view(registry).operations();
                Reply::Tools(usable.iter().filter_map(|tool| Some(&**self.definitions.0.get(tool.name)?)).collect())
            }
            "initialize" if !message.is_stateless => {
                let (asked, [with_handshake @ .., _]) = (message.text("protocolVersion")?, VERSIONS);
                let version = with_handshake.iter().find(|version| **version == asked).or(with_handshake.last());
                Reply::Complete(json!({
                    "protocolVersion": version,
                    "capabilities": self.capabilities(),
                    "serverInfo": server(),
                    "instructions": tools::instructions(registry),
                }))
            }
            "server/discover" => Reply::Other(
                "complete",
                json!({
                    "supportedVersions": VERSIONS,
                    "capabilities": self.capabilities(),
                    "instructions": tools::instructions(registry),
                    "ttlMs": 0,
                    "cacheScope": "private",
                    "_meta": {"io.modelcontextprotocol/serverInfo": server()},
                }),
            ),
            "prompts/list" => Reply::Lasting(self.prompts(), LISTING_TTL_MS),
            "prompts/get" => Reply::Complete(self.prompt(message)?),
            "resources/list" => Reply::Lasting(self.resources(), LISTING_TTL_MS),
            "resources/templates/list" => Reply::Lasting(resources::templates(), LISTING_TTL_MS),
            "resources/read" => Reply::Lasting(Box::pin(self.read(message)).await?, 0),
            "completion/complete" => Reply::Complete(Box::pin(self.complete(message)).await?),
            "ping" if !message.is_stateless => Reply::Complete(json!({})),
            "tasks/get" | "tasks/update" | "tasks/cancel" if self.has_runs() => Box::pin(self.task(message)).await?,
            _ => return Err(message.unknown_method().into()),
        })
    }

    fn has_runs(&self) -> bool {
        self.definitions.0.contains_key(GET_RUN_STATUS)
    }

    fn capabilities(&self) -> Json {
        let mut capabilities = if self.has_runs() { tasks::capability() } else { json!({}) };
        capabilities["extensions"][view::EXTENSION] = json!({"mimeTypes": [view::MEDIA_TYPE]});
        ["tools", "resources", "prompts", "completions"].into_iter().for_each(|name| capabilities[name] = json!({}));
        capabilities
    }

    fn tasks(&self) -> Tasks<'a> {
        Tasks { engine: self.engine, requester: self.requester }
    }

    /// The result of one of the runtime's tools, for another method's answer.
    pub async fn tool(&self, tool: CoreTool, arguments: Json) -> Result<Object> {
        let operation = self.engine.tool(self.requester, tool.as_str())?;
        call_tool(self.engine, self.requester, operation, members_of(arguments)).await?.into_answer()?.into_members()
    }

    fn problem(&self, error: Error) -> Result<Json, Failure> {
        if error.needed_scope().is_some() { Err(Failure::Http(error)) } else { Ok(error.publish(self.request_id)) }
    }

    async fn call(&self, message: &mut Message) -> Result<Reply<'a>, Failure> {
        let operation = self.engine.tool(self.requester, message.text("name")?);
        let operation = operation.map_err(|error| RpcError::invalid_params(error.detail()))?;
        let arguments = match message.params.get_mut("arguments").map(Json::take) {
            Some(Json::Object(arguments)) => arguments,
            None | Some(Json::Null) => Object::new(),
            Some(_) => return Err(RpcError::invalid_params("`arguments` must be an object.").into()),
        };
        match self.run(message, operation, arguments).await {
            Ok(reply) => Ok(reply),
            Err(error) => match approval::question(message, operation, &error) {
                Some(question) => Ok(Reply::Other("input_required", question)),
                None => Ok(Reply::Complete(tool_error(self.problem(error)?))),
            },
        }
    }

    async fn run(&self, message: &Message, operation: &'static Operation, arguments: Object) -> Result<Reply<'a>> {
        let Self { engine, requester, .. } = *self;
        let mut answer = if let Some(id) = approval::asked_about(message) {
            Box::pin(approval::outcome(engine, requester, message, id)).await?
        } else if Elicitation::concerns(message, operation) {
            let elicitation = Elicitation { engine, requester, operation, message, arguments };
            match Box::pin(elicitation.call()).await? {
                Outcome::Unconfirmed { asked, .. } => {
                    return Ok(Reply::Other("input_required", elicitation.question(&asked)?));
                }
                outcome => outcome.into_answer()?,
            }
        } else {
            call_tool(engine, requester, operation, arguments).await?.into_answer()?
        };
        // If the task cannot be read, the plain result still names the run.
        if operation.is_background()
            && tasks::are_taken_by(message)
            && let Some(run_id) = answer.members.get("run_id").and_then(Json::as_str)
            && let Ok(task) = Box::pin(self.tasks().started(run_id)).await
        {
            return Ok(Reply::Other("task", task));
        }
        if operation.tool == Some(CoreTool::CreateDownloadLink)
            && let Some(data) = answer.members.shift_remove("image")
        {
            let image = json!({"type": "image", "data": data, "mimeType": answer.members["file"]["content_type"]});
            let mut result = tool_result(answer.members.into());
            result["content"].as_array_mut().into_iter().for_each(|content| content.push(image.clone()));
            return Ok(Reply::Complete(result));
        }
        Ok(Reply::Called(answer))
    }

    async fn task(&self, message: &Message) -> Result<Reply<'a>, Failure> {
        let id = message.text("taskId")?;
        if !tasks::are_taken_by(message) {
            return Err(message.lacks(tasks::capability()).into());
        }
        let result = match message.method.as_str() {
            "tasks/get" => self.tasks().get(id).await,
            "tasks/cancel" => self.tasks().cancel(id).await.map(|()| json!({})),
            // A run asks for no input, and the extension has answers that nothing asked for ignored.
            _ => self.tasks().started(id).await.map(|_| json!({})),
        };
        result.map(Reply::Complete).map_err(|error| self.rpc_error(error))
    }

    /// For a method that has no errors of its own kind, as a tool has.
    pub fn rpc_error(&self, error: Error) -> Failure {
        let make = if error.code().status() < 500 { RpcError::invalid_params } else { RpcError::internal };
        let refusal = make(error.detail());
        self.problem(error).map_or_else(|failure| failure, |problem| refusal.with_data(problem).into())
    }
}
