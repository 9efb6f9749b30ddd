//! The `serve` command.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::TcpListener;

use super::{say, settings::Settings};
use crate::{
    app::{App, Instance, all_routes},
    engine::Engine,
    modules::{
        identity::{Hashed, Keep, NewToken, has_password, operator_caller, operator_id},
        oauth::signing_key,
    },
    schema::{Budget, Error, Result, Scope, secrets},
    surfaces::http::serve,
};

/// How long the requests in flight may take once a stop is asked for.
const GRACE: Duration = Duration::from_secs(30);

pub async fn run(app: App, instance: &Instance, settings: &Settings, demo: bool) -> Result<()> {
    let engine = &instance.engine;
    let listener = TcpListener::bind(&settings.listen).await;
    let listener = listener
        .map_err(|error| Error::invalid(format!("ONEFOLD_LISTEN: cannot listen on {}: {error}.", settings.listen)))?;
    let serving = settings.serving(settings.public_url(listener.local_addr()?)?, demo)?;
    let (url, bounds) = (serving.issuer(), serving.bounds());
    // The usual soft limit is 1,024, and clients would leave nothing for the database and the files.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit of open files");
    }
    if demo {
        fill_demo(&app, instance).await?;
    }
    let router = all_routes(instance, app.routes, serving, true)?;
    let (signal, stop) = (stop_signal()?, engine.stop.clone());
    engine.start().await?;

    signing_key(engine, true).await?;
    let ((password, token), name) =
        (first_credentials(engine, settings.admin_token.is_none()).await?, engine.registry.name);
    say(format!("Serving {name} {}", engine.registry.version));
    say(format!("  Console  {url}/console\n  REST     {url}/api/v1\n  Docs     {url}/docs\n  MCP      {url}/mcp"));
    instance
        .notices
        .iter()
        .enumerate()
        .for_each(|(at, notice)| say(format!("{}{notice}", if at == 0 { "\n" } else { "" })));
    if password.is_some() || token.is_some() {
        say(format!(
            "\nThe admin's credentials are shown only this once:\n  Email     {}",
            operator_caller(engine).await?.email
        ));
        password.iter().for_each(|password| say(format!("  Password  {password}")));
        token.iter().for_each(|token| say(format!("  Token     {token}")));
    }
    say(format!(
        "\nTo connect an MCP client, give it the URL and sign in:\n  claude mcp add --transport http {name} {url}/mcp"
    ));

    let overdue = signal.map(|()| stop.cancel()).then(|()| tokio::time::sleep(GRACE));
    let work =
        futures_util::future::join(serve(listener, router, bounds, stop.clone()), tokio::spawn(engine.clone().work()));
    tokio::select! {
        ((), worked) = work => worked?,
        () = overdue => tracing::warn!("stopping with requests unanswered"),
        () = engine.clone().keep_up() => {}
    }
    tracing::info!("stopped");
    Ok(())
}

/// A failed demo is not tried again, since some of its records may be there.
async fn fill_demo(app: &App, instance: &Instance) -> Result<()> {
    let db = instance.engine.store.writer().await?;
    let is_first = db.set_meta_once("demo", "filled").await?;
    db.commit().await?;
    for fill in app.demos.iter().filter(|_| is_first) {
        fill(instance.clone()).await.map_err(|error| error.during("The demo records could not be added"))?;
    }
    Ok(())
}

/// The admin's first password, and a token unless the operator has their own, where no start has shown them yet.
async fn first_credentials(engine: &Engine, with_token: bool) -> Result<(Option<String>, Option<String>)> {
    let (db, user_id) = (engine.store.writer().await?, operator_id(engine));
    let (mut password, mut token) = (None, None);
    if db.set_meta_once("first_credentials", "shown").await? {
        if !has_password(&db, user_id).await? {
            Hashed::new(password.insert(secrets::random()[..20].to_owned()))
                .await?
                .store(&db, user_id, Keep::GrantsAndTokens)
                .await?;
        }
        if with_token {
            let new = NewToken {
                user_id,
                name: Some("first start"),
                scope: Scope::Delete,
                tenant_id: None,
                is_agent: false,
                budget: Budget::USUAL,
                expires_at: None,
            };
            token = Some(new.store(&db).await?);
        }
    }
    db.commit().await.map(|()| (password, token))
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
