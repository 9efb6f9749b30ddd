//! Why a change waits for a person.

use serde::{Deserialize, Serialize};

use crate::{
    schema::{ApprovalRule, Entity, Operation, Registry},
    sql::View,
};

#[derive(Clone, Debug, Hash, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Purge,
    /// The audit has no secrets, so nothing brings one back.
    Secret,
    /// A write of a user, a membership or an invitation.
    Access,
    /// The operation of this name.
    Irreversible(String),
    /// A handler or a hook has taken the transaction.
    OwnSql,
    /// The database removes or changes more than the audit has.
    Loss,
    OverBudget,
    AfterUntrusted,
    /// A declared approval: by its entity's audit name or its operation's name, and its place there.
    OnEntity(String, usize),
    OnOperation(String, usize),
}

impl Reason {
    /// `None` for the runtime's own reasons, and for a declaration that has since been removed.
    pub fn declaration(&self, registry: &'static Registry) -> Option<(&'static ApprovalRule, Option<&'static Entity>)> {
        match self {
            Self::OnEntity(name, at) => {
                let entity = registry.audited_entity(name)?;
                Some((entity.approvals.get(*at)?, Some(entity)))
            }
            Self::OnOperation(name, at) => Some((registry.operation(name)?.approvals.get(*at)?, None)),
            _ => None,
        }
    }

    /// Whether nothing undoes what it is about.
    pub fn is_final(&self, registry: &Registry) -> bool {
        match self {
            Self::Purge | Self::Secret | Self::OwnSql | Self::Loss => true,
            Self::Irreversible(name) | Self::OnOperation(name, _) => {
                registry.operation(name).is_some_and(Operation::is_irreversible)
            }
            _ => false,
        }
    }

    /// It gives no count, which would tell of records that the reader cannot see.
    pub fn describe(&self, view: &View<'_>) -> String {
        let declared = self.declaration(view.registry);
        let known = declared.filter(|(rule, entity)| entity.is_none_or(|entity| view.knows_approval(entity, rule)));
        let when = known.and_then(|(rule, _)| rule.when.as_ref()).map(|when| format!(" where `{}`", when.text));
        let when = when.unwrap_or_default();
        match (self, known) {
            (Self::Purge, _) => "It erases records for good.".into(),
            (Self::Secret, _) => "It replaces or removes a secret, which cannot be undone.".into(),
            (Self::Access, _) => "It changes who has access.".into(),
            (Self::Irreversible(name), _) => format!("What {name} does cannot be undone."),
            (Self::OwnSql, _) => "It runs SQL of its own, whose writes can be neither shown nor undone.".into(),
            (Self::Loss, _) => "The database removes or changes more than is shown, which cannot be undone.".into(),
            (Self::OverBudget, _) => "It goes over what this client may write in an hour without asking.".into(),
            (Self::AfterUntrusted, _) => "The agent has lately read text that outsiders wrote.".into(),
            (Self::OnOperation(name, _), _) => format!("The application asks for approval of {name}{when}."),
            (_, Some((rule, Some(entity)))) => {
                format!("The application asks for approval on {} ({}){when}.", entity.name, rule.subject(Some(entity)))
            }
            _ => "The application asks for approval of such a change.".into(),
        }
    }
}

pub fn describe_all<'a>(reasons: impl IntoIterator<Item = &'a Reason>, view: &View<'_>) -> String {
    reasons.into_iter().map(|reason| reason.describe(view)).collect::<Vec<_>>().join(" ")
}
