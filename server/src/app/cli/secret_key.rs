//! The `secret-key` commands.

use clap::Subcommand;

use super::{database, say, settings::Settings};
use crate::{
    app::App,
    modules::{approvals::withdraw_proposals, runs::fail_unfinished_runs},
    schema::{Error, Result},
    store::{Migrator, secret_columns, stored},
};

#[derive(Subcommand)]
pub enum SecretKeyCommand {
    /// Encrypt the secrets under a new key: a new one in the key file, or ONEFOLD_SECRET_KEY beside the old one
    Rotate,
    /// Give up a lost key: clear every secret and all unsent mail, and fail the unfinished runs. The records stay
    Forget {
        /// Go ahead
        #[arg(long)]
        confirm: bool,
    },
}

pub async fn run(app: &App, settings: &Settings, command: &SecretKeyCommand) -> Result<()> {
    match command {
        SecretKeyCommand::Rotate => rotate(app, settings).await,
        SecretKeyCommand::Forget { confirm: true } => forget(app, settings).await,
        SecretKeyCommand::Forget { confirm: false } => Err(Error::invalid(
            "This clears every secret for good, and fails the unfinished runs. To go ahead, add --confirm.",
        )),
    }
}

async fn rotate(app: &App, settings: &Settings) -> Result<()> {
    let store = settings.open_store(app).await?;
    let (source, before) = (settings.key_source(&store), stored::recorded_key(&store.reader()).await?);
    if settings.secret_key().is_none() {
        source.load(&store, false).await?;
        source.add_key()?;
    }
    database::open(app, settings).await?.engine.store.close().await;
    let after = stored::recorded_key(&store.reader()).await?;
    store.close().await;
    if settings.secret_key().is_some() && before == after {
        return Err(Error::invalid(
            "The secrets are under ONEFOLD_SECRET_KEY already. Put the new key there, and this one in ONEFOLD_OLD_SECRET_KEY.",
        ));
    }
    say(
        "The secrets are under the new key. Restart any server that is running. Earlier backups still need the old key.",
    );
    Ok(())
}

async fn forget(app: &App, settings: &Settings) -> Result<()> {
    let ((_, migrations), store) = (app.migrated_registry()?, settings.open_store(app).await?);
    if stored::recorded_key(&store.reader()).await?.is_none()
        || settings.key_source(&store).load(&store, false).await.is_ok()
    {
        return Err(Error::invalid("No key is lost: this database opens with the present settings."));
    }
    let db = store.migrator().await?;
    let columns = secret_columns(&Migrator::new(&store, &migrations).schema_in(&db).await?);
    let cleared = stored::forget(&db, &columns).await?;
    let failed = fail_unfinished_runs(&db, &Error::conflict("The key of this run's arguments was lost.")).await?;
    withdraw_proposals(&db, None, "The key of its arguments was lost.").await?;
    db.commit().await?;
    store.close().await;
    say(format!("Secrets cleared: {cleared}. Runs failed: {failed}. The next start takes a new key."));
    say("Webhooks have new secrets now. Whoever has a second factor must give a recovery code, and set it up anew.");
    Ok(())
}
