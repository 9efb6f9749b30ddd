//! The callers of recently verified tokens, so that a busy client costs one check a second.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock},
};

use crate::{
    Caller,
    identity::{Verified, secrets},
    oauth::Resource,
    store::Store,
};

const MOST: usize = 10_000;

/// The token's digest, and the resource for which it was verified.
#[derive(PartialEq, Eq, Hash)]
pub struct Token(Vec<u8>, u8);

#[derive(Default)]
pub struct Known(RwLock<HashMap<Token, (Verified, Arc<Caller>)>>);

impl Token {
    pub fn of(token: &str, resource: Resource) -> Self {
        Self(secrets::hash(token), resource as u8)
    }
}

impl Known {
    pub fn get(&self, token: &Token, store: &Store) -> Option<Arc<Caller>> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.get(token).filter(|(verified, _)| verified.is_fresh(store)).map(|(_, caller)| caller.clone())
    }

    pub fn keep(&self, token: Token, verified: Verified, caller: Arc<Caller>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MOST {
            known.clear();
        }
        known.insert(token, (verified, caller));
    }
}
