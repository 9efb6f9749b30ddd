//! The statements that change a table of others.

use sea_orm::{
    Statement,
    sea_query::{DynIden, Expr, Query},
};

use crate::{
    schema::{Field, Loss, Record},
    sql::{Cond, Dialect, Sql, query::sql::table_of, quoted},
};

fn own_name(record: &Record) -> DynIden {
    record.entity.mapping.table.into()
}

fn this(dialect: Dialect, record: &Record) -> Expr {
    Sql::new(dialect).cond(&[own_name(record)], &Cond::key(record.entity, &record.key()))
}

/// It gives the key, for [`Field::read`].
pub fn insert(dialect: Dialect, record: &Record, fields: &[&Field]) -> Statement {
    let (mapping, mut values, mut places) = (&record.entity.mapping, Vec::new(), Vec::new());
    for (field, column) in fields.iter().filter_map(|field| Some((field, field.column.existing?))) {
        values.push(column.encode(&field.kind, record.get(field)));
        let place = format!("${}", values.len());
        places.push(column.needed_cast().map_or(place.clone(), |cast| format!("CAST({place} AS {cast})")));
    }
    let (schema, overrides) = mapping.existing.map_or(("", false), |table| (&table.schema, table.has_identity));
    let names: Vec<_> = fields.iter().map(|field| quoted(field.column.name)).collect();
    let overriding = if overrides { " OVERRIDING SYSTEM VALUE" } else { "" };
    let given = if names.is_empty() {
        "DEFAULT VALUES".into()
    } else {
        format!("({}){overriding} VALUES ({})", names.join(", "), places.join(", "))
    };
    let key = dialect
        .build(Query::select().exprs(record.entity.key_fields().map(|field| field.selected(&own_name(record)))))
        .sql;
    let sql = format!(
        "INSERT INTO {}.{} {given} RETURNING{}",
        quoted(schema),
        quoted(mapping.table),
        key.trim_start_matches("SELECT")
    );
    Statement::from_sql_and_values(dialect.backend(), sql, values)
}

pub fn update(dialect: Dialect, record: &Record, fields: &[&Field]) -> Statement {
    let stored =
        |field: &&Field| Some((field.column.name, field.column.existing?.stored(&field.kind, record.get(field))));
    let values = fields.iter().filter_map(stored);
    dialect.build(Query::update().table(table_of(record.entity)).values(values).and_where(this(dialect, record)))
}

pub fn delete(dialect: Dialect, record: &Record) -> Statement {
    dialect.build(Query::delete().from_table(table_of(record.entity)).and_where(this(dialect, record)))
}

/// One row, which says of each loss whether a write of the record would bring it about.
pub fn losses(dialect: Dialect, record: &Record, losses: &[&Loss]) -> Statement {
    let flags = losses.iter().map(|loss| Sql::flag(Expr::cust(loss.condition.clone())));
    dialect.build(Query::select().exprs(flags).from(table_of(record.entity)).and_where(this(dialect, record)))
}
