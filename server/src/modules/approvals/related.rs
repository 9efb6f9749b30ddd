//! Judges conditions on the records of a change that is not in the database as they need it: it is only planned, or has
//! already removed what they refer to.

use std::collections::{HashMap, HashSet};

use futures_util::future::BoxFuture;

use crate::{
    engine::{JournalEntry, Work, holds},
    schema::{Record, Result},
    sql::Cond,
};

/// The change's records as it found them, or as it made them, by the value of each key and reference.
#[derive(Default)]
pub struct Related<'a>(HashMap<(&'static str, usize, String), Vec<&'a Record>>);

/// The record as the write found it, or as it made it.
pub fn subject(entry: &JournalEntry) -> Option<&Record> {
    entry.before.as_ref().or(entry.after.as_ref())
}

impl<'a> Related<'a> {
    pub fn of(entries: impl IntoIterator<Item = &'a JournalEntry>) -> Self {
        let (mut related, mut known) = (Self::default(), HashSet::new());
        for record in entries.into_iter().filter_map(subject).filter(|record| known.insert(record.identity())) {
            let entity = record.entity;
            for field in entity.fields.iter().filter(|field| field.reference.is_some() || entity.key == [field.index]) {
                let place = (entity.name, field.index, field.kind.to_text(record.get(field)));
                related.0.entry(place).or_default().push(record);
            }
        }
        related
    }

    pub fn holds<'b>(&'b self, work: &'b Work, cond: &'b Cond, record: &'b Record) -> BoxFuture<'b, Result<bool>> {
        Box::pin(async move {
            match cond {
                Cond::All(parts) | Cond::Any(parts) => {
                    let deciding = matches!(cond, Cond::Any(_));
                    for part in parts {
                        if self.holds(work, part, record).await? == deciding {
                            return Ok(deciding);
                        }
                    }
                    Ok(!deciding)
                }
                Cond::Not(inner) => self.holds(work, inner, record).await.map(|holds| !holds),
                Cond::Related(hop, inner) => {
                    let inner = Cond::beyond(*hop, record).and(inner.with_outer(record, 1));
                    let own =
                        self.0.get(&(hop.target.name, hop.there.index, hop.here.kind.to_text(record.get(hop.here))));
                    for related in own.into_iter().flatten() {
                        if self.holds(work, &inner, related).await? {
                            return Ok(true);
                        }
                    }
                    Ok((own.is_none() || hop.many || !hop.is_by_id()) && holds(work, cond, record).await?)
                }
                Cond::Chain(hop, inner) => {
                    let (mut open, mut met) = (vec![record], HashSet::new());
                    while let Some(link) = open.pop() {
                        if met.insert(link.id()) {
                            if self.holds(work, inner, link).await? || holds(work, cond, link).await? {
                                return Ok(true);
                            }
                            let next = self.0.get(&(
                                hop.target.name,
                                hop.there.index,
                                hop.here.kind.to_text(link.get(hop.here)),
                            ));
                            open.extend(
                                next.into_iter()
                                    .flatten()
                                    .filter(|next| !link.get(hop.here).is_null() && !next.is_deleted()),
                            );
                        }
                    }
                    Ok(false)
                }
                _ => holds(work, cond, record).await,
            }
        })
    }
}
