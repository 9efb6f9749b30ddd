//! The callers of recently verified tokens, so that a busy client costs one check a second.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock},
};

use super::resource::Resource;
use crate::{
    schema::{Caller, Verified, secrets},
    store::Store,
};

const MOST: usize = 10_000;

/// The token's digest, and the resource for which it was verified.
#[derive(PartialEq, Eq, Hash)]
pub struct Token(Vec<u8>, u8);

#[derive(Default)]
pub struct TokenCache(RwLock<HashMap<Token, (Verified, Arc<Caller>)>>);

impl Token {
    pub fn of(token: &str, resource: Resource) -> Self {
        Self(secrets::hash(token), resource as u8)
    }
}

impl TokenCache {
    pub fn get(&self, token: &Token, store: &Store) -> Option<Arc<Caller>> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.get(token).filter(|(verified, _)| store.is_fresh(*verified)).map(|(_, caller)| caller.clone())
    }

    pub fn keep(&self, token: Token, verified: Verified, caller: Arc<Caller>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MOST {
            known.clear();
        }
        known.insert(token, (verified, caller));
    }
}
