//! Remote services: other applications whose entities the generic tools reach as `service.entity`.
//!
//! This application is then their gateway. It translates a tool call into the service's REST route, and the service
//! applies its own rules and keeps its own audit.

mod approval;
mod discovery;
mod forward;
mod names;
mod request;
mod token;
mod trust;
mod wire;

use std::{collections::HashMap, str::FromStr, sync::Mutex, time::Duration};

pub use discovery::Found;
use tokio::sync::Semaphore;
pub use trust::Gateways;
use url::Url;

use crate::{Caller, Result, limits};

/// A service as the operator lists it: `name=url`.
#[derive(Clone)]
pub struct Listed {
    name: String,
    /// Without a final slash.
    url: String,
}

pub struct Service {
    pub name: String,
    url: String,
    /// Calls in flight, so that a slow service cannot take up all of the gateway.
    turns: Semaphore,
    known: Mutex<HashMap<discovery::Asker, discovery::Remembered>>,
}

pub struct Services {
    pub all: Vec<Service>,
    http: reqwest::Client,
    timeout: Duration,
}

/// On whose behalf a service is asked.
#[derive(Clone, Copy)]
struct Sender<'a> {
    caller: &'a Caller,
    /// The service then leaves out what it keeps from models.
    for_model: bool,
}

/// Such a name is safe in a path.
fn is_name(name: &str) -> bool {
    let is_plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
    is_plain && name.starts_with(|c: char| c.is_ascii_lowercase()) && name.len() <= 40
}

impl FromStr for Listed {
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
    /// `None` where the list is empty.
    pub fn new(listed: &[Listed], timeout: Duration) -> Result<Option<Self>> {
        if let Some((_, twice)) =
            listed.iter().enumerate().find(|(at, each)| listed[..*at].iter().any(|earlier| earlier.name == each.name))
        {
            return Err(crate::Error::invalid(format!("ONEFOLD_SERVICES has the name {} twice.", twice.name)));
        }
        let service = |Listed { name, url }| Service {
            name,
            url,
            turns: Semaphore::new(limits::SERVICE_CALLS),
            known: Mutex::default(),
        };
        let all: Vec<_> = listed.iter().cloned().map(service).collect();
        (!all.is_empty()).then(|| Ok(Self { all, http: crate::http::client()?, timeout })).transpose()
    }
}
