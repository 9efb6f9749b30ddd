//! The one path of every call: scope, arguments, confirmation, handler, audit, commit.

use std::time::Duration;

use serde_json::{Map, Value as Json, json};
use tracing::Instrument;

use super::{Approval, Cx, Engine, Visitor, budget, cx::Call, idempotency::Claim, transaction::guarded};
use crate::{
    Error, Result,
    error::Faults,
    memory::{self, COPIES, Charge},
    query::View,
    registry::{Effect, Handler, Operation},
};

/// How often a write runs before a deadlock or a lost race is reported.
const ATTEMPTS: u32 = 8;

/// Whether a write that has failed `attempts` times should run again. If so, it waits a moment first.
pub async fn back_off(error: &Error, attempts: u32) -> bool {
    let tries_again = error.is_lost_race() && attempts < ATTEMPTS;
    if tries_again {
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..=2 << attempts))).await;
    }
    tries_again
}

/// The arguments that the pipeline reads itself.
#[derive(Default)]
pub(super) struct Controls {
    confirm: bool,
    pub dry_run: bool,
    pub idempotency_key: Option<String>,
    pub approval: Approval,
}

/// A result, for a surface that only sends it on.
pub struct Answer {
    pub members: Map<String, Json>,
    /// Unless it is empty: the further member `records`, as JSON text.
    pub records: Vec<u8>,
}

impl Answer {
    pub fn to_text(&self) -> Result<String> {
        let mut text = Vec::with_capacity(self.records.len() + 512);
        if !self.records.is_empty() {
            text.extend(b"{\"records\":");
            text.extend(&self.records);
        }
        let start = text.len();
        serde_json::to_writer(&mut text, &self.members)?;
        if start > 0 {
            text[start] = b',';
        }
        Ok(String::from_utf8(text)?)
    }
}

impl From<Map<String, Json>> for Answer {
    fn from(members: Map<String, Json>) -> Self {
        Self { members, records: Vec::new() }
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
    operation.shape.drop_blanks(&mut arguments, !operation.builtin);
    let mut faults = Faults::default();
    let conformed = operation.shape.conform(arguments.into(), "", &mut faults);
    faults.finish()?;
    Ok(if let Json::Object(conformed) = conformed { conformed } else { Map::new() })
}

impl Engine {
    /// The tool of this name. One that the caller's rules do not allow is as unknown as one that does not exist.
    pub fn tool(&self, visitor: &Visitor, name: &str) -> Result<&'static Operation> {
        let view = visitor.view(self.registry);
        self.registry.operation(name).filter(|operation| view.may_call(operation)).ok_or_else(|| {
            let names: Vec<_> = view.operations().iter().map(|operation| operation.name).collect();
            Error::not_found(crate::spelling::unknown("tool", name, &names))
        })
    }

    pub async fn call(
        &self,
        visitor: &Visitor,
        operation: &'static Operation,
        arguments: Map<String, Json>,
    ) -> Result<Map<String, Json>> {
        self.answer(visitor, operation, arguments, false).await.map(|answer| answer.members)
    }

    /// As [`Engine::call`]. With `takes_text`, a page's records may be written straight from their rows.
    pub async fn answer(
        &self,
        visitor: &Visitor,
        operation: &'static Operation,
        mut arguments: Map<String, Json>,
        takes_text: bool,
    ) -> Result<Answer> {
        let approval = Approval::take(&mut arguments)?;
        let (started, services) = (std::time::Instant::now(), self.site.services.as_ref());
        let outcome = match conform_arguments(&visitor.view(self.registry), operation, arguments) {
            Ok(arguments) => match services.filter(|services| services.take(operation, &arguments)) {
                Some(services) => {
                    Box::pin(self.forward(services, visitor, operation, arguments, approval)).await.map(Answer::from)
                }
                None => self.answer_here(visitor, operation, arguments, approval, takes_text).await,
            },
            Err(error) => Err(error),
        };
        let failure = outcome.as_ref().err().map(Error::code);
        self.site.metrics.count_call(operation.name, visitor.surface.name(), failure, started.elapsed());
        outcome.map_err(|error| services.into_iter().fold(error, |error, services| services.explain(operation, error)))
    }

    async fn answer_here(
        &self,
        visitor: &Visitor,
        operation: &'static Operation,
        mut arguments: Map<String, Json>,
        approval: Approval,
        takes_text: bool,
    ) -> Result<Answer> {
        let mut take = |name| arguments.shift_remove(name).unwrap_or_default();
        let controls = Controls {
            confirm: take(Operation::CONFIRM) == true,
            dry_run: take(Operation::DRY_RUN) == true,
            idempotency_key: take(Operation::IDEMPOTENCY_KEY).as_str().filter(|key| !key.is_empty()).map(str::to_owned),
            approval,
        };
        let charge = self.store.memory.charge();
        charge.raise_to(2 * COPIES * arguments.values().map(memory::weight).sum::<usize>())?;
        let shown = visitor.surface.is_tool().then(|| crate::console::page_arguments(&arguments));
        let answer = match operation.commits() {
            true => self.start_write(visitor.clone(), operation, arguments.into(), controls, charge).await?.into(),
            false => self.read(visitor, operation, arguments.into(), takes_text).await?,
        };
        let Some(shown) = shown else { return Ok(answer) };
        let page = crate::console::page_for(self.registry, operation, &shown, &answer.members);
        let mut result = budget::fit_result(answer.members);
        result.extend(page.map(|path| ("_web_url".into(), self.site.url_of(&path).into())));
        Ok(Answer { members: result, ..answer })
    }

    /// In another task, so that a write runs to its end even if the client leaves.
    async fn start_write(
        &self,
        visitor: Visitor,
        operation: &'static Operation,
        arguments: Json,
        controls: Controls,
        charge: Charge,
    ) -> Result<Map<String, Json>> {
        // It keeps its arguments after its client has left.
        let turn = (self.site.writes.clone().try_acquire_owned().map_err(|_| super::overloaded())?, charge);
        if self.may_group(operation, &arguments, &controls) {
            return self.write_in_group(visitor, operation, arguments, turn).await;
        }
        let engine = self.clone();
        tokio::spawn(
            async move { (engine.write(&visitor, operation, arguments, controls).await, turn).0 }.in_current_span(),
        )
        .await?
    }

    async fn read(
        &self,
        visitor: &Visitor,
        operation: &'static Operation,
        arguments: Json,
        takes_text: bool,
    ) -> Result<Answer> {
        self.check_access(visitor.caller.as_deref()).await?;
        let db = if operation.builtin { self.store.reader() } else { Box::pin(self.store.snapshot()).await? };
        let cx = Cx::root(self.call_on(db, visitor, operation.name, false));
        cx.ledger().page_text = takes_text.then(Vec::new);
        let outcome = guarded(operation.timeout, cx.run(operation, arguments)).await;
        let records = cx.ledger().page_text.take().unwrap_or_default();
        // The runtime's own reads have no transaction to end.
        let members = if operation.builtin { outcome? } else { Box::pin(cx.finish(outcome)).await? };
        Ok(Answer { members, records })
    }

    pub(super) async fn write(
        &self,
        visitor: &Visitor,
        operation: &'static Operation,
        arguments: Json,
        controls: Controls,
    ) -> Result<Map<String, Json>> {
        let mut attempt = 0;
        loop {
            let outcome = if controls.approval == Approval::Ask {
                Box::pin(self.rehearse(visitor, operation, &arguments, &controls)).await
            } else {
                let call = self.call_on(self.store.writer().await?, visitor, operation.name, true);
                let cx = Cx::root(Call { dry_run: controls.dry_run, confirmed: controls.confirm, ..call });
                let outcome = guarded(operation.timeout, cx.attempt(operation, &arguments, &controls)).await;
                cx.finish(outcome).await
            };
            attempt += 1;
            match outcome {
                Err(error) if back_off(&error, attempt).await => {}
                outcome => return outcome,
            }
        }
    }
}

impl Cx {
    pub(super) async fn attempt(
        &self,
        operation: &'static Operation,
        arguments: &Json,
        controls: &Controls,
    ) -> Result<Map<String, Json>> {
        self.check_access().await?;
        // A kept answer would hold a link's secret, and a second link does no harm.
        let makes_link = operation.builtin && operation.name == "create_upload_link";
        let key = controls.idempotency_key.as_deref().filter(|_| !controls.dry_run && !makes_link);
        if let Some(key) = key
            && let Claim::Answered(answer) = self.claim(key, arguments).await?
        {
            return Ok(answer);
        }
        if let Approval::Given(approval) = &controls.approval {
            self.ledger().approval = Some(approval.clone());
        }
        let mut result = self.unless_doomed(self.run(operation, arguments.clone()).await)?;
        self.settle().await?;
        if controls.dry_run {
            let shown = [("dry_run".into(), json!(true)), ("changes".into(), self.changes().await?.into())];
            return Ok(shown.into_iter().chain(self.note_member()).collect());
        }
        if self.lacks_confirmation() {
            return Err(self.confirmation_request().await?);
        }
        self.check_approval().await?;
        result.extend(self.note_member());
        result.extend(operation.writes().then(|| ("_change_id".into(), json!(self.call.change_id))));
        if let Some(key) = key {
            self.remember(key, &result).await?;
        }
        Ok(result)
    }

    /// Runs a handler on conformed arguments, in this transaction.
    pub(crate) async fn run(&self, operation: &'static Operation, mut arguments: Json) -> Result<Map<String, Json>> {
        if operation.effect == Effect::Destructive {
            self.require_confirmation();
        }
        let name = operation.name;
        if operation.outside_effects && self.call.dry_run {
            return Err(Error::field(
                Operation::DRY_RUN,
                format!("{name} has outside effects, which cannot be previewed."),
            ));
        } else if operation.is_background() && self.call.dry_run {
            return Err(Error::field(
                Operation::DRY_RUN,
                format!("{name} runs in the background, so it cannot be previewed."),
            ));
        } else if operation.outside_effects && !operation.is_background() {
            // A rehearsal stops here, so the writes so far are all that was shown, and are checked before it acts.
            if self.lacks_confirmation() {
                let note = format!(
                    "{name} has outside effects, and cannot be undone. Neither it nor what follows it can be previewed."
                );
                self.ledger().notes.push(note);
                return Err(self.confirmation_request().await?);
            }
            self.check_approval().await?;
        } else if operation.is_background() && self.lacks_confirmation() {
            let finality =
                if operation.outside_effects { " It has outside effects, and cannot be undone." } else { "" };
            self.ledger()
                .notes
                .push(format!("{name} would start in the background. {}{finality}", operation.description));
        }
        if operation.takes_files {
            Box::pin(self.look_up_arguments(operation, &mut arguments)).await?;
        }
        let Handler::Call(handle) = operation.handler else {
            return Box::pin(self.enqueue(operation, arguments, self.call.change_id)).await;
        };
        Ok(match self.engine().keyring.lend(handle(&self.for_handler(operation), arguments)).await? {
            Json::Object(result) if !operation.wraps_result => result,
            Json::Null if operation.output["properties"].get("result").is_none() => Map::new(),
            result => Map::from_iter([("result".into(), result)]),
        })
    }
}
