//! The engine: the one pipeline, and the reads and writes that run on it.

mod approval;
mod audit;
pub mod budget;
mod consequences;
mod create;
mod cx;
mod delete;
mod expand;
mod group;
mod hooks;
mod idempotency;
mod input;
mod integrity;
mod journal;
mod paging;
mod pipeline;
mod preview;
mod purge;
mod read;
mod restore;
mod rows;
mod site;
mod sources;
mod transaction;
mod typed;
mod undo;
mod update;
mod upsert;

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
};

pub use approval::Approval;
pub use audit::AuditQuery;
pub use create::Creation;
pub use cx::{Cx, State};
pub(crate) use idempotency::Claim;
pub use integrity::LateReferences;
pub use journal::key_text;
pub use paging::Listing;
pub use pipeline::{Answer, back_off, conform_arguments};
pub use preview::{CHANGED, effect_of, enumerate};
pub use read::{Deleted, not_found};
pub use site::{Site, overloaded};
pub use sources::Sources;
pub use transaction::guarded;
pub use typed::Find;
pub use update::Edit;

use crate::{
    Caller,
    encryption::Keyring,
    query::View,
    registry::{Exposure, Registry},
    store::Store,
};

/// Application state, by type.
pub type States = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

/// An application on its database. It holds nothing that a second replica would need.
#[derive(Clone)]
pub struct Engine {
    pub registry: &'static Registry,
    pub store: Store,
    pub keyring: Arc<Keyring>,
    pub states: Arc<States>,
    pub site: Arc<Site>,
    /// A random key that lives in the database, for sealing what goes out to a client and must come back unchanged.
    pub seal_key: Arc<[u8]>,
    /// The admin that the first start made.
    pub operator_id: uuid::Uuid,
}

/// The way by which a call came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surface {
    Rest,
    Mcp,
    Assistant,
    Console,
    Link,
    Cli,
    /// A [`Client`](crate::Client) in the same process.
    Local,
}

impl Surface {
    pub fn named(name: &str) -> Self {
        let all = [Surface::Mcp, Surface::Assistant, Surface::Console, Surface::Link, Surface::Cli, Surface::Local];
        all.into_iter().find(|surface| surface.name() == name).unwrap_or(Surface::Rest)
    }

    pub fn name(self) -> &'static str {
        match self {
            Surface::Rest => "rest",
            Surface::Mcp => "mcp",
            Surface::Assistant => "assistant",
            Surface::Console => "console",
            Surface::Link => "link",
            Surface::Cli => "cli",
            Surface::Local => "local",
        }
    }

    /// Whether a model reads the results.
    pub fn is_tool(self) -> bool {
        matches!(self, Surface::Mcp | Surface::Assistant)
    }

    pub fn depth(self, caller: Option<&Caller>) -> Exposure {
        match self {
            _ if caller.is_some_and(|caller| caller.proof == crate::caller::Proof::Gateway { for_model: true }) => {
                Exposure::Everywhere
            }
            Surface::Mcp | Surface::Assistant => Exposure::Everywhere,
            Surface::Rest | Surface::Console | Surface::Link | Surface::Local => Exposure::RestOnly,
            Surface::Cli => Exposure::Internal,
        }
    }
}

/// Who calls, and by which way.
#[derive(Clone, Debug)]
pub struct Visitor {
    pub caller: Option<Arc<Caller>>,
    pub surface: Surface,
}

impl Visitor {
    /// The console uses some of the REST routes too.
    pub fn over_rest(caller: Option<Arc<Caller>>) -> Self {
        let is_person = caller.as_ref().is_some_and(|caller| caller.proof == crate::caller::Proof::Session);
        Self { caller, surface: if is_person { Surface::Console } else { Surface::Rest } }
    }
    pub fn view(&self, registry: &'static Registry) -> View<'_> {
        View::of(registry, self.caller.as_deref(), self.surface.depth(self.caller.as_deref()))
    }
}
