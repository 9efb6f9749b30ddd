//! The settings of mail and webhooks, and of how long things are kept.

use chrono::TimeDelta;
use clap::builder::BoolishValueParser;

use crate::{
    modules::{
        deliveries::DeliveryLog,
        mail::{Mailer, Smtp},
        oauth::ClientRetention,
        retention::AuditRetention,
        webhooks::Network,
    },
    schema::{Error, Result},
};

#[derive(clap::Args)]
pub struct DeliverySettings {
    /// The mail server: smtps://user:password@host, or smtp://user:password@host:587 [default: mail stays in the outbox]
    #[arg(long, global = true, env = "ONEFOLD_SMTP_URL", value_name = "ONEFOLD_SMTP_URL", hide_env_values = true)]
    smtp_url: Option<String>,
    /// The sender of all mail: Shop <shop@example.com>
    #[arg(long, global = true, env = "ONEFOLD_MAIL_FROM", value_name = "ONEFOLD_MAIL_FROM")]
    mail_from: Option<String>,
    /// The hosts that webhooks may reach though they are private, also by http, joined by commas; * is any
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_WEBHOOK_PRIVATE_HOSTS",
        value_name = "ONEFOLD_WEBHOOK_PRIVATE_HOSTS",
        value_delimiter = ','
    )]
    webhook_private_hosts: Vec<String>,
    /// Let webhooks follow the redirects 307 and 308
    #[arg(long, global = true, env = "ONEFOLD_WEBHOOK_REDIRECTS", value_parser = BoolishValueParser::new())]
    webhook_redirects: bool,
    /// The days for which audit entries are kept [default: for ever]
    #[arg(long, global = true, env = "ONEFOLD_AUDIT_KEEP_DAYS", value_name = "ONEFOLD_AUDIT_KEEP_DAYS", value_parser = 2..=36_500)]
    audit_keep_days: Option<i64>,
    /// The days for which mail and the deliveries of webhooks are kept, once they have ended
    #[arg(long, global = true, env = "ONEFOLD_DELIVERY_KEEP_DAYS", value_name = "ONEFOLD_DELIVERY_KEEP_DAYS")]
    #[arg(default_value_t = DeliveryLog::USUAL.kept.num_days(), value_parser = 0..=36_500)]
    delivery_keep_days: i64,
    /// The days for which an OAuth client's registration is kept while it has no grant [default: 1, or for ever once it had one]
    #[arg(long, global = true, env = "ONEFOLD_CLIENT_KEEP_DAYS", value_name = "ONEFOLD_CLIENT_KEEP_DAYS", value_parser = 1..=36_500)]
    client_keep_days: Option<i64>,
}

impl DeliverySettings {
    pub fn mailer(&self) -> Result<Mailer> {
        match (self.smtp_url.as_deref().filter(|url| !url.is_empty()), &self.mail_from) {
            (Some(url), Some(from)) => Ok(Mailer(Some(Smtp::new(url, from)?))),
            (Some(_), None) => Err(Error::invalid("ONEFOLD_SMTP_URL needs ONEFOLD_MAIL_FROM, the sender of the mail.")),
            (None, _) => Ok(Mailer(None)),
        }
    }

    pub fn webhooks(&self) -> Network {
        Network::new(self.webhook_private_hosts.iter().map(|host| host.trim().into()).collect(), self.webhook_redirects)
    }

    pub fn retention(&self) -> (AuditRetention, DeliveryLog, ClientRetention) {
        let [audit, clients] = [self.audit_keep_days, self.client_keep_days].map(|days| days.map(TimeDelta::days));
        (
            AuditRetention(audit),
            DeliveryLog { kept: TimeDelta::days(self.delivery_keep_days) },
            ClientRetention(clients),
        )
    }
}
