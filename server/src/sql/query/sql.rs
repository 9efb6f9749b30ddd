//! Lowers conditions and paths to SQL expressions. Names come from the registry, and values are always bound.

use std::cell::{Cell, OnceCell};

use chrono::SubsecRound;
use sea_orm::sea_query::{
    BinOper, CommonTableExpression, DynIden, Expr, ExprTrait, IntoTableRef, JoinType, Query, SelectStatement, TableRef,
    UnionType, WithClause,
};

use super::{
    cond::Cond,
    path::{Path, Step},
};
use crate::{
    schema::{Codec, Entity, Field, Hop, Kind, Op, Timestamp, Value, case, collation},
    sql::{Dialect, Term},
};

/// Builds one statement, giving each use of a table an alias of its own.
pub struct Sql {
    pub dialect: Dialect,
    aliases: Cell<u32>,
    /// Set once the statement has asked for it, unless it is given.
    pub clock: OnceCell<Timestamp>,
}

/// A statement's main table, and the tables joined to it so far.
pub struct Joins {
    pub select: SelectStatement,
    pub alias: DynIden,
    /// `None` where nothing can be joined, as within a condition.
    joined: Option<Vec<(Vec<&'static str>, DynIden)>>,
}

impl Joins {
    pub fn closed(alias: DynIden) -> Self {
        Self { select: Query::select(), alias, joined: None }
    }
}

pub fn column(alias: &DynIden, field: &Field) -> Expr {
    field.usual(alias)
}

pub fn table_of(entity: &'static Entity) -> TableRef {
    match entity.mapping.existing {
        Some(table) => (table.schema.as_str(), entity.mapping.table).into_table_ref(),
        None => entity.mapping.table.into_table_ref(),
    }
}

/// How a statement takes a column: for an expression, or to give it out.
pub type Take = fn(&Field, &DynIden) -> Expr;

pub fn operator(op: Op) -> BinOper {
    match op {
        Op::Eq => BinOper::Equal,
        Op::Ne => BinOper::NotEqual,
        Op::Lt => BinOper::SmallerThan,
        Op::Lte => BinOper::SmallerThanOrEqual,
        Op::Gt => BinOper::GreaterThan,
        Op::Gte => BinOper::GreaterThanOrEqual,
    }
}

/// An expression that sorts as the kind does: text by its collation, and an enum by its declared order.
pub fn rank(kind: &Kind, value: Expr) -> Expr {
    let values = match kind {
        Kind::Enum(values) => values,
        Kind::Text => {
            return Expr::Tuple(vec![
                Expr::Tuple(vec![value]).binary(BinOper::Custom("COLLATE"), Expr::col(collation::NAME)),
            ]);
        }
        _ => return value,
    };
    let cases = values.iter().enumerate().fold(sea_orm::sea_query::CaseStatement::new(), |cases, (at, name)| {
        cases.case(value.clone().eq(Expr::Constant((*name).into())), Expr::cust(at.to_string()))
    });
    cases.into()
}

/// Joins as a balanced tree, since both databases limit the depth of an expression.
pub fn balanced(mut parts: Vec<Expr>, join: BinOper) -> Expr {
    if parts.len() > 1 {
        let right = parts.split_off(parts.len() / 2);
        return Expr::Tuple(vec![balanced(parts, join).binary(join, balanced(right, join))]);
    }
    parts.pop().unwrap_or_else(|| Expr::Constant((join == BinOper::And).into()))
}

impl Sql {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, aliases: Cell::new(0), clock: OnceCell::new() }
    }

    pub fn now(&self) -> Timestamp {
        *self.clock.get_or_init(|| chrono::Utc::now().trunc_subsecs(6))
    }

    fn alias(&self) -> DynIden {
        // Each column copies its table's alias, and most statements have one.
        match self.aliases.replace(self.aliases.get() + 1) {
            0 => "t0".into(),
            number => format!("t{number}").into(),
        }
    }

    pub fn from(&self, entity: &'static Entity) -> Joins {
        let alias = self.alias();
        Joins {
            select: Query::select().from_as(table_of(entity), alias.clone()).take(),
            alias,
            joined: Some(Vec::new()),
        }
    }

    pub fn all(parts: Vec<Expr>) -> Expr {
        balanced(parts, BinOper::And)
    }

    pub fn any(parts: Vec<Expr>) -> Expr {
        balanced(parts, BinOper::Or)
    }

    /// The condition as a value that is never null.
    pub fn flag(cond: Expr) -> Expr {
        Expr::Tuple(vec![cond]).is(Expr::Constant(true.into()))
    }

    /// The condition on the record at the last of `scopes`; the earlier ones are the hops that led to it. In the
    /// result, null means false.
    pub fn cond(&self, scopes: &[DynIden], cond: &Cond) -> Expr {
        let back = |hops: usize, field| match scopes.iter().rev().nth(hops) {
            Some(alias) => column(alias, field),
            None => Expr::null(),
        };
        let own = |field| back(0, field);
        let raw = |field: &Field| scopes.last().map_or(Expr::null(), |alias| field.raw(alias));
        let lowered = |term: &Term| {
            Expr::Tuple(vec![
                term.lower(self, &mut Joins::closed(scopes.last().cloned().unwrap_or_else(|| self.alias()))),
            ])
        };
        match cond {
            Cond::Always(value) => Expr::Constant((*value).into()),
            Cond::All(parts) => Self::all(parts.iter().map(|part| self.cond(scopes, part)).collect()),
            Cond::Any(parts) => Self::any(parts.iter().map(|part| self.cond(scopes, part)).collect()),
            Cond::Not(inner) => match &**inner {
                Cond::Present(field) => raw(field).is_null(),
                Cond::Related(..) | Cond::Exists(..) => self.cond(scopes, inner).not(),
                _ => Expr::Tuple(vec![self.cond(scopes, inner)]).is_not(Expr::Constant(true.into())),
            },
            Cond::Compare(field, op, value)
                if let Some(column) =
                    if matches!(op, Op::Eq | Op::Ne) { field.comparable() } else { field.ordered() } =>
            {
                let compared = raw(field).binary(operator(*op), column.stored(&field.kind, value));
                // In SQLite any text is above any number.
                let may_be_text = self.dialect == Dialect::Sqlite && matches!(op, Op::Gt | Op::Gte);
                if may_be_text { compared.and(own(field).is_not_null()) } else { compared }
            }
            Cond::In(field, values) if let Some(column) = field.comparable() => {
                raw(field).is_in(values.iter().map(|value| column.stored(&field.kind, value)))
            }
            Cond::Has(field, item) if let Some(column) = field.column.existing => {
                column.has(raw(field), &field.kind, item)
            }
            Cond::Compare(field, op, value) if matches!(field.kind, Kind::Text) && !matches!(op, Op::Eq | Op::Ne) => {
                rank(&field.kind, own(field)).binary(operator(*op), parameter(field, value))
            }
            Cond::Search(query) => scopes.last().map_or(Expr::null(), |record| query.lower(self, record)),
            Cond::Compare(field, op, value) => own(field).binary(operator(*op), parameter(field, value)),
            Cond::In(field, values) => own(field).is_in(values.iter().map(|value| parameter(field, value))),
            Cond::Present(field) => raw(field).is_not_null(),
            Cond::Has(field, item) => self.dialect.list_has(own(field), item),
            Cond::Text(field, place, literal) => self.dialect.matches(own(field), *place, literal),
            Cond::Lowered(field, lowered) => match field.fold_column().zip(scopes.last()) {
                Some((folded, alias)) => Expr::col((alias.clone(), folded)).eq(lowered.as_str()),
                None => self.dialect.fits(own(field), case::pattern(lowered)),
            },
            Cond::Outer(field, op @ (Op::Eq | Op::Ne), hops, other) => {
                own(field).binary(operator(*op), back(*hops, other))
            }
            Cond::Outer(field, op, hops, other) => {
                rank(&field.kind, own(field)).binary(operator(*op), rank(&other.kind, back(*hops, other)))
            }
            Cond::TermIn(term, values) => {
                lowered(term).is_in(values.iter().map(|value| Dialect::bound(Codec::of(&term.kind), value)))
            }
            Cond::TermText(term, place, literal) => self.dialect.matches(lowered(term), *place, literal),
            Cond::Terms(left, op, right) => {
                let (a, b) = (lowered(left), lowered(right));
                match op {
                    Op::Eq => Expr::Tuple(vec![a.binary(BinOper::Custom("IS NOT DISTINCT FROM"), b)]),
                    _ => rank(&left.kind, a).binary(operator(*op), rank(&right.kind, b)),
                }
            }
            Cond::Given(values, inner) => {
                let (alias, mut record) = (self.alias(), Query::select());
                record.expr_as(Expr::cust("1"), "_one");
                for (field, value) in values {
                    let value = field.column.existing.map_or_else(
                        || self.dialect.constant(field.column.codec, value),
                        |column| column.stored(&field.kind, value),
                    );
                    record.expr_as(value, field.column.name);
                }
                let holds = self.cond(std::slice::from_ref(&alias), inner);
                Expr::exists(Query::select().expr(Expr::cust("1")).from_subquery(record, alias).and_where(holds).take())
            }
            Cond::Related(hop, inner) => self.exists(hop.target, scopes, inner, |far| match scopes.last() {
                Some(near) => link(*hop, near, far),
                None => Expr::null(),
            }),
            Cond::Chain(hop, inner) => {
                Self::any(vec![self.cond(scopes, inner), own(hop.here).in_subquery(self.chain(*hop, inner))])
            }
            Cond::Exists(entity, inner) => self.exists(entity, scopes, inner, |_| Self::all(Vec::new())),
        }
    }

    /// The values that a hop looks for, of the live records from which a chain of such hops reaches one that passes. It
    /// is worked out once, from the far ends, and a circle ends where it meets a record again.
    fn chain(&self, hop: Hop, inner: &Cond) -> SelectStatement {
        let (name, live) = (self.alias(), Cond::live(hop.target));
        let [mut ends, mut nearer] = [live.clone().and(inner.clone()), live].map(|cond| {
            let mut from = self.from(hop.target);
            from.select
                .expr(column(&from.alias, hop.there))
                .and_where(self.cond(std::slice::from_ref(&from.alias), &cond));
            from
        });
        nearer.select.inner_join(name.clone(), column(&nearer.alias, hop.here).eq(Expr::col((name.clone(), "link"))));
        let mut links = CommonTableExpression::new();
        links
            .table_name(name.clone())
            .column("link")
            .query(ends.select.union(UnionType::Distinct, nearer.select).take());
        Query::select()
            .column("link")
            .from(name)
            .with_cte(WithClause::new().recursive(true).cte(links).to_owned())
            .take()
    }

    /// Some record of `entity` passes both `inner` and what `tie` makes of its alias.
    pub fn exists(
        &self,
        entity: &'static Entity,
        scopes: &[DynIden],
        inner: &Cond,
        tie: impl FnOnce(&DynIden) -> Expr,
    ) -> Expr {
        let Joins { mut select, alias, .. } = self.from(entity);
        select.expr(Expr::cust("1")).and_where(tie(&alias));
        select.and_where(self.cond(&[scopes, &[alias]].concat(), inner));
        Expr::exists(select)
    }

    /// A field's value, or null where its mask does not hold.
    pub fn masked(&self, alias: &DynIden, field: &Field, mask: &Cond, take: Take) -> Expr {
        match mask.is(true) {
            true => take(field, alias),
            false => Expr::case(self.cond(std::slice::from_ref(alias), mask), take(field, alias)).into(),
        }
    }

    /// A path's value, joining each of its relations once.
    pub fn value(&self, from: &mut Joins, path: &Path, take: Take) -> Expr {
        let (mut near, mut names) = (from.alias.clone(), Vec::new());
        let Some(joined) = &mut from.joined else {
            return self.beyond(&near, &path.steps, |far| self.masked(&far.alias, path.field, &path.mask, take));
        };
        for step in &path.steps {
            names.push(step.hop.name);
            near = match joined.iter().find(|(joined, _)| *joined == names) {
                Some((_, alias)) => alias.clone(),
                None => {
                    let far = self.alias();
                    from.select.join_as(
                        JoinType::LeftJoin,
                        table_of(step.hop.target),
                        far.clone(),
                        self.tie(step, &near, &far),
                    );
                    joined.push((names.clone(), far.clone()));
                    far
                }
            };
        }
        self.masked(&near, path.field, &path.mask, take)
    }

    /// The two records are related, and the caller may see that.
    fn tie(&self, step: &Step, near: &DynIden, far: &DynIden) -> Expr {
        let visible = self.cond(std::slice::from_ref(far), &Cond::live(step.hop.target).and(step.far.clone()));
        Self::all(vec![link(step.hop, near, far), self.cond(std::slice::from_ref(near), &step.near), visible])
    }

    /// A subquery for one value of the records that `steps` lead to.
    pub fn beyond(&self, near: &DynIden, steps: &[Step], value: impl FnOnce(&mut Joins) -> Expr) -> Expr {
        let [first, rest @ ..] = steps else { return value(&mut Joins::closed(near.clone())) };
        let mut from = self.from(first.hop.target);
        from.select.and_where(self.tie(first, near, &from.alias));
        for step in rest {
            let far = self.alias();
            from.select.join_as(
                JoinType::InnerJoin,
                table_of(step.hop.target),
                far.clone(),
                self.tie(step, &from.alias, &far),
            );
            from.alias = far;
        }
        let value = value(&mut from);
        from.select.expr(value).take().into()
    }
}

/// A value to compare a column with. A narrow column may meet a wider number from another field.
fn parameter(field: &Field, value: &Value) -> Expr {
    Dialect::bound(
        if matches!(field.column.codec, Codec::Int16 | Codec::Int32) { Codec::Int64 } else { field.column.codec },
        value,
    )
}

fn link(hop: Hop, near: &DynIden, far: &DynIden) -> Expr {
    let pairs = hop.pairs().map(|(here, there)| there.joined(far, Some(here)).eq(here.joined(near, Some(there))));
    let keys = pairs.reduce(Expr::and).unwrap_or_else(Expr::null);
    match hop.target.tenant_field().zip(hop.source.tenant_field()) {
        Some((there, here)) => keys.and(column(far, there).eq(column(near, here))),
        None => keys,
    }
}
