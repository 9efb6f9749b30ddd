//! Parses a caller's filter and search into a condition.

use serde_json::Value as Json;

use super::{
    cond::Cond,
    path::{End, Path, Step, through},
    view::View,
};
use crate::{
    schema::{Entity, Error, FieldErrors, Kind, Op, Result, Value, excerpt, limits, spelling, unwrap_string},
    sql::Match,
};

const OPERATORS: [&str; 12] =
    ["eq", "ne", "lt", "lte", "gt", "gte", "in", "not_in", "is_null", "contains", "starts_with", "ends_with"];
const QUANTIFIERS: [&str; 3] = ["some", "none", "every"];

impl View<'_> {
    pub fn filter(&self, entity: &'static Entity, filter: Option<&Json>) -> Result<Cond> {
        let Some(filter) = filter else { return Ok(Cond::TRUE) };
        let mut parser = Parser { view: *self, faults: FieldErrors::default(), conditions: 0, values: 0 };
        let cond = parser.object(Place { entity, path: "filter", depth: 1, hops: 0 }, filter)?;
        parser.faults.finish().map(|()| cond)
    }

    /// Every word must occur in some search field that the caller may read.
    pub fn search(&self, entity: &'static Entity, text: &str) -> Result<Cond> {
        let fields: Vec<_> = self.readable_fields(entity).into_iter().filter(|field| field.search).collect();
        let words: Vec<_> = text.split_whitespace().collect();
        if fields.is_empty() {
            return Err(Error::field(
                "search",
                format!("{} has no search fields; use a filter with `contains`.", entity.name),
            ));
        }
        if words.len() > limits::SEARCH_WORDS || text.chars().count() > limits::SEARCH_CHARS {
            let message =
                format!("Must have at most {} words and {} characters.", limits::SEARCH_WORDS, limits::SEARCH_CHARS);
            return Err(Error::field("search", message));
        }
        Ok(Cond::all(words.into_iter().map(|word| {
            let has = |field| self.mask(entity, field).and(Cond::Text(field, Match::Anywhere, word.to_owned()));
            Cond::any(fields.iter().copied().map(has))
        })))
    }
}

#[derive(Clone, Copy)]
struct Place<'p> {
    entity: &'static Entity,
    path: &'p str,
    depth: usize,
    hops: usize,
}

/// A fault is recorded and parsing goes on; a limit that is passed ends it at once.
struct Parser<'a> {
    view: View<'a>,
    faults: FieldErrors,
    conditions: usize,
    values: usize,
}

impl Parser<'_> {
    fn fault(&mut self, path: &str, message: impl Into<String>) -> Cond {
        self.faults.add(path, message);
        Cond::FALSE
    }

    fn count(&mut self) -> Result<()> {
        self.conditions += 1;
        if self.conditions > limits::FILTER_CONDITIONS {
            let message =
                format!("Has more than {} conditions; use `in` for a list of values.", limits::FILTER_CONDITIONS);
            return Err(Error::field("filter", message));
        }
        Ok(())
    }

    fn object(&mut self, place: Place<'_>, given: &Json) -> Result<Cond> {
        if place.depth > limits::FILTER_DEPTH {
            return Err(Error::field("filter", format!("Nests more than {} levels deep.", limits::FILTER_DEPTH)));
        }
        let given = unwrap_string(given);
        let Some(members) = given.as_object() else {
            return Ok(self.fault(place.path, "Must be an object such as {\"name\": {\"contains\": \"love\"}}."));
        };
        let mut parts = Vec::new();
        for (name, value) in members {
            let path = format!("{}.{}", place.path, excerpt(name));
            let inner = Place { path: &path, depth: place.depth + 1, ..place };
            parts.push(match name.as_str() {
                "and" => Cond::all(self.list(inner, value)?),
                "or" => Cond::any(self.list(inner, value)?),
                "not" => self.object(inner, value)?.negate(),
                _ => self.member(inner, name, value)?,
            });
        }
        Ok(Cond::all(parts))
    }

    fn list(&mut self, place: Place<'_>, given: &Json) -> Result<Vec<Cond>> {
        match unwrap_string(given).as_array() {
            Some(items) if items.len() > limits::FILTER_CONDITIONS => {
                self.conditions += items.len();
                self.count().map(|()| Vec::new())
            }
            Some(items) if !items.is_empty() => {
                let items = items.iter().enumerate();
                items
                    .map(|(at, item)| self.object(Place { path: &format!("{}[{at}]", place.path), ..place }, item))
                    .collect()
            }
            _ => Ok(vec![self.fault(place.path, "Must be a list of one or more filters.")]),
        }
    }

    fn member(&mut self, place: Place<'_>, name: &str, given: &Json) -> Result<Cond> {
        self.count()?;
        let (steps, end) = match self.view.resolve(place.entity, name, place.hops) {
            Ok(resolved) => resolved,
            Err(message) => return Ok(self.fault(place.path, message)),
        };
        if let Some(step) = steps.iter().find(|step| step.hop.many) {
            let name = step.hop.name;
            let message =
                format!("`{name}` leads to many records; write {{\"{name}\": {{\"some\": {{…}}}}}}, or none or every.");
            return Ok(self.fault(place.path, message));
        }
        match end {
            End::Field(field, mask) => self.field(place.path, &Path { steps, field, mask }, given),
            End::Relation(step) => {
                let beyond = Place { entity: step.hop.target, hops: place.hops + steps.len() + 1, ..place };
                self.relation(beyond, &steps, &step, given)
            }
        }
    }

    fn relation(&mut self, place: Place<'_>, before: &[Step], step: &Step, given: &Json) -> Result<Cond> {
        let some = |inner| through(before, step.some(inner));
        if !step.hop.many {
            return Ok(if given.is_null() { some(Cond::TRUE).negate() } else { some(self.object(place, given)?) });
        }
        let given = unwrap_string(given);
        let Some(members) = given.as_object().filter(|members| !members.is_empty()) else {
            return Ok(self.fault(place.path, "Must be {\"some\": filter}, {\"none\": filter} or {\"every\": filter}."));
        };
        let mut parts = Vec::new();
        for (quantifier, inner) in members {
            let path = format!("{}.{}", place.path, excerpt(quantifier));
            let place = Place { path: &path, ..place };
            parts.push(match quantifier.as_str() {
                "some" => some(self.object(place, inner)?),
                "none" => some(self.object(place, inner)?).negate(),
                "every" => some(self.object(place, inner)?.negate()).negate(),
                _ => return Ok(self.fault(&path, spelling::unknown("operator", quantifier, &QUANTIFIERS))),
            });
        }
        Ok(Cond::all(parts))
    }

    fn field(&mut self, at: &str, path: &Path, given: &Json) -> Result<Cond> {
        let is_text = matches!(path.field.kind, Kind::Text);
        let decoded = if is_text { std::borrow::Cow::Borrowed(given) } else { unwrap_string(given) };
        let tests: Vec<(&str, &Json)> = match decoded.as_object() {
            Some(members) if members.is_empty() => return Ok(self.fault(at, "Must name an operator, such as eq.")),
            Some(members) => members.iter().map(|(operator, operand)| (operator.as_str(), operand)).collect(),
            None => vec![("eq", given)],
        };
        let mut parts = Vec::new();
        for (count, (operator, operand)) in tests.into_iter().enumerate() {
            if count > 0 {
                self.count()?;
            }
            let cond = self.test(path, operator, operand);
            parts.extend(self.faults.keep(at, cond));
        }
        Ok(Cond::all(parts))
    }

    fn test(&mut self, path: &Path, operator: &str, operand: &Json) -> Result<Cond, String> {
        let (field, kind) = (path.field, &path.field.kind);
        let present = || path.test(Cond::Present(field));
        let compare = |op| Ok(path.test(Cond::compare(field, op, kind.parse_present(operand)?)));
        let text = |place| match kind.parse_present(operand)? {
            Value::Text(text) if text.chars().count() <= limits::SEARCH_CHARS => {
                Ok(path.test(Cond::Text(field, place, text)))
            }
            _ => Err(format!("`{operator}` takes at most {} characters.", limits::SEARCH_CHARS)),
        };
        match (operator, kind) {
            ("is_null", _) if Kind::Bool.parse_present(operand)? == Value::Bool(true) => Ok(present().negate()),
            ("is_null", _) => Ok(present()),
            ("eq", _) if operand.is_null() => Ok(present().negate()),
            ("ne", _) => self.test(path, "eq", operand).map(Cond::negate),
            ("not_in", _) => self.test(path, "in", operand).map(Cond::negate),
            ("contains", Kind::List(item)) => {
                Ok(path.test(Cond::Has(field, item.to_json(&item.parse_present(operand)?))))
            }
            ("contains", Kind::Text) => text(Match::Anywhere),
            ("starts_with", Kind::Text) => text(Match::Start),
            ("ends_with", Kind::Text) => text(Match::End),
            _ if !OPERATORS.contains(&operator) => Err(spelling::unknown("operator", operator, &OPERATORS)),
            (_, Kind::List(_)) => Err("A list takes `contains`, with one item, and `is_null`.".into()),
            (_, Kind::Json(_)) => Err("A JSON field takes only `is_null`.".into()),
            (_, Kind::File) => Err("A file field takes only `is_null`.".into()),
            ("eq", _) => compare(Op::Eq),
            ("lt", _) => compare(Op::Lt),
            ("lte", _) => compare(Op::Lte),
            ("gt", _) => compare(Op::Gt),
            ("gte", _) => compare(Op::Gte),
            ("in", _) => {
                let values = self.values(kind, operand)?;
                let missing = if values.contains(&Value::Null) { present().negate() } else { Cond::FALSE };
                Ok(Cond::any([path.test(Cond::one_of(field, values)), missing]))
            }
            _ => Err(format!("`{operator}` applies to text, and this field is {}.", kind.name())),
        }
    }

    fn values(&mut self, kind: &Kind, operand: &Json) -> Result<Vec<Value>, String> {
        let decoded = unwrap_string(operand);
        let split: Vec<Json>;
        let items = match &*decoded {
            Json::Array(items) => items,
            Json::String(joined) => {
                split = joined.split(',').take(limits::PAGE + 1).map(Json::from).collect();
                &split
            }
            _ => return Err("`in` and `not_in` take a list.".into()),
        };
        self.values += items.len();
        if items.len() > limits::PAGE || self.values > limits::FILTER_VALUES {
            return Err(format!(
                "A list may have {} values, and a whole filter {}.",
                limits::PAGE,
                limits::FILTER_VALUES
            ));
        }
        items.iter().map(|item| kind.parse(item)).collect()
    }
}
