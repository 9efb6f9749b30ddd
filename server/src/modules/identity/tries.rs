//! Counts tries in the database, so that neither concurrent ones nor other replicas get more.

use chrono::{TimeDelta, Utc};
use sea_orm::sea_query::{Expr, ExprTrait};

use super::tables::TryRow;
use crate::{
    engine::Engine,
    schema::{Code, Error, Result, secrets},
    store::Session,
};

const GUESS_WINDOW: TimeDelta = TimeDelta::minutes(15);

/// Adds one to each named counter, up to the first that is then over its most. Says whether none is.
pub async fn count_tries(db: &Session, window: TimeDelta, counters: &[(String, i64)]) -> Result<bool> {
    let now = Utc::now();
    for (name, most) in counters {
        let in_window = || TryRow::expires_at.gt(now);
        let again = [
            TryRow::count.set_to(Expr::case(in_window(), TryRow::count.expr().add(1)).finally(1)),
            TryRow::expires_at.set_to(Expr::case(in_window(), TryRow::expires_at.expr()).finally(now + window)),
        ];
        let first = TryRow::TABLE.insert([
            TryRow::name.set(secrets::hash(name)),
            TryRow::count.set(1),
            TryRow::expires_at.set(now + window),
        ]);
        if db.apply_returning(first.or_update(TryRow::name, again, []), TryRow::count).await? > Some(*most) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Checks a guess at a secret. It is counted before that, and a right one clears the counters.
pub async fn guess<T>(
    engine: &Engine,
    counters: &[(String, i64)],
    check: impl Future<Output = Result<T>>,
) -> Result<T> {
    let db = engine.store.writer().await?;
    let is_allowed = count_tries(&db, GUESS_WINDOW, counters).await?;
    db.commit().await?;
    if !is_allowed {
        return Err(Error::new(
            Code::RateLimited,
            format!("Too many tries. Wait up to {} minutes.", GUESS_WINDOW.num_minutes()),
        ));
    }
    let (outcome, names) = (check.await?, counters.iter().map(|(name, _)| secrets::hash(name)));
    engine.store.apply(TryRow::TABLE.delete([TryRow::name.is_in(names)])).await.map(|_| outcome)
}
