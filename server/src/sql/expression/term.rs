//! The tree of an expression, and the types of its parts.

use std::sync::Arc;

use serde_json::Value as Json;

use super::measure::Function;
use crate::{
    schema::{Codec, Kind, Op, Result, Scaled, Value, Zone, too_large},
    sql::{
        Match,
        query::{
            cond::Cond,
            path::{Path, Step},
        },
        search::request::WordQuery,
    },
};

/// The places that an exact quotient by a whole number has beyond those of its dividend.
pub const QUOTIENT_PLACES: u8 = 4;
/// The least places of a quotient by a decimal.
const RATIO_PLACES: u8 = 6;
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
    /// The statement's time.
    Now,
    /// The sides are in the units that the sign needs.
    Arithmetic(Box<Term>, Sign, Box<Term>),
    /// The same number in this term's units. A date counts as its days since 1970, or as its midnight in UTC, and a time
    /// as its seconds or its date.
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
    /// How well the record matches a search whose words have these weights.
    Relevance(Arc<WordQuery>, Vec<u8>),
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

    pub(crate) fn relevance(query: Arc<WordQuery>, weights: Vec<u8>) -> Self {
        Self { node: Node::Relevance(query, weights), kind: Kind::I64 }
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
        if matches!(self.kind, Kind::I16 | Kind::I32) { self.converted(Kind::I64) } else { self }
    }

    /// As a value of `kind`, which for a constant may be one that it spells.
    pub fn into_kind(self, kind: &Kind) -> Result<Self, String> {
        match self.value() {
            _ if self.kind.is_number() && kind.is_number() => Ok(self.converted(kind.clone())),
            _ if self.kind.is_like(kind) => Ok(self),
            _ if kind.is_timestamp() && (self.kind.is_timestamp() || matches!(self.kind, Kind::Date)) => {
                Ok(self.converted(kind.clone()))
            }
            Some(value) => Ok(Self::constant(kind.clone(), kind.parse(&self.kind.to_json(value))?)),
            None => Err(format!("One side is {}, and the other {}.", kind.name(), self.kind.name())),
        }
    }

    /// The kind for two numbers that no count of places holds.
    fn loose_kind(left: &Self, right: &Self) -> Kind {
        match (&left.kind, &right.kind) {
            (Kind::F64, _) | (_, Kind::F64) => Kind::F64,
            (Kind::Numeric, _) | (_, Kind::Numeric) => Kind::Numeric,
            _ => Kind::F64,
        }
    }

    /// Both as one kind, which loses nothing of either.
    fn alike(left: Self, right: Self) -> Result<(Self, Self), String> {
        let kind = match (left.kind.scale(), right.kind.scale()) {
            _ if right.value() == Some(&Value::Null) => left.kind.clone(),
            _ if left.value() == Some(&Value::Null) => right.kind.clone(),
            (Some(a), Some(b)) if !(left.kind.is_integer() && right.kind.is_integer()) => Kind::Decimal(a.max(b)),
            (Some(_), Some(_)) => Kind::I64,
            _ if left.kind.is_number() && right.kind.is_number() => Self::loose_kind(&left, &right),
            _ if matches!(left.kind, Kind::Date) && right.kind.is_timestamp() => right.kind.clone(),
            _ if left.value().is_some() && right.value().is_none() => right.kind.clone(),
            _ => left.kind.clone(),
        };
        Ok((left.into_kind(&kind)?, right.into_kind(&kind)?))
    }

    pub(super) fn arithmetic(left: Self, sign: Sign, right: Self) -> Result<Self, String> {
        let made =
            |left: Self, right: Self, kind| Self { node: Node::Arithmetic(left.into(), sign, right.into()), kind };
        let is_moment = |term: &Self| matches!(term.kind, Kind::Date) || term.kind.is_timestamp();
        let are_whole = left.kind.is_integer() && right.kind.is_integer();
        Ok(match (left.kind.scale(), sign, right.kind.scale()) {
            (_, Sign::Add | Sign::Sub, _) if is_moment(&left) && right.kind.is_number() => left.shifted(sign, right)?,
            (_, Sign::Add, _) if [&left, &right].iter().all(|side| matches!(side.kind, Kind::Text | Kind::Enum(_))) => {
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
            // A finer divisor would leave too few digits before the point.
            (Some(a), Sign::Div, Some(b @ ..=QUOTIENT_PLACES)) if !are_whole => {
                let scale = if b == 0 { a + QUOTIENT_PLACES } else { a.max(RATIO_PLACES) };
                made(left.converted(exact_kind(scale + b)?), right.widened(), Kind::Decimal(scale))
            }
            _ => {
                let kind = Self::loose_kind(&left, &right);
                made(left.converted(kind.clone()), right.converted(kind.clone()), kind)
            }
        })
    }

    /// A date some days on or back. It is null outside the years 1 to 9999.
    fn shifted(self, sign: Sign, days: Self) -> Result<Self, String> {
        if !matches!(self.kind, Kind::Date) || !days.kind.is_integer() {
            return Err("Only a date takes a number, of whole days, as in today() - 30. For seconds, write now() - created_at < 3600.".into());
        }
        let day = Self::arithmetic(self.converted(Kind::I64), sign, days)?;
        let exists = day.is_within(Zone::SECONDS.start() / 86_400, Zone::SECONDS.end() / 86_400)?;
        Ok(day.converted(Kind::Date).only_where(exists))
    }

    pub(super) fn is_within(&self, least: i64, most: i64) -> Result<Cond, String> {
        let bound = |op, number| Self::compare(self.clone(), op, Self::whole_number(number));
        Ok(bound(Op::Gte, least)?.and(bound(Op::Lte, most)?))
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
            match path.field.given_kind().parse(&right.kind.to_json(value)) {
                Ok(Value::Null) if op == Op::Eq => return Ok(left.missing()),
                Ok(value) => return Ok(path.test(Cond::compare(path.field, op, value))),
                Err(_) => {}
            }
        }
        let (left, right) = Self::alike(left, right)?;
        Ok(Cond::Terms(left.into(), op, right.into()))
    }

    pub fn matching(self, place: Match, literal: String) -> Cond {
        match self.path() {
            Some(path) => path.test(Cond::Text(path.field, place, literal)),
            None => Cond::TermText(self.into(), place, literal),
        }
    }

    pub fn missing(self) -> Cond {
        if let Some(path) = self.path() {
            return path.test(Cond::Present(path.field)).negate();
        }

        let missing = Self::constant(self.kind.clone(), Value::Null);
        Cond::Terms(self.into(), Op::Eq, missing.into())
    }

    pub fn among(self, mut values: Vec<Value>) -> Cond {
        let missing = if values.contains(&Value::Null) { self.clone().missing() } else { Cond::FALSE };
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

    /// Its value as callers see it.
    pub fn to_json(&self, value: &Value) -> Result<Json> {
        match (value, &self.kind) {
            (Value::Float(number), _) if !number.is_finite() && self.path().is_none() => Err(too_large()),
            _ => Ok(self.kind.to_json(value)),
        }
    }

    /// Takes what [`Term::to_json`] gave.
    pub fn parse(&self, given: &Json) -> Result<Value, String> {
        if matches!(self.kind, Kind::I64) { Kind::WideI64.parse(given) } else { self.kind.parse(given) }
    }
}
