//! The `serve` command.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::TcpListener;

use super::{Settings, say};
use crate::{
    App, Error, Instance, Result, caller::Scope, engine::Engine, http, identity::NewToken, instance::record_once,
};

/// How long the requests in hand may take once a stop is asked for.
const GRACE: Duration = Duration::from_secs(30);
const UPKEEP_EVERY: Duration = Duration::from_secs(3_600);

pub async fn serve(app: App, instance: &Instance, settings: &Settings, demo: bool) -> Result<()> {
    let engine = &instance.engine;
    let listener = TcpListener::bind(&settings.listen).await;
    let listener = listener
        .map_err(|error| Error::invalid(format!("ONEFOLD_LISTEN: cannot listen on {}: {error}.", settings.listen)))?;
    let serving = settings.serving(listener.local_addr()?, demo)?;
    let url = serving.public_url.origin().ascii_serialization();
    if demo {
        fill_demo(&app, instance).await?;
    }
    let router = http::router(instance, app.routes, serving)?;
    let stop = stop_signal()?.shared();

    let token = if settings.admin_token.is_none() { first_token(engine).await? } else { None };
    say(format!(
        "Serving {} {}\n  REST  {url}/api/v1\n  Docs  {url}/docs\n  MCP   {url}/mcp",
        engine.registry.name, engine.registry.version
    ));
    if let Some(token) = &token {
        say(format!(
            "\nThe admin is {}. Their token is shown only this once:\n  {token}",
            engine.operator().await?.email
        ));
    }
    let token = token.as_deref().unwrap_or("$TOKEN");
    say(format!(
        "\nTo connect an MCP client:\n  claude mcp add --transport http {} {url}/mcp --header \"Authorization: Bearer {token}\"",
        engine.registry.name
    ));

    let overdue = stop.clone().then(|()| tokio::time::sleep(GRACE));
    tokio::select! {
        served = http::serve(listener, router, stop) => served?,
        () = overdue => tracing::warn!("stopping with requests unanswered"),
        () = keep_up(engine) => {}
    }
    tracing::info!("stopped");
    Ok(())
}

/// A failed demo is not tried again, since some of its records may be there.
async fn fill_demo(app: &App, instance: &Instance) -> Result<()> {
    let db = instance.engine.store.writer().await?;
    let is_first = record_once(&db, "demo", "filled").await?;
    db.commit().await?;
    for fill in app.demos.iter().filter(|_| is_first) {
        fill(instance.clone()).await.map_err(|error| error.during("The demo records could not be added"))?;
    }
    Ok(())
}

/// The admin's first token, where no start has shown one yet.
async fn first_token(engine: &Engine) -> Result<Option<String>> {
    let db = engine.store.writer().await?;
    let mut token = None;
    if record_once(&db, "first_token", "shown").await? {
        token = Some(
            NewToken { user_id: engine.operator_id, name: Some("first start"), scope: Scope::Delete, expires_at: None }
                .store(&db)
                .await?,
        );
    }
    db.commit().await.map(|()| token)
}

async fn keep_up(engine: &Engine) {
    loop {
        if let Err(error) = engine.sweep().await.and(engine.store.refresh_statistics().await) {
            tracing::warn!(?error, "upkeep failed");
        }
        tokio::time::sleep(UPKEEP_EVERY).await;
    }
}

/// Listens from now on, so that a signal just after the banner is not missed.
#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()> + Send + 'static> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()> + Send + 'static> {
    Ok(tokio::signal::ctrl_c().map(drop))
}
