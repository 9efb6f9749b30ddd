//! Turns a handler's typed filter into a condition, under the same rules as a caller's.

use serde_json::Value as Json;

use super::{cond::Cond, path::Path, view::View};
use crate::{
    schema::{Entity, Error, Op, Result, Value, limits},
    sql::Match,
};

#[derive(Clone)]
pub enum FilterTree {
    Field(&'static str, FieldTest),
    All(Vec<FilterTree>),
    Any(Vec<FilterTree>),
    Not(Box<FilterTree>),
    /// In the callers' language.
    Json(Json),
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
            FilterTree::Json(filter) => self.filter(entity, Some(filter)),
            FilterTree::Field(name, test) => self
                .column(entity, name)
                .and_then(|path| test.on(&path))
                .map_err(|why| Error::field(format!("filter.{name}"), why)),
        }
    }
}

impl FieldTest {
    pub(super) fn on(&self, path: &Path) -> Result<Cond, String> {
        let field = path.field;
        let missing = || path.test(Cond::Present(field)).negate();
        // A value that no field could hold, such as a text with a NUL, is refused as a caller's is.
        let checked = |value: &Value| field.kind.parse(&field.kind.to_json(value));
        Ok(match self {
            Self::IsNull | Self::Compare(Op::Eq, Value::Null) => missing(),
            Self::Compare(Op::Ne, value) => Self::Compare(Op::Eq, value.clone()).on(path)?.negate(),
            _ if !field.kind.is_scalar() => return Err("A list, JSON or a file takes only `is_null`.".into()),
            Self::Compare(op, value) => path.test(Cond::compare(field, *op, checked(value)?)),
            Self::In(values) if values.len() > limits::PAGE => {
                return Err(format!("A list may have {} values.", limits::PAGE));
            }
            Self::In(values) => {
                let values = values.iter().map(checked).collect::<Result<Vec<_>, _>>()?;
                let missing = if values.contains(&Value::Null) { missing() } else { Cond::FALSE };
                Cond::any([path.test(Cond::one_of(field, values)), missing])
            }
            Self::Text(place, value) => match checked(value)? {
                Value::Text(text) if text.chars().count() <= limits::SEARCH_CHARS => {
                    path.test(Cond::Text(field, *place, text))
                }
                _ => return Err(format!("A text to look for has at most {} characters.", limits::SEARCH_CHARS)),
            },
        })
    }
}
