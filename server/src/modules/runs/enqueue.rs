//! Lets a handler or a hook start a run, in its own transaction.

use std::marker::PhantomData;

use futures_util::future::BoxFuture;
use serde::Serialize;
use uuid::Uuid;

use super::automatic::{Start, start_run};
use crate::{
    engine::{Cx, Surface, Work, store_likely_sources},
    schema::{Error, Result, Timestamp},
};

/// An operation that has `acts_as` and no trigger, by the name of its function. [`Cx::enqueue`] takes it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be enqueued",
    note = "give the operation `background` and `acts_as`"
)]
pub trait Job {
    /// Its input, or `()`.
    type Input: Serialize + Send;

    #[doc(hidden)]
    const __NAME: &'static str;
}

/// A run that [`Cx::enqueue`] is about to store. Await it for the run's id.
#[must_use = "nothing is enqueued until it is awaited"]
pub struct Enqueue<'a, J: Job> {
    work: &'a Work,
    input: J::Input,
    due_at: Timestamp,
    tenant: Option<Uuid>,
    job: PhantomData<fn() -> J>,
}

impl Cx {
    /// Starts a background operation, if and only if this change commits.
    ///
    /// ```
    /// # use onefold::prelude::*;
    /// #[input]
    /// pub struct Reminder {
    ///     pub email: String,
    /// }
    ///
    /// /// Remind someone of their trial.
    /// #[operation(background, acts_as = reminders)]
    /// pub async fn remind(run: &Run, Reminder { email }: Reminder) -> Result<()> {
    ///     run.write("mail", async |cx| cx.send_mail(&email, "Your trial", "It ends soon.").await).await
    /// }
    ///
    /// /// Begin a trial.
    /// #[operation(access = signed_in)]
    /// pub async fn begin_trial(cx: &Cx) -> Result<Uuid> {
    ///     let later = cx.now() + onefold::chrono::TimeDelta::days(12);
    ///     cx.enqueue::<remind>(Reminder { email: cx.user()?.email.clone() }).at(later).await
    /// }
    /// # fn main() {}
    /// ```
    pub fn enqueue<J: Job>(&self, input: J::Input) -> Enqueue<'_, J> {
        Enqueue { work: &self.work, input, due_at: self.now(), tenant: None, job: PhantomData }
    }
}

impl<J: Job> Enqueue<'_, J> {
    /// Lets it start no earlier than this.
    pub fn at(self, time: Timestamp) -> Self {
        Self { due_at: chrono::SubsecRound::trunc_subsecs(time, 6), ..self }
    }

    /// Names the tenant in which it has its tenant role. An operation with such a role needs it.
    pub fn in_tenant(self, tenant_id: Uuid) -> Self {
        Self { tenant: Some(tenant_id), ..self }
    }
}

impl<'a, J: Job + 'a> IntoFuture for Enqueue<'a, J> {
    type Output = Result<Uuid>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let (Self { work, input, due_at, tenant, .. }, name) = (self, J::__NAME);
        let arguments = serde_json::to_value(input);
        Box::pin(async move {
            let operation = work.engine().registry.operation(name);
            let operation =
                operation.ok_or_else(|| Error::internal(format!("`{name}` is not part of this application")))?;
            if !work.unit.writes {
                return Err(Error::internal("an operation that is declared `read_only` tried to enqueue"));
            } else if operation
                .automation
                .as_ref()
                .is_some_and(|declared| declared.tenant_role().is_some() != tenant.is_some())
            {
                return Err(Error::internal(format!("`{name}` takes `in_tenant` if and only if it has a tenant role")));
            } else if work.caller().zip(tenant).is_some_and(|(caller, tenant)| !caller.reaches(tenant)) {
                return Err(Error::forbidden("This would act outside the one tenant that the credential reaches."));
            }
            let arguments = serde_json::Value::Object(crate::schema::members_of(arguments?));
            let start = Start::by_change(work, Surface::Enqueued, operation, [arguments.clone(), arguments]);
            let id = start_run(work, Start { tenant, due_at, ..start }).await?;
            store_likely_sources(work, id).await.map(|()| id)
        })
    }
}
