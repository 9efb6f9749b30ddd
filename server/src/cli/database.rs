//! Opening the database, and the commands that work on it as a whole: `migrate` and `backup`.

use std::path::Path;

use super::{Settings, say};
use crate::{App, Error, Instance, Result, migrate::Migrator};

pub async fn open(app: &App, settings: &Settings) -> Result<Instance> {
    let (registry, migrations) = app.migrated_registry()?;
    let store = settings.open_store().await?;
    let keys = settings.key_source(&store);
    Instance::open(app, registry, &migrations, (store, settings.site()?, keys), &settings.admin_email).await
}

pub async fn migrate(app: &App, settings: &Settings, status: bool, preview: bool) -> Result<()> {
    let (_, migrations) = app.migrated_registry()?;
    let store = settings.open_store().await?;
    let migrator = Migrator::new(&store, &migrations);
    let all = migrator.status().await?;
    let pending: Vec<_> = all.iter().filter(|each| each.applied_at.is_none()).collect();
    if status {
        all.iter().for_each(|each| {
            say(format!(
                "{:<12} {:<48} {}",
                each.track,
                each.migration.name,
                each.applied_at.as_deref().unwrap_or("pending")
            ))
        });
    } else if preview {
        pending.iter().for_each(|each| {
            say(format!("-- {} {}\n{}", each.track, each.migration.name, each.migration.sql(store.dialect())))
        });
    } else {
        open(app, settings).await?.engine.store.close().await;
        pending.iter().for_each(|each| say(format!("Applied {} {}", each.track, each.migration.name)));
    }
    if pending.is_empty() {
        say("The database is up to date.");
    }
    store.close().await;
    Ok(())
}

/// It does not migrate: a backup taken before an upgrade must be of the database as it was.
pub async fn back_up(settings: &Settings, file: &Path) -> Result<()> {
    if file.exists() {
        return Err(Error::invalid(format!("{} exists. Name a new file.", file.display())));
    }
    let store = settings.open_store().await?;
    let copied = match store.reader().has_table("onefold_migrations").await? {
        true => store.copy_to(file).await,
        false => {
            Err(Error::invalid("The database is empty, so there is nothing to back up. Is ONEFOLD_DATA_DIR right?"))
        }
    };
    store.close().await;
    copied.map_err(|error| {
        Error::invalid(format!("{} was not written. {}", file.display(), error.cause().unwrap_or(error.detail())))
    })?;
    say(format!("Wrote {}", file.display()));
    Ok(())
}
