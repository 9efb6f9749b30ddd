//! Who calls, and by which way.

use std::sync::Arc;

use super::untrusted::UntrustedReads;
use crate::{
    schema::{AuthMethod, Caller, Exposure, Registry},
    sql::View,
};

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
    /// The ways in which the application starts a run by itself.
    Trigger,
    Schedule,
    Enqueued,
}

impl Surface {
    pub fn named(name: &str) -> Self {
        use Surface::*;
        let all = [Mcp, Assistant, Console, Link, Cli, Local, Trigger, Schedule, Enqueued];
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
            Surface::Trigger => "trigger",
            Surface::Schedule => "schedule",
            Surface::Enqueued => "enqueued",
        }
    }

    /// Whether a model reads the results.
    pub fn is_tool(self) -> bool {
        matches!(self, Surface::Mcp | Surface::Assistant)
    }

    pub fn depth(self, caller: Option<&Caller>) -> Exposure {
        match self {
            _ if caller.is_some_and(|caller| matches!(caller.proof, AuthMethod::Gateway { for_model: true, .. })) => {
                Exposure::Everywhere
            }
            Surface::Mcp | Surface::Assistant => Exposure::Everywhere,
            Surface::Cli => Exposure::Internal,
            _ => Exposure::RestOnly,
        }
    }
}

/// Who calls, and by which way.
#[derive(Clone, Debug)]
pub struct Requester {
    pub caller: Option<Arc<Caller>>,
    pub surface: Surface,
    /// Set for an agent.
    pub untrusted: Option<UntrustedReads>,
}

impl Requester {
    /// Whoever comes by a surface for models is an agent.
    pub fn new(mut caller: Option<Arc<Caller>>, surface: Surface) -> Self {
        if let Some(caller) = caller.as_mut().filter(|caller| surface.is_tool() && !caller.is_agent) {
            Arc::make_mut(caller).is_agent = true;
        }
        let untrusted = caller.as_ref().is_some_and(|caller| caller.is_agent).then(UntrustedReads::default);
        Self { caller, surface, untrusted }
    }

    /// The console uses some of the REST routes too.
    pub fn over_rest(caller: Option<Arc<Caller>>) -> Self {
        let is_person = caller.as_ref().is_some_and(|caller| caller.proof == AuthMethod::Session);
        Self::new(caller, if is_person { Surface::Console } else { Surface::Rest })
    }
    pub fn view(&self, registry: &'static Registry) -> View<'_> {
        View::of(registry, self.caller.as_deref(), self.surface.depth(self.caller.as_deref()))
    }
}
