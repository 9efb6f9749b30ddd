//! Logs a query that has taken long, with the index that would help it.

use std::time::Instant;

use crate::{
    engine::Work,
    schema::Entity,
    sql::{Cond, Order, index_advice},
};

/// The log gets names, and no value.
pub async fn timed<T>(
    work: &Work,
    (entity, cond, order): (&'static Entity, &Cond, Option<&Order>),
    query: impl Future<Output = T>,
) -> T {
    let started = Instant::now();
    let outcome = query.await;
    if started.elapsed() >= work.engine().store.slow_query {
        let (millis, index) = (started.elapsed().as_millis() as u64, index_advice(entity, cond, order));
        tracing::warn!(operation = work.unit.operation, entity = entity.name, millis, index, "a query was slow");
    }
    outcome
}
