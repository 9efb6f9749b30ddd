//! Turns a handler's typed filter into a condition, under the same rules as a caller's.

use serde_json::Value as Json;

use super::{cond::Cond, path::Step, view::View};
use crate::{
    schema::{Entity, Error, Hop, Kind, Op, Result, Value, limits},
    sql::{Function, Match, Term},
};

#[derive(Clone)]
pub enum FilterTree {
    Field(ColumnTree, FieldTest),
    Fields(ColumnTree, Op, ColumnTree),
    /// Some related record passes.
    Some(Link, Box<FilterTree>),
    All(Vec<FilterTree>),
    Any(Vec<FilterTree>),
    Not(Box<FilterTree>),
    /// In the callers' language.
    Json(Json),
}

#[derive(Clone)]
pub enum ColumnTree {
    Named(&'static str),
    Beyond(Link, Box<ColumnTree>),
    /// A measure of the related records that pass.
    Over(Link, Function, Option<Box<ColumnTree>>, Box<FilterTree>),
}

#[derive(Clone, Copy)]
pub enum Link {
    Forth(&'static str),
    /// The inverse of this entity's relation of this name.
    Back(&'static str, &'static str),
}

#[derive(Clone)]
pub enum FieldTest {
    IsNull,
    Compare(Op, Value),
    In(Vec<Value>),
    Text(Match, Value),
}

impl View<'_> {
    pub fn typed_filter(&self, entity: &'static Entity, tree: &FilterTree) -> Result<Cond> {
        let each =
            |parts: &[FilterTree]| parts.iter().map(|part| self.typed_filter(entity, part)).collect::<Result<Vec<_>>>();
        match tree {
            FilterTree::All(parts) => each(parts).map(Cond::all),
            FilterTree::Any(parts) => each(parts).map(Cond::any),
            FilterTree::Not(inner) => self.typed_filter(entity, inner).map(Cond::negate),
            FilterTree::Json(filter) => self.filter(entity, Some(filter)).map(|filter| filter.cond),
            FilterTree::Some(link, inner) => {
                let step = self.link(entity, *link)?;
                Ok(step.some(self.typed_filter(step.hop.target, inner)?))
            }
            FilterTree::Fields(left, op, right) => {
                Term::compare(self.typed_column(entity, left)?, *op, self.typed_column(entity, right)?)
                    .map_err(|why| left.fault(why))
            }
            FilterTree::Field(column, test) => {
                test.on(self.typed_column(entity, column)?).map_err(|why| column.fault(why))
            }
        }
    }

    pub fn typed_column(&self, entity: &'static Entity, column: &ColumnTree) -> Result<Term> {
        match column {
            ColumnTree::Named(name) => self.column(entity, name).map_err(|why| column.fault(why)),
            ColumnTree::Beyond(link, inner) => {
                let step = self.link(entity, *link)?;
                Ok(self.typed_column(step.hop.target, inner)?.through(vec![step]))
            }
            ColumnTree::Over(link, function, of, filter) => {
                let step = self.link(entity, *link)?;
                let of = of.as_ref().map_or(Ok(Term::constant(Kind::I64, Value::Int(1))), |of| {
                    self.typed_column(step.hop.target, of)
                })?;
                let of = of.only_where(self.typed_filter(step.hop.target, filter)?);
                let measured = function.over(&[step], of).map_err(|why| column.fault(why))?;
                if *function == Function::Avg {
                    measured.into_kind(&Kind::F64).map_err(Error::internal)
                } else {
                    Ok(measured)
                }
            }
        }
    }

    fn link(&self, entity: &'static Entity, link: Link) -> Result<Step> {
        let (hop, name) = match link {
            Link::Forth(name) => (self.registry.hop(entity, name), name),
            Link::Back(source, name) => {
                let forth = self.registry.entity(source).and_then(|source| self.registry.hop(source, name));
                (forth.map(Hop::reversed), source)
            }
        };
        hop.and_then(|hop| self.step(hop))
            .ok_or_else(|| self.refusal(format!("You may not read the related {name} records.")))
    }
}

impl ColumnTree {
    fn fault(&self, why: String) -> Error {
        Error::field(if let Self::Named(name) = self { format!("filter.{name}") } else { "filter".into() }, why)
    }
}

impl FieldTest {
    fn on(&self, term: Term) -> Result<Cond, String> {
        let kind = term.path().map_or(&term.kind, |path| path.field.given_kind()).clone();
        // A value that no field could hold, such as a text with a NUL, is refused as a caller's is.
        let checked = |value: &Value| kind.parse(&kind.to_json(value));
        Ok(match self {
            Self::IsNull | Self::Compare(Op::Eq, Value::Null) => term.missing(),
            Self::Compare(Op::Ne, value) => Self::Compare(Op::Eq, value.clone()).on(term)?.negate(),
            _ if !kind.is_scalar() => return Err("A list, JSON or a file takes only `is_null`.".into()),
            Self::Compare(op, value) => Term::compare(term, *op, Term::constant(kind.clone(), checked(value)?))?,
            Self::In(values) if values.len() > limits::PAGE => {
                return Err(format!("A list may have {} values.", limits::PAGE));
            }
            Self::In(values) => term.among(values.iter().map(checked).collect::<Result<_, _>>()?),
            Self::Text(place, value) => match checked(value)? {
                Value::Text(text) if text.chars().count() <= limits::SEARCH_CHARS => term.matching(*place, text),
                _ => return Err(format!("A text to look for has at most {} characters.", limits::SEARCH_CHARS)),
            },
        })
    }
}
