//! The callers of recently verified tokens, so that a busy client costs one check a second.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock},
    time::{Duration, Instant},
};

use crate::{Caller, identity::secrets, oauth::Resource};

/// A change by another process takes effect within this time. One by this process does at once: it moves the epoch on.
const KEPT: Duration = Duration::from_secs(1);
const MOST: usize = 10_000;

/// The token's digest, and the resource for which it was verified.
#[derive(PartialEq, Eq, Hash)]
pub struct Token(Vec<u8>, u8);

/// When a lookup began, by the clock and by [`Store::identity_epoch`](crate::store::Store::identity_epoch).
#[derive(Clone, Copy)]
pub struct Moment(pub Instant, pub u64);

#[derive(Default)]
pub struct Known(RwLock<HashMap<Token, (Moment, Arc<Caller>)>>);

impl Token {
    pub fn of(token: &str, resource: Resource) -> Self {
        Self(secrets::hash(token), resource as u8)
    }
}

impl Moment {
    fn holds_at(self, now: Moment) -> bool {
        self.1 == now.1 && now.0.duration_since(self.0) < KEPT
    }
}

impl Known {
    pub fn get(&self, token: &Token, now: Moment) -> Option<Arc<Caller>> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.get(token).filter(|(then, _)| then.holds_at(now)).map(|(_, caller)| caller.clone())
    }

    pub fn keep(&self, token: Token, then: Moment, caller: Arc<Caller>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MOST {
            known.clear();
        }
        known.insert(token, (then, caller));
    }
}
