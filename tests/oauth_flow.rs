//! Discovery, registration, consent and codes.

use crate::support::{oauth::*, *};

#[tokio::test]
async fn a_bare_url_leads_to_a_tool_call_that_the_audit_puts_down_to_the_client() {
    let mut scene = Scene::new().await;
    let (nobody, url) = (Api::new(&scene.served.url, None), scene.served.url.clone());
    let challenge = send(nobody.rpc("ping", json!({}))).await.headers["www-authenticate"].clone();
    assert_eq!(
        challenge,
        format!(
            "Bearer resource_metadata=\"{url}/.well-known/oauth-protected-resource/mcp\", scope=\"read write delete\""
        )
    );
    for (suffix, resource) in [("", "/mcp"), ("/mcp", "/mcp"), ("/api/v1", "/api/v1")] {
        let metadata = nobody.get(&format!("/.well-known/oauth-protected-resource{suffix}")).await.body;
        assert_has(&metadata, json!({"resource": format!("{url}{resource}"), "authorization_servers": [url]}));
    }
    let expected = json!({
        "issuer": url, "code_challenge_methods_supported": ["S256"], "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": true, "token_endpoint_auth_methods_supported": ["none", "client_secret_post", "client_secret_basic", "private_key_jwt"],
    });
    assert_has(&nobody.get("/.well-known/oauth-authorization-server").await.body, expected);

    // From a browser that is not signed in, with all that clients may add.
    scene.browser = Browser::at(&scene.served);
    let resource = format!("{url}/mcp/");
    let request =
        [("state", "a b&c"), ("scope", "read write offline_access"), ("prompt", "consent"), ("resource", &resource)];
    assert!(scene.authorize(&request).await.body.as_str().unwrap().contains("name=\"password\""));
    let signed_in =
        scene.browser.submit("/oauth/sign-in", &[("email", " JO@example.com"), ("password", PASSWORD)]).await;
    assert_eq!(signed_in.headers["location"], format!("{url}{}", scene.authorize_path(&request)));
    let consent = scene.authorize(&request).await;
    assert!(
        ["Test &lt;client&gt;", "<strong>127.0.0.1</strong>", "jo@example.com"]
            .iter()
            .all(|shown| scene.browser.page.contains(shown))
    );
    let policy = consent.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("form-action"));
    let back = carried(&scene.browser.submit("/oauth/authorize", &[("decision", "allow"), ("access", "delete")]).await);
    assert_has(&back, json!({"state": "a b&c", "iss": url}));

    let answer = send(scene.redemption(back["code"].as_str().unwrap(), &[("resource", &resource)])).await;
    assert_has(&answer.body, json!({"token_type": "Bearer", "expires_in": 3600, "scope": "read write"}));
    assert!(answer.headers["cache-control"] == "no-store" && answer.body["refresh_token"].is_string());
    let agent = scene.agent(&answer.body);
    let created = agent.create("artist", json!({"name": "A"})).await;
    assert_has(
        &agent.audit(json!({"change_id": created["_change_id"]})).await[0],
        json!({"actor": "jo@example.com", "client": "Test <client>"}),
    );
    assert!(
        scene.authorize(&[]).await.body.as_str().unwrap().contains("Allow access?"),
        "consent is asked for every time"
    );
}

#[tokio::test]
async fn registration_takes_what_real_clients_send_and_no_dangerous_redirect() {
    let mut scene = Scene::new().await;
    let odd = json!({"redirect_uris": ["cursor://anysphere.cursor/oauth/callback"], "grant_types": ["urn:unknown"], "logo_uri": 7});
    assert_has(
        &scene.register(odd).await.body,
        json!({"token_endpoint_auth_method": "client_secret_basic", "grant_types": ["authorization_code", "refresh_token"]}),
    );
    for uri in [
        "javascript:alert(1)",
        " JavaScript:alert(1)",
        "data:text/html,a",
        "file:///a",
        "http://example.com/back",
        "https://example.com/#a",
        "/back",
    ] {
        assert_eq!(
            scene.register(json!({"redirect_uris": [uri]})).await.body["error"],
            "invalid_redirect_uri",
            "{uri}"
        );
    }
    assert_eq!(
        scene.register(json!({"token_endpoint_auth_method": "private_key_jwt"})).await.body["error"],
        "invalid_client_metadata"
    );

    for method in ["client_secret_post", "client_secret_basic"] {
        let client = scene.register(json!({"token_endpoint_auth_method": method})).await.body;
        let secret = client["client_secret"].as_str().unwrap();
        scene.client_id = client["client_id"].as_str().unwrap().to_owned();
        let code = scene.code(&[], &[]).await;
        for wrong in ["", "wrong"] {
            assert_has(
                &send(scene.redemption(&code, &[("client_secret", wrong)])).await.body,
                json!({"error": "invalid_client"}),
            );
        }
        let request = match method {
            "client_secret_post" => scene.redemption(&code, &[("client_secret", secret)]),
            _ => scene.redemption(&code, &[("client_id", "")]).basic_auth(&scene.client_id, Some(secret)),
        };
        assert_eq!(send(request).await.status, 200);
    }
}

#[tokio::test]
async fn unused_registrations_are_bounded_and_lapse_and_an_allowlist_narrows_them() {
    let mut scene = Scene::with(&[("ONEFOLD_REDIRECT_ALLOWLIST", "https://claude.ai/api,http://127.0.0.1")]).await;
    for (uri, status) in [
        ("https://claude.ai/api/back", 201),
        ("https://claude.ai/apiary", 400),
        ("https://claude.ai.example/api", 400),
        ("cursor://a/b", 400),
    ] {
        assert_eq!(scene.register(json!({"redirect_uris": [uri]})).await.status, status, "{uri}");
    }
    scene.tokens(&[], &[]).await;
    let many = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999) \
                INSERT INTO onefold_clients (id, name, redirect_uris, expires_at) SELECT 'c' || i, '', '[]', '2100-01-01T00:00:00+00:00' FROM n";
    scene.installation.sql(many).await;
    let unused = scene.register(json!({})).await.body["client_id"].as_str().unwrap().to_owned();
    let count = "SELECT CAST(count(*) AS text) FROM onefold_clients WHERE expires_at IS NOT NULL";
    assert_eq!(scene.installation.sql(count).await.unwrap(), "1000");
    scene.installation.set_time("clients", "expires_at", -1).await;
    assert_eq!(
        [scene.authorize(&[("client_id", &unused)]).await.status, scene.authorize(&[]).await.status],
        [400, 200]
    );
}

#[tokio::test]
async fn a_wrong_request_is_sent_back_only_to_a_registered_redirect() {
    let mut scene = Scene::new().await;
    let uris = ["https://app.example/back?a=1", "http://localhost/back", "http://[::1]:1/back", CALLBACK];
    scene.client_id =
        scene.register(json!({"redirect_uris": uris})).await.body["client_id"].as_str().unwrap().to_owned();
    let redirects = [
        ("https://app.example/back?a=1", 200),
        ("http://localhost:9/back", 200),
        ("http://[::1]:9/back", 200),
        ("http://127.0.0.1:9/back", 200),
        ("https://app.example/back", 400),
        ("https://app.example:9/back?a=1", 400),
        ("https://app.example/back/?a=1", 400),
        ("http://127.0.0.1:1/other", 400),
        ("http://127.0.0.1:1@app.example/back", 400),
        ("", 400),
    ];
    for (uri, status) in redirects {
        assert_eq!(scene.authorize(&[("redirect_uri", uri)]).await.status, status, "{uri}");
    }
    for id in ["unknown", "", "http://127.0.0.1:1/id.json"] {
        assert_eq!(scene.authorize(&[("client_id", id)]).await.status, 400, "{id}");
    }
    // A document on loopback is refused before any connection: this listener would see one.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let refused =
        scene.authorize(&[("client_id", &format!("https://{}/id.json", listener.local_addr().unwrap()))]).await;
    assert!(refused.body.as_str().unwrap().contains("no public address") && listener.accept().is_err());

    let wrong = [
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("code_challenge_method", ""), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
    ];
    for (change, error) in wrong {
        assert_has(
            &carried(&scene.authorize(&[change, ("state", "s")]).await),
            json!({"error": error, "state": "s", "iss": scene.served.url}),
        );
    }
    scene.authorize(&[]).await;
    let denied = carried(&scene.browser.submit("/oauth/authorize", &[("decision", "deny")]).await);
    assert_eq!(without(&denied, &["error_description"]), json!({"error": "access_denied", "iss": scene.served.url}));

    // A visitor who is not signed in is not sent on to a web address that anyone could have registered.
    scene.browser = Browser::at(&scene.served);
    for (uri, status) in [(uris[0], 400), (CALLBACK, 303)] {
        assert_eq!(scene.authorize(&[("redirect_uri", uri), ("response_type", "")]).await.status, status);
    }
}

#[tokio::test]
async fn a_code_is_good_once_for_a_minute_for_its_own_client_verifier_redirect_and_resource() {
    let mut scene = Scene::new().await;
    let other = scene.register(json!({"token_endpoint_auth_method": "none"})).await.body["client_id"]
        .as_str()
        .unwrap()
        .to_owned();
    let (api, near_miss) = (format!("{}/api/v1", scene.served.url), VERIFIER.replace('d', "e"));
    let cases = [
        (("code", "unknown"), "invalid_grant"),
        (("code_verifier", &near_miss), "invalid_grant"),
        (("code_verifier", CHALLENGE), "invalid_grant"),
        (("code_verifier", ""), "invalid_request"),
        (("redirect_uri", "http://127.0.0.1:2/back"), "invalid_grant"),
        (("client_id", &other), "invalid_grant"),
        (("client_id", "unknown"), "invalid_client"),
        (("resource", &api), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
    ];
    for (change, error) in cases {
        let code = scene.code(&[], &[]).await;
        assert_eq!(send(scene.redemption(&code, &[change])).await.body["error"], error, "{change:?}");
    }

    let code = scene.code(&[], &[]).await;

    let token = scene.installation.run(&["token", "create", "jo@example.com"]).unwrap();
    let listed = items(&Api::new(&scene.served.url, Some(token.trim())).get("credentials").await.body["credentials"]);
    let [created, expires] = ["created_at", "expires_at"]
        .map(|time| listed[listed.len() - 2][time].as_str().unwrap().parse::<onefold::Timestamp>().unwrap());
    assert_eq!((expires - created).num_seconds(), 60);
    scene.installation.set_time("credentials", "expires_at", -1).await;
    assert_eq!(send(scene.redemption(&code, &[])).await.body["error"], "invalid_grant");

    let code = scene.code(&[], &[]).await;
    let tokens = send(scene.redemption(&code, &[])).await.body;
    assert_eq!(scene.status(&tokens).await, 200);
    assert_eq!(send(scene.redemption(&code, &[])).await.body["error"], "invalid_grant");
    assert_eq!(
        [scene.status(&tokens).await, scene.refresh(&tokens, &[]).await.status],
        [401, 400],
        "a replay revokes what the code issued"
    );
}

#[tokio::test]
async fn a_flow_moves_between_replicas_and_its_code_is_spent_on_both() {
    let mut scene = Scene::new().await;
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = [("ONEFOLD_PUBLIC_URL", scene.served.url.clone()), ("ONEFOLD_LISTEN", port.to_string())];
    let _replica = scene.installation.start(scene.installation.command(&["serve"]).envs(settings));
    let (first, second) = (scene.browser.api.clone(), Api::new(&format!("http://{port}"), None));

    scene.authorize(&[]).await;
    scene.browser.api = second.clone();
    let code = carried(&scene.browser.submit("/oauth/authorize", &[("decision", "allow")]).await)["code"]
        .as_str()
        .unwrap()
        .to_owned();
    let tokens = send(scene.redemption(&code, &[])).await.body;
    assert_eq!(scene.status(&tokens).await, 200, "the second's token works on the first");

    let code = scene.code(&[], &[]).await;
    let mut racers = Vec::new();
    for api in [&first, &second, &first, &second] {
        scene.browser.api = api.clone();
        racers.push(send(scene.redemption(&code, &[])));
    }
    assert_eq!(futures_util::future::join_all(racers).await.iter().filter(|answer| answer.status == 200).count(), 1);
}
