//! The route by which the console's assistant reaches its model.

use axum::{
    Extension,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use serde_json::{Value as Json, json};

use crate::{
    modules::assistant::Completion,
    schema::{Error, Result, sign_in, spelling},
    surfaces::http::{Bearer, Problem, SharedServer, json_object, json_response, streams},
};

const MEMBERS: [&str; 3] = ["messages", "tools", "stream"];

pub async fn chat(
    State(server): State<SharedServer>,
    Extension(Bearer(caller)): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let is_operator = caller.ok_or_else(sign_in)?.is_admin();
    let unset = || Error::not_found("No model is set up. The operator can set ONEFOLD_AI_URL and ONEFOLD_AI_MODEL.");
    let (inference, (head, body)) = (server.settings.inference.as_ref().ok_or_else(unset)?, request.into_parts());
    let mut body = json_object(&head.headers, body).await?;
    if let Some(name) = body.keys().find(|name| !MEMBERS.contains(&name.as_str())) {
        return Err(Error::field(spelling::excerpt(name), spelling::unknown("member", name, &MEMBERS)).into());
    }
    if body.get("messages").and_then(Json::as_array).is_none_or(Vec::is_empty) {
        return Err(Error::field("messages", "Must be a list of one or more messages.").into());
    }
    // Some providers refuse a member that they do not know, or an empty list of tools.
    let tools = body.shift_remove("tools").and_then(|tools| serde_json::from_value::<Vec<Json>>(tools).ok());
    let tools = tools.into_iter().flatten().map(|tool| json!({"type": "function", "function": tool["function"]}));
    body.extend(
        Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty()).map(|all| ("tools".into(), all.into())),
    );
    Ok(match inference.complete(body, is_operator).await? {
        Completion::Whole(answer) => json_response(&answer),
        Completion::Streamed(events) => {
            let head =
                [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
            (head, streams::outgoing(events)).into_response()
        }
    })
}
