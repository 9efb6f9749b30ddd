//! Binds a write to the effects that a person was shown: if it would now do anything else, it does nothing.
//!
//! An approval is the [`Fingerprint`] of the changes that the caller can see. It gives no right, so anyone may ask for one.

use serde_json::{Map, Value as Json};

use super::{
    fingerprint::Fingerprint,
    preview::{confirmation_of, entries_in},
    rehearsal::Rehearsals,
};
use crate::{
    engine::{Call, Engine, Verb, Work, answer_write},
    schema::{Action, Confirmation, Error, Object, Result},
};

#[derive(Clone, Default, PartialEq)]
pub enum Approval {
    #[default]
    None,
    /// Rehearse, and give the approval of what is shown.
    Ask,
    Given(String),
}

impl Approval {
    /// The argument that carries it, which is in no schema, and REST's header for it.
    pub const ARGUMENT: &str = "_approval";
    pub const HEADER: &str = "Onefold-Approval";
    pub const ASK: &str = "ask";

    pub fn take(arguments: &mut Map<String, Json>) -> Result<Self> {
        match arguments.shift_remove(Self::ARGUMENT) {
            None | Some(Json::Null) => Ok(Self::None),
            Some(Json::String(given)) => Ok(if given == Self::ASK { Self::Ask } else { Self::Given(given) }),
            Some(_) => Err(Error::field(Self::ARGUMENT, "Must be text.")),
        }
    }
}

pub(super) async fn fingerprint_of(work: &Work) -> Result<Fingerprint> {
    let entries = entries_in(work, work.persons_view()).await?;
    let mut fingerprint = std::mem::take(&mut work.state().fingerprint);
    fingerprint.add(work, entries.iter().map(|(entry, seen)| (entry, seen)));
    Ok(fingerprint)
}

/// Holds the writes so far against the call's approval, if it came with one.
pub async fn check_approval(work: &Work) -> Result<()> {
    let Some(approval) = work.state().approval.take() else { return Ok(()) };
    if fingerprint_of(work).await?.matches(&approval) {
        return Ok(());
    }
    Err(Error::unconfirmed(Confirmation { is_stale: true, ..confirmation_of(work).await? }))
}

/// Gives a dry run's answer, or else a request for confirmation, with the approval of what it shows.
pub async fn rehearse(engine: &Engine, call: &Call) -> Result<Object> {
    let mut rehearsals = Rehearsals::begin(engine).await?;
    let rehearsed = async {
        let (outcome, first, only_deletes) = rehearse_once(&mut rehearsals, call).await?;
        let second = if only_deletes { None } else { Some(rehearse_once(&mut rehearsals, call).await?.1) };
        let approval = first.token(second.as_ref().unwrap_or(&first));
        match outcome {
            Ok(shown) => Ok(shown
                .into_iter()
                .chain(call.controls.dry_run.then(|| ("approval".into(), approval.into())))
                .collect()),
            Err(asked) => Err(Error::unconfirmed(Confirmation { approval: Some(approval), ..asked })),
        }
    };
    let outcome = rehearsed.await;
    rehearsals.end(outcome).await
}

/// Also says whether it only deletes, which is the same each time.
async fn rehearse_once(
    rehearsals: &mut Rehearsals,
    call: &Call,
) -> Result<(Result<Object, Confirmation>, Fingerprint, bool)> {
    let (work, outcome) = rehearsals.run(call.options(), |work| answer_write(work, call)).await?;
    let outcome = match outcome {
        Ok(shown) => Ok(shown),
        Err(error) => Err(error.into_confirmation()?),
    };
    let only_deletes = {
        let state = work.state();
        state.entries.iter().all(|entry| entry.action == Action::Delete)
            && state.forgotten.keys().all(|(_, verb)| *verb == Verb::Delete.as_str())
    };
    Ok((outcome, fingerprint_of(&work).await?, only_deletes))
}
