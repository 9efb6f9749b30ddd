//! Numbers without gaps. A series' row stays locked until the transaction ends, and a rollback gives the number back.

use onefold_macros::boxed;
use sea_orm::sea_query::{Expr, ExprTrait, Func};
use serde_json::{Value as Json, json};

use crate::{
    engine::{Work, begin_code, fetch_records},
    schema::{Error, Op, Record, Result, Source, Value, digest, out_of_keys},
    sql::{Cond, Order, Select, Table, table},
};

table!(NumberRow = Table::new("onefold_numbers"), { series: String, last: i64 });

/// The next number of a series, which is above `used` too.
#[boxed]
pub async fn next_number(work: &Work, series: &Json, used: i64) -> Result<i64> {
    if !work.unit.writes {
        return Err(Error::internal("an operation that is declared `read_only` tried to take a number"));
    }
    begin_code(work).await?;
    // From here on, a failure must roll the transaction back.
    work.state().mutations += 1;
    let least = used.saturating_add(1);
    let take =
        NumberRow::TABLE.insert([NumberRow::series.set(digest(&series.to_string())), NumberRow::last.set(least)]);
    let next = Func::greatest([NumberRow::last.expr().add(1), Expr::val(least)]);
    let take = take.or_update(NumberRow::series, [NumberRow::last.set_to(next)], []);
    let number = work.db().apply_returning(take, NumberRow::last).await?.unwrap_or(least);
    // It differs between rehearsals, so that an approval does not depend on it.
    Ok(number + work.unit.rehearsals)
}

/// Numbers the fields of a new record that still have their stand-in. The series go on above any that were imported.
pub async fn give_numbers(work: &Work, record: &mut Record) -> Result<()> {
    let entity = record.entity;
    for field in entity.fields.iter().filter(|field| field.source == Source::Series) {
        if *record.get(field) != Value::Int(0) {
            continue;
        }
        let parts = entity.tenant.iter().chain(field.series).map(|at| &entity.fields[*at]);
        let same = parts.clone().map(|part| Cond::compare(part, Op::Eq, record.get(part).clone()));
        let mut highest = Select::whole(entity, Cond::all(same).and(Cond::live(entity))).only(field).limit(1);
        highest.order = Some(Order::by_field(entity, field, true));
        let used = fetch_records(work, &highest).await?.pop().and_then(|highest| highest.get(field).as_int());
        let values: Json = parts.map(|part| part.kind.to_json(record.get(part))).collect();
        let number =
            next_number(work, &json!([entity.audit_name, field.audit_name, values]), used.unwrap_or(0)).await?;
        record.set(field, field.kind.parse(&number.into()).map_err(|_| out_of_keys())?);
    }
    Ok(())
}
