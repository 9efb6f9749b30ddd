//! The one path of every call: arguments, unit of work, handler, preview or confirmation, outcome.

use std::time::{Duration, Instant};

use onefold_macros::boxed;
use serde_json::{Map, Value as Json, json};
use tracing::{Instrument, field::Empty};

use super::{
    handler::run_handler,
    module::{Module, Remote},
    outcome::{Answer, Outcome},
    requester::Requester,
    runtime::{Engine, overloaded},
    traces::{note_failure, spawn_in_span},
    unit::isolation::Attempts,
};
use crate::{
    engine::{
        Approval, Next, UnitOptions, Work, check_approval, confirmation_of, grouped_entity, guarded,
        handler::no_preview, idempotent, note_member, pass_gate, preview_of, rehearse, retrying, write_in_group,
    },
    schema::{CoreTool, Error, FieldErrors, Kind, Object, Operation, Result, SPANS, Value, json_weight, spelling},
    sql::View,
    store::{COPIES, Charge},
};

/// A call whose caller may make it, with arguments that fit its operation.
pub struct Call {
    pub requester: Requester,
    pub operation: &'static Operation,
    pub arguments: Json,
    pub controls: Controls,
}

/// The arguments that the engine reads itself.
#[derive(Default)]
pub struct Controls {
    pub confirm: bool,
    pub dry_run: bool,
    pub idempotency_key: Option<String>,
    pub approval: Approval,
}

impl Call {
    pub fn options(&self) -> UnitOptions<'_> {
        let Self { requester, operation, controls, .. } = self;
        UnitOptions {
            dry_run: controls.dry_run,
            is_confirmed: controls.confirm,
            timeout: operation.timeout,
            ..UnitOptions::new(requester, operation.name)
        }
    }
}

/// Checks that the caller may call the operation, and brings the arguments into the form that its handler takes.
pub fn conform_arguments(
    view: &View<'_>,
    operation: &Operation,
    mut arguments: Map<String, Json>,
) -> Result<Map<String, Json>> {
    if !view.may_call(operation) {
        return Err(view.refusal(format!("You may not call {}.", operation.name)));
    }
    view.caller.map_or(Ok(()), |caller| caller.need(operation.scope()))?;
    if operation.writes() && !operation.has_dry_run() {
        // Its schema does not offer one, but "unknown argument" would not say why.
        let asked = Kind::Bool.parse(&arguments.shift_remove(Operation::DRY_RUN).unwrap_or_default());
        if !matches!(asked, Ok(Value::Null | Value::Bool(false))) {
            return Err(no_preview(operation));
        }
    }
    operation.shape.drop_blanks(&mut arguments, !operation.builtin);
    let mut faults = FieldErrors::default();
    let conformed = operation.shape.conform(arguments.into(), "", &mut faults);
    faults.finish()?;
    Ok(if let Json::Object(conformed) = conformed { conformed } else { Map::new() })
}

impl Engine {
    /// The tool of this name. One that the caller's rules do not allow is as unknown as one that does not exist.
    pub fn tool(&self, requester: &Requester, name: &str) -> Result<&'static Operation> {
        let view = requester.view(self.registry);
        self.registry.operation(name).filter(|operation| view.may_call(operation)).ok_or_else(|| {
            let names: Vec<_> = view.operations().iter().map(|operation| operation.name).collect();
            Error::not_found(spelling::unknown("tool", name, &names))
        })
    }

    pub fn prepare(&self, requester: Requester, operation: &'static Operation, mut arguments: Object) -> Result<Call> {
        let conformed = Approval::take(&mut arguments).and_then(|approval| {
            Ok((approval, conform_arguments(&requester.view(self.registry), operation, arguments)?))
        });
        let (approval, mut arguments) = conformed.inspect_err(|error| {
            self.metrics.count_call(operation.name, requester.surface.name(), Some(error.code()), Duration::ZERO)
        })?;
        let mut take = |name| arguments.shift_remove(name).unwrap_or_default();
        let controls = Controls {
            confirm: take(Operation::CONFIRM) == true,
            dry_run: take(Operation::DRY_RUN) == true,
            idempotency_key: take(Operation::IDEMPOTENCY_KEY).as_str().filter(|key| !key.is_empty()).map(str::to_owned),
            approval,
        };
        Ok(Call { requester, operation, arguments: arguments.into(), controls })
    }

    /// The module that has the call's entity, where that is of another service.
    pub fn remote_for(&self, call: &Call) -> Option<&dyn Remote> {
        self.modules().filter_map(Module::remote).find(|remote| remote.takes(call))
    }

    #[boxed]
    pub async fn run(&self, call: Call) -> Result<Outcome> {
        let span = tracing::debug_span!(
            target: SPANS, "call", otel.name = call.operation.name, onefold.surface = call.requester.surface.name(),
            onefold.entity = call.arguments["entity"].as_str().and_then(|name| Some(self.registry.entity(name)?.name)),
            error.type = Empty, otel.status_code = Empty,
        );
        self.answer(call).instrument(span.clone()).await.inspect_err(|error| note_failure(&span, error.code().name()))
    }

    async fn answer(&self, call: Call) -> Result<Outcome> {
        let (operation, surface, dry_run, started) =
            (call.operation, call.requester.surface, call.controls.dry_run, Instant::now());
        let agent = call.requester.untrusted.is_some().then(|| call.requester.clone());
        let mut answer = match self.remote_for(&call) {
            Some(remote) => remote.answer(self, call).await.map(Answer::from),
            None if operation.commits() || may_need_approval(&call) => start_write(self, call).await.map(Answer::from),
            None => answer_read(self, call).await,
        };
        if let Some(agent) = agent {
            Box::pin(agent.mark_untrusted(self, &mut answer, |answer| &mut answer.members)).await?;
        }
        self.metrics.count_call(
            operation.name,
            surface.name(),
            answer.as_ref().err().map(Error::code),
            started.elapsed(),
        );
        match answer {
            Ok(answer) if dry_run => Ok(Outcome::Previewed(answer)),
            Ok(answer) => Ok(Outcome::Done(answer)),
            Err(refusal) => refusal.clone().into_confirmation().map(|asked| Outcome::Unconfirmed { asked, refusal }),
        }
    }

    /// Prepares and runs, for a caller who wants only the result.
    pub async fn call(
        &self,
        requester: &Requester,
        operation: &'static Operation,
        arguments: Object,
    ) -> Result<Object> {
        self.run(self.prepare(requester.clone(), operation, arguments)?).await?.into_answer()?.into_members()
    }
}

/// Whether an operation that only reads must pass the gate all the same.
fn may_need_approval(Call { requester, operation, .. }: &Call) -> bool {
    let is_agent = requester.caller.as_ref().is_some_and(|caller| caller.is_agent);
    (is_agent && operation.outside_effects) || operation.approvals.iter().any(|rule| is_agent || rule.everyone)
}

fn charge_arguments(engine: &Engine, call: &Call) -> Result<Charge> {
    let charge = engine.store.memory.charge();
    charge.raise_to(2 * COPIES * json_weight(&call.arguments)).map(|()| charge)
}

async fn answer_read(engine: &Engine, mut call: Call) -> Result<Answer> {
    let (_charge, operation, arguments) = (charge_arguments(engine, &call)?, call.operation, call.arguments.take());
    if !operation.builtin {
        return Box::pin(
            engine.read(call.options(), |work| async move { run_handler(&work, operation, arguments).await }),
        )
        .await;
    }
    // The runtime's own reads need no transaction.
    let work = engine.reader(&call.requester, operation.name);
    work.check_access().await?;
    guarded(operation.timeout, run_handler(&work, operation, arguments)).await
}

/// In another task, so that a write runs to its end even if the client leaves.
async fn start_write(engine: &Engine, call: Call) -> Result<Object> {
    let permit =
        (charge_arguments(engine, &call)?, engine.writes.clone().try_acquire_owned().map_err(|_| overloaded())?);
    if let Some(entity) = grouped_entity(engine, &call) {
        return write_in_group(engine, call, entity, permit).await;
    }
    let engine = engine.clone();
    spawn_in_span(async move { (write_alone(&engine, &call, Attempts::default()).await, permit).0 }).await?
}

pub async fn write_alone(engine: &Engine, call: &Call, attempts: Attempts) -> Result<Object> {
    let outcome = match call.controls.approval {
        Approval::Ask => Box::pin(retrying(|| rehearse(engine, call))).await,
        _ => engine.write_after(attempts, call.options(), |work| answer_write(work, call)).await,
    };
    match (outcome, engine.modules().find_map(Module::gate)) {
        (Err(error), Some(gate)) if error.needs_proposal() => Err(gate.propose(engine, call).await?),
        (outcome, _) => outcome,
    }
}

pub async fn answer_write(work: Work, Call { operation, arguments, controls, .. }: &Call) -> Result<Object> {
    let write = async {
        if let Approval::Given(approval) = &controls.approval {
            work.state().approval = Some(approval.clone());
        }
        let mut result = run_handler(&work, operation, arguments.clone()).await?.into_members()?;
        work.settle().await?;
        pass_gate(&work, Next::Commit).await?;
        if controls.dry_run {
            let mut preview = preview_of(&work, work.is_tool_call() && controls.approval != Approval::Ask).await?;
            // Otherwise a dry run would get what an approval is to guard.
            if !work.state().awaits_approval {
                let result = match (operation.builtin, operation.wraps_result) {
                    (true, _) => result.shift_remove("_result"),
                    (_, true) => result.shift_remove("result"),
                    _ => Some(result.into()),
                };
                preview.extend(result.map(|result| ("result".into(), result)));
            }
            return Ok(preview);
        } else if work.lacks_confirmation() {
            return Err(Error::unconfirmed(confirmation_of(&work).await?));
        }
        check_approval(&work).await?;
        result.extend(note_member(&work));
        result.extend(operation.writes().then(|| ("_change_id".into(), json!(work.change_id()))));
        Ok(result)
    };
    // A kept answer would hold a link's secret, and a second link does no harm.
    let key = controls.idempotency_key.as_deref().filter(|_| operation.tool != Some(CoreTool::CreateUploadLink));
    idempotent(&work, key, arguments, write).await
}
