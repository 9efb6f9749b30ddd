//! Answers MCP's requests from the registry.

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use axum::http::request::Parts;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, ContentBlock,
        CreateTaskResult, GetTaskParams, GetTaskResult, Implementation, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig, Tool, UpdateTaskParams,
    },
    service::RequestContext,
};
use serde_json::Value as Json;

use super::{confirmation::Confirmation, tasks::Tasks};
use crate::{
    Code, Result,
    contract::tools,
    engine::{Surface, Visitor},
    http::{Bearer, RequestId, Shared},
};

/// How long a client may keep a listing, which changes with the caller's roles.
pub const LISTING_TTL_MS: u64 = 60_000;

#[derive(Clone)]
pub struct Handler {
    server: Shared,
    tools: Arc<HashMap<&'static str, Tool>>,
}

impl Handler {
    pub fn new(server: Shared) -> Result<Self> {
        let registry = server.engine.registry;
        let tools = tools::all(registry)
            .map(|operation| Ok((operation.name, serde_json::from_value(tools::definition(registry, operation))?)));
        Ok(Self { tools: Arc::new(tools.collect::<Result<_>>()?), server })
    }

    pub fn tools(&self) -> &HashMap<&'static str, Tool> {
        &self.tools
    }
}

fn from_request<T: Send + Sync + 'static>(context: &RequestContext<RoleServer>) -> Option<&T> {
    context.extensions.get::<Parts>()?.extensions.get()
}

fn visitor(context: &RequestContext<RoleServer>) -> Visitor {
    Visitor { caller: from_request(context).and_then(|Bearer(caller)| caller.clone()), surface: Surface::Mcp }
}

/// Some clients show the model only the structured value on success, and throw on an error that has one.
pub fn failure(problem: &Json) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(problem.to_string())])
}

/// The error's problem document. One about the credential's scope is left for HTTP to answer too.
fn published(error: &crate::Error, context: &RequestContext<RoleServer>) -> Json {
    if let Some(super::StepUp(slot)) = from_request(context).filter(|_| error.needed_scope().is_some()) {
        slot.get_or_init(|| error.clone());
    }
    error.publish(from_request(context).map_or("", |RequestId(id)| id))
}

fn task_error(error: &crate::Error, context: &RequestContext<RoleServer>) -> ErrorData {
    let make = if error.code().status() < 500 { ErrorData::invalid_params } else { ErrorData::internal_error };
    make(error.detail().to_owned(), Some(published(error, context)))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let registry = self.server.engine.registry;
        let capabilities = ServerCapabilities::builder().enable_tools();
        let has_runs = self.tools.contains_key("get_run_status");
        ServerConfig::new(if has_runs { capabilities.enable_tasks().build() } else { capabilities.build() })
            .with_server_info(Implementation::new(registry.name, registry.version))
            .with_instructions(tools::instructions(registry))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let usable = visitor(&context).view(self.server.engine.registry).operations();
        let tools = usable.iter().filter_map(|operation| self.tools.get(operation.name).cloned()).collect();
        Ok(ListToolsResult {
            tools,
            ttl_ms: Some(LISTING_TTL_MS),
            cache_scope: Some(CacheScope::Private),
            ..Default::default()
        })
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (engine, visitor) = (&self.server.engine, visitor(&context));
        let operation = engine
            .tool(&visitor, &request.name)
            .map_err(|error| ErrorData::invalid_params(error.detail().to_owned(), None))?;
        let arguments = request.arguments.clone().unwrap_or_default();
        let confirmation = Confirmation { engine, visitor: &visitor, operation, arguments: &arguments };
        let outcome = match confirmation.with_answer(&request) {
            Ok(arguments) => engine.call(&visitor, operation, arguments).await,
            Err(refusal) => Err(refusal),
        };
        let outcome = match outcome {
            Err(error) if error.code() == Code::ConfirmationRequired && Confirmation::can_ask(&context) => {
                match confirmation.ask(request.input_responses.is_some()).await {
                    Ok(ControlFlow::Break(question)) => return Ok(question.into()),
                    Ok(ControlFlow::Continue(result)) => Ok(result),
                    Err(error) => Err(error),
                }
            }
            outcome => outcome,
        };
        let takes_tasks = context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks());
        let run_id = outcome
            .as_ref()
            .ok()
            .filter(|_| takes_tasks && operation.is_background())
            .and_then(|result| result.get("run_id")?.as_str());
        // If the task cannot be read, the plain result still names the run.
        if let Some(run_id) = run_id
            && let Ok(task) = (Tasks { engine, visitor: &visitor }).started(run_id).await
        {
            return Ok(CallToolResponse::Task(CreateTaskResult::new(task)));
        }
        Ok(match outcome {
            Ok(result) => CallToolResult::structured(Json::Object(result)),
            Err(error) => failure(&published(&error, &context)),
        }
        .into())
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        let task = Tasks { engine: &self.server.engine, visitor: &visitor(&context) }.get(&request.task_id).await;
        task.map(GetTaskResult::new).map_err(|error| task_error(&error, &context))
    }

    /// A run asks for no input, and the extension has answers that nothing asked for ignored.
    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let task = Tasks { engine: &self.server.engine, visitor: &visitor(&context) }.started(&request.task_id).await;
        task.map(drop).map_err(|error| task_error(&error, &context))
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let done = Tasks { engine: &self.server.engine, visitor: &visitor(&context) }.cancel(&request.task_id).await;
        done.map_err(|error| task_error(&error, &context))
    }
}
