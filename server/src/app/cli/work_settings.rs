//! The settings of files, runs, remote services and the assistant.

use std::{path::Path, time::Duration};

use chrono::TimeDelta;
use url::Url;

use crate::{
    modules::{
        assistant::Inference,
        files::Storage,
        gateway::{ListedService, Services},
        links::AgentLinks,
        net::http_client,
        runs::{Queue, QueuePolicy},
    },
    schema::{Error, Object, Result},
};

#[derive(clap::Args)]
pub struct WorkSettings {
    /// Where files go: s3://bucket/prefix, with the AWS_ variables [default: the data folder]
    #[arg(long, global = true, env = "ONEFOLD_FILES_URL", value_name = "ONEFOLD_FILES_URL")]
    files_url: Option<Url>,
    /// The minutes for which an agent's download link lasts
    #[arg(long, global = true, env = "ONEFOLD_AGENT_LINK_MINUTES", value_name = "ONEFOLD_AGENT_LINK_MINUTES")]
    #[arg(default_value_t = AgentLinks::USUAL.lifetime.num_minutes(), value_parser = 1..=1_440)]
    agent_link_minutes: i64,
    /// Let an agent's download link be used more than once
    #[arg(long, global = true, env = "ONEFOLD_AGENT_LINK_REUSE", value_parser = clap::builder::BoolishValueParser::new())]
    agent_link_reuse: bool,
    /// The runs that this replica works on at once; 0 leaves them to others
    #[arg(long, global = true, env = "ONEFOLD_RUN_WORKERS", value_name = "ONEFOLD_RUN_WORKERS")]
    #[arg(default_value_t = QueuePolicy::USUAL.workers)]
    run_workers: u8,
    /// The milliseconds of silence after which another worker takes a run over
    #[arg(long, global = true, env = "ONEFOLD_RUN_LEASE_MS", value_name = "ONEFOLD_RUN_LEASE_MS")]
    #[arg(default_value_t = QueuePolicy::USUAL.lease.num_milliseconds(), value_parser = 300..=3_600_000)]
    run_lease_ms: i64,
    /// The unfinished runs that one user may have
    #[arg(long, global = true, env = "ONEFOLD_RUNS_PER_USER", value_name = "ONEFOLD_RUNS_PER_USER")]
    #[arg(default_value_t = QueuePolicy::USUAL.per_user)]
    runs_per_user: u32,
    /// The days for which a finished run and its artifacts are kept
    #[arg(long, global = true, env = "ONEFOLD_RUN_KEEP_DAYS", value_name = "ONEFOLD_RUN_KEEP_DAYS")]
    #[arg(default_value_t = QueuePolicy::USUAL.kept.num_days(), value_parser = 0..=36_500)]
    run_keep_days: i64,
    /// Remote services as name=url, joined by commas
    #[arg(long, global = true, env = "ONEFOLD_SERVICES", value_name = "ONEFOLD_SERVICES", value_delimiter = ',')]
    services: Vec<ListedService>,
    /// The milliseconds that a remote service has for one answer
    #[arg(long, global = true, env = "ONEFOLD_SERVICE_TIMEOUT_MS", value_name = "ONEFOLD_SERVICE_TIMEOUT_MS")]
    #[arg(default_value_t = 15_000)]
    service_timeout_ms: u32,
    /// The base URL of an OpenAI-compatible endpoint, for the console's assistant
    #[arg(long, global = true, env = "ONEFOLD_AI_URL", value_name = "ONEFOLD_AI_URL", hide_env_values = true)]
    ai_url: Option<Url>,
    /// The key for that endpoint
    #[arg(long, global = true, env = "ONEFOLD_AI_KEY", value_name = "ONEFOLD_AI_KEY", hide_env_values = true)]
    ai_key: Option<String>,
    /// The model to ask for
    #[arg(long, global = true, env = "ONEFOLD_AI_MODEL", value_name = "ONEFOLD_AI_MODEL")]
    ai_model: Option<String>,
    /// Further members of each request to the model, as a JSON object
    #[arg(long, global = true, env = "ONEFOLD_AI_OPTIONS", value_name = "ONEFOLD_AI_OPTIONS")]
    #[arg(value_parser = |text: &str| serde_json::from_str::<Object>(text))]
    ai_options: Option<Object>,
    /// The milliseconds that the model has for one answer, or between two pieces of one
    #[arg(long, global = true, env = "ONEFOLD_AI_TIMEOUT_MS", value_name = "ONEFOLD_AI_TIMEOUT_MS")]
    #[arg(default_value_t = 60_000)]
    ai_timeout_ms: u32,
}

impl WorkSettings {
    pub fn storage(&self, data_dir: &Path) -> Result<Storage> {
        match &self.files_url {
            None => Storage::in_folder(&data_dir.join("files")),
            Some(url) => Storage::in_bucket(url).map_err(|error| error.during("ONEFOLD_FILES_URL")),
        }
    }

    pub fn agent_links(&self) -> AgentLinks {
        AgentLinks { lifetime: TimeDelta::minutes(self.agent_link_minutes), is_single_use: !self.agent_link_reuse }
    }

    pub fn queue(&self) -> Queue {
        Queue::new(QueuePolicy {
            workers: self.run_workers,
            lease: TimeDelta::milliseconds(self.run_lease_ms),
            per_user: self.runs_per_user,
            kept: TimeDelta::days(self.run_keep_days),
        })
    }

    pub fn services(&self) -> Result<Services> {
        Services::new(&self.services, Duration::from_millis(self.service_timeout_ms.into()))
    }

    pub fn inference(&self) -> Result<Option<Inference>> {
        match (self.ai_url.clone(), self.ai_model.clone()) {
            (None, None) => Ok(None),
            (Some(url), Some(model)) if matches!(url.scheme(), "http" | "https") => {
                let (key, timeout) = (self.ai_key.clone(), Duration::from_millis(self.ai_timeout_ms.into()));
                Ok(Some(Inference {
                    url,
                    key,
                    model,
                    options: self.ai_options.clone().unwrap_or_default(),
                    timeout,
                    http: http_client()?,
                }))
            }
            _ => Err(Error::invalid(
                "The assistant needs both ONEFOLD_AI_URL, an http or https URL, and ONEFOLD_AI_MODEL.",
            )),
        }
    }
}
