//! The settings, each a flag and a variable. A value's name in an error is that of its variable.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use url::Url;

use super::{
    delivery_settings::DeliverySettings,
    existing::{ExistingSettings, file_of},
    sign_in_settings::SignInSettings,
    work_settings::WorkSettings,
};
use crate::{
    app::{App, ModuleSettings, open_store},
    modules::{
        net::{base_of, parse_base_url, parse_origin},
        oauth::SigningKeys,
    },
    schema::{Error, Result},
    store::{self, KeySource, Store, StoreOptions},
    surfaces::http::HttpSettings,
};

#[derive(clap::Args)]
pub struct Settings {
    /// The folder for the SQLite database, its backups, and files
    #[arg(long, global = true, env = "ONEFOLD_DATA_DIR", value_name = "ONEFOLD_DATA_DIR", default_value = "./data")]
    data_dir: PathBuf,
    /// A postgres:// or sqlite:// URL [default: SQLite in the data folder]
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_DATABASE_URL",
        value_name = "ONEFOLD_DATABASE_URL",
        hide_env_values = true
    )]
    database_url: Option<String>,
    /// The address and port to listen on
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_LISTEN",
        value_name = "ONEFOLD_LISTEN",
        default_value = "127.0.0.1:8080"
    )]
    pub listen: String,
    /// The URL at which callers reach the server [default: from the listen address]
    #[arg(long, global = true, env = "ONEFOLD_PUBLIC_URL", value_name = "ONEFOLD_PUBLIC_URL", value_parser = parse_base_url)]
    pub public_url: Option<Url>,
    /// A static bearer token that acts as the admin; 32 characters or more
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_ADMIN_TOKEN",
        value_name = "ONEFOLD_ADMIN_TOKEN",
        hide_env_values = true
    )]
    pub admin_token: Option<String>,
    /// The key that encrypts secrets; 32 characters or more [default: a file beside the SQLite database]
    #[arg(long, global = true, env = "ONEFOLD_SECRET_KEY", value_name = "ONEFOLD_SECRET_KEY", hide_env_values = true)]
    secret_key: Option<String>,
    /// The key before it. A start with both encrypts the secrets anew
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_OLD_SECRET_KEY",
        value_name = "ONEFOLD_OLD_SECRET_KEY",
        hide_env_values = true
    )]
    old_secret_key: Option<String>,
    /// The email of the admin that a first start makes
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_ADMIN_EMAIL",
        value_name = "ONEFOLD_ADMIN_EMAIL",
        default_value = "admin@localhost"
    )]
    pub admin_email: String,
    /// Further origins whose pages may call, joined by commas
    #[arg(long, global = true, env = "ONEFOLD_ALLOWED_ORIGINS", value_name = "ONEFOLD_ALLOWED_ORIGINS", value_delimiter = ',', value_parser = parse_origin)]
    allowed_origins: Vec<Url>,
    /// Give the whole OpenAPI document to callers who are not signed in
    #[arg(long, global = true, env = "ONEFOLD_PUBLIC_DOCS", value_name = "ONEFOLD_PUBLIC_DOCS", value_parser = clap::builder::BoolishValueParser::new())]
    public_docs: bool,
    /// The time limit for one statement, in milliseconds
    #[arg(long, global = true, env = "ONEFOLD_STATEMENT_TIMEOUT_MS", value_name = "ONEFOLD_STATEMENT_TIMEOUT_MS", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=3_600_000))]
    statement_timeout_ms: u32,
    /// The milliseconds after which a query is logged as slow, with the index that would help it
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_SLOW_QUERY_MS",
        value_name = "ONEFOLD_SLOW_QUERY_MS",
        default_value_t = 500
    )]
    slow_query_ms: u32,
    /// The most connections that this process opens to PostgreSQL
    #[arg(long, global = true, env = "ONEFOLD_DATABASE_CONNECTIONS", value_name = "ONEFOLD_DATABASE_CONNECTIONS")]
    #[arg(default_value_t = StoreOptions::default().connections, value_parser = clap::value_parser!(u32).range(10..=1_000))]
    database_connections: u32,
    /// The requests that may be in flight at once; more get 503
    #[arg(long, global = true, env = "ONEFOLD_MAX_REQUESTS", value_name = "ONEFOLD_MAX_REQUESTS")]
    #[arg(default_value_t = HttpSettings::MAX_REQUESTS, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_requests: u32,
    /// The connections that may be open at once; for one more, the quietest are closed
    #[arg(long, global = true, env = "ONEFOLD_MAX_CONNECTIONS", value_name = "ONEFOLD_MAX_CONNECTIONS")]
    #[arg(default_value_t = HttpSettings::MAX_CONNECTIONS, value_parser = clap::value_parser!(u32).range(16..=1_000_000))]
    max_connections: u32,
    /// The milliseconds that a client has to send a request, and may pause in reading an answer
    #[arg(long, global = true, env = "ONEFOLD_CLIENT_TIMEOUT_MS", value_name = "ONEFOLD_CLIENT_TIMEOUT_MS")]
    #[arg(default_value_t = HttpSettings::CLIENT_TIMEOUT_MS, value_parser = clap::value_parser!(u32).range(1..))]
    client_timeout_ms: u32,
    /// What to log: error, warn, info, debug or trace [default: info for serve, otherwise warn]
    #[arg(long, global = true, env = "ONEFOLD_LOG", value_name = "ONEFOLD_LOG")]
    log: Option<tracing::Level>,
    #[command(flatten)]
    pub existing: ExistingSettings,
    #[command(flatten)]
    pub sign_in: SignInSettings,
    #[command(flatten)]
    work: WorkSettings,
    #[command(flatten)]
    deliveries: DeliverySettings,
}

impl Settings {
    /// What clap cannot check without printing a secret.
    pub fn check(&self) -> Result<()> {
        if self.secret_key().is_some_and(|key| key.chars().count() < 32) {
            return Err(Error::invalid("ONEFOLD_SECRET_KEY must have 32 characters or more."));
        } else if self.secret_key().is_none() && !self.secret_keys().is_empty() {
            return Err(Error::invalid("ONEFOLD_OLD_SECRET_KEY needs the new key in ONEFOLD_SECRET_KEY."));
        }
        match self
            .admin_token
            .as_deref()
            .filter(|token| token.len() < 32 || !token.bytes().all(|b| b.is_ascii_graphic()))
        {
            Some(_) => {
                Err(Error::invalid("ONEFOLD_ADMIN_TOKEN must have 32 characters or more, all ASCII and none a space."))
            }
            None => Ok(()),
        }
    }

    pub fn log_level(&self, serving: bool) -> tracing::Level {
        self.log.unwrap_or(if serving { tracing::Level::INFO } else { tracing::Level::WARN })
    }

    fn given_url(&self) -> Option<String> {
        self.existing.url().or(self.database_url.clone().filter(|url| !url.is_empty()))
    }

    pub fn existing_url(&self) -> Result<String> {
        self.given_url().ok_or_else(|| Error::invalid("This application serves tables that are there already. Name their database with --existing, or in ONEFOLD_DATABASE_URL."))
    }

    pub async fn open_store(&self, app: &App) -> Result<Store> {
        let writes_existing = app.declared.adopts();
        let url = if writes_existing.is_some() { Some(self.existing_url()?) } else { self.given_url() };
        if url.as_deref().is_none_or(|url| writes_existing.is_some() && file_of(url).is_some()) {
            let failed = |error| {
                Error::invalid(format!("ONEFOLD_DATA_DIR: {} cannot be created: {error}.", self.data_dir.display()))
            };
            store::private_folder(&self.data_dir).map_err(failed)?;
        }
        let url = url.unwrap_or_else(|| format!("sqlite://{}", self.data_dir.join("onefold.db").display()));
        let beside = writes_existing.map(|may_write| self.existing.beside(&url, &self.data_dir, may_write));
        let statement_timeout = Duration::from_millis(self.statement_timeout_ms.into());
        let (slow_query, connections) = (Duration::from_millis(self.slow_query_ms.into()), self.database_connections);
        open_store(&url, StoreOptions { statement_timeout, slow_query, connections, beside }).await
    }

    /// A key that is read from a file may end in a line break, and is the same key without it.
    pub fn secret_key(&self) -> Option<&str> {
        self.secret_key.as_deref().map(str::trim).filter(|key| !key.is_empty())
    }

    fn secret_keys(&self) -> Vec<String> {
        let old = self.old_secret_key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        self.secret_key().into_iter().chain(old).map(str::to_owned).collect()
    }

    pub fn key_source(&self, store: &Store) -> KeySource {
        KeySource::new(self.secret_keys(), store, &self.data_dir)
    }

    pub fn modules(&self) -> Result<ModuleSettings> {
        Ok(ModuleSettings {
            storage: self.work.storage(&self.data_dir)?,
            queue: self.work.queue(),
            keys: SigningKeys::new(self.sign_in.key()?),
            services: self.work.services()?,
            admin_token: self.admin_token.clone(),
            agent_links: self.work.agent_links(),
            accounts: self.sign_in.accounts()?,
            mailer: self.deliveries.mailer()?,
            webhooks: self.deliveries.webhooks(),
            retention: self.deliveries.retention(),
        })
    }

    /// What a link starts with, where no server is running to say.
    pub fn link_base(&self) -> String {
        let listening = self.listen.parse().ok().and_then(|address| self.public_url(address).ok());
        let url = self.public_url.clone().or(listening);
        url.map_or_else(|| format!("http://{}", self.listen), |url| base_of(&url))
    }

    pub fn public_url(&self, mut address: SocketAddr) -> Result<Url> {
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        Ok(self.public_url.clone().map_or_else(|| format!("http://{address}").parse(), Ok)?)
    }

    pub fn serving(&self, public_url: Url, demo: bool) -> Result<HttpSettings> {
        Ok(HttpSettings {
            public_url,
            inference: self.work.inference()?,
            client_documents: self.sign_in.client_documents()?,
            allowed_origins: self.allowed_origins.iter().map(|url| url.origin().ascii_serialization()).collect(),
            public_docs: self.public_docs || demo,
            max_requests: self.max_requests as usize,
            max_connections: self.max_connections as usize,
            client_timeout: Duration::from_millis(self.client_timeout_ms.into()),
            rate_limit: self.sign_in.rate_limit,
            trusted_proxies: self.sign_in.trusted_proxies,
            gateways: self.sign_in.gateways()?,
            redirect_allowlist: self.sign_in.redirect_allowlist.clone(),
            provider: self.sign_in.provider()?,
        })
    }
}
