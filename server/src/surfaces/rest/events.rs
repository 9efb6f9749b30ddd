//! `/api/v1/events`: changes of records and runs, as server-sent events.
//!
//! Each stream reads the audit and the runs from the database, from its own position and under its caller's rules.
//! So it works across replicas, can resume anywhere, and needs no buffer.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    Extension,
    extract::{Request, State},
    http::HeaderMap,
    response::{IntoResponse, Response, Sse, sse::Event},
};
use chrono::{DateTime, TimeDelta, Utc};
use futures_util::stream;
use serde::Serialize;
use tokio::{sync::mpsc, time::Instant};
use uuid::Uuid;

use super::arguments;
use crate::{
    engine::{Requester, Work, audit_between, audit_cursor, last_audit_number, open_audit_cursor},
    modules::runs::{last_run_change, runs_changed_after},
    schema::{AuthMethod, Code, Entity, Error, Result, Timestamp, conformed, limits, sign_in},
    surfaces::{
        contract::Subscription,
        http::{Bearer, Problem, Resource, SharedServer},
    },
};

const TICK: Duration = Duration::from_millis(250);
/// How often a quiet stream checks its credential, and how often it shows that it is alive.
const RECHECK: Duration = Duration::from_secs(2);
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// Events that may wait for a reader, and how long it has to take the next one.
const WAITING: usize = 16;
const MOST_WAIT: Duration = Duration::from_secs(10);
/// A run's time is taken before its commit, and on any replica's clock.
const SLACK: TimeDelta = TimeDelta::seconds(5);

/// The last audit number that is safe to read up to, and the last change of a run.
type Watermark = (i64, Option<Timestamp>);

/// What the streams of one process share.
#[derive(Default)]
pub struct Streams {
    open: Mutex<HashMap<Uuid, usize>>,
    watermark: tokio::sync::Mutex<Option<(Instant, Watermark)>>,
}

impl Streams {
    /// Asks the database at most once a tick, however many streams there are.
    async fn watermark(&self, work: &Work, most_age: Duration) -> Result<Watermark> {
        let mut known = self.watermark.lock().await;
        if let Some((_, watermark)) = known.filter(|(read_at, _)| read_at.elapsed() < most_age) {
            return Ok(watermark);
        }
        let runs = last_run_change(work.db()).await?;
        let watermark = (last_audit_number(work).await?, runs);
        Ok(known.insert((Instant::now(), watermark)).1)
    }
}

/// Counts one stream as open until it is dropped.
struct Slot(Arc<Streams>, Uuid);

impl Slot {
    fn take(server: &SharedServer, streams: &Arc<Streams>, user_id: Uuid) -> Result<Self> {
        let mut open = streams.open.lock().unwrap_or_else(PoisonError::into_inner);
        // A stream never gives up its connection, so some must be left for other requests.
        let most = limits::STREAMS.min(server.settings.max_connections / 2);
        if open.get(&user_id) >= Some(&limits::STREAMS_PER_USER) || open.values().sum::<usize>() >= most {
            return Err(Error::new(Code::RateLimited, "Too many event streams are open. Close one."));
        }
        *open.entry(user_id).or_default() += 1;
        Ok(Self(streams.clone(), user_id))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut open = self.0.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.entry(self.1).and_modify(|count| *count -= 1);
        open.retain(|_, count| *count > 0);
    }
}

struct Subscriber {
    server: SharedServer,
    slot: Slot,
    /// The request's headers, whose credential is checked again and again.
    headers: HeaderMap,
    entities: Vec<&'static Entity>,
    all_users: bool,
    audit_position: i64,
    runs_position: Timestamp,
    runs_sent: HashMap<Uuid, Timestamp>,
    sender: mpsc::Sender<Event>,
}

pub async fn subscribe(
    State(server): State<SharedServer>,
    Extension(bearer): Extension<Bearer>,
    Extension(streams): Extension<Arc<Streams>>,
    request: Request,
) -> Result<Response, Problem> {
    let (engine, (head, _)) = (&server.engine, request.into_parts());
    let requester = Requester::over_rest(bearer.0);
    let work = engine.reader(&requester, "events");
    let slot = Slot::take(&server, &streams, work.user()?.id)?;
    let input: Subscription = conformed(arguments::in_url(engine.registry, "", &head.uri)?)?;
    let entities =
        input.entity.unwrap_or_default().iter().map(|name| work.view().readable_entity(name)).collect::<Result<_>>()?;
    let all_users = input.all_users == Some(true);
    runs_changed_after(&work, all_users, Utc::now()).await?;
    let last = head.headers.get("last-event-id").map(|id| id.to_str().unwrap_or_default()).or(input.after.as_deref());
    let (audit_position, runs_position) = match last {
        None => (streams.watermark(&work, Duration::ZERO).await?.0, Utc::now()),
        Some(id) => {
            let position = id.split_once('.').and_then(|(cursor, time)| {
                Some((
                    open_audit_cursor(&work, cursor).ok()?,
                    DateTime::from_timestamp(time.parse::<u32>().ok()?.into(), 0)?,
                ))
            });
            position.ok_or_else(|| Error::field("Last-Event-ID", "Is not the id of an event."))?
        }
    };
    let (sender, mut receiver) = mpsc::channel(WAITING);
    let runs_sent = HashMap::new();
    let subscriber = Subscriber {
        server: server.clone(),
        slot,
        headers: head.headers,
        entities,
        all_users,
        audit_position,
        runs_position,
        runs_sent,
        sender,
    };
    let stop = engine.stop.clone();
    tokio::spawn(stop.run_until_cancelled_owned(subscriber.follow(requester)));
    let events =
        stream::poll_fn(move |context| receiver.poll_recv(context).map(|event| event.map(Ok::<_, Infallible>)));
    let events = Sse::new(events).keep_alive(axum::response::sse::KeepAlive::new().interval(KEEP_ALIVE));
    // nginx would hold the events back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}

fn slow_reader() -> Error {
    tracing::warn!("dropped a slow reader of events");
    Error::internal("the reader is slow")
}

impl Subscriber {
    /// Ends on any error. The client connects again, and learns then if it has lost its access.
    async fn follow(mut self, requester: Requester) -> Result<()> {
        let (server, streams) = (self.server.clone(), self.slot.0.clone());
        // A context is charged for all that it has read, so each is for a moment.
        let context = || server.engine.reader(&requester, "events");
        self.send(&context(), "ready", &serde_json::Map::new()).await?;
        let (mut last, mut standing): (Option<(Instant, Watermark)>, _) = (None, serde_json::Value::Null);
        while !self.sender.is_closed() {
            let watermark = streams.watermark(&context(), TICK).await?;
            if last.is_none_or(|(at, known)| known != watermark || at.elapsed() > RECHECK)
                || self.audit_position < watermark.0
            {
                let caller = server.identify(&self.headers, Resource::Api).await?.ok_or_else(sign_in)?;
                // The console was built for the roles that the person had when it was loaded.
                if caller.proof == AuthMethod::Session && standing != caller.standing() {
                    standing = caller.standing();
                    self.send(&context(), "standing", &standing).await?;
                }
                let work = server.engine.reader(&Requester::over_rest(Some(caller)), "events");
                match self.send_changes(&work, watermark.0).await {
                    // The memory is taken by others for now.
                    Err(error) if error.code() == Code::Unavailable && error.cause().is_none() => {
                        drop(work);
                        tokio::time::sleep(TICK).await;
                        continue;
                    }
                    sent => sent?,
                }
                self.send_runs(&work).await?;
                last = Some((Instant::now(), watermark));
            }
            if self.audit_position >= watermark.0 {
                tokio::time::sleep(TICK).await;
            }
        }
        Ok(())
    }

    async fn send(&self, work: &Work, name: &str, data: &(impl Serialize + Sync)) -> Result<()> {
        let id =
            format!("{}.{}", audit_cursor(work, self.audit_position, Uuid::new_v4()), self.runs_position.timestamp());
        let event = Event::default().event(name).id(id).json_data(data)?;
        self.sender.send_timeout(event, MOST_WAIT).await.map_err(|error| match error {
            mpsc::error::SendTimeoutError::Timeout(_) => slow_reader(),
            mpsc::error::SendTimeoutError::Closed(_) => Error::internal("the reader is gone"),
        })
    }

    async fn send_changes(&mut self, work: &Work, last: i64) -> Result<()> {
        if self.audit_position < last {
            let (entries, reached) = audit_between(work, &self.entities, self.audit_position, last).await?;
            let untrusted = work.unit.requester.hand_over_untrusted(work.engine()).await?;
            for (number, mut entry) in entries {
                entry.extend(untrusted.clone());
                self.audit_position = number;
                self.send(work, "change", &entry).await?;
            }
            self.audit_position = reached;
            // They are charged to this context, so it lasts until they have been taken.
            drop(tokio::time::timeout(MOST_WAIT, self.sender.reserve_many(WAITING)).await.map_err(|_| slow_reader())?);
        }
        Ok(())
    }

    async fn send_runs(&mut self, work: &Work) -> Result<()> {
        let (now, from) = (Utc::now(), self.runs_position - SLACK);
        for run in runs_changed_after(work, self.all_users, from).await?.iter().rev() {
            if self.runs_sent.insert(run.run_id, run.updated_at) != Some(run.updated_at) {
                self.send(work, "run", run).await?;
            }
        }
        self.runs_sent.retain(|_, updated_at| *updated_at > from);
        self.runs_position = now;
        Ok(())
    }
}
