//! The tools over plain HTTP, for an assistant inside an application.

use axum::{
    Extension,
    extract::{Request, State},
    response::Response,
};
use serde_json::{Value as Json, json};

use crate::{
    engine::{Requester, Surface},
    schema::{Error, Result, sign_in, spelling, unwrap_string},
    surfaces::{
        contract::tools,
        http::{Bearer, Problem, SharedServer, json_object, json_response},
        tool_call::call_tool,
    },
};

fn requester(Bearer(caller): Bearer) -> Result<Requester> {
    Ok(Requester::new(Some(caller.ok_or_else(sign_in)?), Surface::Assistant))
}

/// The caller's tools as OpenAI function definitions.
pub async fn tools(
    State(server): State<SharedServer>,
    Extension(bearer): Extension<Bearer>,
) -> Result<Response, Problem> {
    let registry = server.engine.registry;
    let tools = requester(bearer)?.view(registry).operations().into_iter().map(|operation| {
        let tool = tools::definition(registry, operation);
        let function =
            json!({"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]});
        json!({"type": "function", "function": function, "read_only": !operation.writes()})
    });
    Ok(json_response(&json!({"tools": tools.collect::<Json>()})))
}

/// Answers with the tool's result, or with the problem document that REST would give.
pub async fn call(
    State(server): State<SharedServer>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let (requester, (head, body)) = (requester(bearer)?, request.into_parts());
    let mut body = json_object(&head.headers, body).await?;
    let [name, arguments] = ["name", "arguments"].map(|member| body.shift_remove(member).unwrap_or_default());
    if let Some(unknown) = body.keys().next() {
        return Err(Error::field(
            spelling::excerpt(unknown),
            spelling::unknown("member", unknown, &["name", "arguments"]),
        )
        .into());
    }
    let operation = server
        .engine
        .tool(&requester, name.as_str().ok_or_else(|| Error::field("name", "Must be the name of a tool."))?)?;
    // OpenAI-compatible models give their arguments as a string.
    let arguments = match unwrap_string(&arguments).into_owned() {
        Json::Object(arguments) => arguments,
        blank if blank.is_null() || blank == "" => Default::default(),
        _ => return Err(Error::field("arguments", "Must be an object.").into()),
    };
    Ok(json_response(&call_tool(&server.engine, &requester, operation, arguments).await?.into_answer()?))
}
