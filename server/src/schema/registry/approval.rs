//! What an application declares about approvals.

use std::time::Duration;

use super::{
    Registry,
    entity::Entity,
    rule::{Action, Rule},
};
use crate::schema::spelling;

/// The writes that an approval is about.
#[derive(Clone, Copy, Debug)]
pub enum Trigger {
    Actions(&'static [Action]),
    /// An update that changes the field at this position, or a create that gives it more than its default.
    Field(usize),
    Transition(&'static str),
    /// A call of the operation.
    Call,
}

#[derive(Clone, Debug)]
pub struct ApprovalRule {
    pub on: Trigger,
    pub when: Option<Rule>,
    /// Who may approve. `None` stands for the proposer's own user.
    pub by: Option<Rule>,
    /// Whether it binds programs and people, and not only agents.
    pub everyone: bool,
    pub not_proposer: bool,
}

impl ApprovalRule {
    /// What it is about, in a few words. An operation's has no entity.
    pub fn subject(&self, entity: Option<&Entity>) -> String {
        match self.on {
            Trigger::Actions(actions) => actions.iter().map(|action| action.name()).collect::<Vec<_>>().join(", "),
            Trigger::Field(at) => format!("writing {}", entity.map_or("", |entity| entity.fields[at].name)),
            Trigger::Transition(name) => format!("the transition {name}"),
            Trigger::Call => "a call".into(),
        }
    }

    pub fn audience(&self) -> &'static str {
        if self.everyone { "everyone" } else { "agents" }
    }
}

/// A write that an agent may make unasked, whatever it has read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SafeWrite {
    Operation(&'static str),
    /// Each with the name of its entity.
    Action(&'static str, Action),
    Transition(&'static str, &'static str),
    Field(&'static str, usize),
}

/// What holds for an agent that has read untrusted text.
#[derive(Clone, Debug)]
pub struct UntrustedPolicy {
    pub duration: Duration,
    /// As the application names them.
    pub names: Vec<&'static str>,
    pub safe: Vec<SafeWrite>,
}

impl UntrustedPolicy {
    /// Finds what the names stand for, and gives the mistakes among them.
    pub(super) fn link(&mut self, registry: &Registry) -> Vec<String> {
        let operations = registry.operations.iter().filter(|operation| !operation.builtin && operation.writes());
        let mut known: Vec<_> =
            operations.map(|operation| (operation.name.to_owned(), SafeWrite::Operation(operation.name))).collect();
        for entity in &registry.entities {
            let actions =
                Action::ALL[1..].iter().map(|action| (action.name(), SafeWrite::Action(entity.name, *action)));
            let moves =
                entity.transitions().map(|(_, each)| (each.name, SafeWrite::Transition(entity.name, each.name)));
            let fields = entity.data_fields().map(|field| (field.name, SafeWrite::Field(entity.name, field.index)));
            let all = actions.chain(moves).chain(fields);
            known.extend(all.map(|(name, write)| (format!("{}.{name}", entity.name), write)));
        }
        let mut mistakes = Vec::new();
        for name in &self.names {
            match known.iter().find(|(known, _)| known == name) {
                Some((_, write)) => self.safe.push(*write),
                None => {
                    let names: Vec<_> = known.iter().map(|(name, _)| name.as_str()).collect();
                    let hint = spelling::nearest(name, &names).map(|near| format!(", such as `{near}`"));
                    mistakes.push(format!(
                        "`after_untrusted_text` names `{name}`; give an operation that writes, or an entity's action, \
                         transition or field{}",
                        hint.unwrap_or_default()
                    ));
                }
            }
        }
        if !registry.entities.iter().any(Entity::has_untrusted) {
            mistakes.push("`after_untrusted_text` has no effect; mark a field `untrusted`".into());
        }
        mistakes
    }
}
