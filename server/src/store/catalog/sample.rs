//! Looks at what the columns of a SQLite table hold, since their types need not tell.

use crate::{
    schema::{Codec, Result, Value},
    sql::{CatalogColumn, CatalogTable, Classes, quoted, read_value},
    store::Session,
};

/// So many rows show how a column is used.
const SAMPLED: usize = 20_000;

/// SQLite converts what is put into these, so they have few surprises.
fn is_telling(column: &CatalogColumn) -> bool {
    ["INT", "CHAR", "TEXT", "REAL"].iter().any(|word| column.declared.to_uppercase().contains(word))
}

/// Of the column `c`: its classes, and one value. Text tells most, and a float more than an integer.
fn summary(column: &CatalogColumn) -> String {
    let c = quoted(&column.name);
    let is_finer = column.precision().map_or("false".into(), |(_, places)| {
        format!("typeof({c}) = 'real' AND abs({c} - round({c}, {places})) > abs({c}) * 1e-13")
    });
    let text =
        format!("max(substr({c}, 1, 40)) FILTER (WHERE typeof({c}) = 'text' AND {c} <> '' AND {c} LIKE '____-%')");
    let any = |class: &str, value: &str| format!("max({value}) FILTER (WHERE typeof({c}) = '{class}' AND {c} <> '')");
    format!(
        "group_concat(DISTINCT iif({is_finer}, 'finer real', typeof({c}))), coalesce({text}, {}, {}, {})",
        any("text", &format!("substr({c}, 1, 40)")),
        any("real", &c),
        any("integer", &format!("abs(max({c}, -9223372036854775807))"))
    )
}

/// A key sorts by class, so its two ends show whether any row has a null or a blob there.
pub async fn sample(db: &Session, table: &mut CatalogTable, key: &[String]) -> Result<()> {
    let from = table.sql();
    // It shows whether the table can be read at all.
    db.fetch(&format!("SELECT * FROM {from} LIMIT 0"), Vec::new()).await?;
    let mut columns: Vec<_> =
        table.columns.iter_mut().filter(|column| !is_telling(column) || key.contains(&column.name)).collect();
    // A statement has at most 2,000 results.
    for columns in columns.chunks_mut(500) {
        let names = columns.iter().map(|column| quoted(&column.name)).collect::<Vec<_>>().join(", ");
        let ends = key
            .first()
            .into_iter()
            .flat_map(|first| ["ASC", "DESC"].map(|way| format!("ORDER BY {} {way} LIMIT 1", quoted(first))));
        let parts = [format!("LIMIT {SAMPLED}")].into_iter().chain(ends);
        let rows: Vec<_> = parts.map(|part| format!("SELECT * FROM (SELECT {names} FROM {from} {part})")).collect();
        let summaries: Vec<_> = columns.iter().map(|column| summary(column)).collect();
        let sql = format!("SELECT {} FROM ({})", summaries.join(", "), rows.join(" UNION ALL "));
        let Some(row) = db.fetch(&sql, Vec::new()).await?.pop() else { continue };
        for (at, column) in columns.iter_mut().enumerate() {
            let found = row.try_get_by_index::<Option<String>>(2 * at)?.unwrap_or_default();
            let [null, integer, real, finer, text, blob] =
                ["null", "integer", "real", "finer", "text", "blob"].map(|class| found.contains(class));
            column.classes = Classes { null, integer, real, finer, text, blob };
            column.sample = Some(read_value(&row, 2 * at + 1, Codec::Loose)?).filter(|value| *value != Value::Null);
        }
    }
    Ok(())
}
