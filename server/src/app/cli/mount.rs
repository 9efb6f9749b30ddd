//! The runtime as a router inside another service.

use axum::Router;
use clap::Parser;

use super::{database, settings::Settings};
use crate::{
    app::{App, Instance, all_routes},
    schema::{Error, Result},
};

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Flags {
    #[command(flatten)]
    settings: Settings,
}

pub async fn mount(app: App, flags: Vec<String>) -> Result<(Router, Instance)> {
    let Flags { settings } = Flags::try_parse_from(flags).map_err(|error| Error::invalid(error.to_string()))?;
    settings.check()?;
    let unknown =
        || Error::invalid("A mounted application needs ONEFOLD_PUBLIC_URL, since it cannot see where it is served.");
    let serving = settings.serving(settings.public_url.clone().ok_or_else(unknown)?, false)?;
    let app = settings.existing.resolve(app).await?;
    let instance = database::open(&app, &settings).await?;
    let router = all_routes(&instance, app.routes, serving, false)?;
    instance.engine.start().await?;
    tokio::spawn(instance.engine.clone().work());
    tokio::spawn(instance.engine.clone().keep_up());
    Ok((router, instance))
}
