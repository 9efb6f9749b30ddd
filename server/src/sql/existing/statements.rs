//! The statements that change a table of others.

use sea_orm::{
    Statement, Value as Bound,
    sea_query::{DynIden, Expr, Func, Query},
};

use super::column::cast_to;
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

/// What to bind for a field of the record, and the type that it must be cast to.
fn written(record: &Record, field: &Field) -> Option<(Bound, Option<&'static str>)> {
    let column = field.column.existing?;
    let exact = record.spelling(field).and_then(|spelling| column.spelled(spelling));
    Some(exact.unwrap_or_else(|| (column.encode(&field.kind, record.get(field)), column.needed_cast())))
}

/// It gives the key, for [`Field::read`].
pub fn insert(dialect: Dialect, record: &Record, fields: &[&Field]) -> Statement {
    let (mapping, mut values, mut places) = (&record.entity.mapping, Vec::new(), Vec::new());
    for (value, cast) in fields.iter().filter_map(|field| written(record, field)) {
        values.push(value);
        let place = format!("${}", values.len());
        places.push(cast.map_or(place.clone(), |cast| format!("CAST({place} AS {cast})")));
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
    let stored = |field: &&Field| written(record, field).map(|(value, cast)| (field.column.name, cast_to(value, cast)));
    let values = fields.iter().filter_map(stored);
    dialect.build(Query::update().table(table_of(record.entity)).values(values).and_where(this(dialect, record)))
}

pub fn delete(dialect: Dialect, record: &Record) -> Statement {
    dialect.build(Query::delete().from_table(table_of(record.entity)).and_where(this(dialect, record)))
}

/// Whether writing a field's value back might store something else than was read.
pub fn may_respell(field: &Field) -> bool {
    !field.is_secret() && field.column.existing.is_some_and(|column| column.may_respell())
}

/// One row, which says of each loss whether a write of the record would bring it about. Then it has each field's
/// [spelling](super::spelling), or null where the value that the audit keeps would be stored just so.
pub fn before_write(dialect: Dialect, record: &Record, losses: &[&Loss], fields: &[&Field]) -> Statement {
    let spellings = fields.iter().filter_map(|field| {
        let (column, kept) = (field.column.existing?, field.recall(&field.kind.to_json(record.get(field))));
        let again = column.stored(&field.kind, &kept.unwrap_or(crate::schema::Value::Null));
        let stored = Expr::col((own_name(record), field.column.name));
        Some(Expr::from(Func::cust("nullif").args([stored, again].map(|value| column.spelling(value)))))
    });
    let flags = losses.iter().map(|loss| Sql::flag(Expr::cust(loss.condition.clone())));
    dialect.build(
        Query::select().exprs(flags.chain(spellings)).from(table_of(record.entity)).and_where(this(dialect, record)),
    )
}

/// Two texts that change when a table's columns do, and when what its writes set off does.
pub fn outline(dialect: Dialect, schema: &str, table: &str) -> Statement {
    let sql = match dialect {
        Dialect::Postgres => {
            "SELECT concat((SELECT array_agg(attname ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0), \
                c.relkind = 'r' AND c.relhassubclass), concat( \
                (SELECT array_agg(oid ORDER BY oid) FROM pg_constraint WHERE confrelid = c.oid AND conparentid = 0 \
                    AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))), \
                (SELECT array_agg(oid ORDER BY oid) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal), \
                (SELECT array_agg(oid ORDER BY oid) FROM pg_rewrite WHERE ev_class = c.oid)) \
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relname = $1 AND n.nspname = $2".to_owned()
        }
        Dialect::Sqlite => format!(
            "SELECT (SELECT json_group_array(name) FROM pragma_table_xinfo($1, $2)), json_group_array(name ORDER BY name) \
            FROM {}.sqlite_schema WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE OR type = 'table' \
                AND instr(lower(sql), lower($1)) AND (sql LIKE '%REFERENCES%CASCADE%' OR sql LIKE '%REFERENCES%SET%')",
            quoted(schema)
        ),
    };
    Statement::from_sql_and_values(dialect.backend(), sql, [table.into(), schema.into()])
}
