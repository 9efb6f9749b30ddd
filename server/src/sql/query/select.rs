//! One statement that reads records.

use sea_orm::sea_query::{
    self, Asterisk, DynIden, Expr, ExprTrait, Func, LockType, OverStatement, Query, SelectStatement, WindowStatement,
};

use super::{
    cond::Cond,
    order::{Band, CURSOR_TEXT_BYTES, Order, RELEVANCE, SortKey},
    sql::{Joins, Sql, column},
    view::View,
};
use crate::{
    schema::{Codec, Entity, Field, Hop, Op, Record, Result, Timestamp, Value},
    sql::{Columns, Dialect, Term, dialect::push_quoted, quoted},
};

#[derive(Clone)]
pub struct Select {
    pub entity: &'static Entity,
    /// Each field, with the condition under which the caller gets it.
    columns: Vec<(&'static Field, Cond)>,
    pub cond: Cond,
    pub order: Option<Order>,
    pub bands: Vec<Band>,
    /// The sort values that the bands are relative to.
    pub after: Vec<Value>,
    /// What `now()` stands for, where that is not the present.
    pub now: Option<Timestamp>,
    /// Whether a long text among the rows' sort values comes with only its start.
    pub cuts_sort_values: bool,
    /// Further values to read, as for the columns of a table.
    pub terms: Vec<Term>,
    pub limit: Option<usize>,
    pub lock: Option<LockType>,
    /// Keeps only so many records, in its order, for each record that a hop leads from.
    pub per_parent: Option<(Hop, usize)>,
    /// How many records to pass over, where there is no key for a cursor.
    pub offset: u64,
    pub cost: Cost,
    /// Whether it reads only what some caller may see.
    pub is_visible: bool,
}

pub struct Row {
    pub record: Record,
    pub term_values: Vec<Value>,
    pub sort_values: Vec<Value>,
}

/// Turns each demand that `field` has one value into a list of that value twice, and says whether there was any.
fn name_twice(cond: &mut Cond, field: &'static Field) -> bool {
    let value = match cond {
        Cond::All(parts) => {
            return parts.iter_mut().map(|part| name_twice(part, field)).filter(|found| *found).count() > 0;
        }
        Cond::Compare(tested, Op::Eq, value) if tested.index == field.index => value.clone(),
        Cond::In(tested, values) if tested.index == field.index && values.len() == 1 => values[0].clone(),
        _ => return false,
    };
    *cond = Cond::In(field, vec![value.clone(), value]);
    true
}

impl Select {
    fn new(entity: &'static Entity, columns: Vec<(&'static Field, Cond)>, cond: Cond) -> Self {
        let (bands, after) = Default::default();
        Self {
            entity,
            columns,
            cond,
            order: None,
            bands,
            after,
            now: None,
            cuts_sort_values: true,
            terms: Vec::new(),
            limit: None,
            lock: None,
            per_parent: None,
            offset: 0,
            cost: Cost::Unknown,
            is_visible: false,
        }
    }

    /// Whole records, as only the engine sees them.
    pub fn whole(entity: &'static Entity, cond: Cond) -> Self {
        Self::new(entity, entity.fields.iter().map(|field| (field, Cond::TRUE)).collect(), cond)
    }

    pub fn keys(entity: &'static Entity, cond: Cond) -> Self {
        Self::new(entity, entity.key_fields().map(|field| (field, Cond::TRUE)).collect(), cond)
    }

    /// The records that pass `cond`, and the fields among `wanted`, as far as the caller may see them.
    pub fn visible(view: &View<'_>, entity: &'static Entity, wanted: impl Fn(&Field) -> bool, cond: Cond) -> Self {
        let columns = entity.fields.iter().filter(|field| wanted(field)).map(|field| (field, view.mask(entity, field)));
        let columns = columns.filter(|(_, mask)| !mask.is(false)).collect();
        Self { is_visible: true, ..Self::new(entity, columns, view.readable(entity).and(cond)) }
    }

    /// What decides which index serves it.
    pub fn shape(&self) -> (&'static Entity, &Cond, Option<&Order>) {
        (self.entity, &self.cond, self.order.as_ref())
    }

    pub fn only(self, field: &'static Field) -> Self {
        Self { columns: vec![(field, Cond::TRUE)], ..self }
    }

    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Locks the records, in key order, so that two calls that lock the same ones cannot deadlock.
    pub fn locked(self, lock: LockType) -> Self {
        Self { lock: Some(lock), ..self.in_key_order() }
    }

    pub fn in_key_order(self) -> Self {
        Self { order: Some(Order::by_key(self.entity)), ..self }
    }

    fn filtered(&self, sql: &Sql, cond: &Cond) -> Joins {
        let mut from = sql.from(self.entity);
        from.select.and_where(sql.cond(std::slice::from_ref(&from.alias), cond));
        from
    }

    /// For one tenant's page in key order, PostgreSQL would walk the primary key and skip the other tenants' records,
    /// which is slow for a tenant whose records lie together. Naming the tenant twice in an `IN` hides that it is
    /// constant, so that an order by tenant and key is one that only the tenant's index can give.
    fn start(&self, sql: &Sql) -> Joins {
        let steered = self.entity.tenant_field().filter(|_| sql.dialect == Dialect::Postgres && self.lock.is_none());
        if let Some((tenant, direction)) = steered.zip(self.order.as_ref().and_then(Order::key_direction)) {
            let mut cond = self.cond.clone();
            if name_twice(&mut cond, tenant) {
                let mut from = self.filtered(sql, &cond);
                from.select.order_by_expr(column(&from.alias, tenant), direction);
                return from;
            }
        }
        self.filtered(sql, &self.cond)
    }

    pub fn count(&self, dialect: Dialect) -> SelectStatement {
        self.filtered(&Sql::new(dialect), &self.cond).select.expr(Expr::col(Asterisk).count()).take()
    }

    /// The limit is part of the text: as a parameter it would make PostgreSQL plan each page anew.
    pub fn built(&self, dialect: Dialect) -> sea_orm::Statement {
        let mut select = self.statement(dialect);
        if let Some(limit) = self.limit.filter(|_| self.lock.is_some()) {
            select.limit(limit as u64);
        }
        let mut statement = dialect.build(&select);
        statement.sql.extend(self.limit.filter(|_| self.lock.is_none()).map(|limit| format!(" LIMIT {limit}")));
        statement.sql.extend((self.offset > 0).then(|| format!(" OFFSET {}", self.offset)));
        statement
    }

    /// All the columns as one text, where each is taken as it is. That is much quicker to build.
    fn plain_columns(&self, alias: &DynIden) -> Option<Expr> {
        let is_plain = self.entity.mapping.is_owned && self.columns.iter().all(|(_, mask)| mask.is(true));
        (is_plain && self.per_parent.is_none() && !self.columns.is_empty()).then(|| {
            let (alias, mut text) = (quoted(&alias.inner()), String::with_capacity(24 * self.columns.len()));
            for (field, _) in &self.columns {
                text.extend([if text.is_empty() { "" } else { ", " }, &alias, "."]);
                push_quoted(&mut text, field.column.name);
            }
            Expr::cust(text)
        })
    }

    fn statement(&self, dialect: Dialect) -> SelectStatement {
        let sql = Sql::new(dialect);
        self.now.inspect(|now| _ = sql.clock.set(*now));
        let mut from = self.start(&sql);
        let mut columns = Vec::new();
        let at_once = self.plain_columns(&from.alias);
        for (field, mask) in self.columns.iter().filter(|_| at_once.is_none()) {
            columns.push(sql.masked(&from.alias, field, mask, Field::selected));
            // A field that is hidden is absent, which is not the same as null.
            columns.extend((!mask.is(true)).then(|| Sql::flag(sql.cond(std::slice::from_ref(&from.alias), mask))));
        }
        columns.extend(at_once);
        columns.extend(self.terms.iter().map(|term| term.selected(&sql, &mut from)));
        let mut window = WindowStatement::new();
        let relevance = self.order.as_ref().filter(|order| order.is_ranked()).map(|_| columns.len());
        if let Some(order) = &self.order {
            let values: Vec<_> = order.keys.iter().map(|key| key.value(&sql, &mut from)).collect();
            match self.per_parent {
                Some(_) => order.apply_within(&mut window, &values),
                None => order.apply(&mut from.select, &values, &self.bands, &self.after),
            }
            let apart = order.carried().iter().zip(values).filter(|(key, _)| self.column_for(key).is_none());
            columns.extend(apart.map(|(key, value)| {
                let value = key.selected(dialect, &from.alias, value);
                match self.cuts_sort_values && order.may_be_long(key) {
                    true => Func::cust("substr")
                        .args([value, Expr::cust("1"), Expr::cust((CURSOR_TEXT_BYTES + 1).to_string())])
                        .into(),
                    false => value,
                }
            }));
        }
        // An entity may have no key.
        columns.extend(columns.is_empty().then(|| Expr::cust("1")));
        let Joins { mut select, alias, .. } = from;
        for (at, column) in columns.into_iter().enumerate() {
            // Only the columns of a subquery need names, which must differ.
            if self.per_parent.is_some() {
                select.expr_as(column, format!("c{at}"))
            } else if relevance == Some(at) {
                select.expr_as(column, RELEVANCE)
            } else {
                select.expr(column)
            };
        }
        if let Some(lock) = self.lock.filter(|_| self.entity.mapping.existing.is_none_or(|table| table.may_lock)) {
            select.lock_with_tables(lock, [alias.clone()]);
        }
        if let Some((hop, most)) = self.per_parent {
            hop.pairs().for_each(|(_, parent)| _ = window.add_partition_by(column(&alias, parent)));
            select.expr_window_as(Expr::cust("ROW_NUMBER()"), window, "place");
            let mut outer = Query::select();
            outer.column(Asterisk).from_subquery(select, "ranked").and_where(Expr::col("place").lte(most as i64));
            select = outer.order_by("place", sea_query::Order::Asc).take();
        }
        select
    }

    /// The field that has a sort value, where that need not be read a second time.
    fn column_for(&self, key: &SortKey) -> Option<&'static Field> {
        let field = key.own_field().filter(|_| self.cuts_sort_values && self.entity.mapping.is_owned)?;
        self.columns.iter().any(|(read, mask)| read.index == field.index && mask.is(true)).then_some(field)
    }

    pub fn decode(&self, row: &dyn Columns) -> Result<Row> {
        let mut record = Record::empty(self.entity);
        let mut at = 0..;
        let mut next = || at.next().unwrap_or_default();
        for (field, mask) in &self.columns {
            let value = field.read(row, next())?;
            if mask.is(true) || row.value(next(), Codec::Bool)? == Value::Bool(true) {
                record.set(field, value);
            }
        }
        let term_values = self.terms.iter().map(|term| term.read(row, next())).collect::<Result<_, _>>()?;
        let mut sort_values = Vec::new();
        for (order, key) in self.order.iter().flat_map(|order| order.carried().iter().map(move |key| (order, key))) {
            sort_values.push(match self.column_for(key).map(|field| record.get(field)) {
                Some(Value::Text(text)) if order.may_be_long(key) => {
                    Value::Text(text[..text.ceil_char_boundary(CURSOR_TEXT_BYTES + 1)].into())
                }
                Some(value) => value.clone(),
                None => key.read(row, next())?,
            });
        }
        Ok(Row { record, term_values, sort_values })
    }
}

/// What a read is likely to cost.
#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    /// A lookup by key, or one of the runtime's own. No other kind of read can hold it up.
    Slight,
    Unknown,
}
