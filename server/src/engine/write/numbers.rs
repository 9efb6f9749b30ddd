//! Numbers without gaps. A series' row stays locked until the transaction ends, and a rollback gives the number back.

use onefold_macros::boxed;
use sea_orm::sea_query::{Expr, ExprTrait, Func};
use serde_json::{Value as Json, json};

use crate::{
    engine::{Work, begin_code, fetch_records},
    schema::{Entity, Error, Field, Op, Record, Result, Source, Value, digest, out_of_keys},
    sql::{Cond, Order, Select, Table, table},
};

table!(NumberRow = Table::new("onefold_numbers"), { series: String, last: i64 });

/// The next number of a series, which is above `used` too.
#[boxed]
pub async fn next_number(work: &Work, series: &Json, used: i64) -> Result<i64> {
    // It differs between rehearsals, so that an approval does not depend on it.
    Ok(advance(work, series, 1, used.saturating_add(1)).await? + work.unit.rehearsals)
}

/// Moves a series on by `step`, and to `least` if that is further.
async fn advance(work: &Work, series: &Json, step: i64, least: i64) -> Result<i64> {
    if !work.unit.writes {
        return Err(Error::internal("an operation that is declared `read_only` tried to take a number"));
    }
    begin_code(work).await?;
    // From here on, a failure must roll the transaction back.
    work.state().mutations += 1;

    let take =
        NumberRow::TABLE.insert([NumberRow::series.set(digest(&series.to_string())), NumberRow::last.set(least)]);
    let next = Func::greatest([NumberRow::last.expr().add(step), Expr::val(least)]);
    let take = take.or_update(NumberRow::series, [NumberRow::last.set_to(next)], []);
    Ok(work.db().apply_returning(take, NumberRow::last).await?.unwrap_or(least))
}

fn parts(entity: &'static Entity, field: &'static Field) -> impl Iterator<Item = &'static Field> {
    entity.tenant.iter().chain(field.series).map(|at| &entity.fields[*at])
}

fn series_of(record: &Record, field: &'static Field) -> Json {
    let values: Json = parts(record.entity, field).map(|part| part.kind.to_json(record.get(part))).collect();
    json!([record.entity.audit_name, field.audit_name, values])
}

/// Call as a record goes. Its series may not know of a number that an import or a migration gave it.
pub async fn retire_numbers(work: &Work, record: &Record) -> Result<()> {
    for field in record.entity.fields.iter().filter(|field| field.source == Source::Series) {
        Box::pin(advance(work, &series_of(record, field), 0, record.get(field).as_int().unwrap_or(0))).await?;
    }
    Ok(())
}

/// Numbers the fields of a new record that still have their stand-in. The series go on above any that were imported.
pub async fn give_numbers(work: &Work, record: &mut Record) -> Result<()> {
    let entity = record.entity;
    for field in entity.fields.iter().filter(|field| field.source == Source::Series) {
        if *record.get(field) != Value::Int(0) {
            continue;
        }
        let same = parts(entity, field).map(|part| Cond::compare(part, Op::Eq, record.get(part).clone()));
        let mut highest = Select::whole(entity, Cond::all(same).and(Cond::live(entity))).only(field).limit(1);
        highest.order = Some(Order::by_field(entity, field, true));
        let used = fetch_records(work, &highest).await?.pop().and_then(|highest| highest.get(field).as_int());
        let number = next_number(work, &series_of(record, field), used.unwrap_or(0)).await?;
        record.set(field, field.kind.parse(&number.into()).map_err(|_| out_of_keys())?);
    }
    Ok(())
}
