//! Gives the TLS parameters of a PostgreSQL URL the meaning that they have in libpq, or refuses them.
//!
//! sqlx ignores those that it does not know, never verifies under `require`, and trusts public authorities beside
//! the one that is named. So it is left only the connections that verify nothing.

#[cfg(unix)]
mod relay;

use std::{collections::HashMap, path::PathBuf};

use sea_orm::sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::schema::{Error, Result};

/// Each parameter with its variable, and the values that ask for nothing beyond what is done anyway.
const PARAMETERS: [(&str, &str, Option<&[&str]>); 17] = [
    ("sslmode", "PGSSLMODE", None),
    ("sslrootcert", "PGSSLROOTCERT", None),
    ("sslcert", "PGSSLCERT", None),
    ("sslkey", "PGSSLKEY", None),
    ("channel_binding", "PGCHANNELBINDING", Some(&["disable", "prefer"])),
    ("gssencmode", "PGGSSENCMODE", Some(&["disable", "prefer"])),
    ("require_auth", "PGREQUIREAUTH", Some(&[])),
    ("requirepeer", "PGREQUIREPEER", Some(&[])),
    ("requiressl", "PGREQUIRESSL", Some(&["0"])),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Some(&["TLSv1.3"])),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Some(&["TLSv1", "TLSv1.1", "TLSv1.2"])),
    ("sslcertmode", "PGSSLCERTMODE", Some(&["allow"])),
    ("sslcompression", "PGSSLCOMPRESSION", Some(&["0"])),
    ("sslcrl", "PGSSLCRL", Some(&[])),
    ("sslcrldir", "PGSSLCRLDIR", Some(&[])),
    ("sslnegotiation", "PGSSLNEGOTIATION", Some(&["postgres"])),
    ("sslsni", "PGSSLSNI", Some(&["1"])),
];

/// What a server's certificate is checked against.
pub struct Trust {
    /// `None` for the system's authorities.
    roots: Option<PathBuf>,
    checks_name: bool,
    /// This client's certificate and key.
    identity: Option<(PathBuf, PathBuf)>,
}

/// What must live as long as the connections do.
pub type Relay = Box<dyn Send + Sync>;

/// The parameters of the URL, and where it lacks one, of the environment. It takes them out of the URL.
fn take_parameters(url: &mut Url) -> Result<HashMap<&'static str, String>> {
    let from_environment =
        PARAMETERS.iter().filter_map(|(name, variable, _)| Some((*name, std::env::var(variable).ok()?)));
    let (mut given, mut others): (HashMap<_, _>, _) = (from_environment.collect(), Vec::new());
    for (name, value) in url.query_pairs().into_owned() {
        let is_about_tls = ["ssl", "tls", "gss", "channel"].iter().any(|start| name.to_lowercase().starts_with(start));
        match PARAMETERS.iter().find(|(known, ..)| *known == name) {
            Some((name, ..)) => drop(given.insert(name, value)),
            None if is_about_tls => {
                return Err(Error::invalid(format!(
                    "Its parameter {name} is not supported. Use sslmode, sslrootcert, sslcert and sslkey."
                )));
            }
            None => others.push((name, value)),
        }
    }
    url.query_pairs_mut().clear().extend_pairs(others);
    given.retain(|_, value| !value.is_empty());
    for (name, variable, harmless) in PARAMETERS {
        if let Some((value, _)) =
            given.get(name).zip(harmless).filter(|(value, harmless)| !harmless.contains(&value.as_str()))
        {
            return Err(Error::invalid(format!(
                "{name}={value}, in the URL or in {variable}, is not supported. Leave it out. To be sure of the server, \
                 use sslmode=verify-full with sslrootcert=system or a file."
            )));
        }
    }
    Ok(given)
}

/// The file that a parameter names, or else libpq's usual one, if that is there.
fn file(given: &HashMap<&str, String>, name: &str, usual: &str) -> Result<Option<PathBuf>> {
    match given.get(name).map(PathBuf::from) {
        Some(named) if !named.is_file() => {
            Err(Error::invalid(format!("{name}: there is no file {}.", named.display())))
        }
        Some(named) => Ok(Some(named)),
        None => Ok(std::env::home_dir().map(|home| home.join(".postgresql").join(usual)).filter(|file| file.is_file())),
    }
}

pub async fn options(url: &str) -> Result<(PgConnectOptions, Option<Relay>)> {
    let invalid = |error: &dyn std::fmt::Display| Error::invalid(format!("It is not a valid URL: {error}."));
    let mut url = Url::parse(url).map_err(|error| invalid(&error))?;
    let given = take_parameters(&mut url)?;
    let options: PgConnectOptions = url.as_str().parse().map_err(|error| invalid(&error))?;
    let trusts_system = given.get("sslrootcert").is_some_and(|roots| roots == "system");
    let mode = given.get("sslmode").map_or(if trusts_system { "verify-full" } else { "prefer" }, String::as_str);
    if !["disable", "prefer", "require", "verify-ca", "verify-full"].contains(&mode) {
        return Err(Error::invalid("Its sslmode must be disable, prefer, require, verify-ca or verify-full."));
    } else if trusts_system && mode != "verify-full" {
        return Err(Error::invalid("sslrootcert=system needs sslmode=verify-full."));
    } else if mode == "disable" || options.get_socket().is_some() || options.get_host().starts_with('/') {
        return Ok((options.ssl_mode(PgSslMode::Disable), None));
    }

    let identity = match (file(&given, "sslcert", "postgresql.crt")?, file(&given, "sslkey", "postgresql.key")?) {
        (Some(_), None) => return Err(Error::invalid("sslcert needs sslkey.")),
        (certificate, key) => certificate.zip(key),
    };
    let roots = if trusts_system || mode == "prefer" { None } else { file(&given, "sslrootcert", "root.crt")? };
    if roots.is_none() && !trusts_system {
        let options = identity
            .iter()
            .fold(options, |options, (certificate, key)| options.ssl_client_cert(certificate).ssl_client_key(key));
        return match mode {
            "prefer" => Ok((options.ssl_mode(PgSslMode::Prefer), None)),
            "require" => Ok((options.ssl_mode(PgSslMode::Require), None)),
            _ => {
                Err(Error::invalid(format!("sslmode={mode} needs sslrootcert: a file, or `system` with verify-full.")))
            }
        };
    } else if let Some(list) = file(&given, "sslcrl", "root.crl")? {
        return Err(Error::invalid(format!("{} lists revoked certificates, which is not supported.", list.display())));
    }
    let address = url.query_pairs().find(|(name, _)| name == "hostaddr").map(|(_, address)| address.into_owned());
    let address = address.or(std::env::var("PGHOSTADDR").ok());
    verified(options, address, Trust { roots, checks_name: mode == "verify-full", identity }).await
}

#[cfg(unix)]
use relay::verified;

#[cfg(not(unix))]
async fn verified(_: PgConnectOptions, _: Option<String>, _: Trust) -> Result<(PgConnectOptions, Option<Relay>)> {
    Err(Error::invalid("Checking the server's certificate is supported only on Unix."))
}
