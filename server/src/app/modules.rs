//! The modules that every application has.

use crate::{
    engine::Module,
    modules::{
        approvals::Approvals,
        deliveries::DeliveryLog,
        files::Storage,
        gateway::Services,
        identity::{AccountPolicy, Identity},
        inbox::Notices,
        links::AgentLinks,
        mail::Mailer,
        oauth::{ClientRetention, SigningKeys},
        retention::AuditRetention,
        runs::{Queue, QueuePolicy},
        tenancy::Tenancy,
        transfer::Transfers,
        webhooks::{Network, Webhooks},
    },
    schema::Result,
};

/// What the operator's settings say of them.
pub struct ModuleSettings {
    pub storage: Storage,
    pub queue: Queue,
    pub keys: SigningKeys,
    pub services: Services,
    pub admin_token: Option<String>,
    pub agent_links: AgentLinks,
    pub accounts: AccountPolicy,
    pub mailer: Mailer,
    pub webhooks: Network,
    pub retention: (AuditRetention, DeliveryLog, ClientRetention),
}

impl ModuleSettings {
    /// The usual ones, for tests.
    pub fn in_folder(folder: &std::path::Path) -> Result<Self> {
        let (keys, services, admin_token, accounts, mailer) = Default::default();
        Ok(Self {
            storage: Storage::in_folder(&folder.join("files"))?,
            queue: Queue::new(QueuePolicy::USUAL),
            keys,
            services,
            admin_token,
            agent_links: AgentLinks::USUAL,
            accounts,
            mailer,
            webhooks: Network::new(vec!["127.0.0.1".into()], false),
            retention: (AuditRetention::default(), DeliveryLog::USUAL, ClientRetention::default()),
        })
    }

    /// In the order of their upkeep.
    pub fn into_modules(self) -> Vec<Box<dyn Module>> {
        vec![
            Box::new(Identity::new(self.admin_token, self.accounts)),
            Box::new(self.keys),
            Box::new(Tenancy),
            Box::new(Approvals),
            Box::new(self.queue),
            Box::new(self.agent_links),
            Box::new(self.storage),
            Box::new(Transfers::default()),
            Box::new(self.services),
            Box::new(Notices),
            Box::new(Webhooks(self.webhooks)),
            Box::new(self.mailer),
            Box::new(self.retention.0),
            Box::new(self.retention.1),
            Box::new(self.retention.2),
        ]
    }
}
