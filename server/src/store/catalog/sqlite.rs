//! The catalog of an attached SQLite file.

use std::sync::LazyLock;

use regex::Regex;
use sea_orm::TryGetableMany;

use crate::{
    schema::{Codec, Constraint, Result, Value},
    sql::{
        ATTACHED, Catalog, CatalogColumn, CatalogIndex, CatalogTable, CatalogTrigger, ForeignKey, quoted, read_value,
    },
    store::Session,
};

/// So many rows show how a column without a telling type is used.
const SAMPLED: usize = 200;

static NAMED_CHECK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)\bCONSTRAINT\s+(?:["\[`']([^"\]`']+)["\]`']|(\w+))\s+CHECK\s*\("#).expect("it is valid")
});
static EVENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\b(?:INSERT|UPDATE|DELETE)\b").expect("it is valid"));

async fn rows<T: TryGetableMany>(db: &Session, sql: &str, name: &str) -> Result<Vec<T>> {
    let found = db.fetch(sql, vec![name.into(), ATTACHED.into()]).await?;
    Ok(found.iter().map(|row| row.try_get_many_by_index()).collect::<Result<_, _>>()?)
}

pub async fn read(db: &Session, catalog: &mut Catalog) -> Result<()> {
    let list = "SELECT name, type FROM pragma_table_list WHERE schema = $2 AND type <> $1 \
                AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'onefold_*' ORDER BY name";
    for (name, sort) in rows::<(String, String)>(db, list, "shadow").await? {
        let mut table = CatalogTable {
            schema: ATTACHED.into(),
            name,
            is_view: sort != "table",
            may_enter: true,
            ..Default::default()
        };
        match describe(db, &mut table).await {
            Ok(()) => catalog.tables.push(table),
            // A view may name a table that is gone, or a function that only its own program has.
            Err(error) if table.is_view => {
                catalog.broken.push((table.name, error.cause().unwrap_or(error.detail()).into()))
            }
            Err(error) => return Err(error),
        }
    }
    // A foreign key may spell names in another case, and need not name the columns of a key.
    for at in 0..catalog.tables.len() {
        let mut keys = std::mem::take(&mut catalog.tables[at].references);
        keys.retain_mut(|key| {
            let Some(far) = catalog.tables.iter().find(|far| far.name.eq_ignore_ascii_case(&key.table)) else {
                return false;
            };
            let spelled = |name: &String| {
                Some(far.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))?.name.clone())
            };
            let primary = far.indexes.iter().find(|index| index.is_primary).map(|index| index.columns.clone());
            key.to = if key.to.is_empty() {
                primary.unwrap_or_default()
            } else {
                key.to.iter().filter_map(spelled).collect()
            };
            key.table.clone_from(&far.name);
            key.to.len() == key.columns.len()
        });
        catalog.tables[at].references = keys;
    }
    Ok(())
}

async fn describe(db: &Session, table: &mut CatalogTable) -> Result<()> {
    let columns =
        "SELECT name, type, \"notnull\", dflt_value, pk, hidden FROM pragma_table_xinfo($1, $2) WHERE hidden <> 1";
    let mut key = Vec::new();
    for (name, declared, is_required, default, place, hidden) in
        rows::<(String, String, bool, Option<String>, i64, i64)>(db, columns, &table.name).await?
    {
        key.extend((place > 0).then(|| (place, name.clone())));
        let (nullable, is_generated) = (!is_required && place == 0, hidden > 1);
        table.columns.push(CatalogColumn {
            name,
            declared,
            nullable,
            default,
            is_generated,
            may_read: true,
            ..Default::default()
        });
    }
    key.sort();
    let key: Vec<_> = key.into_iter().map(|(_, name)| name).collect();

    let indexes = "SELECT name, \"unique\", origin, partial, (SELECT json_group_array(name) FROM pragma_index_info(i.name, $2)) \
                   FROM pragma_index_list($1, $2) AS i ORDER BY name";
    for (name, is_unique, origin, is_partial, columns) in
        rows::<(String, bool, String, bool, String)>(db, indexes, &table.name).await?
    {
        let columns = serde_json::from_str(&columns).ok().filter(|_| !is_partial).unwrap_or_default();
        table.indexes.push(CatalogIndex { name, columns, is_unique, is_primary: origin == "pk" });
    }
    // A key that has no index is the row's number, which counts up.
    if !key.is_empty() && table.indexes.iter().all(|index| !index.is_primary) {
        table
            .columns
            .iter_mut()
            .filter(|column| column.name == key[0])
            .for_each(|column| column.default = Some("rowid".into()));
        table.indexes.push(CatalogIndex { name: String::new(), columns: key, is_unique: true, is_primary: true });
    }

    let references = "SELECT \"table\", json_group_array(\"from\" ORDER BY seq), json_group_array(\"to\" ORDER BY seq), on_delete, on_update \
                      FROM pragma_foreign_key_list($1, $2) GROUP BY id";
    for (far, own, to, on_delete, on_update) in
        rows::<(String, String, String, String, String)>(db, references, &table.name).await?
    {
        let (columns, to) = (serde_json::from_str(&own)?, serde_json::from_str(&to).unwrap_or_default());
        table.references.push(ForeignKey { columns, schema: ATTACHED.into(), table: far, to, on_delete, on_update });
    }

    let parts = format!(
        "SELECT type, name, sql FROM {ATTACHED}.sqlite_schema WHERE tbl_name = $1 COLLATE NOCASE AND sql NOTNULL AND $2 NOTNULL"
    );
    for (sort, name, sql) in rows::<(String, String, String)>(db, &parts, &table.name).await? {
        match (sort.as_str(), sql.find('(')) {
            ("trigger", _) => {
                let events = EVENT
                    .find(sql.split_once(&name).map_or(&sql, |(_, rest)| rest))
                    .map(|event| event.as_str().to_uppercase());
                table.triggers.push(CatalogTrigger { name, events: events.unwrap_or_default(), body: sql });
            }
            ("index", Some(at)) => table.constraints.push(Constraint {
                name,
                columns: Vec::new(),
                definition: format!("UNIQUE {}", &sql[at..]),
            }),
            _ => table.constraints.extend(NAMED_CHECK.captures_iter(&sql).filter_map(|found| {
                let definition = format!("CHECK ({})", up_to_closing(&sql[found.get(0)?.end()..]));
                Some(Constraint {
                    name: found.get(1).or(found.get(2))?.as_str().into(),
                    columns: Vec::new(),
                    definition,
                })
            })),
        }
    }
    sample(db, table).await
}

fn up_to_closing(text: &str) -> &str {
    let mut depth = 1;
    let end = text.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    });
    &text[..end.unwrap_or(text.len())]
}

/// Text tells most about a column, and a float more than an integer.
async fn sample(db: &Session, table: &mut CatalogTable) -> Result<()> {
    let names: Vec<_> = table.columns.iter().map(|column| quoted(&column.name)).collect();
    let values: Vec<_> = names
        .iter()
        .map(|name| format!("iif(typeof({name}) IN ('text', 'blob'), substr({name}, 1, 40), {name})"))
        .collect();
    // All of a view may have to be worked out for its first row.
    let is_telling = |column: &CatalogColumn| {
        ["INT", "CHAR", "TEXT", "REAL", "NUMERIC"].iter().any(|word| column.declared.to_uppercase().contains(word))
    };
    let most = if table.is_view && table.columns.iter().all(is_telling) { 0 } else { SAMPLED };
    let found =
        db.fetch(&format!("SELECT {} FROM {} LIMIT {most}", values.join(", "), table.sql()), Vec::new()).await?;
    for (at, column) in table.columns.iter_mut().enumerate() {
        let values = found.iter().filter_map(|row| read_value(row, at, Codec::Loose).ok());
        let rank = |value: &Value| match value {
            Value::Text(text) if !text.is_empty() => 3,
            Value::Float(_) => 2,
            Value::Int(_) => 1,
            _ => 0,
        };
        column.sample = values.filter(|value| rank(value) > 0).max_by_key(rank);
    }
    Ok(())
}
