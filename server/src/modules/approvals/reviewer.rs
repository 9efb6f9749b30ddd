//! What one person may see of a change, and which of its reasons they may approve.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use super::{
    detect::{change_of, written_fields},
    proposal::Proposal,
    reason::Reason,
    related::{Related, subject},
};
use crate::{
    engine::{Engine, Entity as _, JournalEntry, Work, from_record},
    modules::{
        identity::{caller_with_id, operator_caller, operator_id},
        tenancy::Membership,
    },
    schema::{Action, ApprovalRule, Caller, Exposure, Field, Record, Registry, Result, Rule},
    sql::View,
};

#[derive(Clone)]
pub struct Reviewer {
    registry: &'static Registry,
    pub caller: Caller,
    /// Whether the proposal was made with one of their own credentials.
    pub is_proposer: bool,
    /// Where a tenant role must hold for an operation's approval.
    tenants: Vec<Uuid>,
    /// The proposer sees into the tenants that the change lets them join.
    sight: Caller,
    /// For each declared approval that names who decides: whether they have passed that in every record so far.
    passes: HashMap<Reason, bool>,
    /// The reasons of the writes that they cannot see in full.
    unseen: HashSet<Reason>,
    sees_all: bool,
}

impl Reviewer {
    pub fn new(engine: &Engine, caller: Caller, proposal: &Proposal) -> Self {
        let (passes, unseen) = Default::default();
        Self {
            registry: engine.registry,
            is_proposer: caller.id == proposal.user_id,
            tenants: proposal.terms.tenants.clone(),
            sight: caller.clone(),
            caller,
            passes,
            unseen,
            sees_all: true,
        }
    }

    /// Those who have approved it and are still users, with their rights as they are now.
    pub async fn approvers(engine: &Engine, proposal: &Proposal) -> Result<Vec<Self>> {
        let mut reviewers = Vec::new();
        for id in &proposal.approvers {
            let caller = match *id == operator_id(engine) {
                true => Some(operator_caller(engine).await?),
                false => caller_with_id(engine, *id).await?,
            };
            reviewers.extend(caller.map(|caller| Self::new(engine, caller, proposal)));
        }
        Ok(reviewers)
    }

    pub fn view(&self) -> View<'_> {
        View::of(self.registry, Some(&self.caller), Exposure::RestOnly)
    }

    /// Takes in writes with their reasons, and gives each one's record as they may see it.
    pub async fn look(&mut self, work: &Work, writes: &[(JournalEntry, Vec<Reason>)]) -> Result<Vec<Option<Record>>> {
        let related = Related::of(writes.iter().map(|(entry, _)| entry));
        for new in writes.iter().filter_map(|(entry, _)| entry.after.as_ref().filter(|_| self.is_proposer)) {
            if new.entity.builtin && new.entity.name == Membership::__NAME {
                let Membership { tenant_id, user_id, role, .. } = from_record(new.clone())?;
                if user_id == self.caller.id && self.sight.role_in(tenant_id).is_none() {
                    self.sight.memberships.push((tenant_id, role));
                }
            }
        }
        let mut sights = Vec::new();
        for (entry, reasons) in writes {
            let Some(record) = subject(entry) else { continue };
            for reason in reasons {
                if let Some((ApprovalRule { by: Some(by), .. }, Some(entity))) = reason.declaration(self.registry) {
                    let cond = self.view().passing(entity, by, Action::Update, change_of(entry, record));
                    let passes = related.holds(work, &cond, record).await?;
                    *self.passes.entry(reason.clone()).or_insert(true) &= passes;
                }
            }
            // What no person can read is not held against any.
            let is_for_people = record.entity.exposure != Exposure::Internal && !record.entity.rules.read.is_never();
            let seen = if is_for_people { self.seen(work, record, &related).await? } else { None };
            let shows = |seen: &Record, field: &Field| {
                seen.cell(field).is_some() || field.is_secret() || field.read.as_ref().is_some_and(Rule::is_never)
            };
            let is_clear =
                seen.as_ref().is_some_and(|seen| written_fields(entry).iter().all(|field| shows(seen, field)));
            if is_for_people && !is_clear {
                self.sees_all = false;
                self.unseen.extend(reasons.iter().cloned());
            }
            sights.push(seen);
        }
        Ok(sights)
    }

    async fn seen(&self, work: &Work, record: &Record, related: &Related<'_>) -> Result<Option<Record>> {
        let view = View::of(self.registry, Some(&self.sight), Exposure::RestOnly);
        if !related.holds(work, &view.readable(record.entity), record).await? {
            return Ok(None);
        }
        let mut seen = record.clone();
        for field in &record.entity.fields {
            if !related.holds(work, &view.mask(record.entity, field), record).await? {
                seen.unset(field);
            }
        }
        Ok(Some(seen))
    }

    /// Whether this reason is theirs to decide, and they can see what gave rise to it.
    pub fn is_asked(&self, reason: &Reason) -> bool {
        let view = self.view();
        let is_named = match reason.declaration(self.registry) {
            Some((ApprovalRule { not_proposer: true, .. }, _)) if self.is_proposer => false,
            Some((ApprovalRule { by: Some(by), .. }, None)) => {
                let is_everywhere = |held: &[Uuid]| self.tenants.iter().all(|tenant| held.contains(tenant));
                view.admitted_anywhere(by)
                    || (!self.tenants.is_empty() && view.tenants_passing(by).is_some_and(|held| is_everywhere(&held)))
            }
            Some((ApprovalRule { by: Some(by), .. }, _)) => {
                self.passes.get(reason).copied().unwrap_or(view.is_admin() && !by.is_never())
            }
            _ => self.is_proposer || view.is_admin(),
        };
        is_named && !self.unseen.contains(reason)
    }

    /// Anyone else must see every effect. The proposer's user may cause the hidden ones by hand.
    pub fn may_approve(&self, reason: &Reason) -> bool {
        self.is_asked(reason) && (self.sees_all || self.is_proposer)
    }

    /// Whether it is for want of sight that they may approve none of it.
    pub fn lacks_sight(&self) -> bool {
        !self.unseen.is_empty() || !(self.sees_all || self.is_proposer)
    }
}
