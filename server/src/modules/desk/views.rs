//! The views of an entity's table that a person keeps: each a name, and the query of an address in the console.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    engine::Work,
    schema::{Error, Result},
    sql::{Table, lookup, table},
};

const MOST_VIEWS: usize = 50;
const LONGEST_NAME: usize = 80;
const LONGEST_QUERY: usize = 8_000;

table!(ViewRow = Table::new("onefold_views"), { user_id: Uuid, entity: String, name: String, query: String });

#[derive(Serialize, Deserialize)]
pub struct SavedView {
    name: String,
    /// Without one, the view is removed.
    query: Option<String>,
}

fn own(work: &Work, entity: &str) -> Result<(Uuid, &'static str)> {
    Ok((work.user()?.id, work.view().readable_entity(entity)?.audit_name))
}

pub async fn list(work: &Work, entity: &str) -> Result<Vec<SavedView>> {
    let (user, entity) = own(work, entity)?;
    let views = lookup((ViewRow::name, ViewRow::query), [ViewRow::user_id.eq(user), ViewRow::entity.eq(entity)]);
    let views = work.db().all(views.ascending(ViewRow::name)).await?;
    Ok(views.into_iter().map(|(name, query)| SavedView { name, query: Some(query) }).collect())
}

/// It takes the place of a view with the same name.
pub async fn save(work: &Work, entity: &str, SavedView { name, query }: SavedView) -> Result<()> {
    let ((user, entity), name) = (own(work, entity)?, name.trim());
    if !(1..=LONGEST_NAME).contains(&name.chars().count()) || name.contains('\0') {
        return Err(Error::field("name", format!("Must have 1 to {LONGEST_NAME} characters.")));
    }
    let these = || vec![ViewRow::user_id.eq(user), ViewRow::entity.eq(entity)];
    let db = work.engine().store.writer().await?;
    db.lock_id(user).await?;
    db.apply(ViewRow::TABLE.delete(these().into_iter().chain([ViewRow::name.eq(name)]))).await?;
    if let Some(query) = query {
        if query.len() > LONGEST_QUERY || !query.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::invalid(format!(
                "A view is the query of an address, of at most {LONGEST_QUERY} bytes."
            )));
        }
        if db.first(ViewRow::TABLE.count(these())).await? >= Some(MOST_VIEWS as i64) {
            return Err(Error::invalid(format!("You can keep {MOST_VIEWS} views of an entity. Remove one first.")));
        }
        let row = [
            ViewRow::user_id.set(user),
            ViewRow::entity.set(entity),
            ViewRow::name.set(name),
            ViewRow::query.set(query),
        ];
        db.apply(ViewRow::TABLE.insert(row)).await?;
    }
    db.commit().await
}
