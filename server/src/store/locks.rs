//! Locks, sequences and an order for the audit. SQLite has one writer, and so needs none of them.

use std::{
    collections::BTreeSet,
    sync::{LazyLock, atomic::Ordering},
    time::{Duration, Instant},
};

use super::{reading::locked, session::Session};
use crate::{
    schema::{Error, Result, limits, unavailable},
    sql::{ATTACHED, Dialect},
};

/// Advisory locks belong to the whole database, in which each schema may have an application. So the first half of
/// each lock's name is one of the application's own tables.
fn scope(table: &str) -> String {
    format!("'{table}'::regclass::oid::integer")
}

const LAST_AUDIT_NUMBER: &str =
    "COALESCE(pg_sequence_last_value(pg_get_serial_sequence('onefold_audit', 'seq')::regclass), 0)";

fn announcement() -> String {
    format!("pg_advisory_xact_lock_shared({}, {LAST_AUDIT_NUMBER}::bit(32)::integer)", scope("onefold_audit"))
}

/// A lock on a name, until the transaction ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lock {
    pub name: u32,
    pub alone: bool,
}

impl Session {
    async fn number(&self, sql: &str, values: Vec<sea_orm::Value>) -> Result<Option<i64>> {
        if self.dialect() == Dialect::Sqlite {
            return Ok(None);
        }
        Ok(self.one::<Option<i64>>(sql, values).await?.flatten())
    }

    /// For a transaction that others queue behind: it fails rather than wait long for a row.
    pub async fn wait_briefly_for_locks(&self) -> Result<()> {
        if self.dialect() == Dialect::Postgres { self.script("SET LOCAL lock_timeout = 100").await } else { Ok(()) }
    }

    /// Waits until no other transaction has the turn. Call it before any other lock is taken.
    pub async fn take_turn(&self) -> Result<()> {
        self.number(&format!("SELECT 0::bigint FROM pg_advisory_xact_lock({}, 0)", scope("onefold_meta")), Vec::new())
            .await
            .map(drop)
    }

    /// Takes the locks in their order. From then on the transaction fails rather than wait longer than `patience` for any
    /// lock, unless that is zero. With `is_last` that holds for these alone, and it also
    /// [announces](Session::announce_audit_entries) its audit entries.
    pub async fn take_locks(&self, locks: &BTreeSet<Lock>, patience: Duration, is_last: bool) -> Result<()> {
        static STATEMENTS: LazyLock<[String; 2]> = LazyLock::new(|| {
            let take = format!(
                "SELECT count(CASE n % 2 WHEN 0 THEN pg_advisory_xact_lock_shared({0}, (n / 2)::integer) \
     WHEN 1 THEN pg_advisory_xact_lock({0}, (n / 2)::integer) END::text) \
     FROM unnest(string_to_array($1, ',', '')::bigint[]) n WHERE set_config('lock_timeout', $2, true) <> ''",
                scope("onefold_indexes")
            );
            let announce = format!(
                "SELECT count, {}::text, set_config('lock_timeout', before, true) \
                 FROM (SELECT current_setting('lock_timeout') AS before OFFSET 0) AS setting, LATERAL ({take} AND before <> '') AS taken",
                announcement()
            );
            [take, announce]
        });
        let locks: String =
            locks.iter().map(|lock| format!("{},", u64::from(lock.name >> 1) * 2 + u64::from(lock.alone))).collect();
        self.has_announced.fetch_or(is_last, Ordering::Relaxed);
        // The list ends in a null, so that it is never empty.
        let values =
            vec![(if locks.is_empty() { "," } else { &locks }).into(), patience.as_millis().to_string().into()];
        self.number(&STATEMENTS[usize::from(is_last)], values).await.map(drop)
    }

    /// As [`Session::take_locks`], with no limit. After a second PostgreSQL would end the wait for any deadlock among those
    /// ahead of it, also one that they are about to give up. So for a while it queues anew before that.
    pub async fn await_locks(&self, locks: &BTreeSet<Lock>) -> Result<()> {
        const TURNS: usize = 6;
        self.script("SAVEPOINT locks").await?;
        for _ in 0..TURNS {
            match self.take_locks(locks, Duration::from_millis(800), false).await {
                Err(error) if error.is_lost_race() => self.script("ROLLBACK TO locks").await?,
                taken => {
                    taken?;
                    break;
                }
            }
        }
        self.script("RELEASE locks").await?;
        self.take_locks(locks, Duration::ZERO, false).await
    }

    /// Call first in a writer's transaction that is to be [rewound](Session::rewind), which takes what it gives.
    pub async fn hold_state(&self) -> Result<Option<i64>> {
        match self.dialect() {
            Dialect::Postgres => {
                self.script("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SAVEPOINT start").await.map(|()| None)
            }
            Dialect::Sqlite => {
                let mut sum = 0;
                for file in ["main"].into_iter().chain((!self.store.own_schema.is_empty()).then_some(ATTACHED)) {
                    sum +=
                        self.one::<i64>(&format!("PRAGMA {file}.data_version"), Vec::new()).await?.unwrap_or_default();
                }
                Ok(Some(sum))
            }
        }
    }

    /// Takes back the writes so far, and goes on from the same state of the database.
    pub async fn rewind(&self, held: Option<i64>) -> Result<()> {
        *locked(&self.waiting) = Default::default();
        if self.dialect() == Dialect::Postgres {
            return self.script("ROLLBACK TO start").await;
        }
        // For a savepoint SQLite would keep a copy of each changed page in memory. Only another process can get in here.
        self.script("ROLLBACK; BEGIN IMMEDIATE").await?;
        let is_same = self.hold_state().await? == held;
        is_same
            .then_some(())
            .ok_or_else(|| Error::conflict("Another process has written meanwhile. Try again.").lost_race())
    }

    /// A table with deferred checks pending cannot be altered.
    pub async fn check_constraints_now(&self) -> Result<()> {
        if self.dialect() == Dialect::Postgres { self.script("SET CONSTRAINTS ALL IMMEDIATE").await } else { Ok(()) }
    }

    /// Waits for any other process that migrates this schema, and lifts the time limit.
    pub(super) async fn lock_migrations(&self) -> Result<()> {
        self.script("SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(oid::integer, 0) FROM pg_namespace WHERE nspname = current_schema()").await
    }

    /// Waits for any other transaction that has named this id, as SQLite's writers do by themselves.
    pub async fn lock_id(&self, id: uuid::Uuid) -> Result<()> {
        let sql = format!("SELECT 0::bigint FROM pg_advisory_xact_lock({}, $1)", scope("onefold_user"));
        self.number(&sql, vec![(id.as_u128() as i32).into()]).await.map(drop)
    }

    /// As [`Session::lock_id`], for work that takes longer than a statement may.
    pub async fn queue_for(&self, name: &str) -> Result<()> {
        let sql =
            format!("SELECT pg_try_advisory_xact_lock({}, hashtext($1))::integer::bigint", scope("onefold_numbers"));
        let started = Instant::now();
        while self.number(&sql, vec![name.into()]).await? == Some(0) {
            if started.elapsed() > limits::LARGE_CHANGE_WAIT {
                return Err(unavailable().caused_by("another import has held up this one"));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// A purge takes it `alone`. Whatever copies records' values from one table to another shares it.
    pub async fn lock_purges(&self, alone: bool) -> Result<()> {
        let sql = format!(
            "SELECT 0::bigint FROM pg_advisory_xact_lock{}({}, 0)",
            if alone { "" } else { "_shared" },
            scope("onefold_sources")
        );
        self.number(&sql, Vec::new()).await.map(drop)
    }

    /// Makes the generated keys of a table go on above `used`, as SQLite's do by themselves.
    pub async fn continue_keys_after(&self, table: &str, column: &str, used: i64) -> Result<()> {
        let sql = "SELECT setval(s, $3) FROM (SELECT pg_get_serial_sequence(quote_ident($1), $2)::regclass AS s) AS q \
                   WHERE $3 > COALESCE(pg_sequence_last_value(s), 0)";
        self.number(sql, vec![table.into(), column.into(), used.into()]).await.map(drop)
    }

    /// The key last generated for a table, where a rollback would not give a generated key back.
    pub async fn last_key_if_irrevocable(&self, table: &str, column: &str) -> Result<Option<i64>> {
        let sql = "SELECT COALESCE(pg_sequence_last_value(pg_get_serial_sequence(quote_ident($1), $2)::regclass), 0)";
        self.number(sql, vec![table.into(), column.into()]).await
    }

    /// Call before writing audit entries. Until this transaction ends, it tells readers that numbers above the
    /// present one may be in flight: sequence order is not commit order.
    pub async fn announce_audit_entries(&self) -> Result<()> {
        if self.has_announced.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.number(&format!("SELECT 0::bigint FROM {}", announcement()), Vec::new()).await.map(drop)
    }

    /// The audit number up to which every entry is committed or never will be, so that a reader who resumes from it
    /// misses nothing. It waits a moment for entries in flight, so that callers see what they have just written.
    pub async fn settled_audit_number(&self) -> Result<Option<i64>> {
        let Some(last) = self.number(&format!("SELECT {LAST_AUDIT_NUMBER}"), Vec::new()).await? else {
            return Ok(None);
        };
        // A lock has only the low half of its number, which is near the last.
        let lowest = "SELECT $1 - max(($1 - objid::bigint)::bit(32)::integer) FROM pg_locks \
             WHERE locktype = 'advisory' AND objsubid = 2 AND classid = 'onefold_audit'::regclass \
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        let started = Instant::now();
        loop {
            let settled = self.number(lowest, vec![last.into()]).await?.map_or(last, |lowest| lowest.min(last));
            if settled == last || started.elapsed() > Duration::from_secs(1) {
                return Ok(Some(settled));
            }
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
    }
}
