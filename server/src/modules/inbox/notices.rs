//! Mails those who can approve a proposal, once it has waited a while.

use std::time::Duration;

use chrono::TimeDelta;
use onefold_macros::boxed;
use sea_orm::sea_query::ExprTrait;
use uuid::Uuid;

use super::Case;
use crate::{
    engine::{Engine, Module, Requester, Surface, UnitOptions, Work},
    modules::{
        approvals::{Proposal, ProposalRow as Row, Status, is_pending},
        identity::{MembershipRow, UserRow, caller_with_id, count_tries, is_service},
        mail::{is_address, queue_mail},
    },
    schema::{Reach, Result},
    sql::lookup,
};

/// A person who sits by their agent decides before that.
const PATIENCE: TimeDelta = TimeDelta::minutes(2);
const CANDIDATES: usize = 200;
/// To one person.
const MAILS_AN_HOUR: i64 = 10;

pub struct Notices;

impl Module for Notices {
    #[boxed]
    async fn work(&self, engine: &Engine) {
        engine.repeat(Duration::from_secs(10), "giving notice of proposals", || give_notice(engine)).await;
    }

    #[boxed]
    async fn is_busy(&self, engine: &Engine) -> Result<bool> {
        give_notice(engine).await
    }
}

/// An admin may approve nearly anything, so admins are told only where nobody else can.
async fn recipients(engine: &Engine, proposal: &Proposal) -> Result<Vec<String>> {
    let staff = engine.registry.roles.0.iter().filter(|role| role.reach == Reach::Staff).map(|role| role.name);
    let members = lookup(
        MembershipRow::user_id,
        [MembershipRow::tenant_id.is_in(proposal.terms.tenants.clone()), MembershipRow::role.is_in(staff)],
    );
    let others = lookup(
        UserRow::id,
        [UserRow::id.ne(proposal.user_id), UserRow::roles.ne("[]").or(UserRow::id.is_among(members))],
    );
    let others: Vec<Uuid> = engine.store.reader().all(others.ascending(UserRow::id).limit(CANDIDATES)).await?;
    let (mut asked, mut admins) = (Vec::new(), Vec::new());
    for id in [proposal.user_id].into_iter().chain(others) {
        let Some(user) =
            caller_with_id(engine, id).await?.filter(|user| is_address(&user.email) && !is_service(&user.email))
        else {
            continue;
        };
        let (email, is_stand_in) = (user.email.clone(), user.is_admin() && id != proposal.user_id);
        let work = engine.reader(&Requester::new(Some(user.into()), Surface::Console), "proposal");
        if Case::open(&work, proposal.id).await.is_ok_and(|case| case.may_approve()) {
            if is_stand_in { &mut admins } else { &mut asked }.push(email);
        }
    }
    Ok(if asked.is_empty() { admins } else { asked })
}

/// Says whether there was one to give. The mail has nothing of the records.
#[boxed]
async fn give_notice(engine: &Engine) -> Result<bool> {
    let waiting = vec![
        Row::status.is(Status::Pending),
        is_pending(),
        Row::is_noticed.is_false(),
        Row::created_at.lt(engine.now() - PATIENCE),
    ];
    let Some(proposal) = &Proposal::find(engine.registry, &engine.store.reader(), waiting, 1).await?.pop() else {
        return Ok(false);
    };
    let recipients = &recipients(engine, proposal).await?;
    let title = engine.registry.operation(&proposal.terms.operation).map_or("A change", |operation| operation.title);
    let subject = &format!("Waiting for your approval in {}", engine.registry.name);
    let text = &format!(
        "{title}: this waits for your approval until {}.\n\n{}\n",
        proposal.expires_at.date_naive(),
        proposal.link(engine).url
    );
    let notify = |work: Work| async move {
        let is_first = work
            .db()
            .apply(Row::TABLE.update([Row::is_noticed.set(true)], [proposal.this(), Row::is_noticed.is_false()]))
            .await?
            == 1;
        for email in recipients.iter().filter(|_| is_first) {
            if count_tries(work.db(), TimeDelta::hours(1), &[(format!("\0notices to {email}"), MAILS_AN_HOUR)]).await? {
                queue_mail(&work, email, subject, text).await?;
            }
        }
        Ok(true)
    };
    engine.write(UnitOptions::new(&Requester::new(None, Surface::Local), "notice"), notify).await
}
