//! The `backup` and `restore` commands.

use std::path::Path;

use super::{say, settings::Settings};
use crate::{
    app::App,
    modules::backup::{self, Contents},
    schema::{Error, Result, enumerate},
};

fn failure(what: String) -> impl Fn(Error) -> Error {
    move |error| Error::invalid(format!("{what} {}", error.cause().unwrap_or(error.detail())))
}

fn report(done: String, Contents { files, missing, has_secrets, left_out }: Contents) -> Result<()> {
    say(format!("{done}, with {files} {}.", if files == 1 { "file" } else { "files" }));
    if has_secrets {
        say(
            "Its secrets are encrypted, and their key is not in it. They need the key: ONEFOLD_SECRET_KEY, or the file onefold.key.",
        );
    }
    if !left_out.is_empty() {
        say(format!("These tables are left out, since no migration makes them on SQLite: {}.", enumerate(left_out)));
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "All else is there, but not the bytes of {}. Are ONEFOLD_DATA_DIR and ONEFOLD_FILES_URL right?",
        enumerate(missing)
    )))
}

pub async fn back_up(app: &App, settings: &Settings, file: &Path) -> Result<()> {
    if file.exists() {
        return Err(Error::invalid(format!("{} exists. Name a new file.", file.display())));
    }
    let (migrations, store) = (app.migrations.clone().map_err(Error::invalid)?, settings.open_store(app).await?);
    let written = backup::back_up(&store, &settings.modules()?.storage, &migrations, file).await;
    store.close().await;
    if app.declared.adopts().is_some() {
        say("The tables that Onefold did not make are not in its backups. Back them up with the database's own tools.");
    }
    report(
        format!("Wrote {}", file.display()),
        written.map_err(failure(format!("{} was not written.", file.display())))?,
    )
}

pub async fn restore(app: &App, settings: &Settings, file: &Path) -> Result<()> {
    let (migrations, failed) =
        (app.migrations.clone().map_err(Error::invalid)?, failure(format!("{} was not restored.", file.display())));
    let checked = backup::check(file, &migrations).map_err(&failed)?;
    let restored = checked.restore(settings.open_store(app).await?, &settings.modules()?.storage).await;
    report(format!("Restored {}", file.display()), restored.map_err(failed)?)
}
