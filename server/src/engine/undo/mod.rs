//! Reverses whole changes from their audit entries, newest first, as a new change.
//!
//! Every write that a cascade or a hook made has an entry of its own, so an undo follows no cascade and runs no hook.

mod history;
mod outcome;
mod reverse;

use std::collections::{BTreeMap, HashMap, HashSet};

use history::History;
pub(super) use history::about;
use outcome::Touched;
use sea_orm::sea_query::{ExprTrait, LockType, Order};
use uuid::Uuid;

use super::{
    Cx,
    audit::{Past, Side, Stored, entry_column},
    preview::enumerate,
};
use crate::{
    Error, Result, limits,
    query::{Cond, Select},
    registry::{Field, Record},
};

fn cannot(why: &str) -> Error {
    Error::conflict(format!("This cannot be undone: {why}."))
}

impl Cx {
    /// Gives the number of writes reversed, of those that the caller can see.
    pub(crate) async fn undo(&self, change_ids: &[Uuid]) -> Result<usize> {
        self.db().lock_purges(false).await?;
        let entries = self.entries_to_undo(change_ids).await?;
        // `None` for a record that has changed since.
        let mut histories: HashMap<_, Option<History>> = HashMap::new();
        let unseen = self.unseen_values(&entries).await?;
        let (mut stale, mut touched) = (Vec::new(), BTreeMap::new());
        for entry in &entries {
            let (entity, identity) = (entry.entity, (entry.entity.name, entry.entity.format_id(&entry.key)));
            let current =
                self.fetch(&Select::whole(entity, Cond::key(entity, &entry.key)).locked(LockType::Update)).await?.pop();
            let Some(history) = histories.entry(identity.clone()).or_insert_with(|| Some(History::default())) else {
                continue;
            };
            self.shed().await?;
            // The right comes first, so that only those who have it learn whether something has changed.
            let step = async {
                let entry = &self.entry_numbered(entry.seq).await?;
                let cx = self.undoer(entry, current.as_ref()).await?;
                let seen = match &current {
                    Some(current) => Some(self.masked(&cx.view(), current).await?),
                    None => None,
                };
                if !history.is_as_left_by(self, entry, current.as_ref().zip(seen.as_ref())).await? {
                    return Ok(None);
                }
                Ok::<_, Error>(Some((cx.reverse(entry, current.clone()).await?, cx.view().under_rules())))
            };
            match step.await {
                Ok(Some((last, by_right))) => {
                    let known = touched.entry(identity).or_insert_with(|| Touched {
                        first: current.map(Record::abridged),
                        last: last.abridged(),
                        by_right,
                    });
                    known.by_right |= by_right;
                }
                Ok(None) => {
                    histories.insert(identity, None);
                    stale.push((entry, current.map(Record::abridged)));
                }
                // What went wrong may only follow from a record that was skipped.
                Err(_) if !stale.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        if !stale.is_empty() {
            return Err(self.changed_since(stale).await?);
        }
        self.check_outcome(&touched).await?;
        for (entry, hidden) in unseen {
            self.check_stays_hidden(entry, &hidden).await?;
        }
        Ok(self.visible_entries().await?.len())
    }

    /// The updates that replaced values which the caller could not read, in a record that they can.
    async fn unseen_values<'a>(&self, entries: &'a [Stored]) -> Result<Vec<(&'a Stored, Vec<&'static Field>)>> {
        let (mut past, mut unseen) = (Past::new(self), Vec::new());
        for entry in entries.iter().filter(|entry| entry.action == "update" && !self.view().is_admin()) {
            let hidden = past
                .hidden(
                    &self.entry_numbered(entry.seq).await?,
                    Side::Before,
                    &entry.entity.data_fields().collect::<Vec<_>>(),
                )
                .await?;
            unseen.extend((!hidden.is_empty()).then_some((entry, hidden)));
        }
        Ok(unseen)
    }

    /// An undo must not bring into the caller's sight a value that the audit keeps from them.
    async fn check_stays_hidden(&self, entry: &Stored, hidden: &[&'static Field]) -> Result<()> {
        let wanted = |field: &Field| hidden.iter().any(|each| each.index == field.index);
        let seen = self
            .fetch(&Select::visible(&self.callers_view(), entry.entity, wanted, Cond::key(entry.entity, &entry.key)))
            .await?;
        match seen.iter().any(|seen| seen.cells.iter().any(Option::is_some)) {
            true => Err(Error::forbidden("You may not undo this: it would bring back values that you could not read.")),
            false => Ok(()),
        }
    }

    async fn entries_to_undo(&self, change_ids: &[Uuid]) -> Result<Vec<Stored>> {
        let these = || entry_column("change_id").is_in(change_ids.iter().copied());
        let entries = self.bare_entries(these(), Order::Desc, limits::SELECTED_RECORDS + 1).await?;
        let visible =
            self.bare_entries(these().and(self.visible_in_audit(None)), Order::Desc, limits::SELECTED_RECORDS).await?;
        let own = entries
            .iter()
            .filter(|entry| entry.actor_id.is_some() && entry.actor_id == self.caller().map(|caller| caller.id));
        let known: HashSet<_> = own.chain(&visible).map(|entry| entry.change_id).collect();
        if entries.len() > limits::SELECTED_RECORDS && !known.is_empty() {
            let message =
                format!("These changes made more than {} writes, too many for one undo.", limits::SELECTED_RECORDS);
            return Err(Error::field("change_ids", message));
        }
        if let Some(id) = change_ids.iter().find(|id| !known.contains(id)) {
            return Err(Error::not_found(format!(
                "No change has the id {id}. A call that changed nothing leaves none."
            )));
        }
        let mut count = sea_orm::sea_query::Query::select();
        count.expr(entry_column("seq").count()).from("onefold_audit").and_where(these());
        let stored: Option<i64> =
            self.db().query(self.db().build(&count)).await?.first().map(|row| row.try_get_by_index(0)).transpose()?;
        match entries.iter().find(|entry| entry.erased || entry.irreversible) {
            _ if stored != Some(entries.len() as i64) => {
                Err(cannot("it touched an entity that has since been removed"))
            }
            Some(entry) if entry.erased => Err(cannot("a record that it touched has been purged")),
            Some(_) => Err(cannot("it had outside effects")),
            None => Ok(entries),
        }
    }

    async fn changed_since(&self, stale: Vec<(&Stored, Option<Record>)>) -> Result<Error> {
        let view = self.callers_view();
        let mut names = Vec::new();
        for (entry, current) in stale {
            let visible = match &current {
                Some(record) => self.sight(&view, record).await?.is_some(),
                None => view.readable(entry.entity).is(true),
            };
            names.extend(visible.then(|| format!("{} {}", entry.entity.name, entry.entity.format_id(&entry.key))));
        }
        let which = if names.is_empty() { "a record that it touched".to_owned() } else { enumerate(names) };
        Ok(cannot(&format!("{which} changed since. Undo the later changes too, or edit by hand")))
    }
}
