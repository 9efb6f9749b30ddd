//! Opening the database, and the `migrate` command.

use super::{say, settings::Settings};
use crate::{
    app::{App, Instance},
    schema::Result,
    store::Migrator,
};

pub async fn open(app: &App, settings: &Settings) -> Result<Instance> {
    let (registry, migrations) = app.migrated_registry()?;
    let store = settings.open_store(app).await?;
    let keys = settings.key_source(&store);
    Instance::open(app, registry, &migrations, (store, settings.modules()?, keys), &settings.admin_email).await
}

pub async fn migrate(app: &App, settings: &Settings, status: bool, preview: bool) -> Result<()> {
    let (_, migrations) = app.migrated_registry()?;
    let store = settings.open_store(app).await?;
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
