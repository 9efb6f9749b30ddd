//! Access rules as they are declared, before they meet a caller.

use std::cmp::Ordering;

use serde_json::Value as Json;

use super::role::ADMIN;

/// A comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Eq,
    Ne,
    Lt,
    Lte,
    Gt,
    Gte,
}

impl Op {
    /// The comparison that holds where this one does not, for two values that are present.
    pub fn negated(self) -> Op {
        match self {
            Op::Eq => Op::Ne,
            Op::Ne => Op::Eq,
            Op::Lt => Op::Gte,
            Op::Lte => Op::Gt,
            Op::Gt => Op::Lte,
            Op::Gte => Op::Lt,
        }
    }

    /// The same comparison with its sides swapped.
    pub fn mirrored(self) -> Op {
        match self {
            Op::Lt => Op::Gt,
            Op::Lte => Op::Gte,
            Op::Gt => Op::Lt,
            Op::Gte => Op::Lte,
            Op::Eq | Op::Ne => self,
        }
    }

    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Op::Eq => order.is_eq(),
            Op::Ne => order.is_ne(),
            Op::Lt => order.is_lt(),
            Op::Lte => order.is_le(),
            Op::Gt => order.is_gt(),
            Op::Gte => order.is_ge(),
        }
    }
}

/// What a caller does to a record.
///
/// ```
/// # use onefold::prelude::*;
/// fn is_leaving(write: &Write<User>) -> bool {
///     write.action == Action::Delete
/// }
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Sees it.
    Read,
    /// Makes it.
    Create,
    /// Changes its fields.
    Update,
    /// Removes it, to the bin where its entity has one.
    Delete,
    /// Brings it back from the bin.
    Restore,
}

impl Action {
    pub(crate) const ALL: [Action; 5] = [Action::Read, Action::Create, Action::Update, Action::Delete, Action::Restore];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Action::Read => "read",
            Action::Create => "create",
            Action::Update => "update",
            Action::Delete => "delete",
            Action::Restore => "restore",
        }
    }
}

/// One side of a comparison.
#[derive(Clone, Debug)]
pub enum Operand {
    /// A field, after any number of relations to one.
    Path(&'static [&'static str]),
    Old(&'static str),
    New(&'static str),
    CallerId,
    CallerEmail,
    Literal(Json),
}

#[derive(Clone, Debug)]
pub enum Test {
    Never,
    Public,
    SignedIn,
    IsAgent,
    Member,
    Staff,
    Role(&'static str),
    /// The rule of a related record: for the action named, or else for the same one.
    Via(&'static str, Option<Action>),
    Changed(&'static str),
    Compare(Operand, Op, Operand),
    Missing(Operand),
    /// Some record of a to-many relation passes.
    Some(&'static [&'static str], Box<Test>),
    /// The record passes, or one that is reached by following its relation to its own kind any number of times.
    Chain(&'static str, Box<Test>),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

/// A rule, with its text for the table of who may do what.
#[derive(Clone, Debug)]
pub struct Rule {
    pub test: Test,
    pub text: &'static str,
}

impl Rule {
    /// What stands where nothing is declared.
    pub fn admin_only() -> Self {
        Self { test: Test::Role(ADMIN), text: "role(admin)" }
    }

    pub fn is_never(&self) -> bool {
        matches!(self.test, Test::Never)
    }
}

/// The rules of one entity.
#[derive(Clone, Debug)]
pub struct Rules {
    pub read: Rule,
    pub create: Rule,
    pub update: Rule,
    pub delete: Rule,
    pub restore: Rule,
}

impl Rules {
    pub fn of(&self, action: Action) -> &Rule {
        match action {
            Action::Read => &self.read,
            Action::Create => &self.create,
            Action::Update => &self.update,
            Action::Delete => &self.delete,
            Action::Restore => &self.restore,
        }
    }
}
