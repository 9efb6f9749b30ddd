//! The services that the operator has listed.

use std::{collections::HashMap, str::FromStr, sync::Mutex, time::Duration};

use tokio::sync::Semaphore;
use url::Url;

use super::discovery::{Asker, Remembered};
use crate::{
    modules::net::http_client,
    schema::{Caller, Error, Result, limits},
};

/// A service as the operator lists it: `name=url`.
#[derive(Clone)]
pub struct ListedService {
    name: String,
    /// Without a final slash.
    pub url: String,
}

pub struct Service {
    pub name: String,
    pub url: String,
    /// Calls in flight, so that a slow service cannot take up all of the gateway.
    pub permits: Semaphore,
    pub known: Mutex<HashMap<Asker, Remembered>>,
}

#[derive(Default)]
pub struct Services {
    pub all: Vec<Service>,
    /// Making one reads the system's certificates, so there is none without a service.
    pub http: Option<reqwest::Client>,
    pub timeout: Duration,
}

/// On whose behalf a service is asked.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub caller: &'a Caller,
    /// The service then leaves out what it keeps from models.
    pub for_model: bool,
}

/// Such a name is safe in a path.
pub fn is_name(name: &str) -> bool {
    let is_plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
    is_plain && name.starts_with(|c: char| c.is_ascii_lowercase()) && name.len() <= 40
}

impl FromStr for ListedService {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, url) = text
            .trim()
            .split_once('=')
            .filter(|(name, _)| is_name(name))
            .ok_or("it must be like crm=https://crm.example.com, with a snake_case name")?;
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.authority().find('@').or(url.as_str().find(['?', '#'])).is_none()
        };
        let url = Url::parse(url)
            .ok()
            .filter(is_plain)
            .ok_or("its URL must be http or https, with no user, query or fragment")?;
        Ok(Self { name: name.into(), url: url.as_str().trim_end_matches('/').into() })
    }
}

impl Services {
    pub fn new(listed: &[ListedService], timeout: Duration) -> Result<Self> {
        if let Some((_, twice)) =
            listed.iter().enumerate().find(|(at, each)| listed[..*at].iter().any(|earlier| earlier.name == each.name))
        {
            return Err(Error::invalid(format!("ONEFOLD_SERVICES has the name {} twice.", twice.name)));
        }
        let service = |ListedService { name, url }| Service {
            name,
            url,
            permits: Semaphore::new(limits::SERVICE_CALLS),
            known: Mutex::default(),
        };
        let all: Vec<_> = listed.iter().cloned().map(service).collect();
        Ok(Self { http: (!all.is_empty()).then(http_client).transpose()?, all, timeout })
    }
}
