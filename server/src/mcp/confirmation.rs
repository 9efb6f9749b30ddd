//! Has the client put a destructive call to the person, with no state kept on the server.

use std::{ops::ControlFlow, time::Duration};

use rmcp::{
    RoleServer,
    model::{CallToolRequestParams, InputRequiredResult, ProtocolVersion, RequestStateCodec, SealOptions},
    service::RequestContext,
};
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;

use crate::{
    Code, Error, Result,
    engine::{Approval, CHANGED, Engine, Visitor},
    registry::Operation,
};

const QUESTION: &str = "confirm";
const ANSWER_WITHIN: Duration = Duration::from_secs(600);

pub struct Confirmation<'a> {
    pub engine: &'a Engine,
    pub visitor: &'a Visitor,
    pub operation: &'static Operation,
    pub arguments: &'a Map<String, Json>,
}

impl Confirmation<'_> {
    /// The older protocol can ask only within a session, and there are none here.
    pub fn can_ask(context: &RequestContext<RoleServer>) -> bool {
        let is_stateless = context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let elicitation = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        is_stateless && elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
    }

    fn codec(&self) -> Result<RequestStateCodec> {
        Ok(RequestStateCodec::try_new(self.engine.seal_key.to_vec())?)
    }

    /// What an answer is good for: this caller, this tool, these arguments.
    fn binding(&self) -> String {
        let mut binding =
            json!([self.visitor.caller.as_ref().map(|caller| caller.id), self.operation.name, self.arguments]);
        binding.sort_all_objects();
        binding.to_string()
    }

    /// Rehearses the call, and asks about what it would do. `again` says that an earlier yes no longer fits.
    pub async fn ask(&self, again: bool) -> Result<ControlFlow<InputRequiredResult, Map<String, Json>>> {
        let mut arguments = self.arguments.clone();
        arguments.insert(Approval::ARGUMENT.into(), Approval::ASK.into());
        let unconfirmed = match self.engine.call(self.visitor, self.operation, arguments).await {
            Ok(replayed) => return Ok(ControlFlow::Continue(replayed)),
            Err(error) => error,
        };
        let Some((consequence, approval)) = unconfirmed.question() else { return Err(unconfirmed) };
        let changed = if again { format!("{CHANGED}, so nothing was done. ") } else { String::new() };
        let schema = json!({"type": "object", "properties": {QUESTION: {"type": "boolean", "title": "Go ahead"}}, "required": [QUESTION]});
        let params = json!({"mode": "form", "message": format!("{}: {changed}{consequence} Go ahead?", self.operation.title), "requestedSchema": schema});
        let requests = serde_json::from_value(json!({QUESTION: {"method": "elicitation/create", "params": params}}))?;
        let binding = self.binding();
        let state = self.codec()?.seal_with(
            &[Uuid::now_v7().as_bytes(), approval.as_bytes()].concat(),
            &SealOptions::new().associated_data(binding.as_bytes()).ttl(ANSWER_WITHIN),
        );
        Ok(ControlFlow::Break(InputRequiredResult::new(Some(requests), Some(state))))
    }

    /// The arguments to call with: where the request carries the person's yes, confirmed and bound to what they saw.
    pub fn with_answer(&self, request: &CallToolRequestParams) -> Result<Map<String, Json>> {
        let mut arguments = self.arguments.clone();
        let Some(state) = &request.request_state else { return Ok(arguments) };
        let state = self.codec()?.open_with(state, self.binding().as_bytes()).map_err(|_| {
            Error::invalid("This confirmation has expired, or was given for another call. Nothing has changed. Call again to ask anew.")
        })?;
        let Some(answer) = request.input_responses.as_ref().and_then(|answers| answers.get(QUESTION)) else {
            return Ok(arguments);
        };
        if answer["action"] != "accept" || answer["content"][QUESTION] != true {
            return Err(Error::new(
                Code::Forbidden,
                "The person declined. Nothing has changed. Do not try again unless they ask.",
            ));
        }
        let (nonce, approval) =
            state.split_first_chunk().ok_or_else(|| Error::internal("a confirmation is cut short"))?;
        arguments.insert(Operation::CONFIRM.into(), true.into());
        arguments.insert(Approval::ARGUMENT.into(), str::from_utf8(approval)?.into());
        // One yes is good for one run, however often it is sent.
        if arguments.get(Operation::IDEMPOTENCY_KEY).is_none_or(|key| key.is_null() || key == "") {
            arguments
                .insert(Operation::IDEMPOTENCY_KEY.into(), format!("confirmation {}", Uuid::from_bytes(*nonce)).into());
        }
        Ok(arguments)
    }
}
