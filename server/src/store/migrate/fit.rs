//! Makes stored JSON fit a struct that has changed.

use serde_json::Value as Json;

use crate::{
    schema::{Error, FieldErrors, Result, Shape},
    sql::{Schema, quoted},
    store::Session,
};

/// Takes the members with these dotted names out of a value.
fn remove(value: &mut Json, path: &str, names: &[&str]) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| remove(item, path, names)),
        Json::Object(members) => members.retain(|name, member| {
            remove(member, &format!("{path}{name}."), names);
            !names.contains(&format!("{path}{name}").as_str())
        }),
        _ => {}
    }
}

/// Gives the ids of some records that cannot be made to fit.
pub async fn fit_json(
    db: &Session,
    schema: &Schema,
    [table, column]: [&str; 2],
    removed: &[&str],
    most: usize,
) -> Result<Vec<String>> {
    let found = schema.table(table).and_then(|table| Some((table, table.column(column)?)));
    let Some((table, column, shape)) = found.and_then(|(table, column)| Some((table, column, column.shape.as_ref()?)))
    else {
        return Err(Error::invalid("Write a fit as `-- fit: table.column`, for a `Json<T>` field."));
    };
    let (shape, (row, row_type), name) =
        (Shape::compile(shape).map_err(Error::invalid)?, db.dialect().row_id(), quoted(&column.name));
    let fitted = |stored: &str| {
        let (mut value, mut faults) = (serde_json::from_str(stored)?, FieldErrors::default());
        remove(&mut value, "", removed);
        let value = shape.conform(value, "", &mut faults);
        faults.finish().map(|()| value.to_string())
    };
    let (mut outdated, mut unfit) = (Vec::new(), Vec::new());
    let select = format!(
        "SELECT CAST({row} AS text), {}, {name} FROM {} WHERE {name} IS NOT NULL",
        table.id_as_text(db.dialect()),
        quoted(&table.name)
    );
    db.scan(db.statement(&select, Vec::new()), |found| {
        let (row, id, stored): (String, String, String) = found.try_get_many_by_index()?;
        match fitted(&stored) {
            Ok(value) => outdated.extend((value != stored).then_some(row)),
            Err(why) => {
                unfit.extend((unfit.len() < most).then(|| format!("{id} ({})", why.detail().trim_start_matches(": "))))
            }
        }
        Ok(())
    })
    .await?;
    let (table, this_row) = (quoted(&table.name), format!("{row} = CAST($1 AS {row_type})"));
    for row in outdated.into_iter().filter(|_| unfit.is_empty()) {
        let stored: Option<String> =
            db.one(&format!("SELECT {name} FROM {table} WHERE {this_row}"), vec![row.as_str().into()]).await?;
        let value = fitted(&stored.unwrap_or_default())?;
        db.run(&format!("UPDATE {table} SET {name} = $2 WHERE {this_row}"), vec![row.into(), value.into()]).await?;
    }
    Ok(unfit)
}
