//! The tree of an expression, and the types of its parts.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::measure::Function;
use crate::{
    schema::{Codec, Entity, Field, Kind, Op, Result, SAFE_INTEGER, Scaled, Value, too_large},
    sql::{
        Match,
        query::{
            cond::Cond,
            path::{Path, Step},
        },
    },
};

/// The places that an exact quotient has beyond those of its terms.
pub const QUOTIENT_PLACES: u8 = 4;
const MOST_PLACES: u8 = 18;

/// As with a [`Cond`], whatever the caller may not see has been ruled out by the time one is built.
#[derive(Clone, Debug)]
pub struct Term {
    pub(super) node: Node,
    /// Exact terms are whole numbers of their scale's units, so no digit is lost.
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Node {
    Field(Path),
    Constant(Value),
    /// The sides are in the units that the sign needs.
    Arithmetic(Box<Term>, Sign, Box<Term>),
    /// The same number in this term's units, or a date in days, or a time in seconds.
    Converted(Box<Term>),
    Joined(Box<Term>, Box<Term>),
    Holds(Box<Cond>),
    If(Box<Cond>, Box<Term>, Box<Term>),
    /// A term of the related record, or a measure of the related records.
    Beyond(Vec<Step>, Option<Function>, Box<Term>),
    /// A column of the statement within.
    Column(String),
    /// The sum over all groups.
    Whole(Box<Term>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    Add,
    Sub,
    Mul,
    Div,
}

impl From<Path> for Term {
    fn from(path: Path) -> Self {
        Self { kind: path.field.kind.clone(), node: Node::Field(path) }
    }
}

impl From<Cond> for Term {
    fn from(cond: Cond) -> Self {
        Self { node: Node::Holds(cond.into()), kind: Kind::Bool }
    }
}

fn exact_kind(scale: u8) -> Result<Kind, String> {
    match scale {
        0 => Ok(Kind::I64),
        1..=MOST_PLACES => Ok(Kind::Decimal(scale)),
        _ => Err(format!("Has more than {MOST_PLACES} decimal places.")),
    }
}

impl Term {
    pub fn constant(kind: Kind, value: Value) -> Self {
        Self { node: Node::Constant(value), kind }
    }

    pub(super) fn whole_number(number: i64) -> Self {
        Self::constant(Kind::I64, Value::Int(number))
    }

    pub fn number(number: Scaled) -> Result<Self, String> {
        let scale = number.scale.min(MOST_PLACES);
        Ok(Self::constant(exact_kind(scale)?, Value::Int(number.exactly(scale)?)))
    }

    pub(super) fn column(name: String, kind: Kind) -> Self {
        Self { node: Node::Column(name), kind }
    }

    pub fn path(&self) -> Option<&Path> {
        if let Node::Field(path) = &self.node { Some(path) } else { None }
    }

    pub(super) fn value(&self) -> Option<&Value> {
        if let Node::Constant(value) = &self.node { Some(value) } else { None }
    }

    /// The same term, seen from where these relations to one start.
    pub fn through(self, steps: Vec<Step>) -> Self {
        match self.node {
            _ if steps.is_empty() => self,
            Node::Field(path) => Path { steps: [steps, path.steps].concat(), ..path }.into(),
            _ => Self { kind: self.kind.clone(), node: Node::Beyond(steps, None, self.into()) },
        }
    }

    /// A number as another kind of number. Halves are rounded away from zero.
    pub(super) fn converted(self, kind: Kind) -> Self {
        match (self.kind.scale(), kind.scale()) {
            (Some(own), Some(wanted)) if own > wanted => {
                let divisor = Self::whole_number(10_i64.pow((own - wanted).into()));
                Self { node: Node::Arithmetic(self.into(), Sign::Div, divisor.into()), kind }
            }
            (own, wanted) if own == wanted && Codec::of(&self.kind) == Codec::of(&kind) => Self { kind, ..self },
            _ => Self { node: Node::Converted(self.into()), kind },
        }
    }

    /// As arithmetic and measures take it.
    pub(super) fn widened(self) -> Self {
        if matches!(self.kind, Kind::I32) { self.converted(Kind::I64) } else { self }
    }

    /// As a value of `kind`, which for a constant may be one that it spells.
    pub fn into_kind(self, kind: &Kind) -> Result<Self, String> {
        match self.value() {
            _ if self.kind.is_number() && kind.is_number() => Ok(self.converted(kind.clone())),
            _ if self.kind.is_like(kind) => Ok(self),
            Some(value) => Ok(Self::constant(kind.clone(), kind.parse(&self.kind.to_json(value))?)),
            None => Err(format!("One side is {}, and the other {}.", kind.name(), self.kind.name())),
        }
    }

    /// Both as one kind, which loses nothing of either.
    fn alike(left: Self, right: Self) -> Result<(Self, Self), String> {
        let kind = match (left.kind.scale(), right.kind.scale()) {
            _ if right.value() == Some(&Value::Null) => left.kind.clone(),
            _ if left.value() == Some(&Value::Null) => right.kind.clone(),
            (Some(a), Some(b)) if !(left.kind.is_integer() && right.kind.is_integer()) => Kind::Decimal(a.max(b)),
            (Some(_), Some(_)) => Kind::I64,
            _ if left.kind.is_number() && right.kind.is_number() => Kind::F64,
            _ if left.value().is_some() && right.value().is_none() => right.kind.clone(),
            _ => left.kind.clone(),
        };
        Ok((left.into_kind(&kind)?, right.into_kind(&kind)?))
    }

    pub(super) fn arithmetic(left: Self, sign: Sign, right: Self) -> Result<Self, String> {
        let made =
            |left: Self, right: Self, kind| Self { node: Node::Arithmetic(left.into(), sign, right.into()), kind };
        let is_moment = |term: &Self| matches!(term.kind, Kind::Date | Kind::Timestamp);
        let are_whole = left.kind.is_integer() && right.kind.is_integer();
        Ok(match (left.kind.scale(), sign, right.kind.scale()) {
            (_, Sign::Add, _) if matches!((&left.kind, &right.kind), (Kind::Text, Kind::Text)) => {
                Self { node: Node::Joined(left.into(), right.into()), kind: Kind::Text }
            }
            (_, Sign::Sub, _) if is_moment(&left) || is_moment(&right) => {
                let (left, right) = Self::alike(left, right)?;
                made(left.converted(Kind::I64), right.converted(Kind::I64), Kind::I64)
            }
            _ if !left.kind.is_number() || !right.kind.is_number() => {
                return Err("Only numbers take + - * and /, text takes +, and two dates or two times take -.".into());
            }
            (_, Sign::Add | Sign::Sub, _) => {
                let (left, right) = Self::alike(left, right)?;
                let kind = left.kind.clone();
                made(left, right, kind)
            }
            (Some(a), Sign::Mul, Some(b)) => made(left.widened(), right.widened(), exact_kind(a + b)?),
            (Some(a), Sign::Div, Some(b)) if !are_whole => {
                let scale = a.max(b) + QUOTIENT_PLACES;
                made(left.converted(exact_kind(scale + b)?), right.widened(), Kind::Decimal(scale))
            }
            _ => made(left.converted(Kind::F64), right.converted(Kind::F64), Kind::F64),
        })
    }

    /// Two missing values are equal. Otherwise a comparison with one is false, so that `Ne` is true.
    pub fn compare(left: Self, op: Op, right: Self) -> Result<Cond, String> {
        if op == Op::Ne {
            return Self::compare(left, Op::Eq, right).map(Cond::negate);
        } else if left.value().is_some() && right.value().is_none() {
            return Self::compare(right, op.mirrored(), left);
        }
        // In this form an index can serve it.
        if let (Some(path), Some(value)) = (left.path(), right.value()) {
            match left.kind.parse(&right.kind.to_json(value)) {
                Ok(Value::Null) if op == Op::Eq => return Ok(left.is_missing()),
                Ok(value) => return Ok(path.test(Cond::compare(path.field, op, value))),
                Err(_) => {}
            }
        }
        let (left, right) = Self::alike(left, right)?;
        Ok(Cond::Terms(left.into(), op, right.into()))
    }

    pub fn has_text(self, place: Match, literal: String) -> Cond {
        match self.path() {
            Some(path) => path.test(Cond::Text(path.field, place, literal)),
            None => Cond::TermText(self.into(), place, literal),
        }
    }

    pub fn is_missing(self) -> Cond {
        if let Some(path) = self.path() {
            return path.test(Cond::Present(path.field)).negate();
        }

        let missing = Self::constant(self.kind.clone(), Value::Null);
        Cond::Terms(self.into(), Op::Eq, missing.into())
    }

    pub fn is_among(self, mut values: Vec<Value>) -> Cond {
        let missing = if values.contains(&Value::Null) { self.clone().is_missing() } else { Cond::FALSE };
        values.retain(|value| !value.is_null());
        let listed = match self.path() {
            _ if values.is_empty() => Cond::FALSE,
            Some(path) => path.test(Cond::In(path.field, values)),
            None => Cond::TermIn(self.into(), values),
        };
        Cond::any([listed, missing])
    }

    pub(super) fn into_cond(self) -> Result<Cond, String> {
        match self.node {
            Node::Holds(cond) => Ok(*cond),
            _ if matches!(self.kind, Kind::Bool) => {
                Self::compare(self, Op::Eq, Self::constant(Kind::Bool, Value::Bool(true)))
            }
            _ => Err("A condition is a comparison, such as total > 10 or country = 'Norway'.".into()),
        }
    }

    pub(super) fn choice(cond: Cond, then: Self, otherwise: Self) -> Result<Self, String> {
        let (then, otherwise) = Self::alike(then, otherwise)?;
        Ok(Self { kind: then.kind.clone(), node: Node::If(cond.into(), then.into(), otherwise.into()) })
    }

    /// Null where the condition does not hold.
    pub fn only_where(self, cond: Cond) -> Self {
        let (kind, missing) = (self.kind.clone(), Self::constant(self.kind.clone(), Value::Null));
        if cond.is(true) { self } else { Self { node: Node::If(cond.into(), self.into(), missing.into()), kind } }
    }

    /// About how many parts its SQL has, where some terms are written more than once.
    pub fn size(&self) -> usize {
        let checked = Self::checked_size;
        1 + match &self.node {
            Node::Field(path) => path.steps.len(),
            Node::Constant(_) | Node::Column(_) => 0,
            Node::Arithmetic(left, Sign::Div, right) => 2 * (left.size() + right.size()),
            Node::Arithmetic(left, _, right) | Node::Joined(left, right) => left.size() + right.size(),

            Node::Converted(inner) => inner.size(),
            Node::Holds(cond) => cond.size(),
            Node::If(cond, then, otherwise) => cond.size() + checked(then) + checked(otherwise),
            Node::Beyond(steps, _, inner) => 4 * steps.len() + checked(inner),
            Node::Whole(inner) => checked(inner),
        }
    }

    /// With the check for an overflow.
    pub fn checked_size(&self) -> usize {
        self.size() * if self.may_overflow() { 3 } else { 1 }
    }

    pub(super) fn may_overflow(&self) -> bool {
        self.kind.scale().is_some()
            && match &self.node {
                Node::Converted(inner) => {
                    inner.may_overflow() || inner.kind.scale().is_some_and(|own| Some(own) != self.kind.scale())
                }
                node => matches!(node, Node::Arithmetic(..)),
            }
    }

    /// Calls `each` with the fields that it looks at, given the entity that it is about.
    pub fn each_field(&self, entity: &'static Entity, each: &mut dyn FnMut(&'static Entity, &'static Field)) {
        let mut along = |steps: &[Step]| {
            for Step { hop, .. } in steps {
                each(hop.source, hop.here);
                each(hop.target, hop.there);
            }
            steps.last().map_or(entity, |step| step.hop.target)
        };
        match &self.node {
            Node::Field(path) => {
                let far = along(&path.steps);
                each(far, path.field);
            }
            Node::Beyond(steps, _, inner) => inner.each_field(along(steps), each),
            Node::Constant(_) | Node::Column(_) => {}
            Node::Converted(inner) | Node::Whole(inner) => inner.each_field(entity, each),
            Node::Arithmetic(left, _, right) | Node::Joined(left, right) => {
                [left, right].into_iter().for_each(|side| side.each_field(entity, each));
            }
            Node::Holds(cond) => cond.each_field(&[entity], each),
            Node::If(cond, then, otherwise) => {
                cond.each_field(&[entity], each);
                [then, otherwise].into_iter().for_each(|side| side.each_field(entity, each));
            }
        }
    }

    /// Adds the relations that a statement joins for it, each by the names that lead there.
    pub(super) fn add_routes(&self, routes: &mut BTreeSet<Vec<&'static str>>) {
        match &self.node {
            Node::Field(Path { steps, .. }) => {
                routes.extend((1..=steps.len()).map(|n| steps[..n].iter().map(|step| step.hop.name).collect()))
            }
            Node::Converted(inner) => inner.add_routes(routes),
            Node::Arithmetic(left, _, right) | Node::Joined(left, right) | Node::If(_, left, right) => {
                [left, right].into_iter().for_each(|side| side.add_routes(routes));
            }
            _ => {}
        }
    }

    /// The fields whose own values it may give.
    pub fn quoted_fields(&self, entity: &'static Entity) -> Vec<(&'static Entity, &'static Field)> {
        let mut fields = Vec::from_iter(self.path().map(|path| path.end(entity)));
        if fields.is_empty() && matches!(self.kind, Kind::Text) {
            self.each_field(entity, &mut |entity, field| fields.push((entity, field)));
        }
        fields
    }

    /// Its value as callers see it. A whole number that JSON would not keep exactly comes as a string.
    pub fn to_json(&self, value: &Value) -> Result<Json> {
        match (value, &self.kind) {
            (Value::Float(number), _) if !number.is_finite() && self.path().is_none() => Err(too_large()),
            (Value::Int(number), Kind::I64) if number.unsigned_abs() > SAFE_INTEGER.unsigned_abs() => {
                Ok(number.to_string().into())
            }
            _ => Ok(self.kind.to_json(value)),
        }
    }

    /// Takes what [`Term::to_json`] gave.
    pub fn parse(&self, given: &Json) -> Result<Value, String> {
        if matches!(self.kind, Kind::I64) { Kind::WideI64.parse(given) } else { self.kind.parse(given) }
    }
}
