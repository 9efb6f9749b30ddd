//! Whether a record is still as an audit entry left it.

use sea_orm::sea_query::{Expr, ExprTrait, Order};
use serde_json::{Map, Value as Json};

use crate::{
    Cx, Result,
    engine::{
        audit::{Stored, entry_column},
        journal::key_text,
    },
    registry::{Entity, Record},
    value::Value,
};

/// What is known of one record's life after the entry at hand.
pub struct History {
    /// Oldest first; each is taken off the end as the undo passes it.
    later: Vec<Stored>,
    /// The values that its fields had at that point, where a later entry tells.
    values: Map<String, Json>,
    /// Whether something that the undoer cannot see was written. Its values are never compared, since the outcome
    /// would tell them.
    written_unseen: bool,
}

pub fn about(entity: &Entity, key: &[Value]) -> Expr {
    entry_column("entity").eq(entity.lineage).and(entry_column("record_key").eq(key_text(entity, key)))
}

impl Cx {
    pub(super) async fn history_after(&self, entry: &Stored, seq: i64) -> Result<History> {
        let later = about(entry.entity, &entry.key).and(entry_column("seq").gt(seq));
        Ok(History {
            later: self.stored_entries(later, Order::Asc, i32::MAX as usize).await?,
            values: Map::new(),
            written_unseen: false,
        })
    }
}

impl History {
    /// Takes the whole record, and the record as the undoer sees it. Changes that have themselves been undone do
    /// not count.
    pub fn is_as_left_by(&mut self, entry: &Stored, current: Option<(&Record, &Record)>) -> bool {
        let entity = entry.entity;
        while let Some(later) = self.later.pop_if(|later| later.seq > entry.seq) {
            let mut unseen = entity
                .data_fields()
                .filter(|field| field.is_secret() || current.is_some_and(|(_, seen)| seen.cell(field).is_none()));
            self.written_unseen |= later.action == "update" && unseen.any(|field| later.touched(field));
            self.values.extend(later.before.unwrap_or_default());
        }
        self.values.extend(entry.after.clone().unwrap_or_default());
        let Some((current, _)) = current else { return entry.action == "delete" };
        let left_in_bin = entry.action == "delete" || (entry.action == "update" && entry.binned_at.is_some());
        let mut fields = entity.data_fields().filter_map(|field| Some((field, self.values.get(field.lineage)?)));
        *current.get(entity.created_at()) == Value::Timestamp(entry.born_at)
            && current.is_deleted() == left_in_bin
            && !self.written_unseen
            && fields.all(|(field, value)| field.kind.parse(value).as_ref() == Ok(current.get(field)))
    }
}
