//! `/api/v1/events`: changes of records and runs, as server-sent events.
//!
//! Each stream reads the audit and the runs from the database, from its own position and under its caller's rules.
//! So it works across replicas, can resume anywhere, and needs no buffer.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Mutex, PoisonError},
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
    Code, Cx, Error, Result, Timestamp,
    builtin::arguments::Names,
    engine::Visitor,
    http::{Bearer, Problem, Shared},
    input, limits,
    oauth::Resource,
    query::sign_in,
    registry::Entity,
    value::conformed,
};

const TICK: Duration = Duration::from_millis(250);
/// How often a quiet stream checks its credential, and how often it shows that it is alive.
const RECHECK: Duration = Duration::from_secs(2);
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// Events that may wait for a reader, and how long it has to take the next one.
const WAITING: usize = 16;
const PATIENCE: Duration = Duration::from_secs(10);
/// A run's time is taken before its commit, and on any replica's clock.
const SLACK: TimeDelta = TimeDelta::seconds(5);

/// The last audit number that is safe to read up to, and the last change of a run.
type Pulse = (i64, Option<Timestamp>);

/// What the streams of one process share.
#[derive(Default)]
pub struct Streams {
    open: Mutex<HashMap<Uuid, usize>>,
    pulse: tokio::sync::Mutex<Option<(Instant, Pulse)>>,
}

impl Streams {
    /// Asks the database at most once a tick, however many streams there are.
    async fn pulse(&self, cx: &Cx, most_age: Duration) -> Result<Pulse> {
        let mut known = self.pulse.lock().await;
        if let Some((_, pulse)) = known.filter(|(read_at, _)| read_at.elapsed() < most_age) {
            return Ok(pulse);
        }
        let runs =
            cx.db().one("SELECT updated_at FROM onefold_runs ORDER BY updated_at DESC LIMIT 1", Vec::new()).await?;
        let pulse = (cx.last_audit_number().await?, runs);
        Ok(known.insert((Instant::now(), pulse)).1)
    }
}

/// Counts one stream as open until it is dropped.
struct Seat(Shared, Uuid);

impl Seat {
    fn take(server: &Shared, user_id: Uuid) -> Result<Self> {
        let mut open = server.streams.open.lock().unwrap_or_else(PoisonError::into_inner);
        // A stream never gives up its connection, so some must be left for other requests.
        let most = limits::STREAMS.min(server.serving.max_connections / 2);
        if open.get(&user_id) >= Some(&limits::STREAMS_PER_USER) || open.values().sum::<usize>() >= most {
            return Err(Error::new(Code::RateLimited, "Too many event streams are open. Close one."));
        }
        *open.entry(user_id).or_default() += 1;
        Ok(Self(server.clone(), user_id))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut open = self.0.streams.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.entry(self.1).and_modify(|count| *count -= 1);
        open.retain(|_, count| *count > 0);
    }
}

#[input]
pub struct Subscription {
    /// Only the changes of these entities.
    entity: Option<Names>,
    /// Admins only: the runs of all users.
    all_users: Option<bool>,
    /// The id of the last event received, where the Last-Event-ID header cannot be set.
    after: Option<String>,
}

struct Follower {
    seat: Seat,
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
    State(server): State<Shared>,
    Extension(bearer): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    let (engine, (head, _)) = (&server.engine, request.into_parts());
    let visitor = Visitor::over_rest(bearer.0);
    let cx = engine.reading(&visitor, "events");
    let seat = Seat::take(&server, cx.user()?.id)?;
    let input: Subscription = conformed(arguments::in_url(engine.registry, "", &head.uri)?)?;
    let entities =
        input.entity.unwrap_or_default().iter().map(|name| cx.view().readable_entity(name)).collect::<Result<_>>()?;
    let all_users = input.all_users == Some(true);
    cx.runs_changed_after(all_users, Utc::now()).await?;
    let last = head.headers.get("last-event-id").map(|id| id.to_str().unwrap_or_default()).or(input.after.as_deref());
    let (audit_position, runs_position) = match last {
        None => (server.streams.pulse(&cx, Duration::ZERO).await?.0, Utc::now()),
        Some(id) => {
            let position = id.split_once('.').and_then(|(cursor, time)| {
                Some((cx.open_cursor(cursor).ok()?, DateTime::from_timestamp(time.parse::<u32>().ok()?.into(), 0)?))
            });
            position.ok_or_else(|| Error::field("Last-Event-ID", "Is not the id of an event."))?
        }
    };
    let (sender, mut receiver) = mpsc::channel(WAITING);
    let runs_sent = HashMap::new();
    let follower =
        Follower { seat, headers: head.headers, entities, all_users, audit_position, runs_position, runs_sent, sender };
    let stop = engine.site.stop.clone();
    tokio::spawn(stop.run_until_cancelled_owned(follower.follow(visitor)));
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

impl Follower {
    /// Ends on any error. The client connects again, and learns then if it has lost its access.
    async fn follow(mut self, visitor: Visitor) -> Result<()> {
        let server = self.seat.0.clone();
        // A context is charged for all that it has read, so each is for a moment.
        let context = || server.engine.reading(&visitor, "events");
        self.send(&context(), "ready", &serde_json::Map::new()).await?;
        let mut last: Option<(Instant, Pulse)> = None;
        while !self.sender.is_closed() {
            let pulse = server.streams.pulse(&context(), TICK).await?;
            if last.is_none_or(|(at, known)| known != pulse || at.elapsed() > RECHECK) || self.audit_position < pulse.0
            {
                let caller = server.identify(&self.headers, Resource::Api).await?.ok_or_else(sign_in)?;
                let cx = server.engine.reading(&Visitor::over_rest(Some(caller)), "events");
                match self.send_changes(&cx, pulse.0).await {
                    // The memory is taken by others for now.
                    Err(error) if error.code() == Code::Unavailable && error.cause().is_none() => {
                        drop(cx);
                        tokio::time::sleep(TICK).await;
                        continue;
                    }
                    sent => sent?,
                }
                self.send_runs(&cx).await?;
                last = Some((Instant::now(), pulse));
            }
            if self.audit_position >= pulse.0 {
                tokio::time::sleep(TICK).await;
            }
        }
        Ok(())
    }

    async fn send(&self, cx: &Cx, name: &str, data: &(impl Serialize + Sync)) -> Result<()> {
        let id = format!("{}.{}", cx.cursor_at(self.audit_position, Uuid::new_v4()), self.runs_position.timestamp());
        let event = Event::default().event(name).id(id).json_data(data)?;
        self.sender.send_timeout(event, PATIENCE).await.map_err(|error| match error {
            mpsc::error::SendTimeoutError::Timeout(_) => slow_reader(),
            mpsc::error::SendTimeoutError::Closed(_) => Error::internal("the reader is gone"),
        })
    }

    async fn send_changes(&mut self, cx: &Cx, last: i64) -> Result<()> {
        if self.audit_position < last {
            let (entries, reached) = cx.audit_between(&self.entities, self.audit_position, last).await?;
            for (number, entry) in entries {
                self.audit_position = number;
                self.send(cx, "change", &entry).await?;
            }
            self.audit_position = reached;
            // They are charged to this context, so it lasts until they have been taken.
            drop(tokio::time::timeout(PATIENCE, self.sender.reserve_many(WAITING)).await.map_err(|_| slow_reader())?);
        }
        Ok(())
    }

    async fn send_runs(&mut self, cx: &Cx) -> Result<()> {
        let (now, from) = (Utc::now(), self.runs_position - SLACK);
        for run in cx.runs_changed_after(self.all_users, from).await?.iter().rev() {
            if self.runs_sent.insert(run.run_id, run.updated_at) != Some(run.updated_at) {
                self.send(cx, "run", run).await?;
            }
        }
        self.runs_sent.retain(|_, updated_at| *updated_at > from);
        self.runs_position = now;
        Ok(())
    }
}
