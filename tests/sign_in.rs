//! Passwords, sessions, the account page and rate limits.

use crate::support::{oauth::*, process::Installation, *};

#[tokio::test]
async fn a_wrong_password_and_an_unknown_account_get_the_same_answers_and_are_throttled() {
    let scene = Scene::with(&[("ONEFOLD_TRUSTED_PROXIES", "1")]).await;
    let mut browser = Browser::at(&scene.served);
    let mut answers = Vec::new();
    for email in ["jo@example.com", "no@example.com"] {
        for password in ["wrong", "wrong", "wrong", "wrong", "wrong", PASSWORD] {
            let answer = browser.sign_in(email, password).await;
            answers.push((answer.status, answer.body.to_string().replace(email, "")));
        }
    }
    assert_eq!(answers[..6], answers[6..]);
    assert_eq!([answers[4].0, answers[5].0], [403, 429]);

    // One address's failures do not lock the person out elsewhere.
    let from_elsewhere = browser
        .form("/oauth/sign-in", &[("email", "jo@example.com"), ("password", PASSWORD)])
        .header("x-forwarded-for", "192.0.2.7");
    assert_eq!(browser.send(from_elsewhere).await.status, 303);
    scene.installation.set_time("tries", "expires_at", -1).await;
    assert_eq!(Browser::at(&scene.served).sign_in("jo@example.com", PASSWORD).await.status, 303);
    assert!(
        scene.installation.sql("SELECT hash FROM onefold_passwords").await.unwrap().starts_with("$argon2id$")
            && !scene.served.log().contains(PASSWORD)
    );
}

#[tokio::test]
async fn forms_need_their_own_page_and_a_session_gets_a_new_cookie() {
    let mut scene = Scene::new().await;
    scene.authorize(&[]).await;
    let browser = &mut scene.browser;
    let allow = [("decision", "allow")];
    assert_eq!(browser.submit("/oauth/authorize", &[allow[0], ("csrf", "guess")]).await.status, 403);
    assert_eq!(
        browser.send(browser.form("/oauth/authorize", &allow).header("origin", "https://evil.example")).await.status,
        403
    );
    assert_eq!(
        send(browser.api.request("GET entities/track").header("cookie", &browser.cookie)).await.status,
        401,
        "a cookie opens no API"
    );

    let mut fresh = Browser::at(&scene.served);
    let page = fresh.open("/account").await;
    assert!(
        page.headers["set-cookie"].to_str().unwrap().ends_with("; Path=/; HttpOnly; SameSite=Lax")
            && page.headers["x-frame-options"] == "DENY"
    );
    let planted = fresh.cookie.clone();
    let answer = fresh
        .submit("/oauth/sign-in", &[("email", "jo@example.com"), ("password", PASSWORD), ("next", "//evil.example/a")])
        .await;
    assert!(answer.headers["location"] == "/account" && fresh.cookie != planted);

    let session = fresh.cookie.clone();
    assert!(fresh.open("/account").await.body.to_string().contains("Signed in as"));
    fresh.submit("/oauth/sign-out", &[]).await;
    fresh.cookie = session;
    assert!(!fresh.open("/account").await.body.to_string().contains("Signed in as"));
}

#[tokio::test]
async fn a_link_sets_a_password_once_and_ends_earlier_sessions() {
    let mut scene = Scene::new().await;
    scene.browser.open("/account").await;
    scene.browser.submit("/account", &[("action", "link"), ("email", "Sales@example.com")]).await;
    let from_page = scene.browser.shown_secret().to_owned();
    let from_command = scene.installation.run(&["user", "password-link", "jo@example.com"]).unwrap();
    for (link, email) in [(from_page, "sales@example.com"), (from_command, "jo@example.com")] {
        let (mut browser, path) = (Browser::at(&scene.served), link[link.find("/oauth").unwrap()..].trim());
        browser.open(path).await;
        for (password, status) in [("short", 400), ("a new password", 303)] {
            assert_eq!(browser.submit("/oauth/password", &[("password", password)]).await.status, status);
        }
        assert_eq!(browser.open(path).await.status, 404);
        assert_eq!(Browser::at(&scene.served).sign_in(email, "a new password").await.status, 303);
    }
    assert!(!scene.browser.open("/account").await.body.to_string().contains("Signed in as"));

    let mut sales = Browser::at(&scene.served);
    sales.sign_in("sales@example.com", "a new password").await;
    sales.open("/account").await;
    assert_eq!(sales.submit("/account", &[("action", "link"), ("email", "jo@example.com")]).await.status, 403);
    for (current, status) in [("wrong", 403), ("a new password", 303)] {
        assert_eq!(
            sales
                .submit("/account", &[("action", "password"), ("current", current), ("password", PASSWORD)])
                .await
                .status,
            status
        );
    }
}

#[tokio::test]
async fn people_list_and_revoke_their_own_grants_and_tokens() {
    let mut scene = Scene::new().await;
    let tokens = scene.tokens(&[], &[]).await;
    scene.browser.open("/account").await;
    scene
        .browser
        .submit("/account", &[("action", "token"), ("name", "<script>"), ("access", "read"), ("days", "1")])
        .await;
    assert!(
        scene.browser.page.contains("Revoke &lt;script&gt;")
            && scene.browser.page.contains("Revoke Test &lt;client&gt;")
    );
    let personal = Api::new(&scene.served.url, Some(scene.browser.shown_secret()));
    let listed = personal.get("credentials").await.body["credentials"].clone();
    assert_has(
        &listed,
        json!([{"kind": "grant", "scope": "delete"}, {"kind": "token", "scope": "read", "name": "<script>"}]),
    );

    let grant = listed[0]["id"].as_str().unwrap();
    scene.installation.add_user("al@example.com", "sales");
    let other = scene.installation.run(&["token", "create", "al@example.com"]).unwrap();
    assert_eq!(
        Api::new(&scene.served.url, Some(other.trim()))
            .rest(&format!("DELETE credentials/{grant}"), json!(null))
            .await
            .status,
        404,
        "it is not theirs"
    );
    scene.browser.submit("/account", &[("action", "revoke"), ("id", grant)]).await;
    assert_eq!([scene.status(&tokens).await, personal.get("entities").await.status], [401, 200]);
    scene.installation.set_time("credentials", "expires_at", -1).await;
    process::let_access_settle().await;
    assert_eq!(personal.get("entities").await.status, 401);

    let own = Api::new(
        &scene.served.url,
        Some(scene.installation.run(&["token", "create", "jo@example.com"]).unwrap().trim()),
    );
    let revoke =
        format!("DELETE credentials/{}", own.get("credentials").await.body["credentials"][0]["id"].as_str().unwrap());
    assert_eq!([own.rest(&revoke, json!(null)).await.status, own.get("entities").await.status], [200, 401]);
}

#[tokio::test]
async fn rates_are_limited_for_each_caller_and_each_address_behind_a_proxy() {
    let installation = Installation::new().await;
    installation.add_user("jo@example.com", "sales");
    let token = installation.run(&["token", "create", "jo@example.com"]).unwrap();
    let served = installation
        .start(installation.command(&["serve"]).envs([("ONEFOLD_RATE_LIMIT", "1"), ("ONEFOLD_TRUSTED_PROXIES", "1")]));
    let nobody = Api::new(&served.url, None);
    // What the client claims, left of what the proxy added, differs each time and must not count.
    let until_refused = async |api: &Api, path: &str, address: &str| {
        for claimed in 0..200 {
            let answer = send(
                api.request(&format!("GET {path}"))
                    .header("x-forwarded-for", format!("198.51.100.{claimed}, {address}")),
            )
            .await;
            if answer.status == 429 {
                assert!(answer.headers["retry-after"] == "1" && answer.body["code"] == "rate_limited");
                return claimed;
            }
        }
        panic!("{path} was never refused");
    };
    let jo = Api::new(&served.url, Some(token.trim()));
    for (api, path, burst) in
        [(&served.admin(), "entities", 2), (&jo, "entities", 2), (&nobody, "entities", 2), (&nobody, "/oauth/jwks", 6)]
    {
        assert!(until_refused(api, path, "192.0.2.1").await >= burst, "{path}");
    }
    assert!(until_refused(&nobody, "/oauth/jwks", "192.0.2.2").await >= 6);
    assert_eq!(nobody.get("/healthz").await.status, 200);
}
