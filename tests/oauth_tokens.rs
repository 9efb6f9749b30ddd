//! Access tokens, refresh tokens, scopes and keys.

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, jwk::JwkSet};
use onefold::serde_json::{self, Value as Json};

use crate::support::{oauth::*, process::outcome, *};

#[tokio::test]
async fn an_access_token_is_checked_for_algorithm_issuer_audience_expiry_and_kind() {
    let (pem, file) = (rsa_key(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, &pem).unwrap();
    let mut scene = Scene::with(&[("ONEFOLD_SIGNING_KEY", file.path().to_str().unwrap())]).await;
    let url = scene.served.url.clone();
    let (for_mcp, for_api) =
        (scene.tokens(&[], &[]).await, scene.tokens(&[("resource", &format!("{url}/api/v1"))], &[]).await);
    let rest = async |tokens: &Json| scene.agent(tokens).get("entities/track").await.status;
    assert_eq!(
        [scene.status(&for_mcp).await, rest(&for_mcp).await, scene.status(&for_api).await, rest(&for_api).await],
        [200, 401, 401, 200]
    );

    let keys: JwkSet = serde_json::from_value(scene.browser.api.get("/oauth/jwks").await.body).unwrap();
    let mut validation = Validation::new(Algorithm::RS256);
    validation.set_audience(&[format!("{url}/mcp")]);
    let genuine = jsonwebtoken::decode::<Json>(
        for_mcp["access_token"].as_str().unwrap(),
        &DecodingKey::from_jwk(&keys.keys[0]).unwrap(),
        &validation,
    )
    .unwrap();
    assert_eq!(genuine.claims["exp"].as_i64().unwrap() - genuine.claims["iat"].as_i64().unwrap(), 3600);

    // Each is signed with the server's own key, and wrong in one way.
    let key = EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap();
    let signed = |header: Header, claim: &str, value: Json, key: &EncodingKey| {
        let mut claims = genuine.claims.clone();
        claims[claim] = value;
        json!({"access_token": jsonwebtoken::encode(&header, &claims, key).unwrap()})
    };
    let header = || genuine.header.clone();
    assert_eq!(scene.status(&signed(header(), "extra", json!(1), &key)).await, 200);
    let payload = for_mcp["access_token"].as_str().unwrap().split('.').nth(1).unwrap();
    let wrong = [
        signed(header(), "iss", json!("https://other.example"), &key),
        signed(header(), "aud", json!(url), &key),
        signed(header(), "exp", json!(genuine.claims["iat"].as_i64().unwrap() - 1), &key),
        signed(header(), "sub", scene.served.admin().column("user", "id", json!({})).await[0].clone(), &key),
        signed(Header { typ: Some("JWT".into()), ..header() }, "extra", json!(1), &key),
        signed(Header { alg: Algorithm::PS256, ..header() }, "extra", json!(1), &key),
        signed(
            Header { alg: Algorithm::HS256, ..header() },
            "extra",
            json!(1),
            &EncodingKey::from_secret(pem.as_bytes()).unwrap(),
        ),
        // {"alg":"none","typ":"at+jwt"}
        json!({"access_token": format!("eyJhbGciOiJub25lIiwidHlwIjoiYXQrand0In0.{payload}.")}),
        json!({"access_token": for_mcp["refresh_token"]}),
        json!({"access_token": scene.browser.cookie.split('=').nth(1)}),
    ];
    for (at, tokens) in wrong.iter().enumerate() {
        assert_eq!(scene.status(tokens).await, 401, "case {at}");
    }
    assert_eq!(
        scene.refresh(&json!({"refresh_token": for_mcp["access_token"]}), &[]).await.body["error"],
        "invalid_grant"
    );
}

#[tokio::test]
async fn refresh_tokens_rotate_with_grace_and_reuse_ends_that_grant_alone() {
    let mut scene = Scene::new().await;
    let (first, other_grant) = (scene.tokens(&[], &[]).await, scene.tokens(&[], &[]).await);
    let parallel = futures_util::future::join_all([(); 5].map(|()| scene.refresh(&first, &[]))).await;
    for answer in &parallel {
        assert_ne!(answer.body["refresh_token"], first["refresh_token"]);
        assert_eq!([answer.status, scene.status(&answer.body).await], [200, 200]);
    }
    let stranger = scene.register(json!({"token_endpoint_auth_method": "none"})).await.body["client_id"].clone();
    assert_eq!(
        scene.refresh(&first, &[("client_id", stranger.as_str().unwrap())]).await.body["error"],
        "invalid_grant"
    );
    assert_eq!(scene.refresh(&first, &[("scope", "read")]).await.body["scope"], "read");

    scene.installation.set_time("refresh_tokens", "retired_at", -100).await;
    assert_eq!(scene.refresh(&first, &[]).await.status, 200);
    scene.installation.set_time("refresh_tokens", "retired_at", -121).await;
    for tokens in [&first, &parallel[0].body] {
        assert_eq!(scene.refresh(tokens, &[]).await.body["error"], "invalid_grant");
    }
    assert_eq!([scene.status(&parallel[1].body).await, scene.refresh(&other_grant, &[]).await.status], [401, 200]);
    scene.installation.set_time("refresh_tokens", "expires_at", -1).await;
    assert_eq!(scene.refresh(&other_grant, &[]).await.body["error"], "invalid_grant");
}

#[tokio::test]
async fn a_revocation_a_changed_role_or_a_disabled_user_ends_the_access() {
    let mut scene = Scene::new().await;
    let stranger = scene.register(json!({"token_endpoint_auth_method": "none"})).await.body["client_id"]
        .as_str()
        .unwrap()
        .to_owned();
    for kind in ["access_token", "refresh_token"] {
        let tokens = scene.tokens(&[], &[]).await;
        for (client_id, afterwards) in [(&stranger, 200), (&scene.client_id, 401), (&scene.client_id, 401)] {
            let request = scene
                .browser
                .api
                .request("POST /oauth/revoke")
                .form(&[("client_id", client_id.as_str()), ("token", tokens[kind].as_str().unwrap())]);
            assert_eq!([send(request).await.status, scene.status(&tokens).await], [200, afterwards]);
        }
    }
    let tokens = scene.tokens(&[], &[]).await;
    scene.installation.run(&["user", "set-role", "jo@example.com"]).unwrap();
    process::let_access_settle().await;
    scene.agent(&tokens).refused("list_records", json!({"entity": "customer"})).await.is(404, "Unknown entity");
    scene.installation.run(&["user", "disable", "jo@example.com"]).unwrap();
    process::let_access_settle().await;
    assert_eq!([scene.status(&tokens).await, scene.refresh(&tokens, &[]).await.status], [401, 400]);
    scene.installation.run(&["user", "enable", "jo@example.com"]).unwrap();
    assert!(scene.authorize(&[]).await.body.as_str().unwrap().contains("name=\"password\""));
}

#[tokio::test]
async fn a_read_only_grant_lists_only_reads_and_a_write_gets_the_step_up_challenge() {
    let mut scene = Scene::new().await;
    let tokens = scene.tokens(&[], &[("access", "read")]).await;
    assert_eq!(
        [&tokens["scope"], &scene.refresh(&tokens, &[("scope", "read write delete")]).await.body["scope"]],
        ["read", "read"]
    );
    let agent = scene.agent(&tokens);
    assert!(agent.tools().await.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
    let answer =
        send(agent.rpc(
            "tools/call",
            json!({"name": "create_record", "arguments": {"entity": "artist", "data": {"name": "A"}}}),
        ))
        .await;
    let challenge = answer.headers["www-authenticate"].to_str().unwrap();
    assert!(
        answer.status == 403
            && challenge.starts_with("Bearer error=\"insufficient_scope\", resource_metadata=")
            && challenge.ends_with("scope=\"read write\"")
    );

    // An admin who could write users could sign in as one, with every scope.
    let writer = scene.tokens(&[], &[("access", "write")]).await;
    scene
        .agent(&writer)
        .refused("create_record", json!({"entity": "user", "data": {"email": "twin@example.com"}}))
        .await
        .is(403, "`delete` scope");
}

#[tokio::test]
async fn a_grant_for_one_tenant_binds_an_admin_too() {
    let mut scene = Scene::new().await;
    let admin = scene.served.admin();
    let (theirs, own) = (
        admin.column("tenant", "id", json!({})).await[0].clone(),
        admin.create("tenant", json!({"name": "Own"})).await["id"].clone(),
    );
    let jo = admin.column("user", "id", json!({"email": "jo@example.com"})).await[0].clone();
    admin.create("membership", json!({"tenant_id": own, "user_id": jo, "role": "owner"})).await;
    let elsewhere = admin.create("ticket", json!({"subject": "Elsewhere", "tenant_id": theirs})).await;
    scene.authorize(&[]).await;
    assert_eq!(
        scene
            .browser
            .submit("/oauth/authorize", &[("decision", "allow"), ("tenant", theirs.as_str().unwrap())])
            .await
            .status,
        400
    );

    let tokens = scene.tokens(&[], &[("tenant", own.as_str().unwrap())]).await;
    let agent = scene.agent(&tokens);
    assert_eq!(agent.create("ticket", json!({"subject": "Here", "internal_note": "n"})).await["tenant_id"], own);
    assert_eq!(
        [
            agent.column("ticket", "internal_note", json!({})).await,
            agent.count("tenant").await,
            agent.count("track").await
        ],
        [json!(["n"]), json!(1), json!(9)]
    );
    assert!(!json!(agent.audit(json!({})).await).to_string().contains("Elsewhere"));
    agent.undo(&[&elsewhere]).await.unwrap_err().is(404, "");
    let beyond = [
        ("create_record", json!({"entity": "ticket", "data": {"subject": "s", "tenant_id": theirs}}), 403),
        (
            "create_record",
            json!({"entity": "membership", "data": {"user_id": jo, "role": "owner", "tenant_id": theirs}}),
            403,
        ),
        ("create_record", json!({"entity": "user", "data": {"email": "twin@example.com"}}), 403),
        ("create_tenant", json!({"name": "More"}), 403),
        ("invite_member", json!({"tenant_id": theirs, "email": "a@example.com", "role": "owner"}), 404),
        (
            "merge_tickets",
            json!({"source_id": elsewhere["id"], "target_id": admin.column("ticket", "id", json!({})).await[0], "confirm": true}),
            404,
        ),
    ];
    agent.delete("tenant", theirs.clone()).await.unwrap_err().is(404, "");
    let token =
        scene.installation.run(&["token", "create", "jo@example.com", "--tenant", own.as_str().unwrap()]).unwrap();
    assert_eq!(Api::new(&scene.served.url, Some(token.trim())).get("credentials").await.status, 403);
    for (tool, arguments, status) in beyond {
        agent.refused(tool, arguments).await.is(status, "");
    }
}

#[tokio::test]
async fn a_key_is_rotated_gracefully_or_at_once_or_supplied() {
    let mut scene = Scene::new().await;
    let published = async |api: &Api| pluck(&items(&api.get("/oauth/jwks").await.body["keys"]), "kid");
    let old = scene.tokens(&[], &[]).await;
    let first_id = published(&scene.browser.api).await;
    scene.installation.run(&["key", "rotate"]).unwrap();
    let new = scene.refresh(&old, &[]).await.body;
    assert_eq!([scene.status(&old).await, scene.status(&new).await], [200, 200]);
    assert_eq!(published(&scene.browser.api).await[1], first_id[0]);

    scene.installation.run(&["key", "rotate", "--now"]).unwrap();
    // A replica goes on with the keys that it has read for one second.
    tokio::time::sleep(std::time::Duration::from_millis(1_100)).await;
    assert_eq!(
        [scene.status(&old).await, scene.status(&new).await, scene.status(&scene.refresh(&new, &[]).await.body).await],
        [401, 401, 200]
    );

    let installation = &scene.installation;
    installation.write("key.pem", rsa_key());
    let supplied = installation.start(installation.command(&["serve"]).env("ONEFOLD_SIGNING_KEY", "key.pem"));
    let own = jsonwebtoken::jwk::Jwk::from_encoding_key(
        &EncodingKey::from_rsa_pem(&installation.read("key.pem")).unwrap(),
        Algorithm::RS256,
    );
    assert_eq!(
        pluck(&items(&supplied.admin().get("/oauth/jwks").await.body["keys"]), "n"),
        json!([json!(own.unwrap())["n"]])
    );
    for (command, file) in [(&["key", "rotate"][..], "key.pem"), (&["serve"], "password")] {
        assert!(
            outcome(installation.command(command).env("ONEFOLD_SIGNING_KEY", file))
                .unwrap_err()
                .contains("ONEFOLD_SIGNING_KEY")
        );
    }
}

#[tokio::test]
async fn of_the_lines_that_parallel_refreshes_start_only_one_goes_on() {
    let mut scene = Scene::new().await;
    let first = scene.tokens(&[], &[]).await;
    let (own, stolen) = (scene.refresh(&first, &[]).await.body, scene.refresh(&first, &[]).await.body);
    // An hour later the client refreshes, and some minutes after that the thief does.
    scene.installation.set_time("refresh_tokens", "expires_at", 30 * 86_400 - 3_600).await;
    let own = scene.refresh(&own, &[]).await.body;
    scene.installation.set_time("refresh_tokens", "retired_at", -300).await;
    assert_eq!([scene.refresh(&stolen, &[]).await.status, scene.status(&own).await], [400, 401]);
}

#[tokio::test]
async fn a_credential_for_one_tenant_starts_no_cascade_in_another() {
    let world = World::new().await;
    let (own, other) = (world.tenant("Own").await, world.tenant("Other").await);
    world.admin.create("shelf", json!({"code": "a"})).await;
    world.admin.create("project", json!({"name": "P", "shelf_id": "a", "tenant_id": other})).await;
    let narrow = async |cx: &onefold::Cx| {
        let sql = "UPDATE onefold_credentials SET tenant_id = (SELECT id FROM onefold_tenant WHERE name = 'Own')";
        Ok(onefold::sea_orm::ConnectionTrait::execute_unprepared(cx.transaction()?, sql).await?)
    };
    world.app.admin().transact(narrow).await.unwrap();
    process::let_access_settle().await;
    assert_eq!(world.admin.column("tenant", "id", json!({})).await, json!([own]));
    world.admin.delete("shelf", "a").await.unwrap_err().is(403, "outside the one tenant");
}

fn rsa_key() -> String {
    use aws_lc_rs::{encoding::AsDer, rsa};
    let key = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap();
    pem::encode(&pem::Pem::new("PRIVATE KEY", key.as_der().unwrap().as_ref()))
}
