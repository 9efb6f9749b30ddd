//! An admin passes every rule, but their agent does not pass one that asks `caller.is_agent`. There it counts as
//! holding every role and as being every user, and must meet the rest.

use super::{binder::Binder, cond::Cond};
use crate::schema::{Entity, Operand, Test};

fn names_caller(test: &Test) -> bool {
    match test {
        Test::Not(inner) | Test::Some(_, inner) | Test::Chain(_, inner) => names_caller(inner),
        Test::All(parts) | Test::Any(parts) => parts.iter().any(names_caller),
        Test::Compare(left, _, right) => {
            [left, right].iter().any(|side| matches!(side, Operand::CallerId | Operand::CallerEmail))
        }
        Test::Changed(_) | Test::Missing(_) => false,
        _ => true,
    }
}

impl Binder<'_> {
    /// An operation's rule has no entity.
    pub fn asks_for_agent(self, entity: Option<&'static Entity>, test: &Test) -> bool {
        match test {
            Test::IsAgent => true,
            Test::Not(inner) | Test::Chain(_, inner) => self.asks_for_agent(entity, inner),
            Test::All(parts) | Test::Any(parts) => parts.iter().any(|part| self.asks_for_agent(entity, part)),
            Test::Some(relations, inner) => {
                let hops = entity.and_then(|entity| self.walk(entity, relations)).unwrap_or_default();
                self.asks_for_agent(hops.last().map(|hop| hop.target), inner)
            }
            Test::Via(relation, action) => entity
                .and_then(|entity| self.via(entity, relation, *action))
                .is_some_and(|(hop, beyond, test)| beyond.asks_for_agent(Some(hop.target), test)),
            _ => false,
        }
    }

    /// What is left of a rule for a caller who is an admin.
    pub fn bind_admin(self, entity: Option<&'static Entity>, test: &Test) -> Cond {
        let is_bound = self.caller.is_some_and(|caller| caller.is_agent) && self.asks_for_agent(entity, test);
        if is_bound { self.bind_admins_agent(entity, test, false) } else { Cond::TRUE }
    }

    fn bind_admins_agent(self, entity: Option<&'static Entity>, test: &Test, negated: bool) -> Cond {
        match (test, entity) {
            (Test::IsAgent, _) => Cond::Always(!negated),
            (Test::Not(inner), _) => self.bind_admins_agent(entity, inner, !negated),
            (Test::All(parts) | Test::Any(parts), _) => {
                let parts = parts.iter().map(|part| self.bind_admins_agent(entity, part, negated));
                if matches!(test, Test::All(_)) != negated { Cond::all(parts) } else { Cond::any(parts) }
            }
            _ if names_caller(test) && !self.asks_for_agent(entity, test) => Cond::TRUE,
            (Test::Via(relation, action), Some(entity)) => {
                self.via(entity, relation, *action).map_or(Cond::FALSE, |(hop, beyond, test)| {
                    Cond::related(hop, beyond.bind_admins_agent(Some(hop.target), test, negated))
                })
            }
            (_, entity) => entity.map_or(Cond::FALSE, |entity| self.bind(entity, test, negated)),
        }
    }
}
