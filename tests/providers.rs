//! Sign-in with stand-ins that behave as real providers and hosts say that they do.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use onefold::{
    axum::{
        self, Router,
        http::StatusCode,
        response::IntoResponse,
        routing::{get, post},
    },
    serde_json::Value as Json,
};

use crate::support::{
    oauth::*,
    process::{Installation, Served},
    *,
};

/// A server that publishes a key, and answers a sign-in as it is told to.
struct StandIn {
    url: String,
    key: EncodingKey,
    answers: Arc<Mutex<Json>>,
}

impl StandIn {
    async fn start() -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let key = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
        let mut public = json!(Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap());
        public["kid"] = "k".into();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let description = json!({
            "issuer": url, "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token"),
            "userinfo_endpoint": format!("{url}/userinfo"), "jwks_uri": format!("{url}/keys"),
        });
        let answers =
            Arc::new(Mutex::new(json!({"description": description, "keys": {"keys": [public]}, "asked": []})));
        let answer = |name: &'static str| {
            let answers = answers.clone();
            move || async move {
                let mut answers = answers.lock().unwrap();
                answers["asked"].as_array_mut().unwrap().push(name.into());
                let status = if answers[name]["error"].is_null() { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
                (status, axum::Json(answers[name].clone())).into_response()
            }
        };
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(answer("description")))
            .route("/keys", get(answer("keys")))
            .route("/token", post(answer("token")))
            .route("/userinfo", get(answer("userinfo")));
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, key, answers }
    }

    fn signed(&self, mut claims: Json) -> String {
        claims["exp"] = (jsonwebtoken::get_current_timestamp() + 60).into();
        jsonwebtoken::encode(&Header { kid: Some("k".into()), ..Header::new(Algorithm::ES256) }, &claims, &self.key)
            .unwrap()
    }

    fn serve(&self, installation: &Installation, more: Pairs<'_>) -> Served {
        let usual = [
            ("ONEFOLD_OIDC_ISSUER", &*self.url),
            ("ONEFOLD_OIDC_CLIENT_ID", "app"),
            ("ONEFOLD_OIDC_CLIENT_SECRET", "hunter2"),
        ];
        installation.start(installation.command(&["serve"]).envs(usual).envs(more.iter().copied()))
    }

    /// Gives the account's page, or the page that refuses. With an `error` in the claims, the token endpoint refuses.
    async fn sign_in(&self, served: &Served, mut claims: Json, userinfo: Json) -> Result<String, String> {
        let mut browser = Browser::at(served);
        let asked = carried(&browser.open("/oauth/provider?next=/account").await);
        (claims["iss"], claims["aud"], claims["nonce"]) = (json!(self.url), json!("app"), asked["nonce"].clone());
        let token = if claims["error"].is_null() {
            json!({"id_token": self.signed(claims), "access_token": "a"})
        } else {
            claims
        };
        self.answers
            .lock()
            .unwrap()
            .as_object_mut()
            .unwrap()
            .extend([("token".into(), token), ("userinfo".into(), userinfo)]);
        let back = browser.open(&format!("/oauth/callback?code=c&state={}", asked["state"].as_str().unwrap())).await;
        if back.status != 303 {
            return Err(back.body.as_str().unwrap().into());
        }
        Ok(browser.open("/account").await.body.as_str().unwrap().into())
    }
}

#[tokio::test]
async fn okta_and_entra_vouch_in_their_own_ways_and_a_linked_person_is_known_by_subject() {
    let (provider, installation) = (StandIn::start().await, Installation::new().await);
    ["jo", "al"].into_iter().for_each(|name| drop(installation.run(&["user", "add", &format!("{name}@example.com")])));
    let served = provider.serve(&installation, &[]);
    let sign_in = async |claims, userinfo| provider.sign_in(&served, claims, userinfo).await;
    let about =
        |subject: &str, email: &str, flag: &str, value: Json| json!({"sub": subject, "email": email, flag: value});

    let okta = json!({"sub": "1", "email": "jo@example.com"});
    for unfit in [
        okta.clone(),
        about("1", "jo@example.com", "email_verified", json!(false)),
        json!({"sub": "1", "email_verified": true}),
    ] {
        assert!(sign_in(okta.clone(), unfit).await.unwrap_err().contains("has not verified your email"));
    }
    assert!(
        sign_in(okta, about("1", "jo@example.com", "email_verified", json!(true)))
            .await
            .unwrap()
            .contains("jo@example.com")
    );

    let entra = |verified| about("2", "al@example.com", "xms_edov", json!(verified));
    assert!(sign_in(entra(false), json!({"sub": "2", "email": "al@example.com"})).await.is_err());
    assert!(sign_in(entra(true), json!({})).await.unwrap().contains("al@example.com"));

    let renamed = about("1", "al@example.com", "email_verified", json!(true));
    assert!(sign_in(renamed, json!({})).await.unwrap().contains("jo@example.com"));
    let heir = about("3", "jo@example.com", "email_verified", json!(true));
    assert!(sign_in(heir.clone(), json!({})).await.unwrap_err().contains("linked to another person"));
    installation.run(&["user", "disable", "jo@example.com"]).unwrap();
    installation.run(&["user", "enable", "jo@example.com"]).unwrap();
    assert!(sign_in(heir, json!({})).await.unwrap().contains("jo@example.com"));

    let refused =
        json!({"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret hunter2."});
    assert!(sign_in(refused, json!({})).await.unwrap_err().contains("invalid_client. The operator should check"));
    assert!(served.log().contains("AADSTS7000215") && !served.log().contains("hunter2"));
}

#[tokio::test]
async fn groups_give_and_take_the_roles_that_they_stand_for() {
    let (provider, installation) = (StandIn::start().await, Installation::new().await);
    installation.run(&["user", "add", "jo@example.com", "--role", "admin"]).unwrap();
    let served = provider.serve(
        &installation,
        &[("ONEFOLD_OIDC_ROLES", "Sellers=sales"), ("ONEFOLD_OIDC_GROUPS_CLAIM", "realm_access.roles")],
    );
    let roles = async |groups: Json| {
        let claims = json!({"sub": "1", "email": "jo@example.com", "email_verified": true});
        provider.sign_in(&served, claims, json!({"sub": "1", "realm_access": {"roles": groups}})).await.unwrap();
        served.admin().column("user", "roles", json!({"email": "jo@example.com"})).await[0].clone()
    };
    assert_eq!(roles(json!(["Sellers", "sales"])).await, json!(["admin", "sales"]));
    assert_eq!(roles(json!(["sales"])).await, json!(["admin"]));
    let misspelled = process::outcome(installation.command(&["serve"]).env("ONEFOLD_OIDC_ROLES", "a=sale"));
    assert!(misspelled.unwrap_err().contains("ONEFOLD_OIDC_ROLES: Unknown role `sale`"));
}

#[tokio::test]
async fn a_client_with_a_document_signs_or_not_as_that_allows() {
    let (host, folder) = (StandIn::start().await, tempfile::tempdir().unwrap());
    let documents = [("chat", json!(["none", "private_key_jwt"])), ("strict", json!([]))].map(|(name, methods)| {
        let document = json!({
            "client_id": format!("https://client.example/{name}.json"), "client_name": name, "redirect_uris": [CALLBACK],
            "token_endpoint_auth_method": "private_key_jwt", "token_endpoint_auth_methods_supported": methods,
            "jwks_uri": format!("{}/keys", host.url),
        });
        std::fs::write(folder.path().join(name), document.to_string()).unwrap();
        folder.path().join(name).display().to_string()
    });
    let mut scene = Scene::with(&[("ONEFOLD_PINNED_CLIENTS", &documents.join(","))]).await;
    scene.client_id = "https://client.example/chat.json".into();
    let unsigned = scene.tokens(&[], &[]).await;
    assert_eq!([scene.status(&unsigned).await, scene.refresh(&unsigned, &[]).await.status], [200, 200]);

    scene.client_id = "https://client.example/strict.json".into();
    let (id, endpoint) = (scene.client_id.clone(), format!("{}/oauth/token", scene.served.url));
    let claims = |audience: &str| json!({"iss": id, "sub": id, "aud": audience, "jti": onefold::Uuid::now_v7()});
    let kind = ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
    let (code, assertion) = (scene.code(&[], &[]).await, host.signed(claims(&endpoint)));
    assert_eq!(send(scene.redemption(&code, &[])).await.body["error"], "invalid_client");
    let tokens = send(scene.redemption(&code, &[kind, ("client_assertion", &assertion)])).await.body;
    assert_eq!(scene.status(&tokens).await, 200);
    assert_eq!(scene.refresh(&tokens, &[]).await.body["error"], "invalid_client");
    for wrong in
        [assertion, host.signed(claims("https://other.example")), StandIn::start().await.signed(claims(&endpoint))]
    {
        assert_eq!(scene.refresh(&tokens, &[kind, ("client_assertion", &wrong)]).await.body["error"], "invalid_client");
    }
    assert_eq!(
        scene.refresh(&tokens, &[kind, ("client_assertion", &host.signed(claims(&scene.served.url)))]).await.status,
        200
    );
    assert_eq!(host.answers.lock().unwrap()["asked"], json!(["keys"]), "the keys are fetched once");

    let mut closed =
        Scene::with(&[("ONEFOLD_CLIENT_DOCUMENTS", "off"), ("ONEFOLD_PINNED_CLIENTS", &documents[1])]).await;
    let metadata = closed.browser.api.get("/.well-known/oauth-authorization-server").await.body;
    assert_eq!(metadata["client_id_metadata_document_supported"], false);
    assert!(closed.authorize(&[("client_id", &id)]).await.body.as_str().unwrap().contains("must register"));
}
