//! Has the client put a destructive call to the person, with no state kept on the server.

use chrono::{TimeDelta, Utc};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::message::Message;
use crate::{
    engine::{Approval, Engine, Outcome, Requester},
    schema::{CHANGED, Code, Confirmation, Error, Object, Operation, Result},
    surfaces::tool_call::call_tool,
};

const QUESTION: &str = "confirm";
const ANSWER_WITHIN: TimeDelta = TimeDelta::minutes(10);

/// What the client brings back with the answer, signed.
#[derive(Deserialize, Serialize)]
struct State {
    jti: Uuid,
    exp: i64,
    approval: String,
}

pub struct Elicitation<'a> {
    pub engine: &'a Engine,
    pub requester: &'a Requester,
    pub operation: &'static Operation,
    pub message: &'a Message,
    pub arguments: Object,
}

/// The protocol with a handshake can ask only within a session, and there are none here.
fn can_ask(message: &Message) -> bool {
    let modes = message.capabilities["elicitation"].as_object();
    message.is_stateless && modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

impl Elicitation<'_> {
    /// Whether the call may need a question, or carries an answer.
    pub fn concerns(message: &Message, operation: &Operation) -> bool {
        (can_ask(message) && operation.writes()) || message.params.contains_key("requestState")
    }

    /// It makes an answer good only for this caller, this tool and these arguments.
    fn key(&self) -> impl AsRef<[u8]> {
        let caller = self.requester.caller.as_ref().map(|caller| caller.id);
        let mut call = json!([QUESTION, caller, self.operation.name, self.arguments]);
        call.sort_all_objects();
        Sha256::new_with_prefix(&self.engine.seal_key).chain_update(call.to_string()).finalize()
    }

    /// Makes the call. Where it needs a yes that the client can ask for, it is rehearsed instead.
    pub async fn call(&self) -> Result<Outcome> {
        let call = |arguments| call_tool(self.engine, self.requester, self.operation, arguments);
        match call(self.with_answer()?).await.and_then(Outcome::into_answer) {
            Err(error) if error.code() == Code::ConfirmationRequired && can_ask(self.message) => {
                let mut arguments = self.arguments.clone();
                arguments.insert(Approval::ARGUMENT.into(), Approval::ASK.into());
                call(arguments).await
            }
            answer => answer.map(Outcome::Done),
        }
    }

    pub fn question(&self, asked: &Confirmation) -> Result<Json> {
        let is_again = self.message.params.get("inputResponses").is_some_and(|answers| !answers.is_null());
        let changed = if is_again { format!("{CHANGED}, so nothing was done. ") } else { String::new() };
        let text = format!("{}: {changed}{} Go ahead?", self.operation.title, asked.consequence());
        let answer = json!({QUESTION: {"type": "boolean", "title": "Go ahead"}});
        let schema = json!({"type": "object", "properties": answer, "required": [QUESTION]});
        let params = json!({"mode": "form", "message": text, "requestedSchema": schema});
        let state = State {
            jti: Uuid::now_v7(),
            exp: (Utc::now() + ANSWER_WITHIN).timestamp(),
            approval: asked.approval.clone().unwrap_or_default(),
        };
        let key = EncodingKey::from_secret(self.key().as_ref())?;
        Ok(json!({
            "inputRequests": {QUESTION: {"method": "elicitation/create", "params": params}},
            "requestState": jsonwebtoken::encode(&Header::new(Algorithm::HS256), &state, &key)?,
        }))
    }

    /// The arguments to call with: where the request carries the person's yes, confirmed and bound to what they saw.
    fn with_answer(&self) -> Result<Object> {
        let (mut arguments, params) = (self.arguments.clone(), &self.message.params);
        let Some(state) = params.get("requestState").filter(|state| !state.is_null()) else { return Ok(arguments) };
        let (key, mut checks) = (DecodingKey::from_secret(self.key().as_ref())?, Validation::new(Algorithm::HS256));
        checks.leeway = 0;
        let Ok(token) = jsonwebtoken::decode::<State>(state.as_str().unwrap_or_default(), &key, &checks) else {
            return Err(Error::invalid(
                "This confirmation has expired, or was given for another call. Nothing has changed. Call again to ask anew.",
            ));
        };
        let Some(answer) = params.get("inputResponses").and_then(|answers| answers.get(QUESTION)) else {
            return Ok(arguments);
        };
        if answer["action"] != "accept" || answer["content"][QUESTION] != true {
            return Err(Error::new(
                Code::Forbidden,
                "The person declined. Nothing has changed. Do not try again unless they ask.",
            ));
        }
        arguments.insert(Operation::CONFIRM.into(), true.into());
        arguments.insert(Approval::ARGUMENT.into(), token.claims.approval.into());
        // One yes is good for one run, however often it is sent.
        if arguments.get(Operation::IDEMPOTENCY_KEY).is_none_or(|key| key.is_null() || key == "") {
            arguments.insert(Operation::IDEMPOTENCY_KEY.into(), format!("confirmation {}", token.claims.jti).into());
        }
        Ok(arguments)
    }
}
