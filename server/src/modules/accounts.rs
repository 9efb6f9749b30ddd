//! What people do for themselves by mail: get a new password, and make an account.
//!
//! Whether an account exists changes only what the mail says.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use uuid::Uuid;

use crate::{
    engine::{Engine, Requester, Surface, UnitOptions, Work},
    modules::{
        identity::{
            Access, Hashed, Identity, Keep, NewUser, SignUp, TemporaryToken, User, caller_with_id, count_tries, factor,
            has_password, is_service,
        },
        mail::{is_address, queue_mail},
        tenancy::Invitation,
    },
    schema::{Code, Error, Result, case, secrets},
};

const RESET_LASTS: TimeDelta = TimeDelta::hours(1);
/// Requests in an hour: from one address, and for one email.
const REQUESTS: [i64; 2] = [20, 3];
/// Each answer takes this long, so that its time tells nothing.
const ANSWER_TIME: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug)]
pub enum Wish {
    /// With whether a user who has none gets one. Where there is a provider, that would go round it.
    Password {
        may_be_first: bool,
    },
    Account,
}

/// Takes an anonymous request from `address`, and mails the answer.
#[onefold_macros::boxed]
pub async fn answer_by_mail(engine: &Engine, wish: Wish, given: &str, address: &str) -> Result<()> {
    let (email, answer_at) = (&case::lower(given.trim()), tokio::time::Instant::now() + ANSWER_TIME);
    if !is_address(email) || is_service(email) {
        return Err(Error::invalid("That is not an email address."));
    } else if matches!(wish, Wish::Account) {
        check_open_to(engine, email)?;
    }
    let counters =
        &[(format!("\0mail from {address}"), REQUESTS[0]), (format!("\0mail for {wish:?} to {email}"), REQUESTS[1])];
    let answer = |work: Work| async move {
        let is_allowed = count_tries(work.db(), TimeDelta::hours(1), counters).await?;
        if is_allowed && let Some((subject, text)) = compose(&work, wish, email).await? {
            queue_mail(
                &work,
                email,
                &subject,
                &format!("{text}\n\nIf you did not ask for this, ignore it. Nothing has changed.\n"),
            )
            .await?;
        }
        Ok(is_allowed)
    };
    let is_allowed = engine.write(UnitOptions::new(&Requester::new(None, Surface::Rest), "mail_link"), answer).await?;
    tokio::time::sleep_until(answer_at).await;
    is_allowed
        .then_some(())
        .ok_or_else(|| Error::new(Code::RateLimited, "Too many requests. Look in your mail, or wait up to an hour."))
}

fn check_open_to(engine: &Engine, email: &str) -> Result<()> {
    match &engine.module::<Identity>()?.policy.sign_up {
        policy if policy.is_open_to(email) => Ok(()),
        SignUp::Open(domains) => {
            Err(Error::forbidden(format!("Only addresses at {} can sign up.", domains.join(", "))))
        }
        _ => Err(Error::not_found("This server has no sign-up. Ask an admin for an account.")),
    }
}

/// A subject and a text.
async fn compose(work: &Work, wish: Wish, email: &str) -> Result<Option<(String, String)>> {
    let (engine, db, secret) = (work.engine(), work.db(), secrets::random());
    let (name, user) = (engine.registry.name, work.system().typed().find(User::EMAIL.eq(email)).first().await?);
    Ok(match (wish, user) {
        (Wish::Password { may_be_first }, Some(user)) if user.disabled != Some(true) => {
            // Otherwise the mailbox alone would be enough to set a second factor up.
            let Some(caller) = caller_with_id(engine, user.id).await? else { return Ok(None) };
            if factor::is_missing(engine, &caller).await? || (!may_be_first && !has_password(db, user.id).await?) {
                return Ok(None);
            }
            TemporaryToken::PasswordLink.store_until(db, &secret, Some(user.id), "", Utc::now() + RESET_LASTS).await?;
            let link = engine.url_of(&format!("/oauth/password?token={secret}"));
            Some((
                format!("A new password for {name}"),
                format!("Choose a new password here, within an hour:\n\n{link}"),
            ))
        }
        (Wish::Password { .. }, _) => None,
        (Wish::Account, Some(_)) => {
            let text = format!(
                "You have an account already. Sign in, or ask for a new password:\n\n{}",
                engine.url_of("/account")
            );
            Some((format!("Your account for {name}"), text))
        }
        (Wish::Account, None) => {
            TemporaryToken::SignUpLink.store(db, &secret, None, email).await?;
            let link = engine.url_of(&format!("/oauth/join?token={secret}"));
            Some((
                format!("Your account for {name}"),
                format!("Choose a password here, within a day, to make your account:\n\n{link}"),
            ))
        }
    })
}

/// Tells a person that their way to sign in has changed.
pub async fn give_warning(engine: &Engine, email: &str, what: &str) -> Result<()> {
    let (subject, text) = (
        &format!("Your account for {}", engine.registry.name),
        &format!("{what} If that was not you, tell an admin at once.\n"),
    );
    let send = |work: Work| async move {
        if is_address(email) { queue_mail(&work, email, subject, text).await.map(drop) } else { Ok(()) }
    };
    engine.write(UnitOptions::new(&Requester::new(None, Surface::Rest), "mail_warning"), send).await
}

pub fn dead_link() -> Error {
    Error::not_found("This link has been used, or has expired. Ask for a new one.")
}

/// The email that a link vouches for, and whether it is an invitation's. It holds only while what gave it does.
pub async fn invitee(work: &Work, secret: &str) -> Result<(String, bool)> {
    let (_, data) = TemporaryToken::SignUpLink.look_up(work.db(), secret).await?.ok_or_else(dead_link)?;
    let Ok(id) = data.parse::<Uuid>() else { return check_open_to(work.engine(), &data).map(|()| (data, false)) };
    let open = Invitation::ID.eq(id).and(Invitation::EXPIRES_AT.gt(work.now()));
    let is_allowed = work.engine().module::<Identity>()?.policy.sign_up != SignUp::Nobody;
    Ok((work.system().typed().find(open).first().await?.filter(|_| is_allowed).ok_or_else(dead_link)?.email, true))
}

/// Uses the link up. The password is chosen only now, so that nobody can set one for an address that is not theirs.
#[onefold_macros::boxed]
pub async fn make_account(engine: &Engine, secret: &str, name: Option<&str>, password: &Hashed) -> Result<Access> {
    let make = |work: Work| async move {
        let (email, _) = invitee(&work, secret).await?;
        TemporaryToken::SignUpLink.take(work.db(), secret).await?.ok_or_else(dead_link)?;
        let cx = work.system().typed();
        if cx.find(User::EMAIL.eq(&email)).first().await?.is_some() {
            return Err(Error::conflict("You have an account already. Sign in with it."));
        }
        let user = cx.create(NewUser { name: name.map(Into::into), ..NewUser::new(email) }).await?;
        password.store(work.db(), user.id, Keep::Nothing).await
    };
    engine.write(UnitOptions::new(&Requester::new(None, Surface::Rest), "sign_up"), make).await
}
