//! Binds a declared rule to one caller, giving a condition on records.

use uuid::Uuid;

use super::{cond::Cond, path::Path, view::View};
use crate::{
    schema::{Action, Caller, Entity, Field, Hop, Op, Operand, Reach, Record, Registry, Test, Value},
    sql::Term,
};

/// What `old`, `new` and `changed` stand for.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// No change is at hand, and the question is whether some change could pass.
    Possible,
    /// As `Possible`, for a change of the record at hand, which is the old one.
    Next,
    /// The record stays as it is.
    Still,
    /// There is no old record in a create.
    Actual { old: Option<&'a Record>, new: &'a Record },
}

#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub registry: &'static Registry,
    pub caller: Option<&'a Caller>,
    pub action: Action,
    pub change: Change<'a>,
    /// Whether the record is known to be in one of the caller's tenants.
    pub guarded: bool,
}

/// One side of a comparison, once the caller and the change are filled in.
enum Side {
    Field(Vec<Hop>, &'static Field),
    Value(&'static Field, Value),
    Other,
}

impl Binder<'_> {
    /// The caller's tenants where a test of membership or of a tenant role holds, or fails if `negated`.
    pub fn tenants(&self, test: &Test, negated: bool) -> Vec<Uuid> {
        let roles = &self.registry.roles;
        let holds = |held: &str| match test {
            Test::Staff => roles.get(held).is_some_and(|role| role.reach == Reach::Staff),
            Test::Role(needed) => roles.covers(held, needed),
            _ => true,
        };
        let memberships = self.caller.iter().flat_map(|caller| &caller.memberships);
        memberships.filter(|(_, role)| holds(role) != negated).map(|(tenant, _)| *tenant).collect()
    }

    /// Whether a test that concerns the caller alone holds, in `tenant` or outside any.
    pub fn admits(&self, test: &Test, tenant: Option<Uuid>) -> bool {
        match test {
            Test::Public => true,
            Test::SignedIn => self.caller.is_some(),
            Test::IsAgent => self.caller.is_some_and(|caller| caller.is_agent),
            Test::Role(name) if self.is_global(name) => self.has_global(name),
            Test::Role(_) | Test::Member | Test::Staff => {
                tenant.is_some_and(|id| self.tenants(test, false).contains(&id))
            }
            Test::Not(inner) => self.caller.is_some() && !self.admits(inner, tenant),
            Test::All(parts) => parts.iter().all(|part| self.admits(part, tenant)),
            Test::Any(parts) => parts.iter().any(|part| self.admits(part, tenant)),
            _ => false,
        }
    }

    fn is_global(&self, role: &str) -> bool {
        self.registry.roles.get(role).is_some_and(|role| role.reach == Reach::Global)
    }

    fn has_global(&self, role: &str) -> bool {
        self.caller.is_some_and(|caller| caller.roles.iter().any(|held| held == role))
    }

    /// The branches of a rule that say `public`: all that holds for a caller who is not signed in, or is outside
    /// the record's tenant. `None` where it has no such branch.
    pub fn public(self, entity: &'static Entity, test: &Test) -> Option<Cond> {
        let open = Self { guarded: false, ..self };
        match test {
            Test::Public => Some(Cond::TRUE),
            Test::Via(relation, action) => {
                let (hop, beyond, test) = open.via(entity, relation, *action)?;
                beyond.public(hop.target, test).map(|inner| Cond::related(hop, inner))
            }
            Test::Any(parts) | Test::All(parts) => {
                let branches: Vec<_> = parts.iter().map(|part| open.public(entity, part)).collect();
                branches.iter().any(Option::is_some).then(|| match test {
                    Test::Any(_) => Cond::any(branches.into_iter().flatten()),
                    _ => Cond::all(
                        branches
                            .into_iter()
                            .zip(parts)
                            .map(|(branch, part)| branch.unwrap_or_else(|| open.bind(entity, part, false))),
                    ),
                })
            }
            _ => None,
        }
    }

    fn across(self, hop: Hop) -> Self {
        let guarded = self.guarded && hop.source.tenant.is_some() && hop.target.tenant.is_some();
        Self { guarded, change: Change::Still, ..self }
    }

    pub(super) fn via(
        self,
        entity: &'static Entity,
        relation: &str,
        action: Option<Action>,
    ) -> Option<(Hop, Self, &'static Test)> {
        let (hop, action) = (self.registry.hop(entity, relation)?, action.unwrap_or(self.action));
        Some((hop, Self { action, ..self.across(hop) }, &hop.target.rules.of(action).test))
    }

    /// Negation is pushed down to the comparisons, so that one with a missing value denies either way.
    pub fn bind(self, entity: &'static Entity, test: &Test, negated: bool) -> Cond {
        let constant = |holds: bool| Cond::Always(holds != negated);
        match test {
            Test::Never => constant(false),
            Test::Public => constant(true),
            Test::SignedIn | Test::IsAgent => constant(self.admits(test, None)),
            Test::Role(name) if self.is_global(name) => constant(self.has_global(name)),
            Test::Role(_) | Test::Member | Test::Staff => self.in_tenants(entity, test, negated),
            Test::Not(inner) => self.bind(entity, inner, !negated),
            Test::All(parts) | Test::Any(parts) => {
                let parts = parts.iter().map(|part| self.bind(entity, part, negated));
                if matches!(test, Test::All(_)) != negated { Cond::all(parts) } else { Cond::any(parts) }
            }
            Test::Via(relation, action) => self
                .via(entity, relation, *action)
                .map_or(Cond::FALSE, |(hop, beyond, test)| Cond::related(hop, beyond.bind(hop.target, test, negated))),
            Test::Some(relations, inner) => {
                let Some(mut hops) = self.walk(entity, relations) else { return Cond::FALSE };
                let beyond = hops.iter().fold(self, |binder, hop| binder.across(*hop));
                let Some(last) = hops.pop() else { return Cond::FALSE };
                let inner = beyond.bind(last.target, inner, negated);
                along(
                    &hops,
                    if negated { Cond::related(last, inner.negate()).negate() } else { Cond::related(last, inner) },
                )
            }
            Test::Chain(relation, inner) => {
                let Some(hop) = self.registry.hop(entity, relation) else { return Cond::FALSE };
                let inner = self.across(hop).bind(entity, inner, negated);
                if negated { Cond::chain(hop, inner.negate()).negate() } else { Cond::chain(hop, inner) }
            }
            Test::Changed(name) => match (self.change, entity.field(name)) {
                (Change::Possible | Change::Next, _) => Cond::TRUE,
                (Change::Actual { old, new }, Some(field)) => {
                    constant(old.is_none_or(|old| old.get(field) != new.get(field)))
                }
                _ => constant(false),
            },
            Test::Missing(operand) if self.is_open(operand) => Cond::TRUE,
            Test::Missing(operand) if let Some(term) = self.computed(entity, operand) => {
                if negated {
                    term.missing().negate()
                } else {
                    term.missing()
                }
            }
            Test::Missing(operand) => match self.side(entity, operand) {
                Side::Field(hops, field) if negated => along(&hops, Cond::Present(field)),
                Side::Field(hops, field) => along(&hops, Cond::Present(field).negate()),
                Side::Value(_, value) => constant(value.is_null()),
                Side::Other => Cond::FALSE,
            },
            Test::Compare(left, _, right) if self.is_open(left) || self.is_open(right) => Cond::TRUE,
            Test::Compare(left, op, right) => {
                self.comparison(entity, left, if negated { op.negated() } else { *op }, right)
            }
        }
    }

    fn in_tenants(self, entity: &'static Entity, test: &Test, negated: bool) -> Cond {
        let Some(field) = entity.tenant_field() else { return Cond::FALSE };
        let holding = self.tenants(test, false);
        let everywhere = self.guarded && !holding.is_empty() && self.tenants(test, true).is_empty();
        let holds = if everywhere { Cond::TRUE } else { Cond::one_of(field, holding.into_iter().map(Value::Uuid)) };
        if negated { holds.negate() } else { holds }
    }

    fn is_open(&self, operand: &Operand) -> bool {
        matches!(
            (operand, self.change),
            (Operand::Old(_), Change::Possible) | (Operand::New(_), Change::Possible | Change::Next)
        )
    }

    pub(super) fn walk(&self, mut entity: &'static Entity, relations: &[&str]) -> Option<Vec<Hop>> {
        let hops = relations.iter().map(|name| self.registry.hop(entity, name).inspect(|hop| entity = hop.target));
        hops.collect()
    }

    fn side(&self, entity: &'static Entity, operand: &Operand) -> Side {
        let side = match (operand, self.change) {
            (Operand::Path([relations @ .., name]), _) => self.walk(entity, relations).and_then(|hops| {
                let field = hops.last().map_or(entity, |hop| hop.target).field(name)?;
                Some(Side::Field(hops, field))
            }),
            (Operand::Old(name), Change::Actual { old, .. }) => entity
                .field(name)
                .map(|field| Side::Value(field, old.map_or(Value::Null, |old| old.get(field).clone()))),
            (Operand::New(name), Change::Actual { new, .. }) => {
                entity.field(name).map(|field| Side::Value(field, new.get(field).clone()))
            }
            (Operand::Old(name) | Operand::New(name), _) => {
                entity.field(name).map(|field| Side::Field(Vec::new(), field))
            }
            _ => None,
        };
        side.unwrap_or(Side::Other)
    }

    /// A rule sees all that a computed field is made of, as it sees any field.
    fn computed(&self, entity: &'static Entity, operand: &Operand) -> Option<Term> {
        let Operand::Path(path @ [relations @ .., name]) = operand else { return None };
        self.walk(entity, relations)?.last().map_or(entity, |hop| hop.target).computed_field(name)?;
        View::system(self.registry).term(entity, &path.join("."), 0).ok()
    }

    fn compare_computed(&self, entity: &'static Entity, term: Term, op: Op, other: &Operand) -> Option<Cond> {
        let constant = |value| Term::constant(term.kind.clone(), value);
        let other = match (other, self.side(entity, other)) {
            (Operand::Literal(value), _) => constant(term.kind.parse(value).ok()?),
            (Operand::CallerId, _) => constant(Value::Uuid(self.caller?.id)),
            (Operand::CallerEmail, _) => constant(Value::Text(self.caller?.email.clone())),
            (_, Side::Value(field, value)) => Term::constant(field.kind.clone(), value),
            (Operand::Path(path), _) => View::system(self.registry).term(entity, &path.join("."), 0).ok()?,
            (_, Side::Field(_, field)) => Path::own(field).into(),
            _ => return None,
        };
        let present = [&term, &other].map(|side| side.clone().missing().negate());
        let present = Cond::all(present.into_iter().filter(|_| matches!(op, Op::Eq | Op::Ne)));
        Some(present.and(Term::compare(term, op, other).ok()?))
    }

    fn comparison(&self, entity: &'static Entity, left: &Operand, op: Op, right: &Operand) -> Cond {
        if let Some(term) = self.computed(entity, left) {
            return self.compare_computed(entity, term, op, right).unwrap_or(Cond::FALSE);
        } else if self.computed(entity, right).is_some() {
            return self.comparison(entity, right, op.mirrored(), left);
        }
        let test = |field: &'static Field, other: Side| match (other, right) {
            (Side::Value(_, value), _) => Cond::compare(field, op, value),
            (_, Operand::Literal(value)) => Cond::compare(field, op, field.kind.parse(value).unwrap_or(Value::Null)),
            (_, Operand::CallerId) => {
                Cond::compare(field, op, self.caller.map_or(Value::Null, |caller| Value::Uuid(caller.id)))
            }
            // The caller's email is in lower case, and the record's may not be.
            (_, Operand::CallerEmail) => self.caller.map_or(Cond::FALSE, |caller| {
                let same = Cond::Lowered(field, caller.email.clone());
                match op {
                    Op::Eq => same,
                    Op::Ne => Cond::Present(field).and(same.negate()),
                    _ => Cond::compare(field, op, Value::Text(caller.email.clone())),
                }
            }),
            _ => Cond::FALSE,
        };
        match (self.side(entity, left), self.side(entity, right)) {
            (Side::Other, Side::Other) => Cond::FALSE,
            (Side::Field(hops, field), Side::Field(none, own)) if none.is_empty() => {
                along(&hops, Cond::Outer(field, op, hops.len(), own))
            }
            (Side::Field(own, _), Side::Field(..)) if !own.is_empty() => Cond::FALSE,
            (_, Side::Field(..)) | (Side::Other, _) => self.comparison(entity, right, op.mirrored(), left),
            (Side::Field(hops, field), other) => along(&hops, test(field, other)),
            (Side::Value(field, value), other) => {
                let mut record = Record::empty(entity);
                record.set(field, value);
                test(field, other).given(&record)
            }
        }
    }
}

fn along(hops: &[Hop], inner: Cond) -> Cond {
    hops.iter().rev().fold(inner, |inner, hop| Cond::related(*hop, inner))
}
