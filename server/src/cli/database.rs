//! Opening the database, and the commands that work on it as a whole: `migrate`, `backup` and `import`.

use std::path::{Path, PathBuf};

use super::{Settings, say};
use crate::{
    App, Error, Instance, Result,
    engine::{Engine, Surface},
    migrate::Migrator,
    transfer::{self, Source},
};

pub async fn open(app: &App, settings: &Settings) -> Result<Instance> {
    let (registry, migrations) = app.migrated_registry()?;
    Instance::open(app, registry, &migrations, settings.open_store().await?, &settings.admin_email).await
}

pub async fn migrate(app: &App, settings: &Settings, status: bool, preview: bool) -> Result<()> {
    let (registry, migrations) = app.migrated_registry()?;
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
        Instance::open(app, registry, &migrations, store.clone(), &settings.admin_email).await?;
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

pub async fn import(engine: &Engine, one: Option<(String, PathBuf)>, folder: Option<PathBuf>) -> Result<()> {
    let operator = engine.as_operator(Surface::Cli).await?;
    let (sources, skipped) = match one {
        Some((entity, path)) => {
            (vec![Source { entity: operator.view(engine.registry).entity(&entity)?, path }], Vec::new())
        }
        None => transfer::sources_in(engine.registry, &folder.unwrap_or_default())?,
    };
    skipped.iter().for_each(|path| eprintln!("Skipping {}: no entity has that name.", path.display()));
    let counts = engine.transact(&operator, "import", async |cx| transfer::import(cx, &sources).await).await;
    let counts = counts.map_err(|error| error.during("Nothing was imported"))?;
    engine.store.refresh_statistics().await?;
    sources.iter().zip(&counts).for_each(|(source, count)| say(format!("{count:>8} {}", source.entity.name)));
    say(format!("{:>8} records imported", counts.iter().sum::<usize>()));
    Ok(())
}
