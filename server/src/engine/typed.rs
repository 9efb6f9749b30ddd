//! The typed reads and writes that handlers make. They take the same path as the generic tools.
//!
//! The engine's futures are tens of kilobytes each, and a debug build puts every one that a handler awaits on its
//! stack. So they are boxed here.

use std::{future::IntoFuture, marker::PhantomData, pin::Pin};

use futures_util::future::BoxFuture;
use sea_orm::sea_query::LockType;
use serde_json::Map;

use super::{Creation, Cx, Deleted, Edit, read::not_found};
use crate::{
    Entity, Error, Filter, NewRecord, Patch, Result, Sort, Transition,
    model::from_record,
    query::{Cond, Select},
    registry::{self, Record},
};

impl Cx {
    fn entity_of<E: Entity>(&self) -> Result<&'static registry::Entity> {
        let entity = self.view().registry.entity(E::__NAME);
        entity.ok_or_else(|| Error::internal(format!("the entity `{}` is not part of this application", E::__NAME)))
    }

    /// Runs a write. If it fails after it has changed something, the call can no longer commit.
    async fn atomically<T>(&self, write: Pin<Box<impl Future<Output = Result<T>>>>) -> Result<T> {
        self.shed().await?;
        let mutations = self.ledger().mutations;
        write.await.inspect_err(|error| {
            let mut ledger = self.ledger();
            if ledger.mutations != mutations || error.cause().is_some() {
                ledger.doomed.get_or_insert_with(|| error.clone());
            }
        })
    }

    async fn typed<E: Entity>(&self, record: Record) -> Result<E> {
        from_record(Box::pin(self.masked(&self.view(), &record)).await?)
    }

    /// The record with this key, or the error "not found" where there is none that the caller may see.
    ///
    /// In an operation that writes, the record is locked until the call ends, so that what the handler decides from
    /// it still holds when it commits.
    pub async fn get<E: Entity>(&self, key: E::Key) -> Result<E> {
        let (entity, key) = (self.entity_of::<E>()?, E::__key(key));
        let select = Select::visible(&self.view(), entity, |_| true, Cond::key(entity, &key).and(Cond::live(entity)));
        let select = if self.call.writes { select.locked(LockType::NoKeyUpdate) } else { select };
        from_record(Box::pin(self.fetch(&select)).await?.pop().ok_or_else(|| not_found(entity, &key))?)
    }

    /// The records that pass a filter. Await it for all of them, in key order and without a lock.
    pub fn find<E: Entity>(&self, filter: Filter<E>) -> Find<'_, E> {
        Find { cx: self, filter, sort: Vec::new(), limit: None, entity: PhantomData }
    }

    /// Creates a record.
    pub async fn create<N: NewRecord>(&self, new: N) -> Result<N::Entity> {
        let (entity, data) = (self.entity_of::<N::Entity>()?, new.__data().0);
        self.typed(self.atomically(Box::pin(self.create_record(entity, &data, Creation::Fresh))).await?).await
    }

    /// Changes the fields that the patch gives.
    pub async fn update<P: Patch>(&self, key: <P::Entity as Entity>::Key, patch: P) -> Result<P::Entity> {
        self.edit::<P::Entity>(key, Edit { data: &patch.__data().0, transition: None }).await
    }

    /// Moves a record through its state machine.
    pub async fn transition<E: Entity>(&self, key: E::Key, transition: Transition<E>) -> Result<E> {
        self.edit::<E>(key, Edit { data: &Map::new(), transition: Some(transition.name) }).await
    }

    async fn locked<E: Entity>(&self, key: E::Key, lock: LockType) -> Result<Record> {
        Box::pin(self.lock_one(self.entity_of::<E>()?, &E::__key(key), Deleted::Exclude, lock, None)).await
    }

    async fn edit<E: Entity>(&self, key: E::Key, edit: Edit<'_>) -> Result<E> {
        let old = self.locked::<E>(key, LockType::NoKeyUpdate).await?;
        self.typed(self.atomically(Box::pin(self.update_record(old, edit))).await?).await
    }

    /// Deletes a record, and what cascades from it.
    pub async fn delete<E: Entity>(&self, key: E::Key) -> Result<()> {
        let old = self.locked::<E>(key, LockType::Update).await?;
        self.atomically(Box::pin(self.delete_records(vec![old], false))).await.map(drop)
    }

    /// Brings a record back from the bin, with what was deleted along with it.
    pub async fn restore<E: Entity>(&self, key: E::Key) -> Result<E> {
        self.typed(self.atomically(Box::pin(self.restore_record(self.entity_of::<E>()?, &E::__key(key)))).await?).await
    }
}

/// A query that [`Cx::find`] started.
#[must_use = "a query does nothing until it is awaited"]
pub struct Find<'a, E> {
    cx: &'a Cx,
    filter: Filter<E>,
    sort: Vec<String>,
    limit: Option<usize>,
    entity: PhantomData<E>,
}

impl<E: Entity> Find<'_, E> {
    /// Adds a sort key.
    pub fn sort(mut self, key: Sort<E>) -> Self {
        self.sort.push(key.term);
        self
    }

    /// Keeps the first records only.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// The first record, if there is one.
    pub async fn first(self) -> Result<Option<E>> {
        Ok(self.limit(1).await?.pop())
    }

    /// The number of records that pass the filter.
    pub async fn count(self) -> Result<i64> {
        Box::pin(self.cx.count(&self.select()?)).await
    }

    fn select(&self) -> Result<Select> {
        let (view, entity) = (self.cx.view(), self.cx.entity_of::<E>()?);
        let cond = view.filter(entity, Some(&self.filter.json))?.and(Cond::live(entity));
        let mut select = Select::visible(&view, entity, |_| true, cond);
        (select.order, select.limit) = (Some(view.order(entity, &self.sort)?), self.limit);
        Ok(select)
    }
}

impl<'a, E: Entity> IntoFuture for Find<'a, E> {
    type Output = Result<Vec<E>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.cx.fetch(&self.select()?).await?.into_iter().map(from_record).collect() })
    }
}
