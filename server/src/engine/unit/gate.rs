//! Shows a unit's calls and writes to the [`Gate`].

use crate::{
    engine::{Gate, Module, Next, Work},
    schema::{AuthMethod, Result},
};

impl Work {
    /// `None` where nothing that this caller does can need approval.
    pub fn gate(&self) -> Option<&dyn Gate> {
        let (engine, caller) = (self.engine(), self.caller());
        let is_watched = caller.is_some_and(|caller| caller.is_agent)
            || self.unit.review.get().is_some()
            || (engine.registry.has_approvals_for_everyone
                && caller.is_none_or(|caller| caller.proof != AuthMethod::Operator));
        (is_watched && self.unit.writes).then(|| engine.modules().find_map(Module::gate))?
    }
}

/// Call before the journal is abridged or emptied.
pub async fn review_writes(work: &Work) -> Result<()> {
    let Some(gate) = work.gate() else { return Ok(()) };
    let (first, entries) = {
        let state = work.state();
        (state.reviewed, state.entries[state.reviewed..].to_vec())
    };
    if !entries.is_empty() {
        gate.on_writes(work, &entries).await?;
        work.state().reviewed = first + entries.len();
    }
    Ok(())
}

pub async fn pass_gate(work: &Work, next: Next) -> Result<()> {
    let Some(gate) = work.gate() else { return Ok(()) };
    Box::pin(review_writes(work)).await?;
    gate.check(work, next).await
}
