//! Has the client put a destructive call to the person, with no state kept on the server.

use std::time::Duration;

use rmcp::{
    RoleServer,
    model::{CallToolRequestParams, InputRequiredResult, ProtocolVersion, RequestStateCodec, SealOptions},
    service::RequestContext,
};
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;

use crate::{
    Code, Error, Result,
    engine::{Engine, Visitor},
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

    pub fn ask(&self, unconfirmed: &Error) -> Result<InputRequiredResult> {
        let consequence =
            unconfirmed.detail().rsplit_once(crate::engine::NOT_YET).map_or(unconfirmed.detail(), |(before, _)| before);
        let schema = json!({"type": "object", "properties": {QUESTION: {"type": "boolean", "title": "Go ahead"}}, "required": [QUESTION]});
        let params = json!({"mode": "form", "message": format!("{}: {} Go ahead?", self.operation.title, consequence.trim()), "requestedSchema": schema});
        let requests = serde_json::from_value(json!({QUESTION: {"method": "elicitation/create", "params": params}}))?;
        let binding = self.binding();
        let state = self.codec()?.seal_with(
            Uuid::now_v7().as_bytes(),
            &SealOptions::new().associated_data(binding.as_bytes()).ttl(ANSWER_WITHIN),
        );
        Ok(InputRequiredResult::new(Some(requests), Some(state)))
    }

    /// The arguments to call with: confirmed, where the request carries the person's yes.
    pub fn with_answer(&self, request: &CallToolRequestParams) -> Result<Map<String, Json>> {
        let mut arguments = self.arguments.clone();
        let Some(state) = &request.request_state else { return Ok(arguments) };
        let nonce = self.codec()?.open_with(state, self.binding().as_bytes()).map_err(|_| {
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
        arguments.insert(Operation::CONFIRM.into(), true.into());
        // One yes is good for one run, however often it is sent.
        if arguments.get(Operation::IDEMPOTENCY_KEY).is_none_or(|key| key.is_null() || key == "") {
            arguments.insert(
                Operation::IDEMPOTENCY_KEY.into(),
                format!("confirmation {}", Uuid::from_slice(&nonce)?).into(),
            );
        }
        Ok(arguments)
    }
}
