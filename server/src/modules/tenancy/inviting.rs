//! The mail that goes with an invitation.

use chrono::TimeDelta;

use super::entities::{Invitation, Tenant};
use crate::{
    engine::{Work, store_likely_sources},
    modules::{
        identity::{Identity, SignUp, TemporaryToken, count_tries},
        mail::{is_address, queue_mail},
    },
    schema::{Result, secrets},
};

/// Mails in an hour: from one user, to one address, and in all.
const MAILS: [i64; 3] = [100, 5, 1_000];

/// Someone who has no account gets a link that makes one. The inviter cannot tell which it was.
pub async fn mail_invitation(work: &Work, invitation: &Invitation, has_account: bool) -> Result<()> {
    let (Invitation { id, email, role, expires_at, .. }, engine, inviter) = (invitation, work.engine(), work.user()?);
    let counters = [
        (format!("\0invitations from {}", inviter.id), MAILS[0]),
        (format!("\0invitations to {email}"), MAILS[1]),
        ("\0invitations".into(), MAILS[2]),
    ];
    if !is_address(email) || !count_tries(work.db(), TimeDelta::hours(1), &counters).await? {
        work.add_note("The invitation stands, but no mail was sent: there have been too many in this hour, or the address takes none.".into());
        return Ok(());
    }
    let may_join = match &engine.module::<Identity>()?.policy.sign_up {
        SignUp::Nobody => false,
        SignUp::Invited => true,
        open => inviter.is_admin() || open.is_open_to(email),
    };
    let way = if has_account || !may_join {
        format!("Sign in with this address to accept it:\n\n{}", engine.url_of("/console/members"))
    } else {
        let secret = secrets::random();
        TemporaryToken::SignUpLink.store_until(work.db(), &secret, None, &id.to_string(), *expires_at).await?;
        format!(
            "Make your account here, and then accept it:\n\n{}",
            engine.url_of(&format!("/oauth/join?token={secret}"))
        )
    };
    let (tenant, name) = (work.system().typed().get::<Tenant>(invitation.tenant_id).await?.name, engine.registry.name);
    // The quotes keep a name that has lines of its own from passing for ours.
    let text = format!(
        "{} has invited you to {tenant:?}, as {role}. {way}\n\nThe invitation lasts until {}.\n",
        inviter.email,
        expires_at.date_naive()
    );
    match queue_mail(work, email, &format!("An invitation to {name}"), &text).await? {
        Some(mail) => store_likely_sources(work, mail).await,
        None => Ok(()),
    }
}
