//! Finds what a database does along with a write that the audit does not see, and so an undo cannot bring back.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::catalog::{Catalog, CatalogTable, ForeignKey};
use crate::{
    schema::{Action, Loss},
    sql::{Dialect, quoted},
};

/// A write with its table, or else a call with its function.
static EFFECT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"["\[`]?(?:\w+"?\."?)?(\w*)"#;
    Regex::new(&format!(
        r#"(?i)\b(delete\s+from|truncate(?:\s+table)?|insert\s+into|update)\s+(?:only\s+)?{name}|(\w+)"?\s*\("#
    ))
    .expect("it is valid")
});

/// The parent comes first, since SQLite compares by the collation of the left side.
fn tie(key: &ForeignKey, parent: &str, child: &str) -> String {
    let same = |(own, far): (&String, &String)| format!("{parent}.{} = {child}.{}", quoted(far), quoted(own));
    key.columns.iter().zip(&key.to).map(same).collect::<Vec<_>>().join(" AND ")
}

fn shows(table: &CatalogTable, columns: &[String]) -> bool {
    table.may_enter
        && !table.hides_rows
        && columns.iter().all(|name| table.column(name).is_some_and(|column| column.may_read))
}

impl Catalog {
    pub(super) fn losses(&self, table: &CatalogTable) -> Vec<Loss> {
        let (mut losses, own) = (self.referrers(table), quoted(&table.name));
        for key in table.references.iter().filter(|key| !key.is_checked && shows(table, &key.columns)) {
            let Some(parent) = self.table(&key.schema, &key.table).filter(|parent| shows(parent, &key.to)) else {
                continue;
            };
            let present: String =
                key.columns.iter().map(|name| format!("{own}.{} IS NOT NULL AND ", quoted(name))).collect();
            let condition = format!(
                "{present}NOT EXISTS (SELECT 1 FROM {} AS onefold_other WHERE {})",
                parent.sql(),
                tie(key, "onefold_other", &own)
            );
            let what = format!("it refers to a row that {} does not have", self.title(parent));
            losses.push(Loss::of(Action::Delete, condition.clone(), &what));
            losses.push(Loss { columns: key.columns.clone(), ..Loss::of(Action::Update, condition, &what) });
        }
        losses.extend(table.inherited_oid.as_ref().map(|oid| {
            Loss::of(
                Action::Delete,
                format!("{own}.tableoid <> '{oid}'"),
                "the row is in a table that inherits from this one",
            )
        }));
        for trigger in table.triggers.iter().filter(|trigger| self.deletes(&trigger.body)) {
            let events = [(Action::Create, "INSERT"), (Action::Update, "UPDATE"), (Action::Delete, "DELETE")];
            let what = format!("the trigger or rule {} deletes rows", trigger.name);
            let fired = events.into_iter().filter(|(_, event)| trigger.events.contains(event));
            losses.extend(fired.map(|(action, _)| Loss::of(action, "true".into(), &what)));
        }
        losses
    }

    /// The runtime makes the cascades that it knows of itself, and first. So any row that still refers is one that it does not.
    fn referrers(&self, table: &CatalogTable) -> Vec<Loss> {
        let (mut losses, own) = (Vec::new(), quoted(&table.name));
        let leads_here = |key: &&ForeignKey| key.schema == table.schema && key.table == table.name;
        for (child, key) in
            self.tables.iter().flat_map(|child| child.references.iter().filter(leads_here).map(move |key| (child, key)))
        {
            let mut refers = tie(key, &own, "onefold_other");
            if std::ptr::eq(child, table) {
                let itself = ForeignKey { columns: key.to.clone(), ..key.clone() };
                refers += &format!(" AND ({}) IS NOT TRUE", tie(&itself, &own, "onefold_other"));
            }
            let (is_seen, what) = (
                shows(child, &key.columns),
                format!("the database also changes or deletes rows of {}", self.title(child)),
            );
            let exists = format!("EXISTS (SELECT 1 FROM {} AS onefold_other WHERE {refers})", child.sql());
            for (action, effect) in [(Action::Delete, &key.on_delete), (Action::Update, &key.on_update)] {
                losses.extend((!["RESTRICT", "NO ACTION"].contains(&effect.as_str())).then(|| Loss {
                    columns: key.to.clone(),
                    is_referrer: is_seen,
                    ..Loss::of(action, if is_seen { exists.clone() } else { "true".into() }, &what)
                }));
            }
        }
        losses
    }

    /// Whether some SQL deletes rows: itself, in a function that it calls, or by a trigger that it fires.
    fn deletes(&self, body: &str) -> bool {
        let (mut open, mut met) = (vec![body], HashSet::new());
        while let Some(body) = open.pop() {
            for found in met.insert(body).then(|| EFFECT.captures_iter(body)).into_iter().flatten() {
                if let Some(called) = found.get(3) {
                    let named = self.functions.iter().filter(|(name, _)| name.eq_ignore_ascii_case(called.as_str()));
                    open.extend(named.map(|(_, body)| body.as_str()));
                    continue;
                }
                let mut written = self.tables.iter().filter(|table| table.name.eq_ignore_ascii_case(&found[2]));
                let verb = found[1].split_whitespace().next().unwrap_or_default().to_uppercase();
                if verb == "INSERT" || verb == "UPDATE" {
                    let fired =
                        written.flat_map(|table| &table.triggers).filter(|trigger| trigger.events.contains(&verb));
                    open.extend(fired.map(|trigger| trigger.body.as_str()));
                // SQLite's triggers keep its full-text tables in step, in both directions.
                } else if self.dialect != Dialect::Sqlite || !written.any(|table| table.is_view) {
                    return true;
                }
            }
        }
        false
    }
}
