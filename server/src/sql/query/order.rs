//! Sorting, and the cursors that page through it.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sea_orm::sea_query::{self, DynIden, Expr, ExprTrait, NullOrdering, SelectStatement, WindowStatement};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::{
    path::Path,
    sql::{Joins, Sql, operator, rank},
    view::View,
};
use crate::{
    schema::{
        Codec, Entity, Error, ExistingColumn, Field, FieldErrors, Key, Kind, Op, Result, Timestamp, Value, Zone, limits,
    },
    sql::{Columns, Dialect, Search, Term, search::request::WordQuery},
};

/// Text longer than this stays out of cursors, which travel in URLs and in a model's context.
pub const CURSOR_TEXT_BYTES: usize = 512;

/// The column that a ranked statement sorts by, which spares it working that out twice.
pub(super) const RELEVANCE: &str = "_relevance";

#[derive(Clone, Debug)]
pub struct SortKey {
    pub term: Term,
    /// As the caller wrote it.
    name: String,
    descending: bool,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Asked,
    /// It is never null.
    Relevance,
    /// A part of the record's key. Its text goes by its bytes, as in the key's index.
    TieBreak,
}

impl SortKey {
    fn direction(&self) -> sea_query::Order {
        if self.descending { sea_query::Order::Desc } else { sea_query::Order::Asc }
    }

    fn rank(&self, value: Expr) -> Expr {
        let is_as_stored =
            (self.role == Role::TieBreak && matches!(self.term.kind, Kind::Text)) || self.raw().is_some();
        if is_as_stored { value } else { rank(&self.term.kind, value) }
    }

    /// A column of others that sorts as it is, so that their index serves it.
    fn raw(&self) -> Option<(&'static Field, &'static ExistingColumn)> {
        let field = self.own_field()?;
        let by_key = field.comparable().filter(|column| self.role == Role::TieBreak && column.is_key);
        Some((field, field.ordered().or(by_key)?))
    }

    pub(super) fn value(&self, sql: &Sql, from: &mut Joins) -> Expr {
        match self.raw() {
            Some((field, _)) => field.raw(&from.alias),
            None => self.term.lower(sql, from),
        }
    }

    /// Its [value](SortKey::value), as a statement gives it out.
    pub(super) fn selected(&self, dialect: Dialect, alias: &DynIden, value: Expr) -> Expr {
        self.raw().map_or_else(|| dialect.shown(&self.term.kind, value), |(field, _)| field.selected(alias))
    }

    pub(super) fn read(&self, row: &dyn Columns, at: usize) -> Result<Value> {
        self.raw().map_or_else(|| row.value(at, Codec::of(&self.term.kind)), |(field, _)| field.read(row, at))
    }

    fn bound(&self, value: &Value) -> Expr {
        self.raw().map_or_else(
            || Dialect::bound(Codec::of(&self.term.kind), value),
            |(field, column)| column.stored(&field.kind, value),
        )
    }

    fn parse(&self, carried: &Json) -> Result<Value, String> {
        self.raw().map_or_else(|| self.term.parse(carried), |(field, _)| field.recall(carried))
    }

    fn nullable(&self) -> bool {
        self.role != Role::Relevance
            && self
                .own_field()
                .is_none_or(|field| field.nullable || (field.column.existing.is_some() && self.raw().is_none()))
    }

    /// The record's own column, where it is simply that.
    pub(super) fn own_field(&self) -> Option<&'static Field> {
        self.term.path().filter(|path| path.is_plain()).map(|path| path.field)
    }
}

/// A total order: the caller's keys, then the entity's.
#[derive(Clone, Debug)]
pub struct Order {
    entity: &'static Entity,
    pub(super) keys: Vec<SortKey>,
    /// Where the best matches come first: the search, and the weights of its words.
    ranking: Option<(Arc<WordQuery>, Vec<u8>)>,
}

/// Where a page starts: after a record with these sort values.
pub struct Position {
    pub values: Vec<Carried>,
    /// Where a value was too long to carry: that record's key, and when it was read.
    pub record: Option<(Key, Timestamp)>,
    /// Where the order depends on it: the time of the first page.
    pub now: Option<Timestamp>,
    /// The weights that a search's words had on the first page.
    pub weights: Vec<u8>,
}

pub enum Carried {
    Whole(Value),
    Fingerprint(String),
}

/// A stretch of the order that one seek in an index finds: the records that tie with the cursor on the first
/// `tied` keys, and stand in some relation to it on the next.
#[derive(Clone, Copy, Debug)]
pub struct Band {
    tied: usize,
    next: Next,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Next {
    Beyond,
    Present,
    Missing,
}

#[derive(Serialize, Deserialize)]
struct Cursor(String, Vec<Json>, Option<(String, u32)>);

fn foreign_cursor() -> Error {
    Error::field("cursor", "Is not a next_cursor of this entity and sort. Pass one unchanged, or leave it out.")
}

impl View<'_> {
    pub fn order(&self, entity: &'static Entity, sort: &[String]) -> Result<Order> {
        if sort.len() > limits::TERMS {
            return Err(Error::field("sort", format!("Must have at most {} keys.", limits::TERMS)));
        }
        let mut faults = FieldErrors::default();
        let keys = sort.iter().map(|text| Order::direction(text)).filter_map(|(name, descending)| {
            faults.keep("sort", self.term(entity, name, 0)).map(|term| SortKey {
                term,
                name: name.into(),
                descending,
                role: Role::Asked,
            })
        });
        let mut order = Order::then_by_key(entity, keys.collect());
        // Without a key, only records that look the same may change places.
        for field in entity.key.is_empty().then(|| self.readable_fields(entity)).into_iter().flatten() {
            let term = Path { mask: self.mask(entity, field), ..Path::own(field) }.into();
            order.keys.push(SortKey { term, name: String::new(), descending: false, role: Role::TieBreak });
        }
        faults.finish().map(|()| order)
    }
}

impl Order {
    /// Splits `-name` into the name and whether it sorts downwards.
    pub fn direction(term: &str) -> (&str, bool) {
        term.strip_prefix('-').map_or((term.trim_start_matches('+'), false), |name| (name, true))
    }

    pub fn by_key(entity: &'static Entity) -> Self {
        Self::then_by_key(entity, Vec::new())
    }

    /// For a field whose values differ among the records at hand.
    pub fn by_field(entity: &'static Entity, field: &'static Field, descending: bool) -> Self {
        let key = SortKey { term: Path::own(field).into(), name: String::new(), descending, role: Role::Asked };
        Self { entity, keys: vec![key], ranking: None }
    }

    /// Takes each key with whether it sorts downwards. It makes no cursor.
    pub fn by(entity: &'static Entity, keys: Vec<(Term, bool)>) -> Self {
        Self::then_by_key(
            entity,
            keys.into_iter()
                .map(|(term, descending)| SortKey { term, name: String::new(), descending, role: Role::Asked })
                .collect(),
        )
    }

    fn then_by_key(entity: &'static Entity, mut keys: Vec<SortKey>) -> Self {
        for field in
            entity.mapping.existing.map_or(&entity.key, |table| &table.key_order).iter().map(|at| &entity.fields[*at])
        {
            if !keys.iter().any(|key| key.own_field().is_some_and(|own| own.index == field.index)) {
                keys.push(SortKey {
                    term: Path::own(field).into(),
                    name: field.name.into(),
                    descending: false,
                    role: Role::TieBreak,
                });
            }
        }
        Self { entity, keys, ranking: None }
    }

    /// Where the caller has asked for no order, puts the best matches first.
    pub fn or_ranked(mut self, search: &Search) -> Self {
        if let Some(query) = search.query.as_ref().filter(|_| self.keys.iter().all(|key| key.role == Role::TieBreak)) {
            let term = Term::relevance(query.clone(), Vec::new());
            self.keys.insert(0, SortKey { term, name: query.to_string(), descending: true, role: Role::Relevance });
            self.ranking = Some((query.clone(), Vec::new()));
        }
        self
    }

    /// The search whose words must be [weighed](Order::weigh) before the order is used.
    pub(crate) fn to_weigh(&self) -> Option<&WordQuery> {
        self.ranking.as_ref().map(|(query, _)| &**query).filter(|query| query.weights_needed() > 0)
    }

    pub fn weigh(&mut self, weights: &[u8]) {
        if let Some((query, own)) = &mut self.ranking {
            (self.keys[0].term, *own) = (Term::relevance(query.clone(), weights.into()), weights.into());
        }
    }

    /// The direction, where the order is by a single key field alone.
    pub(super) fn key_direction(&self) -> Option<sea_query::Order> {
        let [only] = self.keys.as_slice() else { return None };
        (only.own_field()?.index == *self.entity.key.first()?).then(|| only.direction())
    }

    pub(super) fn is_ranked(&self) -> bool {
        self.ranking.is_some()
    }

    /// Ties a cursor to the entity and the order that it was made for.
    fn fingerprint(&self) -> String {
        let mut hash = Sha256::new_with_prefix(self.entity.name);
        for SortKey { name, descending, .. } in &self.keys {
            hash.update(format!("{}{name}", if *descending { '-' } else { '+' }));
        }
        URL_SAFE_NO_PAD.encode(&hash.finalize()[..6])
    }

    /// The keys whose values come with each row. Without a key of the entity's, a cursor only counts the rows.
    pub(super) fn carried(&self) -> &[SortKey] {
        if self.entity.key.is_empty() { &self.keys[..self.ranking.iter().len()] } else { &self.keys }
    }

    pub fn counting_cursor(&self, passed: u64) -> String {
        URL_SAFE_NO_PAD.encode(format!("{}{passed}", self.fingerprint()))
    }

    pub fn rows_passed(&self, cursor: &str) -> Result<u64> {
        let text = URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let passed = text.and_then(|text| text.strip_prefix(&self.fingerprint())?.parse::<u32>().ok());
        passed.map(u64::from).ok_or_else(foreign_cursor)
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.keys.iter().map(|key| &key.term)
    }

    /// Whether a key's text may be too long for a cursor. The record's own key always goes in one.
    pub(super) fn may_be_long(&self, key: &SortKey) -> bool {
        matches!(key.term.kind, Kind::Text)
            && !key.term.path().is_some_and(|path| path.steps.is_empty() && self.entity.key.contains(&path.field.index))
    }

    fn long<'a>(&self, key: &SortKey, value: &'a Value) -> Option<&'a str> {
        value.as_text().filter(|text| text.len() > CURSOR_TEXT_BYTES && self.may_be_long(key))
    }

    /// The first of the caller's keys, as far as one index can give them.
    pub(super) fn indexable_fields(&self) -> Vec<&'static Field> {
        let fits = |key: &&SortKey| key.role == Role::Asked && key.descending == self.keys[0].descending;
        let fields = self.keys.iter().take_while(fits).map_while(SortKey::own_field);
        fields
            .take_while(|field| !matches!(field.kind, Kind::Enum(_)) && !self.entity.key.contains(&field.index))
            .collect()
    }

    pub fn has_long(&self, values: &[Value]) -> bool {
        self.keys.iter().zip(values).any(|(key, value)| self.long(key, value).is_some())
    }

    pub fn reads_clock(&self) -> bool {
        let sql = Sql::new(Dialect::Sqlite);
        self.terms()
            .skip(self.ranking.iter().len())
            .filter(|term| term.path().is_none())
            .for_each(|term| _ = term.lower(&sql, &mut sql.from(self.entity)));
        sql.clock.get().is_some()
    }

    /// The cursor for the page after a record with these sort values, as they were at `now`.
    pub fn cursor(
        &self,
        (values, now): (&[Value], Option<Timestamp>),
        record: impl FnOnce() -> (Key, Timestamp),
        fingerprint: impl Fn(&str) -> String,
    ) -> String {
        let carried = self.keys.iter().zip(values).map(|(key, value)| match self.long(key, value) {
            Some(text) => vec![fingerprint(text)].into(),
            None => key.term.to_json(value).unwrap_or_default(),
        });
        let weights = self.ranking.iter().map(|(_, weights)| URL_SAFE_NO_PAD.encode(weights).into());
        let record = self
            .has_long(values)
            .then(record)
            .map(|(key, time)| (self.entity.format_id(&key), time.timestamp() as u32));
        URL_SAFE_NO_PAD.encode(
            serde_json::to_vec(&Cursor(
                self.fingerprint(),
                carried.chain(now.map(|now| now.timestamp_micros().into())).chain(weights).collect(),
                record,
            ))
            .unwrap_or_default(),
        )
    }

    pub fn position(&self, cursor: &str) -> Result<Position> {
        let read = || {
            let Cursor(fingerprint, mut values, record) =
                serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
            let weights = match &self.ranking {
                Some((query, _)) => URL_SAFE_NO_PAD
                    .decode(values.pop()?.as_str()?)
                    .ok()
                    .filter(|weights| weights.len() == query.weights_needed())?,
                None => Vec::new(),
            };
            let now = if self.reads_clock() {
                Some(
                    Timestamp::from_timestamp_micros(values.pop()?.as_i64()?)
                        .filter(|now| Zone::SECONDS.contains(&now.timestamp()))?,
                )
            } else {
                None
            };
            let fits = fingerprint == self.fingerprint() && self.keys.len() == values.len();
            let values = self.keys.iter().zip(&values).map(|(key, value)| match value[0].as_str() {
                Some(fingerprint) if record.is_some() && self.may_be_long(key) => {
                    Some(Carried::Fingerprint(fingerprint.into()))
                }
                _ => key.parse(value).ok().map(Carried::Whole),
            });
            let values = values.collect::<Option<Vec<_>>>().filter(|_| fits)?;
            let record = match record {
                Some((id, time)) => Some((self.entity.parse_id(&id).ok()?, Timestamp::from_timestamp(time.into(), 0)?)),
                None => None,
            };
            Some(Position { values, record, now, weights })
        };
        read().ok_or_else(foreign_cursor)
    }

    /// The statements that a page takes, each as the bands that it covers; no bands means all records.
    ///
    /// One condition with `OR` cannot seek, so its cost grows with the page's depth. Where an index leads the order,
    /// each band is asked for by itself, until the page is full.
    pub fn stretches(&self, after: &[Value]) -> Vec<Vec<Band>> {
        let mut bands = Vec::new();
        for (tied, (key, _)) in self.keys.iter().zip(after).enumerate().rev().filter(|(_, (_, value))| !value.is_null())
        {
            bands.push(Band { tied, next: Next::Beyond });
            bands.extend(key.nullable().then_some(Band { tied, next: Next::Missing }));
        }
        let Some((leading, field)) = self.keys.first().and_then(|key| Some((key, key.own_field()?))) else {
            return vec![bands];
        };
        let sets = self.entity.indexes.iter().chain(&self.entity.uniques).chain([&self.entity.key]);
        let is_indexed =
            field.reference.is_some() || sets.filter_map(|set| set.first()).any(|first| *first == field.index);
        if !is_indexed
            || self.entity.key.is_empty()
            || (field.column.existing.is_some() && leading.raw().is_none())
            || matches!(field.kind, Kind::Enum(_))
        {
            return vec![bands];
        }
        if after.is_empty() && leading.nullable() {
            bands = [Next::Present, Next::Missing].map(|next| Band { tied: 0, next }).into();
        }
        if bands.is_empty() { vec![bands] } else { bands.into_iter().map(|band| vec![band]).collect() }
    }

    /// The same order within each part of a window.
    pub(super) fn apply_within(&self, window: &mut WindowStatement, values: &[Expr]) {
        for (key, value) in self.keys.iter().zip(values) {
            window.order_by_expr_with_nulls(key.rank(value.clone()), key.direction(), NullOrdering::Last);
        }
    }

    /// Adds the order, and the condition for `bands`, to a statement. `values` are the keys' expressions.
    pub(super) fn apply(&self, select: &mut SelectStatement, values: &[Expr], bands: &[Band], after: &[Value]) {
        let ranks: Vec<_> = self.keys.iter().zip(values).map(|(key, value)| key.rank(value.clone())).collect();
        let compare = |at: usize, op: Op| {
            let key = &self.keys[at];
            match &after[at] {
                Value::Null => ranks[at].clone().is_null(),
                value => ranks[at].clone().binary(operator(op), key.rank(key.bound(value))),
            }
        };
        let conds = bands.iter().map(|Band { tied, next }| {
            let last = match next {
                Next::Beyond => compare(*tied, if self.keys[*tied].descending { Op::Lt } else { Op::Gt }),
                Next::Present => ranks[*tied].clone().is_not_null(),
                Next::Missing => ranks[*tied].clone().is_null(),
            };
            Sql::all((0..*tied).map(|at| compare(at, Op::Eq)).chain([last]).collect())
        });
        if !bands.is_empty() {
            select.and_where(Sql::any(conds.collect()));
        }

        // Within one band the leading keys do not vary, and the first that does is not null. Saying only that much
        // lets the index give the order in either direction.
        let (fixed, present) = match bands {
            [Band { tied, next: Next::Missing }] => (tied + 1, None),
            [Band { tied, .. }] => (*tied, Some(*tied)),
            _ => (0, None),
        };
        for (at, (key, rank)) in self.keys.iter().zip(ranks.iter().cloned()).enumerate() {
            let direction = key.direction();
            match at {
                // PostgreSQL does not know that `IS NULL` fixes a column, and walks the index only if it is named.
                _ if key.role == Role::Relevance => select.order_by(RELEVANCE, direction),
                _ if at < fixed => select.order_by_expr(rank, sea_query::Order::Asc),
                _ if key.nullable() && present != Some(at) => {
                    select.order_by_expr_with_nulls(rank, direction, NullOrdering::Last)
                }
                _ => select.order_by_expr(rank, direction),
            };
        }
    }
}
