//! A browser that fills in forms, and an OAuth client.

use std::collections::BTreeMap;

use onefold::{
    chrono::{TimeDelta, Utc},
    sea_orm::{ConnectionTrait, Statement},
    serde_json::Value as Json,
};
use reqwest::{RequestBuilder, Url};

use super::{
    Answer, Api, json,
    process::{Installation, Served},
    send,
};

pub const PASSWORD: &str = "correct horse";
pub const CALLBACK: &str = "http://127.0.0.1:1/back";
/// The pair from RFC 7636, appendix B.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
pub const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

/// `usual`, with `changes` in place of those of the same name.
fn with(usual: Pairs<'_>, changes: Pairs<'_>) -> Vec<(String, String)> {
    let pairs: BTreeMap<_, _> =
        usual.iter().chain(changes).map(|(name, value)| (name.to_string(), value.to_string())).collect();
    pairs.into_iter().collect()
}

pub fn in_seconds(seconds: i64) -> String {
    (Utc::now() + TimeDelta::seconds(seconds)).to_rfc3339()
}

impl Installation {
    pub fn add_user(&self, email: &str, role: &str) {
        self.write("password", format!("{PASSWORD}\n"));
        let password = std::fs::File::open(self.folder.path().join("password")).unwrap();
        super::process::outcome(
            self.command(&["user", "add", email, "--role", role, "--password-stdin"]).stdin(password),
        )
        .unwrap();
    }

    /// Runs SQL on its database, and gives the first value, if it is text.
    pub async fn sql(&self, sql: &str) -> Option<String> {
        let db = super::connect(self.database.url()).await;
        let rows = db.query_all_raw(Statement::from_string(db.get_database_backend(), sql)).await.unwrap();
        db.close().await.unwrap();
        rows.first()?.try_get_by_index(0).ok()
    }

    pub async fn script(&self, sql: &str) {
        let db = super::connect(self.database.url()).await;
        db.execute_unprepared(sql).await.unwrap();
        db.close().await.unwrap();
    }

    /// Moves the times in a column that are set to so many seconds from now.
    pub async fn set_time(&self, table: &str, column: &str, seconds: i64) {
        let time = in_seconds(seconds);
        self.sql(&format!("UPDATE onefold_{table} SET {column} = '{time}' WHERE {column} IS NOT NULL")).await;
    }
}

pub struct Browser {
    pub api: Api,
    pub cookie: String,
    pub page: String,
}

impl Browser {
    pub fn at(served: &Served) -> Self {
        Self::on(&served.url)
    }

    pub fn on(url: &str) -> Self {
        Self { api: Api::new(url, None), cookie: String::new(), page: String::new() }
    }

    pub async fn send(&mut self, request: RequestBuilder) -> Answer {
        let answer = send(request.header("cookie", &self.cookie)).await;
        if let Some(cookie) = answer.headers.get("set-cookie") {
            self.cookie = cookie.to_str().unwrap().split(';').next().unwrap().to_owned();
        }
        if let Some(page) = answer.body.as_str().filter(|page| page.contains("<form")) {
            self.page = page.to_owned();
        }
        answer
    }

    pub async fn open(&mut self, path: &str) -> Answer {
        self.send(self.api.request(&format!("GET {path}"))).await
    }

    /// The request that posts the hidden fields of the last page, with these too.
    pub fn form(&self, action: &str, fields: Pairs<'_>) -> RequestBuilder {
        let hidden = self.page.split("type=\"hidden\" name=\"").skip(1).map(|rest| rest.split('"').collect::<Vec<_>>());
        let hidden: Vec<_> = hidden.map(|parts| (parts[0], parts[2].replace("&amp;", "&"))).collect();
        let hidden: Vec<_> = hidden.iter().map(|(name, value)| (*name, value.as_str())).collect();
        self.api.request(&format!("POST {action}")).form(&with(&hidden, fields))
    }

    pub async fn submit(&mut self, action: &str, fields: Pairs<'_>) -> Answer {
        self.send(self.form(action, fields)).await
    }

    pub async fn sign_in(&mut self, email: &str, password: &str) -> Answer {
        self.open("/account").await;
        self.submit("/oauth/sign-in", &[("email", email), ("password", password)]).await
    }

    /// What the last page shows for copying.
    pub fn shown_secret(&self) -> &str {
        self.page.split("<code>").nth(1).unwrap().split('<').next().unwrap()
    }
}

/// The parameters that a redirect carries.
pub fn carried(answer: &Answer) -> Json {
    assert_eq!(answer.status, 303, "{}", answer.body);
    let location: Url = answer.headers["location"].to_str().unwrap().parse().unwrap();
    Json::Object(location.query_pairs().map(|(name, value)| (name.into_owned(), value.into())).collect())
}

/// A served demo, a registered public client, and a browser in which the admin `jo@example.com` is signed in.
pub struct Scene {
    pub served: Served,
    pub browser: Browser,
    pub client_id: String,
    pub installation: Installation,
}

impl Scene {
    pub async fn new() -> Self {
        Self::with(&[]).await
    }

    pub async fn with(settings: Pairs<'_>) -> Self {
        let installation = Installation::new().await;
        installation.add_user("jo@example.com", "admin");
        let served = installation.start(installation.command(&["serve", "--demo"]).envs(settings.iter().copied()));
        let mut scene = Self { browser: Browser::at(&served), served, client_id: String::new(), installation };
        assert_eq!(scene.browser.sign_in("jo@example.com", PASSWORD).await.status, 303);
        let client =
            scene.register(json!({"client_name": "Test <client>", "token_endpoint_auth_method": "none"})).await;
        scene.client_id = client.body["client_id"].as_str().unwrap().to_owned();
        scene
    }

    pub async fn register(&self, mut metadata: Json) -> Answer {
        metadata.as_object_mut().unwrap().entry("redirect_uris").or_insert(json!([CALLBACK]));
        self.browser.api.rest("POST /oauth/register", metadata).await
    }

    pub fn authorize_path(&self, changes: Pairs<'_>) -> String {
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", CALLBACK),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        format!(
            "/oauth/authorize?{}",
            Url::parse_with_params(CALLBACK, with(&usual, changes)).unwrap().query().unwrap()
        )
    }

    pub async fn authorize(&mut self, changes: Pairs<'_>) -> Answer {
        self.browser.open(&self.authorize_path(changes)).await
    }

    pub async fn code(&mut self, changes: Pairs<'_>, choices: Pairs<'_>) -> String {
        assert_eq!(self.authorize(changes).await.status, 200);
        let answer = self.browser.submit("/oauth/authorize", &[choices, &[("decision", "allow")]].concat()).await;
        carried(&answer)["code"].as_str().unwrap().to_owned()
    }

    pub fn token_request(&self, usual: Pairs<'_>, changes: Pairs<'_>) -> RequestBuilder {
        self.browser
            .api
            .request("POST /oauth/token")
            .form(&with(&[usual, &[("client_id", &self.client_id)]].concat(), changes))
    }

    pub fn redemption(&self, code: &str, changes: Pairs<'_>) -> RequestBuilder {
        self.token_request(
            &[
                ("grant_type", "authorization_code"),
                ("code", code),
                ("code_verifier", VERIFIER),
                ("redirect_uri", CALLBACK),
            ],
            changes,
        )
    }

    pub async fn tokens(&mut self, changes: Pairs<'_>, choices: Pairs<'_>) -> Json {
        let code = self.code(changes, choices).await;
        let answer = send(self.redemption(&code, &[])).await;
        assert_eq!(answer.status, 200, "{}", answer.body);
        answer.body
    }

    pub async fn refresh(&self, tokens: &Json, changes: Pairs<'_>) -> Answer {
        send(self.token_request(
            &[("grant_type", "refresh_token"), ("refresh_token", tokens["refresh_token"].as_str().unwrap())],
            changes,
        ))
        .await
    }

    pub fn agent(&self, tokens: &Json) -> Api {
        Api::new(&self.served.url, tokens["access_token"].as_str()).attended(&self.served.database_url)
    }

    /// The status with which /mcp answers the access token.
    pub async fn status(&self, tokens: &Json) -> u16 {
        send(self.agent(tokens).rpc("ping", json!({}))).await.status
    }
}
