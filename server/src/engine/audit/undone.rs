//! Which changes have been undone.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use crate::{
    engine::Work,
    schema::{Result, Timestamp},
    sql::{Table, lookup, table},
};

table!(UndoneRow = Table::new("onefold_undone"), { change_id: Uuid, undone_by: Uuid, at: Timestamp });

/// Notes that this call reverses these changes.
pub async fn note_undone(work: &Work, changes: &[Uuid]) -> Result<()> {
    let by = || [UndoneRow::undone_by.set(work.change_id()), UndoneRow::at.set(work.now())];
    for change in changes {
        let first = UndoneRow::TABLE.insert(by().into_iter().chain([UndoneRow::change_id.set(*change)]));
        work.db().apply(first.or_update(UndoneRow::change_id, by(), [])).await?;
    }
    Ok(())
}

/// Those of these changes whose undo stands, each with that undo.
pub async fn undone_among(work: &Work, changes: HashSet<Uuid>) -> Result<HashMap<Uuid, Uuid>> {
    let (mut undoes, mut asked) = (HashMap::new(), changes.clone());
    while !asked.is_empty() {
        let found = lookup((UndoneRow::change_id, UndoneRow::undone_by), [UndoneRow::change_id.is_in(asked)]);
        let found = work.db().all(found).await?;
        undoes.extend(found.iter().copied());
        asked = found.into_iter().map(|(_, undo)| undo).filter(|undo| !undoes.contains_key(undo)).collect();
    }
    // Each undo of an undo turns the outcome round.
    let stands = |change: &Uuid| std::iter::successors(undoes.get(change), |undo| undoes.get(*undo)).count() % 2 == 1;
    Ok(changes.into_iter().filter(stands).map(|change| (change, undoes[&change])).collect())
}
