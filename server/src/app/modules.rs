//! The modules that every application has.

use crate::{
    engine::Module,
    modules::{
        approvals::Approvals,
        files::Storage,
        gateway::Services,
        identity::Identity,
        links::AgentLinks,
        oauth::SigningKeys,
        runs::{Queue, QueuePolicy},
        tenancy::Tenancy,
        transfer::Transfers,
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
}

impl ModuleSettings {
    /// The usual ones, for tests.
    pub fn in_folder(folder: &std::path::Path) -> Result<Self> {
        let (keys, services, admin_token) = Default::default();
        Ok(Self {
            storage: Storage::in_folder(&folder.join("files"))?,
            queue: Queue::new(QueuePolicy::USUAL),
            keys,
            services,
            admin_token,
            agent_links: AgentLinks::USUAL,
        })
    }

    /// In the order of their upkeep.
    pub fn into_modules(self) -> Vec<Box<dyn Module>> {
        vec![
            Box::new(Identity::new(self.admin_token)),
            Box::new(self.keys),
            Box::new(Tenancy),
            Box::new(Approvals),
            Box::new(self.queue),
            Box::new(self.agent_links),
            Box::new(self.storage),
            Box::new(Transfers::default()),
            Box::new(self.services),
        ]
    }
}
