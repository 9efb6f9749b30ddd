//! The catalog of an attached SQLite file.

use std::sync::LazyLock;

use regex::Regex;
use sea_orm::TryGetableMany;

use super::sample::sample;
use crate::{
    schema::{Code, Constraint, Result},
    sql::{ATTACHED, Catalog, CatalogColumn, CatalogIndex, CatalogTable, CatalogTrigger, ForeignKey},
    store::Session,
};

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
            // It may name a table that is gone, or a function that only its own program has.
            Err(error) if table.is_view || error.code() == Code::Internal => {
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
        keys.iter().for_each(|key| follow(catalog, at, key));
        catalog.tables[at].references = keys;
    }
    Ok(())
}

/// A column that refers to another compares by its collation, and has its type where nothing else tells.
fn follow(catalog: &mut Catalog, at: usize, key: &ForeignKey) {
    for (own, to) in key.columns.iter().zip(&key.to) {
        let Some(far) = catalog.table(ATTACHED, &key.table) else { return };
        let index =
            far.indexes.iter().find(|index| index.is_unique && key.to.iter().all(|name| index.columns.contains(name)));
        let collation =
            index.and_then(|index| index.collations.get(index.columns.iter().position(|name| name == to)?)).cloned();
        let declared = far.column(to).map(|column| column.declared.clone()).unwrap_or_default();
        if let Some(column) = catalog.tables[at].columns.iter_mut().find(|column| column.name == *own) {
            if column.declared.is_empty() && column.sample.is_none() {
                column.declared = declared;
            }
            column.collation = collation.filter(|_| column.natural().1 == crate::schema::Form::Text);
        }
    }
}

async fn describe(db: &Session, table: &mut CatalogTable) -> Result<()> {
    let columns =
        "SELECT name, type, \"notnull\", dflt_value, pk, hidden FROM pragma_table_xinfo($1, $2) WHERE hidden <> 1";
    let mut key = Vec::new();
    for (name, declared, is_required, default, place, hidden) in
        rows::<(String, String, bool, Option<String>, i64, i64)>(db, columns, &table.name).await?
    {
        key.extend((place > 0).then(|| (place, name.clone())));
        let (nullable, is_generated) = (!is_required, hidden > 1);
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

    let indexes = "SELECT name, \"unique\", origin, partial, (SELECT json_group_array(json_array(name, coll)) FROM pragma_index_xinfo(i.name, $2) WHERE key) \
                   FROM pragma_index_list($1, $2) AS i ORDER BY name";
    for (name, is_unique, origin, is_partial, columns) in
        rows::<(String, bool, String, bool, String)>(db, indexes, &table.name).await?
    {
        let parts: Vec<(String, String)> =
            serde_json::from_str(&columns).ok().filter(|_| !is_partial).unwrap_or_default();
        let (columns, collations) = parts.into_iter().unzip();
        table.indexes.push(CatalogIndex { name, columns, collations, is_unique, is_primary: origin == "pk" });
    }
    // A key that has no index is the row's number, which counts up.
    if !key.is_empty() && table.indexes.iter().all(|index| !index.is_primary) {
        table
            .columns
            .iter_mut()
            .filter(|column| column.name == key[0])
            .for_each(|column| column.default = Some("rowid".into()));
        table.indexes.push(CatalogIndex {
            columns: key.clone(),
            is_unique: true,
            is_primary: true,
            ..Default::default()
        });
    }

    let references = "SELECT \"table\", json_group_array(\"from\" ORDER BY seq), json_group_array(\"to\" ORDER BY seq), on_delete, on_update \
                      FROM pragma_foreign_key_list($1, $2) GROUP BY id";
    for (far, own, to, on_delete, on_update) in
        rows::<(String, String, String, String, String)>(db, references, &table.name).await?
    {
        let (columns, to) = (serde_json::from_str(&own)?, serde_json::from_str(&to).unwrap_or_default());
        table.references.push(ForeignKey {
            columns,
            schema: ATTACHED.into(),
            table: far,
            to,
            on_delete,
            on_update,
            is_checked: false,
        });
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
    sample(db, table, &key).await?;
    // SQLite lets most primary keys be null, though hardly any is.
    table
        .columns
        .iter_mut()
        .filter(|column| key.contains(&column.name))
        .for_each(|column| column.nullable &= column.classes.null);
    Ok(())
}

fn up_to_closing(text: &str) -> &str {
    let mut depth = 1;
    let end = text.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    });
    &text[..end.unwrap_or(text.len())]
}
