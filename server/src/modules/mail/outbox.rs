//! The mail as an admin, or a test, reads it.
//!
//! None of this is an operation: a mail may have a link that sets a password, and no token may lead to one.

use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::{MAIL, Mailer, text_of};
use crate::{
    engine::Engine,
    modules::deliveries::{DeliveryRow as Row, DeliveryState, history, send_again},
    schema::{Caller, Error, Result},
    sql::lookup,
};

/// A mail that an application has sent in a test.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mail {
    /// The recipient's address.
    pub to: String,
    /// Its subject, on one line.
    pub subject: String,
    /// Its body.
    pub text: String,
}

/// Oldest first.
pub async fn all_mail(engine: &Engine) -> Result<Vec<Mail>> {
    let kept = lookup((Row::about, Row::subject, Row::content), [Row::destination.eq(MAIL)]).ascending(Row::id);
    let all = engine.store.reader().all(kept).await?.into_iter();
    all.map(|(to, subject, content)| Ok(Mail { to, subject, text: text_of(engine, &content.unwrap_or_default())? }))
        .collect()
}

fn authorize(person: &Caller) -> Result<()> {
    (person.is_admin() && !person.is_agent)
        .then_some(())
        .ok_or_else(|| Error::forbidden("Only an admin reads the outbox."))
}

/// Only a mail that is kept there has its text.
pub async fn mail_page(engine: &Engine, person: &Caller, cursor: Option<Uuid>) -> Result<Json> {
    authorize(person)?;
    let db = engine.store.reader();
    let page = history(&db, vec![Row::destination.eq(MAIL)], None, cursor).await?;
    let mut shown = json!(page);
    for (at, mail) in page.deliveries.iter().enumerate().filter(|(_, mail)| mail.status == DeliveryState::Kept) {
        let content = db.first(lookup(Row::content, [Row::id.eq(mail.id)])).await?.flatten();
        shown["deliveries"][at]["text"] = content.map(|content| text_of(engine, &content)).transpose()?.into();
    }
    shown["has_server"] = engine.module::<Mailer>()?.0.is_some().into();
    Ok(shown)
}

pub async fn send_mail_again(engine: &Engine, person: &Caller, id: Uuid) -> Result<()> {
    use sea_orm::sea_query::ExprTrait;

    authorize(person)?;
    let db = engine.store.writer().await?;
    send_again(engine, &db, MAIL, Row::id.eq(id).and(Row::content.is_set())).await?;
    db.commit().await
}
