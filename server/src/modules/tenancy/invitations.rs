//! Erases the invitations to a user who is purged.

use std::collections::HashSet;

use sea_orm::sea_query::{LockType, Order};

use super::entities::Invitation;
use crate::{
    engine::{AuditEntry, Entity as _, Work, about, delete_all, erase_record, former_records, lock_all, scan_entries},
    schema::{Record, Result, Value},
    sql::Cond,
};

/// An invitation holds an email, and no reference to its user.
pub async fn erase_invitations_to(work: &Work, user: &Record) -> Result<()> {
    let invitations = work.view().registry.entity(Invitation::__NAME);
    let Some((invitations, email)) = invitations.and_then(|entity| Some((entity, entity.field("email")?))) else {
        return Ok(());
    };
    let mut emails = HashSet::new();
    let collect = |entry: AuditEntry| {
        let sides = [entry.before, entry.after].into_iter().flatten();
        emails.extend(sides.filter_map(|side| Some(side.get(email.name)?.as_str()?.to_owned())));
        Ok(())
    };
    scan_entries(work, about(user.entity, &user.key()), Order::Asc, collect).await?;
    let work = &work.derived();
    let open =
        lock_all(work, invitations, Cond::one_of(email, emails.iter().cloned().map(Value::Text)), LockType::Update)
            .await?;
    delete_all(work, open, true).await?;
    for former in former_records(work, invitations, email, &emails).await? {
        erase_record(work, &former, Some(former.clone())).await?;
    }
    Ok(())
}
