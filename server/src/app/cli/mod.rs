//! The command line.

mod accounts;
mod adopt;
#[cfg(feature = "sqlite")]
mod backup;
mod database;
mod delivery_settings;
mod existing;
pub(super) mod mount;
mod new;
mod proposals;
mod secret_key;
mod serve;
mod settings;
mod sign_in_settings;
mod telemetry;
mod transfer;
mod work_settings;

use std::{io::Write, path::PathBuf, process::ExitCode};

use accounts::{KeyCommand, TokenCommand, UserCommand};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use new::New;
use secret_key::SecretKeyCommand;
use settings::Settings;
use transfer::{Export, Import};

use super::{
    application::App,
    generate::{self, Options},
};
use crate::schema::{Code, Result};

#[derive(Parser)]
#[command(about = "Serves this application's records and operations over REST and MCP")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Settings")]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Migrate the database, and serve
    Serve {
        /// Add sample records, once, and show the whole API on the docs page
        #[arg(long)]
        demo: bool,
    },
    /// Load CSV, TSV, JSON Lines, JSON, xlsx, xls or ods files: all of their rows, or none
    Import(Import),
    /// Write an entity's records to standard output
    Export(Export),
    /// Manage users
    #[command(subcommand)]
    User(UserCommand),
    /// Manage the accounts of programs
    #[command(subcommand)]
    ServiceAccount(accounts::ServiceAccountCommand),
    /// Manage personal tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// List, show, approve and reject the calls that wait for a person
    #[command(subcommand)]
    Proposal(proposals::ProposalCommand),
    /// Manage the key that signs access tokens
    #[command(subcommand)]
    Key(KeyCommand),
    /// Manage the key that encrypts secrets
    #[command(subcommand)]
    SecretKey(SecretKeyCommand),
    /// Apply the migrations that the database lacks
    Migrate {
        /// Only list the migrations, and which are applied
        #[arg(long)]
        status: bool,
        /// Only print the SQL that would run
        #[arg(long, visible_alias = "dry-run", conflicts_with = "status")]
        preview: bool,
    },
    /// Write the whole installation to one file, also while the server runs. Its secrets need their key
    Backup { file: PathBuf },
    /// Fill an empty database, SQLite or PostgreSQL, from a backup of either. Its secrets need their key
    Restore { file: PathBuf },
    /// Write the contract and the next migration from the declarations
    Gen(Options),
    /// Write a new application in a folder
    New(New),
    /// Declare the tables that the database has gained, and leave the other declarations alone
    Adopt {
        /// The application's folder
        #[arg(long, default_value = ".")]
        root: PathBuf,
    },
}

/// Writes a line of a command's output. A reader that has left, as `head` does, is no error.
pub fn say(line: impl std::fmt::Display) {
    drop(writeln!(std::io::stdout(), "{line}"));
}

pub fn run(app: App) -> ExitCode {
    let matches = Arguments::command().name(app.declared.name).version(app.declared.version).get_matches();
    let Arguments { command, settings } = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let level = settings.log_level(matches!(command, Command::Serve { .. }));
    let outcome = telemetry::Telemetry::start(level, app.declared.name, app.declared.version).and_then(|_telemetry| {
        settings.check()?;
        tokio::runtime::Runtime::new()?.block_on(dispatch(app, command, &settings))
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The operator may see the private half.
        Err(error) => {
            match (error.code(), error.cause()) {
                (Code::Internal, Some(cause)) => eprintln!("error: {cause}"),
                (_, cause) => {
                    eprintln!("error: {error}{}", cause.map(|cause| format!(" ({cause})")).unwrap_or_default())
                }
            }
            ExitCode::FAILURE
        }
    }
}

async fn dispatch(app: App, command: Command, settings: &Settings) -> Result<()> {
    let app = match &command {
        Command::Gen(options) => return generate::run(&app, options).map(say),
        Command::New(new) => return new::run(new, &settings.existing).await,
        Command::Adopt { root } => return adopt::run(&app, settings, root).await,
        _ => settings.existing.resolve(app).await?,
    };
    let instance = match &command {
        Command::Migrate { status, preview } => return database::migrate(&app, settings, *status, *preview).await,
        Command::SecretKey(command) => return secret_key::run(&app, settings, command).await,
        #[cfg(not(feature = "sqlite"))]
        Command::Backup { .. } | Command::Restore { .. } => return Err(crate::schema::Error::built_without("sqlite")),
        #[cfg(feature = "sqlite")]
        Command::Backup { file } => return backup::back_up(&app, settings, file).await,
        #[cfg(feature = "sqlite")]
        Command::Restore { file } => return backup::restore(&app, settings, file).await,
        _ => database::open(&app, settings).await?,
    };
    let outcome = match command {
        Command::Serve { demo } => serve::run(app, &instance, settings, demo).await,
        Command::Import(command) => transfer::import(&instance.engine, command).await,
        Command::Export(command) => transfer::export(&instance.engine, command).await,
        Command::User(command) => accounts::user(&instance.engine, settings, command).await,
        Command::Key(command) => accounts::key(&instance.engine, settings, command).await,
        Command::Proposal(command) => {
            instance.engine.url.get_or_init(|| settings.link_base());
            proposals::run(&instance.engine, command).await
        }
        Command::ServiceAccount(command) => accounts::service_account(&instance.engine, command).await,
        Command::Token(command) => accounts::token(&instance.engine, command).await,
        Command::Gen(_)
        | Command::SecretKey(_)
        | Command::New(_)
        | Command::Adopt { .. }
        | Command::Migrate { .. }
        | Command::Backup { .. }
        | Command::Restore { .. } => Ok(()),
    };
    instance.engine.store.close().await;
    outcome
}
