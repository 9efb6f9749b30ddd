//! The tree that filters and rules are both lowered to.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    schema::{Entity, Field, Form, Hop, Kind, Op, Record, Value, case},
    sql::{Match, Term, search::request::WordQuery},
};

/// A condition on a record. Logic is two-valued: a test of a missing value is false, and `Not` makes that true.
///
/// Whatever a caller may not see has been ruled out by the time a tree is built, so lowering it to SQL needs no
/// knowledge of the caller.
#[derive(Clone, Debug)]
pub enum Cond {
    Always(bool),
    All(Vec<Cond>),
    Any(Vec<Cond>),
    Not(Box<Cond>),
    Compare(&'static Field, Op, Value),
    In(&'static Field, Vec<Value>),
    Present(&'static Field),
    Text(&'static Field, Match, String),
    /// The text, in [lower case](crate::schema::case), is this.
    Lowered(&'static Field, String),
    /// A list has this item.
    Has(&'static Field, serde_json::Value),
    /// Compares with a field of the record this many hops back.
    Outer(&'static Field, Op, usize, &'static Field),
    /// Both are of one kind. The operator is never `Ne`, and two missing values are equal.
    Terms(Box<Term>, Op, Box<Term>),
    TermIn(Box<Term>, Vec<Value>),
    TermText(Box<Term>, Match, String),
    /// The words that the caller may read match.
    Search(Arc<WordQuery>),
    /// It holds for a record with these values, whatever the record at hand.
    Given(Vec<(&'static Field, Value)>, Box<Cond>),
    /// Some related record passes.
    Related(Hop, Box<Cond>),
    /// The record passes, or a live one that any number of these hops lead to.
    Chain(Hop, Box<Cond>),
    /// Some record of an entity passes, whatever the record at hand.
    Exists(&'static Entity, Box<Cond>),
}

impl Cond {
    pub const TRUE: Cond = Cond::Always(true);
    pub const FALSE: Cond = Cond::Always(false);

    pub fn is(&self, constant: bool) -> bool {
        matches!(self, Cond::Always(value) if *value == constant)
    }

    pub fn all(parts: impl IntoIterator<Item = Cond>) -> Cond {
        Self::join(parts, true, Cond::All)
    }

    pub fn any(parts: impl IntoIterator<Item = Cond>) -> Cond {
        Self::join(parts, false, Cond::Any)
    }

    fn join(parts: impl IntoIterator<Item = Cond>, neutral: bool, make: fn(Vec<Cond>) -> Cond) -> Cond {
        let mut parts: Vec<Cond> = parts.into_iter().filter(|part| !part.is(neutral)).collect();
        match parts.len() {
            _ if parts.iter().any(|part| part.is(!neutral)) => Cond::Always(!neutral),
            0 | 1 => parts.pop().unwrap_or(Cond::Always(neutral)),
            _ => make(parts),
        }
    }

    pub fn and(self, other: Cond) -> Cond {
        Cond::all([self, other])
    }

    pub fn negate(self) -> Cond {
        match self {
            Cond::Always(value) => Cond::Always(!value),
            Cond::Not(inner) => *inner,
            other => Cond::Not(Box::new(other)),
        }
    }

    /// Enums compare in their declared order, not as text.
    pub fn compare(field: &'static Field, op: Op, value: Value) -> Cond {
        match (&field.kind, &value) {
            (_, Value::Null) => Cond::FALSE,
            (Kind::Enum(values), Value::Text(given)) if !matches!(op, Op::Eq | Op::Ne) => {
                let rank = values.iter().position(|value| value == given);
                let passing = values.iter().enumerate().filter(|(at, _)| op.accepts(Some(*at).cmp(&rank)));
                Cond::one_of(field, passing.map(|(_, value)| Value::Text((*value).to_owned())))
            }
            _ => Cond::Compare(field, op, value),
        }
    }

    pub fn one_of(field: &'static Field, values: impl IntoIterator<Item = Value>) -> Cond {
        let values: Vec<Value> = values.into_iter().filter(|value| !value.is_null()).collect();
        if values.is_empty() { Cond::FALSE } else { Cond::In(field, values) }
    }

    /// Equal as a unique key compares.
    pub fn same(field: &'static Field, value: &Value) -> Cond {
        match value {
            Value::Text(text) if field.ignore_case => Cond::Lowered(field, case::lower(text)),
            _ => Cond::compare(field, Op::Eq, value.clone()),
        }
    }

    pub fn key(entity: &'static Entity, key: &[Value]) -> Cond {
        Cond::all(entity.key_fields().zip(key).map(|(field, value)| Cond::compare(field, Op::Eq, value.clone())))
    }

    pub fn keys<'a>(entity: &'static Entity, keys: impl IntoIterator<Item = &'a Vec<Value>>) -> Cond {
        match entity.key.as_slice() {
            [only] => Cond::one_of(&entity.fields[*only], keys.into_iter().flatten().cloned()),
            _ => Cond::any(keys.into_iter().map(|key| Cond::key(entity, key))),
        }
    }

    /// Not in the bin.
    pub fn live(entity: &'static Entity) -> Cond {
        entity.deleted_at().map_or(Cond::TRUE, |field| Cond::Present(field).negate())
    }

    /// Some live record at the far end passes.
    pub fn related(hop: Hop, inner: Cond) -> Cond {
        if inner.is(false) { inner } else { Cond::Related(hop, Box::new(Cond::live(hop.target).and(inner))) }
    }

    pub fn chain(hop: Hop, inner: Cond) -> Cond {
        if matches!(inner, Cond::Always(_)) { inner } else { Cond::Chain(hop, inner.into()) }
    }

    /// The records at the far end of a hop from `record`.
    pub fn beyond(hop: Hop, record: &Record) -> Cond {
        let same_tenant = hop.target.tenant_field().zip(record.tenant());
        let same_tenant = same_tenant.map_or(Cond::TRUE, |(field, id)| Cond::Compare(field, Op::Eq, Value::Uuid(id)));
        Cond::all(hop.pairs().map(|(here, there)| Cond::compare(there, Op::Eq, record.get(here).clone())))
            .and(same_tenant)
    }

    /// The records that have the same values as any of these, whatever their tenant.
    pub fn beyond_any<'a>(hop: Hop, records: impl Iterator<Item = &'a Record>) -> Cond {
        let distinct: BTreeMap<_, _> = records.filter_map(|record| Some((hop.tie(record)?, record))).collect();
        match hop.also[0] {
            [] => Cond::one_of(hop.there, distinct.into_values().map(|record| record.get(hop.here).clone())),
            _ => Cond::any(distinct.into_values().map(|record| Cond::beyond(hop, record))),
        }
    }

    /// Whether only the database can tell it from a record's values.
    fn needs_database(&self) -> bool {
        match self {
            Cond::Terms(..) | Cond::TermIn(..) | Cond::TermText(..) | Cond::Text(_, Match::Pattern, _) => true,
            Cond::Compare(field, ..) | Cond::In(field, _) => {
                matches!(field.kind, Kind::Numeric)
                    || field.column.existing.is_some_and(|column| matches!(column.form, Form::LooseText | Form::Span))
            }
            _ => false,
        }
    }

    /// What is left to ask the database once the record's own values are known. The record need not be stored,
    /// which is how a write is checked before it is made: a new row must not be what satisfies its own rule.
    pub fn given(&self, record: &Record) -> Cond {
        let holds = match self {
            Cond::Always(_) | Cond::Exists(..) | Cond::Given(..) | Cond::Search(_) => return self.clone(),
            _ if self.needs_database() => {
                let mut used = Vec::from_iter(record.entity.tenant_field());
                self.each_field(&[record.entity], &mut |entity, field| {
                    used.extend((entity.name == record.entity.name).then_some(field))
                });
                used.sort_by_key(|field| field.index);
                used.dedup_by_key(|field| field.index);
                return Cond::Given(
                    used.into_iter().map(|field| (field, record.get(field).clone())).collect(),
                    self.clone().into(),
                );
            }
            Cond::All(parts) => return Cond::all(parts.iter().map(|part| part.given(record))),
            Cond::Any(parts) => return Cond::any(parts.iter().map(|part| part.given(record))),
            Cond::Not(inner) => return inner.given(record).negate(),
            Cond::Outer(field, op, _, other) => {
                return Cond::compare(field, *op, record.get(other).clone()).given(record);
            }
            Cond::Chain(hop, inner) => {
                return Cond::any([(**inner).clone(), Cond::related(*hop, self.clone())]).given(record);
            }
            Cond::Related(hop, inner) => {
                let found = Cond::beyond(*hop, record).and(inner.with_outer(record, 1));
                return if found.is(false) { found } else { Cond::Exists(hop.target, Box::new(found)) };
            }
            Cond::Terms(..) | Cond::TermIn(..) | Cond::TermText(..) => return self.clone(),
            Cond::Compare(field, op, value) => record.get(field).compare(value).is_some_and(|order| op.accepts(order)),
            Cond::In(field, values) => values.contains(record.get(field)),
            Cond::Present(field) => !record.get(field).is_null(),
            Cond::Lowered(field, lowered) => {
                record.get(field).as_text().is_some_and(|text| case::lower(text) == *lowered)
            }
            Cond::Has(field, item) => {
                matches!(record.get(field), Value::Json(list) if list.as_array().is_some_and(|items| items.contains(item)))
            }
            Cond::Text(field, place, literal) => record.get(field).as_text().is_some_and(|text| {
                let (text, literal) = (text.to_lowercase(), literal.to_lowercase());
                match place {
                    Match::Anywhere => text.contains(&literal),
                    Match::Start => text.starts_with(&literal),
                    Match::End | Match::Pattern => text.ends_with(&literal),
                }
            }),
        };
        Cond::Always(holds)
    }

    /// Calls `each` with the fields that it looks at. `outer` has the entities that led to it, and then its own.
    pub fn each_field(&self, outer: &[&'static Entity], each: &mut dyn FnMut(&'static Entity, &'static Field)) {
        let Some(entity) = outer.last() else { return };
        match self {
            Cond::Always(_) | Cond::Given(..) => {}
            Cond::All(parts) | Cond::Any(parts) => parts.iter().for_each(|part| part.each_field(outer, each)),
            Cond::Not(inner) => inner.each_field(outer, each),
            Cond::Compare(field, ..)
            | Cond::In(field, _)
            | Cond::Present(field)
            | Cond::Text(field, ..)
            | Cond::Lowered(field, _)
            | Cond::Has(field, _) => each(entity, field),
            Cond::Outer(field, _, back, other) => {
                each(entity, field);
                outer.iter().rev().nth(*back).into_iter().for_each(|far| each(far, other));
            }
            Cond::Terms(left, _, right) => [left, right].into_iter().for_each(|side| side.each_field(entity, each)),
            Cond::TermIn(term, _) | Cond::TermText(term, ..) => term.each_field(entity, each),
            Cond::Search(query) => query.each_field(each),
            Cond::Chain(hop, inner) => Cond::related(*hop, (**inner).clone()).each_field(outer, each),
            Cond::Related(hop, inner) => {
                for (here, there) in hop.pairs() {
                    each(entity, here);
                    each(hop.target, there);
                }
                inner.each_field(&[outer, &[hop.target]].concat(), each);
            }
            Cond::Exists(other, inner) => inner.each_field(&[outer, &[*other]].concat(), each),
        }
    }

    /// The [size](Term::size) of the expressions in it.
    pub fn size(&self) -> usize {
        match self {
            Cond::All(parts) | Cond::Any(parts) => parts.iter().map(Cond::size).sum(),
            Cond::Not(inner)
            | Cond::Chain(_, inner)
            | Cond::Related(_, inner)
            | Cond::Exists(_, inner)
            | Cond::Given(_, inner) => inner.size(),
            Cond::Terms(left, _, right) => left.checked_size() + right.checked_size(),
            Cond::TermIn(term, _) | Cond::TermText(term, ..) => term.checked_size(),
            _ => 0,
        }
    }

    /// Fills in the values of `record` where a comparison looks `depth` hops back.
    pub fn with_outer(&self, record: &Record, depth: usize) -> Cond {
        match self {
            Cond::Outer(field, op, back, other) if *back == depth => {
                Cond::compare(field, *op, record.get(other).clone())
            }
            Cond::All(parts) => Cond::all(parts.iter().map(|part| part.with_outer(record, depth))),
            Cond::Any(parts) => Cond::any(parts.iter().map(|part| part.with_outer(record, depth))),
            Cond::Not(inner) => inner.with_outer(record, depth).negate(),
            Cond::Related(hop, inner) => Cond::Related(*hop, Box::new(inner.with_outer(record, depth + 1))),
            other => other.clone(),
        }
    }
}
