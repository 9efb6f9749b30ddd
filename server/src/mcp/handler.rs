//! Answers MCP's requests from the registry.

use std::{collections::HashMap, sync::Arc};

use axum::http::request::Parts;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::Value as Json;

use super::confirmation::Confirmation;
use crate::{
    Code, Result,
    contract::tools,
    engine::{Surface, Visitor},
    http::{Bearer, RequestId, Shared},
};

/// How long a client may keep a listing, which changes with the caller's roles.
const LISTING_TTL_MS: u64 = 60_000;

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
}

fn from_request<T: Send + Sync + 'static>(context: &RequestContext<RoleServer>) -> Option<&T> {
    context.extensions.get::<Parts>()?.extensions.get()
}

fn visitor(context: &RequestContext<RoleServer>) -> Visitor {
    Visitor { caller: from_request(context).and_then(|Bearer(caller)| caller.clone()), surface: Surface::Mcp }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let registry = self.server.engine.registry;
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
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
                match confirmation.ask(&error) {
                    Ok(question) => return Ok(question.into()),
                    Err(error) => Err(error),
                }
            }
            outcome => outcome,
        };
        // Some clients show the model only the structured value on success, and throw on an error that has one.
        Ok(match outcome {
            Ok(result) => CallToolResult::structured(Json::Object(result)),
            Err(error) => {
                if let Some(super::StepUp(slot)) = from_request(&context).filter(|_| error.needed_scope().is_some()) {
                    slot.get_or_init(|| error.clone());
                }
                let request_id = from_request(&context).map_or("", |RequestId(id)| id);
                CallToolResult::error(vec![ContentBlock::text(error.publish(request_id).to_string())])
            }
        }
        .into())
    }
}
