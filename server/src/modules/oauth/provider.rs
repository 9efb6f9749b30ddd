//! An outside OpenID Connect provider, such as Keycloak. It vouches for a person.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use crate::{
    modules::net::{is_loopback, read_json, send},
    schema::{Code, Error, Result, case, limits, secrets, spelling},
};

pub const ALGORITHMS: [Algorithm; 7] = [
    Algorithm::RS256,
    Algorithm::RS384,
    Algorithm::RS512,
    Algorithm::PS256,
    Algorithm::ES256,
    Algorithm::ES384,
    Algorithm::EdDSA,
];

pub struct Provider {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// The audience of its access tokens that the REST API accepts.
    pub api_audience: Option<String>,
    pub creates_users: bool,
    pub scopes: String,
    /// Each group with the global role that it gives, and the claim that has the groups.
    pub roles: Vec<(String, String)>,
    pub groups_claim: String,
    /// The last part of the path of its description.
    pub well_known: &'static str,
    /// How long its description and keys are kept, and how soon an unknown key may have them fetched again.
    pub kept_for: Duration,
    pub refetch_after: Duration,
    pub http: reqwest::Client,
    pub known: tokio::sync::Mutex<Option<(Instant, Result<Arc<Discovery>>)>>,
}

pub struct Discovery {
    description: Description,
    keys: JwkSet,
}

#[derive(Deserialize)]
struct Description {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    userinfo_endpoint: Option<Url>,
    jwks_uri: Url,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: String,
}

#[derive(Deserialize)]
pub struct Claims {
    pub sub: String,
    email: Option<String>,
    #[serde(default)]
    email_verified: serde_json::Value,
    /// Microsoft Entra ID's word that the owner of the email's domain has been verified.
    #[serde(default)]
    xms_edov: serde_json::Value,
    /// When it was issued, in seconds.
    pub iat: Option<f64>,
    nonce: Option<String>,
    azp: Option<String>,
    client_id: Option<String>,
    #[serde(default)]
    pub scope: serde_json::Value,
    #[serde(default)]
    pub for_model: serde_json::Value,
    #[serde(flatten)]
    others: serde_json::Value,
}

impl Claims {
    /// Some providers send the flag as text. An email with a sign that only turns into a letter in lower case, as the
    /// Kelvin sign does, is another mailbox than the one that it would match.
    pub fn verified_email(&self) -> Option<String> {
        let flag = if self.email_verified.is_null() { &self.xms_edov } else { &self.email_verified };
        let is_verified = *flag == true || *flag == "true" || *flag == "1";
        self.email.as_deref().filter(|email| is_verified && case::is_usual(email)).map(case::lower)
    }

    /// `None` where the claim is missing. Its name may be a path, or have dots of its own.
    pub fn groups(&self, claim: &str) -> Option<Vec<&str>> {
        let found = self.others.get(claim).or_else(|| self.others.pointer(&format!("/{}", claim.replace('.', "/"))))?;
        Some(found.as_array().into_iter().flatten().chain([found]).filter_map(serde_json::Value::as_str).collect())
    }

    pub fn client(&self) -> Option<String> {
        self.azp.as_deref().or(self.client_id.as_deref()).map(spelling::excerpt)
    }
}

fn trouble(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Unavailable, "The sign-in provider could not be reached, or gave an answer that cannot be used.")
        .caused_by(cause)
}

async fn answer<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T> {
    let response = send(request).await.map_err(trouble)?;
    let (status, path) = (response.status(), response.url().path().to_owned());
    let body = read_json(response, limits::BODY_BYTES).await.map_err(trouble)?.unwrap_or_default();
    match body["error"].as_str() {
        Some(error) => Err(refusal(error, body["error_description"].as_str())),
        None if !status.is_success() => Err(trouble(format!("{path} answered with status {status}"))),
        None => {
            serde_json::from_value(body).map_err(|_| trouble(format!("the answer of {path} lacks what it must have")))
        }
    }
}

/// The person gets OAuth's word for it, and the log the provider's sentence.
pub fn refusal(error: &str, description: Option<&str>) -> Error {
    let hint = match error {
        "invalid_client" | "unauthorized_client" => {
            "The operator should check ONEFOLD_OIDC_CLIENT_ID and ONEFOLD_OIDC_CLIENT_SECRET."
        }
        "invalid_scope" => "The operator should check ONEFOLD_OIDC_SCOPES.",
        _ => "The server's log has its reason.",
    };
    let (error, description) =
        (spelling::excerpt(error), description.unwrap_or_default().chars().take(500).collect::<String>());
    Error::new(Code::Upstream, format!("The sign-in provider refused: {error}. {hint}"))
        .caused_by(format!("the provider answered {error}: {description}"))
}

/// The nonce and the PKCE verifier come from the attempt's secret, so neither is stored.
fn derived(purpose: &str, attempt: &str) -> String {
    secrets::digest(&format!("{purpose} {attempt}"))
}

fn callback(origin: &str) -> String {
    format!("{origin}/oauth/callback")
}

impl Provider {
    /// One that only vouches for tokens. `setting` names it in an error.
    pub fn new(issuer: String, well_known: &'static str, setting: &str) -> Result<Self> {
        if !Url::parse(&issuer)
            .is_ok_and(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)))
        {
            return Err(Error::invalid(format!("{setting} must be an https URL, or an http one on loopback.")));
        }
        let http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(10))
            .build()?;
        let (client_id, client_secret, api_audience, creates_users, known) = Default::default();
        let (scopes, roles, groups_claim) = Default::default();
        let [kept_for, refetch_after] = [600, 10].map(Duration::from_secs);
        Ok(Self {
            issuer,
            client_id,
            client_secret,
            api_audience,
            creates_users,
            scopes,
            roles,
            groups_claim,
            well_known,
            kept_for,
            refetch_after,
            http,
            known,
        })
    }

    /// Its keys are kept briefly, so that one which its operator has replaced soon stops working here too.
    pub fn gateway(issuer: String) -> Result<Self> {
        let [kept_for, refetch_after] = [10, 1].map(Duration::from_secs);
        Ok(Self {
            kept_for,
            refetch_after,
            ..Self::new(issuer, "oauth-authorization-server", "Each of ONEFOLD_GATEWAYS")?
        })
    }

    pub fn name(&self) -> String {
        Url::parse(&self.issuer).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default()
    }

    async fn known(&self, within: Duration) -> Result<Arc<Discovery>> {
        let mut known = self.known.lock().await;
        // A failure is remembered too, so that requests do not queue up behind a provider that is down.
        match known
            .as_ref()
            .filter(|(at, outcome)| at.elapsed() < if outcome.is_ok() { within } else { self.refetch_after })
        {
            Some((_, outcome)) => outcome.clone(),
            None => {
                let outcome = self.discover().await;
                known.insert((Instant::now(), outcome)).1.clone()
            }
        }
    }

    async fn discover(&self) -> Result<Arc<Discovery>> {
        let description: Description =
            answer(self.http.get(format!("{}/.well-known/{}", self.issuer.trim_end_matches('/'), self.well_known)))
                .await?;
        if description.issuer != self.issuer {
            return Err(trouble(format!("the provider calls itself {}, and not {}", description.issuer, self.issuer)));
        }
        let keys = answer(self.http.get(description.jwks_uri.clone())).await?;
        Ok(Arc::new(Discovery { description, keys }))
    }

    /// The claims of a token that the provider signed for `audience`.
    pub async fn verify(&self, token: &str, audience: &str) -> Result<Option<Claims>> {
        let Some(header) = jsonwebtoken::decode_header(token).ok().filter(|header| ALGORITHMS.contains(&header.alg))
        else {
            return Ok(None);
        };
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        for within in [self.kept_for, self.refetch_after] {
            let known = self.known(within).await?;
            if let Some(key) = header.kid.as_ref().map_or(known.keys.keys.first(), |id| known.keys.find(id)) {
                return Ok(DecodingKey::from_jwk(key)
                    .and_then(|key| jsonwebtoken::decode(token, &key, &validation))
                    .ok()
                    .map(|decoded| decoded.claims));
            }
        }
        Ok(None)
    }

    pub async fn authorization_url(&self, origin: &str, state: &str, attempt: &str) -> Result<Url> {
        let mut url = self.known(self.kept_for).await?.description.authorization_endpoint.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", &callback(origin)),
            ("scope", &self.scopes),
            ("state", state),
            ("nonce", &derived("nonce", attempt)),
            ("code_challenge", &secrets::digest(&derived("verifier", attempt))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Redeems a code for the claims of the person who signed in, and a token with which to ask for more.
    pub(super) async fn redeem(&self, origin: &str, code: &str, attempt: &str) -> Result<(Claims, String)> {
        let description = &self.known(self.kept_for).await?.description;
        let (verifier, callback) = (derived("verifier", attempt), callback(origin));
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &callback),
            ("code_verifier", &verifier),
            ("client_id", &self.client_id),
        ];
        let encoded = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let request = self.http.post(description.token_endpoint.clone()).form(&form);
        let tokens: Tokens = answer(
            self.client_secret
                .iter()
                .fold(request, |request, secret| request.basic_auth(encoded(&self.client_id), Some(encoded(secret)))),
        )
        .await
        .map_err(|error| {
            let hidden = error
                .cause()
                .zip(self.client_secret.as_ref())
                .map(|(cause, secret)| cause.replace(secret, "[the secret]"));
            hidden.into_iter().fold(error, Error::caused_by)
        })?;

        let claims = self
            .verify(&tokens.id_token, &self.client_id)
            .await?
            .filter(|claims| claims.nonce == Some(derived("nonce", attempt)));
        let claims = claims.ok_or_else(|| trouble("the provider's ID token is not valid for this sign-in"))?;
        Ok((claims, tokens.access_token))
    }

    /// Okta, for one, keeps claims out of an ID token that comes with an access token.
    pub(super) async fn userinfo(&self, claims: &Claims, access_token: &str) -> Result<Option<Claims>> {
        let Some(endpoint) = self.known(self.kept_for).await?.description.userinfo_endpoint.clone() else {
            return Ok(None);
        };
        let about: Claims = answer(self.http.get(endpoint).bearer_auth(access_token)).await?;
        (about.sub == claims.sub)
            .then_some(Some(about))
            .ok_or_else(|| trouble("the provider's userinfo is about someone else"))
    }
}

#[test]
fn only_a_verified_email_that_is_itself_in_lower_case_counts() {
    let email = |email: &str, verified: serde_json::Value| {
        let claims = serde_json::json!({"sub": "1", "email": email, "email_verified": verified});
        serde_json::from_value::<Claims>(claims).unwrap().verified_email()
    };
    assert_eq!(email("Zoë@Example.com", "true".into()).as_deref(), Some("zoë@example.com"));
    assert_eq!(email("kate@example.com", false.into()), None);
    assert_eq!(
        ["\u{212A}ate@example.com", "\u{212B}sa@example.com"].map(|sign| email(sign, true.into())),
        [None, None]
    );
}
