//! Mail: stored with the change that sends it, and then handed to an SMTP server or left in the outbox.

mod outbox;
mod smtp;

use std::time::Duration;

use onefold_macros::boxed;
pub use outbox::{Mail, all_mail, mail_page, send_mail_again};
pub use smtp::Smtp;
use uuid::Uuid;

use crate::{
    engine::{Cx, Engine, Entity as _, Module, Observer, Work, encrypt_secret, store_likely_sources},
    modules::{
        deliveries::{Courier, Delivery, DeliveryRow as Row, Outcome, is_due, send_due},
        identity::{User, is_service},
    },
    schema::{Entity, Error, Record, Result, case, excerpt},
};

/// Among the destinations of deliveries.
const MAIL: Uuid = Uuid::max();
const AT_ONCE: usize = 2;
const SUBJECT_CHARS: usize = 250;
const TEXT_BYTES: usize = 1 << 20;

/// Without a server, mail stays in the outbox.
#[derive(Default)]
pub struct Mailer(pub Option<Smtp>);

pub fn is_address(text: &str) -> bool {
    text.len() <= 254 && text.parse::<lettre::Address>().is_ok()
}

/// Stores a mail in the transaction, and gives its id. A program's account gets none.
pub async fn queue_mail(work: &Work, to: &str, subject: &str, text: &str) -> Result<Option<Uuid>> {
    if !work.unit.writes {
        return Err(Error::internal("an operation that is declared `read_only` tried to send mail"));
    } else if !is_address(to) {
        return Err(Error::invalid(format!("Mail cannot be sent to {:?}: it is not one address.", excerpt(to))));
    } else if text.len() > TEXT_BYTES {
        return Err(Error::invalid(format!("A mail's text must have at most {TEXT_BYTES} bytes.")));
    } else if is_service(to) {
        return Ok(None);
    }
    let subject: String = subject.chars().map(|c| if c.is_control() { ' ' } else { c }).take(SUBJECT_CHARS).collect();
    // As JSON, so that no text passes for an encrypted one.
    let (id, content) = (Uuid::now_v7(), serde_json::to_string(&text.replace('\0', ""))?);
    let content = if work.engine().keyring.is_required { encrypt_secret(work, &content)? } else { content };
    let values = [
        Row::id.set(id),
        Row::destination.set(MAIL),
        Row::lane.set(id.to_string()),
        Row::place.set(0),
        Row::subject.set(subject),
        Row::about.set(to),
        Row::content.set(content),
        Row::due_at.set(work.now()),
        Row::created_at.set(work.now()),
    ];
    work.db().apply(Row::TABLE.insert(values)).await.map(|_| Some(id))
}

fn text_of(engine: &Engine, content: &str) -> Result<String> {
    Ok(serde_json::from_str(&engine.keyring.decrypt(content)?)?)
}

impl Cx {
    /// Sends plain text to one address, if and only if this change commits. The call does not wait for the mail server.
    ///
    /// Any text is safe in the subject and in the body.
    pub async fn send_mail(&self, to: &str, subject: &str, text: &str) -> Result<()> {
        match queue_mail(&self.work, to, subject, text).await? {
            Some(id) => store_likely_sources(&self.work, id).await,
            None => Ok(()),
        }
    }
}

impl Courier for Mailer {
    #[boxed]
    async fn send(&self, engine: &Engine, delivery: &Delivery) -> Result<Outcome> {
        match self.0.as_ref().zip(delivery.content.as_ref()) {
            Some((smtp, content)) => smtp.send(delivery, text_of(engine, content)?).await,
            None => Ok(Outcome::Kept),
        }
    }
}

impl Module for Mailer {
    #[boxed]
    async fn work(&self, engine: &Engine) {
        engine.repeat(Duration::from_millis(500), "sending mail", || send_due(engine, MAIL, AT_ONCE, self)).await;
    }

    #[boxed]
    async fn is_busy(&self, engine: &Engine) -> Result<bool> {
        send_due(engine, MAIL, AT_ONCE, self).await?;
        Ok(engine.store.reader().first(Row::TABLE.count([Row::destination.eq(MAIL), is_due(engine)])).await? > Some(0))
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }
}

impl Observer for Mailer {
    fn observes(&self, _: &Entity) -> bool {
        false
    }

    #[boxed]
    async fn on_purge(&self, work: &Work, record: &Record, _: &[Uuid]) -> Result<()> {
        let email =
            record.entity.field("email").filter(|_| record.entity.builtin && record.entity.name == User::__NAME);
        if let Some(email) = email.and_then(|field| record.get(field).as_text()) {
            work.db().apply(Row::TABLE.delete([Row::destination.eq(MAIL), Row::about.eq(case::lower(email))])).await?;
        }
        Ok(())
    }
}
