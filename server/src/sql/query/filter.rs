//! Parses a caller's filter and search into a condition.

use chrono::{NaiveDate, NaiveTime, TimeDelta};
use serde_json::{Value as Json, json};

use super::{
    cond::Cond,
    path::{End, Path, Step, through},
    view::View,
};
use crate::{
    schema::{
        Entity, Error, Field, FieldErrors, Kind, Op, Result, Value, exact_number, excerpt, limits, spelling,
        unwrap_string,
    },
    sql::{
        Match, Term,
        expression::{parser::is_expression, parts::check_size},
    },
};

const OPERATORS: [&str; 12] =
    ["eq", "ne", "lt", "lte", "gt", "gte", "in", "not_in", "is_null", "contains", "starts_with", "ends_with"];
const QUANTIFIERS: [&str; 3] = ["some", "none", "every"];

/// A text that a field of an entity is to equal.
pub type EqualText = (&'static Entity, &'static Field, String);

#[derive(Clone)]
pub struct Filter {
    pub cond: Cond,
    /// What the caller has probably not meant.
    pub note: Option<String>,
    pub texts: Vec<EqualText>,
}

impl View<'_> {
    pub fn filter(&self, entity: &'static Entity, filter: Option<&Json>) -> Result<Filter> {
        self.filter_at(entity, filter, "filter", None)
    }

    /// A filter on groups, whose keys and measures are `columns`.
    pub fn having(&self, entity: &'static Entity, columns: &[(&str, Term)], filter: Option<&Json>) -> Result<Cond> {
        self.filter_at(entity, filter, "having", Some(columns)).map(|filter| filter.cond)
    }

    /// `path` is the argument that it was given as.
    pub(super) fn filter_at(
        &self,
        entity: &'static Entity,
        filter: Option<&Json>,
        path: &str,
        columns: Option<&[(&str, Term)]>,
    ) -> Result<Filter> {
        let Some(filter) = filter else { return Ok(Filter { cond: Cond::TRUE, note: None, texts: Vec::new() }) };
        let mut parser = Parser {
            view: *self,
            columns,
            faults: FieldErrors::default(),
            conditions: 0,
            values: 0,
            note: None,
            texts: Vec::new(),
        };
        let cond = parser.object(Place { entity, path, depth: 1, hops: 0 }, filter)?;
        parser.faults.keep(path, check_size(cond.size()));
        parser.faults.finish().map(|()| Filter { cond, note: parser.note, texts: parser.texts })
    }
}

fn comparing(operator: &str) -> Option<Op> {
    let at = OPERATORS.iter().position(|known| *known == operator)?;
    [Op::Eq, Op::Ne, Op::Lt, Op::Lte, Op::Gt, Op::Gte].get(at).copied()
}

fn matching(operator: &str) -> Option<Match> {
    match operator {
        "contains" => Some(Match::Anywhere),
        "starts_with" => Some(Match::Start),
        "ends_with" => Some(Match::End),
        _ => None,
    }
}

fn literal(operator: &str, operand: &Json) -> Result<String, String> {
    match Kind::Text.parse_present(operand)? {
        Value::Text(text) if text.chars().count() <= limits::SEARCH_CHARS => Ok(text),
        _ => Err(format!("`{operator}` takes at most {} characters.", limits::SEARCH_CHARS)),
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
    /// Set where it is about groups.
    columns: Option<&'a [(&'a str, Term)]>,
    faults: FieldErrors,
    conditions: usize,
    values: usize,
    note: Option<String>,
    texts: Vec<EqualText>,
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
        if self.columns.is_some() || is_expression(name) {
            return match self.term(place, name) {
                Ok(term) => self.field(place, &term, given),
                Err(message) => Ok(self.fault(place.path, message)),
            };
        }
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
            End::Field(field, _) if field.is_digest() => Ok(self.fault(place.path, crate::schema::Field::DIGEST)),
            End::Field(field, mask) => self.field(place, &Path { steps, field, mask }.into(), given),
            End::Computed(term) => self.field(place, &term.through(steps), given),
            End::Relation(step) => {
                let beyond = Place { entity: step.hop.target, hops: place.hops + steps.len() + 1, ..place };
                self.relation(beyond, &steps, &step, given)
            }
        }
    }

    fn term(&self, place: Place<'_>, text: &str) -> Result<Term, String> {
        let Some(columns) = self.columns else { return self.view.term(place.entity, text, place.hops) };
        let names = || columns.iter().map(|(name, _)| *name).collect::<Vec<_>>();
        let found = columns.iter().find(|(name, _)| *name == text);
        found.map(|(_, term)| term.clone()).ok_or_else(|| spelling::unknown("key or measure", text, &names()))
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

    fn field(&mut self, place: Place<'_>, term: &Term, given: &Json) -> Result<Cond> {
        let (at, is_text) = (place.path, matches!(term.kind, Kind::Text));
        let decoded = if is_text { std::borrow::Cow::Borrowed(given) } else { unwrap_string(given) };
        let tests: Vec<(&str, &Json)> = match decoded.as_object() {
            Some(members) if members.is_empty() => return Ok(self.fault(at, "Must name an operator, such as eq.")),
            Some(members) if members.contains_key("field") => vec![("eq", &*decoded)],
            Some(members) => members.iter().map(|(operator, operand)| (operator.as_str(), operand)).collect(),
            None => vec![("eq", given)],
        };
        let mut parts = Vec::new();
        for (count, (operator, operand)) in tests.into_iter().enumerate() {
            if count > 0 {
                self.count()?;
            }
            if let Some(path) = term.path() {
                self.note_text(place, path, operator, operand);
            }
            let cond = match operand.get("field") {
                Some(other) => self.comparison(place, term, operator, other),
                None => self.test(term, operator, operand),
            };
            parts.extend(self.faults.keep(at, cond));
        }
        Ok(Cond::all(parts))
    }

    fn comparison(&self, place: Place<'_>, term: &Term, operator: &str, other: &Json) -> Result<Cond, String> {
        let op = comparing(operator)
            .filter(|_| term.kind.is_scalar())
            .ok_or("Two fields take eq, ne, lt, lte, gt and gte, and must be neither lists nor JSON.")?;
        let other = other.as_str().ok_or("Name the other field, as in {\"gt\": {\"field\": \"due_on\"}}.")?;
        Term::compare(term.clone(), op, self.term(place, other)?)
    }

    fn note_text(&mut self, place: Place<'_>, path: &Path, operator: &str, operand: &Json) {
        let Some(text) =
            operand.as_str().filter(|_| matches!(path.field.kind, Kind::Text) && comparing(operator).is_some())
        else {
            return;
        };
        if operator == "eq" {
            let (entity, field) = path.end(place.entity);
            self.texts.push((entity, field, text.to_owned()));
        }
        if !is_expression(text) && self.view.is_name(place.entity, text) {
            let mended = json!({operator: {"field": text}});
            self.note = Some(format!("{text:?} was taken as text. To compare with that field, write {mended}."));
        }
    }

    fn test(&mut self, term: &Term, operator: &str, operand: &Json) -> Result<Cond, String> {
        let (kind, missing) = (&term.kind, || term.clone().missing());
        match (operator, kind) {
            ("is_null", _) if Kind::Bool.parse_present(operand)? == Value::Bool(true) => Ok(missing()),
            ("is_null", _) => Ok(missing().negate()),
            ("eq", _) if operand.is_null() => Ok(missing()),
            ("ne", _) => self.test(term, "eq", operand).map(Cond::negate),
            ("not_in", _) => self.test(term, "in", operand).map(Cond::negate),
            ("contains", Kind::List(item)) if let Some(path) = term.path() => {
                Ok(path.test(Cond::Has(path.field, item.to_json(&item.parse_present(operand)?))))
            }
            (_, Kind::Text) if let Some(place) = matching(operator) => {
                Ok(term.clone().matching(place, literal(operator, operand)?))
            }
            _ if !OPERATORS.contains(&operator) => Err(spelling::unknown("operator", operator, &OPERATORS)),
            (_, Kind::List(_)) => Err("A list takes `contains`, with one item, and `is_null`.".into()),
            (_, Kind::Json(_)) => Err("A JSON field takes only `is_null`.".into()),
            (_, Kind::File) => Err("A file field takes only `is_null`.".into()),
            _ if kind.is_timestamp()
                && let Some((op, day)) = comparing(operator).zip(day_in(operand)) =>
            {
                self.by_day(term, op, day)
            }
            ("in", _)
                if kind.is_timestamp()
                    && let Some(days) = days_in(operand) =>
            {
                self.conditions += days.len();
                self.count().map_err(|_| format!("A filter may list {} days.", limits::FILTER_CONDITIONS))?;
                Ok(Cond::any(
                    days.into_iter().map(|day| self.by_day(term, Op::Eq, day)).collect::<Result<Vec<_>, _>>()?,
                ))
            }
            _ if let Some(op) = comparing(operator) => {
                // What is worked out has no declared places that a number must keep to.
                let number =
                    if term.path().is_none() && kind.scale().is_some() { exact_number(operand)? } else { None };
                let value = number.map_or_else(
                    || Ok(Term::constant(kind.clone(), given_kind(term).parse_present(operand)?)),
                    Term::number,
                )?;
                Term::compare(term.clone(), op, value)
            }
            ("in", _) => Ok(term.clone().among(self.values(given_kind(term), operand)?)),
            _ => Err(format!("`{operator}` applies to text, and this field is {}.", kind.name())),
        }
    }

    /// A day stands for all its times, so `lte` takes in its evening.
    fn by_day(&mut self, term: &Term, op: Op, day: NaiveDate) -> Result<Cond, String> {
        if matches!(term.kind, Kind::Timestamp) {
            self.note.get_or_insert_with(|| {
                "A day was taken as that day in UTC. For another zone, give times with their offset.".into()
            });
        }
        let compare = |op, time| {
            Term::compare(
                term.clone(),
                op,
                Term::constant(term.kind.clone(), Value::Timestamp(day.and_time(time).and_utc())),
            )
        };
        let last = NaiveTime::MIN - TimeDelta::microseconds(1);
        match op {
            Op::Gte | Op::Lt => compare(op, NaiveTime::MIN),
            Op::Gt | Op::Lte => compare(op, last),
            _ => Ok(compare(Op::Gte, NaiveTime::MIN)?.and(compare(Op::Lte, last)?)),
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

/// A day, where it is given without a time.
fn day_in(operand: &Json) -> Option<NaiveDate> {
    match Kind::Date.parse(operand) {
        Ok(Value::Date(day)) if operand.as_str()?.len() == 10 => Some(day),
        _ => None,
    }
}

fn days_in(operand: &Json) -> Option<Vec<NaiveDate>> {
    match &*unwrap_string(operand) {
        Json::String(joined) => joined.split(',').map(|day| day_in(&day.into())).collect(),
        list => list.as_array()?.iter().map(day_in).collect(),
    }
}

fn given_kind(term: &Term) -> &Kind {
    term.path().map_or(&term.kind, |path| path.field.given_kind())
}
