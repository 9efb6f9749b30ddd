//! The settings of sign-in, OAuth and rate limits.

use std::{path::PathBuf, sync::Arc};

use url::Url;

use crate::{
    modules::{
        identity::{AccountPolicy, SignUp},
        net::{base_of, parse_base_url},
        oauth::{ClientDocuments, Provider},
    },
    schema::{Error, Result, case},
    store::SigningKey,
    surfaces::http::TrustedGateways,
};

#[derive(clap::Args)]
pub struct SignInSettings {
    /// Requests a second for each caller, in bursts of twice as many; 0 turns rate limits off
    #[arg(long, global = true, env = "ONEFOLD_RATE_LIMIT", value_name = "ONEFOLD_RATE_LIMIT", default_value_t = 200)]
    pub rate_limit: u32,
    /// The number of reverse proxies in front, each of which appends to X-Forwarded-For
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_TRUSTED_PROXIES",
        value_name = "ONEFOLD_TRUSTED_PROXIES",
        default_value_t = 0
    )]
    pub trusted_proxies: u8,
    /// A PEM file with the RSA private key that signs access tokens [default: made, and kept encrypted in the database]
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_SIGNING_KEY",
        value_name = "ONEFOLD_SIGNING_KEY",
        hide_env_values = true
    )]
    pub signing_key: Option<PathBuf>,
    /// The only places to which OAuth clients may redirect, joined by commas [default: any]
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_REDIRECT_ALLOWLIST",
        value_name = "ONEFOLD_REDIRECT_ALLOWLIST",
        value_delimiter = ','
    )]
    pub redirect_allowlist: Vec<Url>,
    /// Whether an OAuth client may describe itself by a document at its own URL
    #[arg(long, global = true, env = "ONEFOLD_CLIENT_DOCUMENTS", value_name = "ONEFOLD_CLIENT_DOCUMENTS")]
    #[arg(default_value = "true", action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    client_documents: bool,
    /// Files with clients' documents, which are then never fetched, joined by commas
    #[arg(long, global = true, env = "ONEFOLD_PINNED_CLIENTS", value_name = "ONEFOLD_PINNED_CLIENTS")]
    #[arg(value_delimiter = ',')]
    pinned_clients: Vec<PathBuf>,
    /// Who may make an account: nobody, invited, anyone, or those in these domains, joined by commas
    #[arg(long, global = true, env = "ONEFOLD_SIGN_UP", value_name = "ONEFOLD_SIGN_UP", default_value = "invited")]
    sign_up: String,
    /// The roles whose holders need a second factor, joined by commas
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_SECOND_FACTOR_ROLES",
        value_name = "ONEFOLD_SECOND_FACTOR_ROLES",
        value_delimiter = ','
    )]
    second_factor_roles: Vec<String>,
    /// The issuer of an OpenID Connect provider to sign in with
    #[arg(long, global = true, env = "ONEFOLD_OIDC_ISSUER", value_name = "ONEFOLD_OIDC_ISSUER")]
    oidc_issuer: Option<String>,
    /// This server's client id at the provider
    #[arg(long, global = true, env = "ONEFOLD_OIDC_CLIENT_ID", value_name = "ONEFOLD_OIDC_CLIENT_ID")]
    oidc_client_id: Option<String>,
    /// This server's client secret at the provider
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_OIDC_CLIENT_SECRET",
        value_name = "ONEFOLD_OIDC_CLIENT_SECRET",
        hide_env_values = true
    )]
    oidc_client_secret: Option<String>,
    /// Add a user, with no role, for anyone whom the provider vouches for
    #[arg(long, global = true, env = "ONEFOLD_OIDC_CREATE_USERS", value_name = "ONEFOLD_OIDC_CREATE_USERS", value_parser = clap::builder::BoolishValueParser::new())]
    oidc_create_users: bool,
    /// Global roles that follow the provider's groups, as group=role, joined by commas
    #[arg(long, global = true, env = "ONEFOLD_OIDC_ROLES", value_name = "ONEFOLD_OIDC_ROLES")]
    #[arg(value_delimiter = ',', value_parser = group_and_role)]
    oidc_roles: Vec<(String, String)>,
    /// The claim that has the groups, such as roles or realm_access.roles
    #[arg(long, global = true, env = "ONEFOLD_OIDC_GROUPS_CLAIM", value_name = "ONEFOLD_OIDC_GROUPS_CLAIM")]
    #[arg(default_value = "groups")]
    oidc_groups_claim: String,
    /// The scopes to ask the provider for
    #[arg(long, global = true, env = "ONEFOLD_OIDC_SCOPES", value_name = "ONEFOLD_OIDC_SCOPES")]
    #[arg(default_value = "openid email")]
    oidc_scopes: String,
    /// Let the REST API accept the provider's own access tokens for this audience
    #[arg(long, global = true, env = "ONEFOLD_OIDC_API_AUDIENCE", value_name = "ONEFOLD_OIDC_API_AUDIENCE")]
    oidc_api_audience: Option<String>,
    /// The public URLs of the gateways that may call for users, joined by commas
    #[arg(long, global = true, env = "ONEFOLD_GATEWAYS", value_name = "ONEFOLD_GATEWAYS", value_delimiter = ',')]
    #[arg(value_parser = parse_base_url)]
    gateways: Vec<Url>,
    /// The emails of the admins who are admins through a gateway too, joined by commas
    #[arg(
        long,
        global = true,
        env = "ONEFOLD_GATEWAY_ADMINS",
        value_name = "ONEFOLD_GATEWAY_ADMINS",
        value_delimiter = ','
    )]
    gateway_admins: Vec<String>,
}

fn group_and_role(given: &str) -> Result<(String, String), &'static str> {
    let (group, role) = given.rsplit_once('=').ok_or("it must be like Accounting=sales")?;
    Ok((group.trim().into(), role.trim().into()))
}

impl SignInSettings {
    pub fn client_documents(&self) -> Result<ClientDocuments> {
        ClientDocuments::new(!self.client_documents, &self.pinned_clients)
    }

    pub fn accounts(&self) -> Result<AccountPolicy> {
        let domains: Vec<_> =
            self.sign_up.split(',').map(|domain| case::lower(domain.trim().trim_start_matches('@'))).collect();
        let sign_up = match domains.join(",").as_str() {
            "nobody" => SignUp::Nobody,
            "invited" => SignUp::Invited,
            "anyone" => SignUp::Open(Vec::new()),
            _ if domains.iter().all(|domain| domain.contains('.')) => SignUp::Open(domains),
            _ => {
                return Err(Error::invalid(
                    "ONEFOLD_SIGN_UP must be nobody, invited, anyone, or domains such as example.com.",
                ));
            }
        };
        let roles = self.second_factor_roles.iter().map(|role| role.trim().to_owned());
        let provider_roles = self.oidc_roles.iter().map(|(_, role)| role.clone()).collect();
        Ok(AccountPolicy { sign_up, provider_roles, factor_roles: roles.filter(|role| !role.is_empty()).collect() })
    }

    pub fn key(&self) -> Result<Option<Arc<SigningKey>>> {
        let read = |path| std::fs::read_to_string(path).ok().and_then(|pem| SigningKey::from_pem(&pem).ok());
        let wrong = || {
            Error::invalid(
                "ONEFOLD_SIGNING_KEY must name a readable PEM file with an RSA private key of 2048 bits or more.",
            )
        };
        self.signing_key.as_ref().map(|path| read(path).ok_or_else(wrong)).transpose()
    }

    pub fn provider(&self) -> Result<Option<Provider>> {
        let (issuer, client_id) = match (self.oidc_issuer.clone(), self.oidc_client_id.clone()) {
            (None, None) if self.oidc_api_audience.is_none() => return Ok(None),
            (Some(issuer), Some(client_id)) => (issuer, client_id),
            _ => {
                return Err(Error::invalid(
                    "An outside provider needs both ONEFOLD_OIDC_ISSUER and ONEFOLD_OIDC_CLIENT_ID.",
                ));
            }
        };
        let provider = Provider::new(issuer, "openid-configuration", "ONEFOLD_OIDC_ISSUER")?;
        if self.oidc_api_audience.as_ref() == Some(&client_id) {
            return Err(Error::invalid(
                "ONEFOLD_OIDC_API_AUDIENCE must differ from the client id, or an ID token would pass for an access token.",
            ));
        }
        Ok(Some(Provider {
            client_id,
            client_secret: self.oidc_client_secret.clone(),
            api_audience: self.oidc_api_audience.clone(),
            creates_users: self.oidc_create_users,
            roles: self.oidc_roles.clone(),
            groups_claim: self.oidc_groups_claim.clone(),
            scopes: self.oidc_scopes.replace(',', " "),
            ..provider
        }))
    }

    pub fn gateways(&self) -> Result<TrustedGateways> {
        let issuers = self.gateways.iter().map(|url| Provider::gateway(base_of(url)));
        let admins = self.gateway_admins.iter().map(|email| case::lower(email.trim()));
        Ok(TrustedGateways::new(issuers.collect::<Result<_>>()?, admins.collect()))
    }
}
