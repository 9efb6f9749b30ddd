//! Sends the person to a proposal's page, where the client can open one. The decision never comes through the client.

use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep};

use super::message::Message;
use crate::{
    engine::{Answer, Engine, Requester},
    schema::{CoreTool, Error, Operation, ProposalLink, Result, members_of},
    surfaces::tool_call::call_tool,
};

const QUESTION: &str = "approval";
/// Before the proposal's id, in the state. It needs no signature, since `get_proposal` takes the same id.
const STATE: &str = "proposal:";
/// A client comes back as soon as it has opened the page. Hosts give a call about a minute.
const MOST_WAIT: Duration = Duration::from_secs(25);

/// What to ask the client, if anything.
pub fn question(message: &Message, operation: &Operation, error: &Error) -> Option<Json> {
    let can_open = message.is_stateless && message.capabilities["elicitation"]["url"].is_object();
    let ProposalLink { id, url, .. } = error.proposal().filter(|link| can_open && link.is_pending)?;
    let text = format!("{} needs approval. Open the page to see what it would do, and to decide.", operation.title);
    let request = json!({"method": "elicitation/create", "params": {"mode": "url", "message": text, "url": url}});
    Some(json!({"inputRequests": {QUESTION: request}, "requestState": format!("{STATE}{id}")}))
}

/// The proposal that a request comes back about.
pub fn asked_about(message: &Message) -> Option<&str> {
    message.params.get("requestState")?.as_str()?.strip_prefix(STATE)
}

/// The call's result, where the person approves it soon. The call is not made again.
pub async fn outcome(engine: &Engine, requester: &Requester, message: &Message, id: &str) -> Result<Answer> {
    let has_opened =
        message.params.get("inputResponses").is_some_and(|answers| answers[QUESTION]["action"] == "accept");
    let (tool, deadline) = (engine.tool(requester, CoreTool::GetProposal.as_str())?, Instant::now() + MOST_WAIT);
    loop {
        let decision = call_tool(engine, requester, tool, members_of(json!({"proposal_id": id}))).await?;
        let mut decision = Json::from(decision.into_answer()?.into_members()?);
        let url = decision["approval_url"].as_str().unwrap_or_default().to_owned();
        let reason = decision["reason"].as_str().map(|reason| format!(" The reason: {reason:?}.")).unwrap_or_default();
        let detail = match decision["status"].as_str().unwrap_or_default() {
            "applied" => {
                let mut result = members_of(decision["result"].take());
                result.extend(members_of(decision).shift_remove_entry("_untrusted"));
                return Ok(result.into());
            }
            "pending" if has_opened && Instant::now() < deadline && !engine.stop.is_cancelled() => {
                sleep(Duration::from_millis(500)).await;
                continue;
            }
            "pending" => format!(
                "Nothing has changed yet: it still waits for a decision at {url} Give the person that address, and do not try \
                 another way. Afterwards get_proposal gives the outcome."
            ),
            status => {
                format!("Nothing has changed: the proposal is {status}.{reason} Ask the person before you try again.")
            }
        };
        return Err(Error::proposed(ProposalLink { id: id.into(), url, is_pending: false }, detail));
    }
}
