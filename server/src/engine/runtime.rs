//! An application on its database, with its modules.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use aws_lc_rs::hmac;
use base64::{Engine as _, engine::general_purpose::STANDARD};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{
    Sources,
    metrics::Metrics,
    module::{Module, Observer},
};
use crate::{
    engine::{Groups, expire_answers, finish_purges},
    schema::{Caller, Code, Error, Registry, Result, Timestamp, limits},
    store::{Keyring, Store, copies},
};

const UPKEEP_EVERY: Duration = Duration::from_secs(3_600);

/// Application state, by type.
pub type States = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

/// It is cheap to clone, and holds nothing that a second replica would need.
#[derive(Clone)]
pub struct Engine(Arc<Runtime>);

pub struct Runtime {
    pub registry: &'static Registry,
    pub store: Store,
    pub keyring: Arc<Keyring>,
    pub states: States,
    /// A random key that lives in the database, for sealing what goes out to a client and must come back unchanged.
    pub seal_key: Vec<u8>,
    /// The public URL without a final slash, once the server knows it.
    pub url: OnceLock<String>,
    /// Cancelled when the server is asked to stop.
    pub stop: CancellationToken,
    pub metrics: Metrics,
    /// The microseconds by which a test has moved the clock.
    pub clock_shift: AtomicI64,
    pub(crate) groups: Groups,
    pub(crate) writes: Arc<Semaphore>,
    modules: Vec<Box<dyn Module>>,
}

impl Deref for Engine {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.0
    }
}

pub fn overloaded() -> Error {
    Error::new(Code::Unavailable, "The server has too many requests. Try again shortly.")
}

async fn load_seal_key(store: &Store, keyring: &Keyring) -> Result<Vec<u8>> {
    if store.reader().meta("seal_key").await?.is_none() {
        let (db, key) = (store.writer().await?, STANDARD.encode(rand::random::<[u8; 32]>()));
        db.set_meta_once("seal_key", &if keyring.is_required { keyring.encrypt(&key)? } else { key }).await?;
        db.commit().await?;
    }
    Ok(STANDARD.decode(keyring.decrypt(&store.reader().meta("seal_key").await?.unwrap_or_default())?)?)
}

impl Engine {
    /// The database must be migrated.
    pub async fn new(
        registry: &'static Registry,
        store: Store,
        keyring: Arc<Keyring>,
        states: States,
        modules: Vec<Box<dyn Module>>,
    ) -> Result<Self> {
        let (seal_key, writes) = (load_seal_key(&store, &keyring).await?, Semaphore::new(limits::WRITES).into());
        let (url, stop, metrics, clock_shift, groups) = Default::default();
        Ok(Self(Arc::new(Runtime {
            registry,
            store,
            keyring,
            states,
            seal_key,
            url,
            stop,
            metrics,
            clock_shift,
            groups,
            writes,
            modules,
        })))
    }

    pub fn modules(&self) -> impl Iterator<Item = &dyn Module> {
        self.modules.iter().map(Box::as_ref)
    }

    pub fn module<M: Module>(&self) -> Result<&M> {
        let found = self.modules().find_map(|module| (module as &dyn Any).downcast_ref());
        found.ok_or_else(|| Error::internal(format!("the module {} is missing", std::any::type_name::<M>())))
    }

    pub fn observers(&self) -> impl Iterator<Item = &dyn Observer> {
        self.modules().filter_map(Module::observer)
    }

    /// The time for records, runs, schedules and deliveries, as finely as both databases keep it.
    pub fn now(&self) -> Timestamp {
        chrono::SubsecRound::trunc_subsecs(chrono::Utc::now(), 6)
            + chrono::TimeDelta::microseconds(self.clock_shift.load(Ordering::Relaxed))
    }

    /// A key that is stored nowhere, and is always the same for one purpose.
    pub fn derived_key(&self, purpose: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.seal_key), purpose.as_bytes()).as_ref().to_vec()
    }

    /// Runs a job again and again, with a pause where it says that nothing is left, until the server stops.
    pub async fn repeat<F: Future<Output = Result<bool>>>(&self, pause: Duration, what: &str, job: impl Fn() -> F) {
        let forever = async {
            loop {
                match job().await {
                    Ok(true) => {}
                    Ok(false) => tokio::time::sleep(pause).await,
                    Err(error) => {
                        tracing::warn!(?error, "{what} failed");
                        tokio::time::sleep(4 * pause).await;
                    }
                }
            }
        };
        self.stop.run_until_cancelled(forever).await;
    }

    /// Where no server is running, only the path is known.
    pub fn url_of(&self, path: &str) -> String {
        format!("{}{path}", self.url.get().map_or("", String::as_str))
    }

    /// Fails where the caller has lost any right since they were verified. Work that has waited or lasted calls it
    /// before it goes on, and every write before it commits.
    pub async fn check_access(&self, caller: Option<&Caller>) -> Result<()> {
        if let Some(caller) =
            caller.filter(|caller| caller.verified.is_some_and(|verified| !self.store.is_fresh(verified)))
        {
            for module in self.modules() {
                module.check_caller(self, caller).await?;
            }
        }
        Ok(())
    }

    /// Call once, before serving.
    pub async fn start(&self) -> Result<()> {
        for module in self.modules() {
            module.start(self).await?;
        }
        Ok(())
    }

    /// Does the modules' background work until the server stops.
    pub async fn work(self) {
        futures_util::future::join_all(self.modules().map(|module| module.work(&self))).await;
    }

    /// Drops what has expired, now and then each hour. One failure does not keep the rest from being done.
    pub async fn keep_up(self) {
        loop {
            let mut outcomes = vec![
                expire_answers(&self.store).await,
                finish_purges(&self).await,
                copies::remove_expired(&self.store),
                self.store.keep_indexes(self.registry).await,
            ];
            for module in self.modules() {
                outcomes.push(module.upkeep(&self).await);
            }
            outcomes.extend([Sources::drop_orphans(&self).await, self.store.refresh_statistics().await]);
            outcomes.into_iter().filter_map(Result::err).for_each(|error| tracing::warn!(?error, "upkeep failed"));
            tokio::time::sleep(UPKEEP_EVERY).await;
        }
    }
}
