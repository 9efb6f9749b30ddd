//! Runs an operation's handler inside a unit of work.

use futures_util::future::BoxFuture;
use onefold_macros::boxed;
use serde_json::{Map, Value as Json};

use super::{
    module::Module,
    outcome::{Answer, Reply},
};
use crate::{
    engine::{Cx, Next, Work, begin_code, check_approval, confirmation_of, pass_gate},
    schema::{CoreTool, Effect, Error, Field, Object, Operation, Result, members_of, remove_marked},
};

/// Takes arguments that fit the input schema. `C` is a [`Cx`], or what the module of jobs hands to one.
pub type Handler<C> = for<'a> fn(&'a C, Json) -> BoxFuture<'a, Result<Reply>>;

pub fn no_preview(operation: &Operation) -> Error {
    let why = if operation.outside_effects { "has outside effects, which" } else { "runs in the background, so it" };
    Error::field(Operation::DRY_RUN, format!("{} {why} cannot be previewed.", operation.name))
}

/// What cannot be rolled back cannot be rehearsed either.
async fn check_rehearsal(work: &Work, operation: &Operation) -> Result<()> {
    let (name, is_background) = (operation.name, operation.is_background());
    if work.unit.dry_run && (operation.outside_effects || is_background) {
        return Err(no_preview(operation));
    } else if is_background && work.lacks_confirmation() {
        let finality = if operation.outside_effects { " It has outside effects, and cannot be undone." } else { "" };
        work.add_note(format!("{name} would start in the background. {}{finality}", operation.description));
    } else if operation.outside_effects && !is_background {
        pass_gate(work, Next::OutsideEffects).await?;
        // A rehearsal stops here, so the writes so far are all that was shown, and are checked before it acts.
        if work.lacks_confirmation() {
            work.add_note(format!(
                "{name} has outside effects, and cannot be undone. Neither it nor what follows it can be previewed."
            ));
            return Err(Error::unconfirmed(confirmation_of(work).await?));
        }
        check_approval(work).await?;
    }
    Ok(())
}

#[boxed]
pub async fn run_handler(work: &Work, operation: &'static Operation, mut arguments: Json) -> Result<Answer> {
    if operation.effect == Effect::Destructive {
        work.require_confirmation();
    }
    if !operation.builtin {
        work.catch_up().await?;
    }
    if let Some(gate) = work.gate() {
        gate.on_operation(work, operation, &arguments).await?;
    }
    if operation.outside_effects || operation.is_background() {
        Box::pin(check_rehearsal(work, operation)).await?;
    }
    for observer in work.engine().observers().filter(|_| !operation.is_generic()) {
        observer.on_arguments(work, operation, &mut arguments).await?;
    }
    if operation.is_background() {
        let jobs =
            work.engine().modules().find_map(Module::jobs).ok_or_else(|| Error::internal("no module runs jobs"))?;
        return jobs.enqueue(work, operation, arguments).await.map(Answer::from);
    }
    let handle = operation.handler.get::<Handler<Cx>>()?;
    let cx = work.for_handler(operation).typed();
    if !operation.is_generic() || operation.tool == Some(CoreTool::ApplyChanges) {
        begin_code(work).await?;
    }
    let mut answer = match handle(&cx, arguments).await? {
        Reply::Answer(answer) => answer,
        Reply::Value(Json::Object(result)) if !operation.wraps_result => result.into(),
        Reply::Value(Json::Null) if operation.output["properties"].get("result").is_none() => Answer::default(),
        Reply::Value(result) => Map::from_iter([("result".into(), result)]).into(),
    };
    answer.members = withhold(work, operation, answer.members);
    Ok(answer)
}

/// Takes the withheld fields out of an agent's result. An elevated handler has seen them.
pub fn withhold(work: &Work, operation: &Operation, result: Object) -> Object {
    if !(operation.withholds && work.view().is_agent()) {
        return result;
    }
    let mut result = result.into();
    remove_marked(&operation.output, &mut result, Field::WITHHELD);
    members_of(result)
}
