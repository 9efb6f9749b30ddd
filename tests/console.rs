//! The console's side of the server. Its pages are tested in a browser, from `.ci/run`.

use onefold::{axum, serde_json::Value as Json};

use crate::support::{
    oauth::{Browser, PASSWORD},
    process::Installation,
    *,
};

#[tokio::test]
async fn the_session_counts_only_with_the_pages_proof() {
    let installation = Installation::new().await;
    installation.add_user("jo@example.com", "admin");
    let served = installation.serve();
    let mut browser = Browser::at(&served);
    browser.open("/console/records/genre?search=a").await;
    let back = browser.submit("/oauth/sign-in", &[("email", "jo@example.com"), ("password", PASSWORD)]).await;
    assert_eq!(back.headers["location"], format!("{}/console/records/genre?search=a", served.url));
    let shell = browser.open("/console").await;
    assert!(shell.headers["content-security-policy"].to_str().unwrap().contains("require-trusted-types-for"));
    let proof = shell.body.as_str().unwrap().split("name=\"csrf\" content=\"").nth(1).unwrap()[..43].to_owned();

    let create = |proof: Option<&str>| {
        let request = browser.api.request("POST /console/api/call/create_record").header("cookie", &browser.cookie);
        send(
            proof
                .into_iter()
                .fold(request, |request, proof| request.header("x-onefold-session", proof))
                .json(&json!({"entity": "genre", "data": {"name": "Jazz"}})),
        )
    };
    assert_eq!(
        [create(None).await.status, create(Some("guess")).await.status, create(Some(&proof)).await.status],
        [401, 401, 200]
    );
    assert_has(
        &json!(served.admin().audit(json!({"entity": "genre"})).await),
        json!([{"surface": "console", "client": "console"}]),
    );
    assert_eq!(
        send(browser.api.rpc("ping", json!({})).header("cookie", &browser.cookie).header("x-onefold-session", &proof))
            .await
            .status,
        401
    );
    assert_eq!(served.admin().get("/console/api/boot").await.status, 401);
}

#[tokio::test]
async fn tool_results_link_to_their_pages() {
    let World { app, admin } = World::with_demo().await;
    let page = async |name: &str, arguments: Json| {
        let result = admin.rest("POST system/mcp/call", json!({"name": name, "arguments": arguments})).await.body;
        result["_web_url"].as_str().map(|url| url.strip_prefix(app.url()).unwrap().to_owned())
    };
    let cases = [
        ("get_record", json!({"entity": "playlist_track", "id": "1,1"}), "/console/records/playlist_track/1%2C1"),
        ("create_record", json!({"entity": "shelf", "data": {"code": "a/b"}}), "/console/records/shelf/a%2Fb"),
        (
            "list_records",
            json!({"entity": "genre", "filter": {"name": "a&b"}, "sort": ["-name", "genre_id"]}),
            "/console/records/genre?filter=%7B%22name%22%3A%22a%26b%22%7D&sort=-name%2Cgenre_id",
        ),
        (
            "aggregate_records",
            json!({"entity": "invoice", "group_by": ["total"]}),
            "/console/charts/invoice?group_by=total",
        ),
        ("get_audit", json!({"client": "tests"}), "/console/activity?client=tests"),
        ("list_runs", json!({}), "/console/runs"),
    ];
    for (name, arguments, path) in cases {
        assert_eq!(page(name, arguments).await.unwrap(), path);
    }
    assert!(page("sales_report", json!({"year": 2021})).await.unwrap().starts_with("/console/runs/0"));
    assert_eq!(page("create_record", json!({"entity": "genre", "data": {"name": "x"}, "dry_run": true})).await, None);
}

#[tokio::test]
async fn the_relay_passes_a_conversation_on_and_never_the_key_back() {
    let provider = async |headers: axum::http::HeaderMap, axum::Json(body): axum::Json<Json>| {
        let key = headers["authorization"].to_str().unwrap().to_owned();
        match body["messages"][0]["content"].as_str().unwrap() {
            "refuse" => (axum::http::StatusCode::UNAUTHORIZED, format!("Bad key {key}")),
            "stall" => std::future::pending().await,
            "babble" => (axum::http::StatusCode::OK, "<html>".to_owned()),
            _ => (
                axum::http::StatusCode::OK,
                json!({"choices": [{"message": {"heard": body, "keyed": key == "Bearer sk-private"}}]}).to_string(),
            ),
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/v1/chat/completions", axum::routing::post(provider)))
            .into_future(),
    );
    let installation = Installation::new().await;
    let settings = [
        ("ONEFOLD_AI_URL", &*url),
        ("ONEFOLD_AI_KEY", "sk-private"),
        ("ONEFOLD_AI_MODEL", "m"),
        ("ONEFOLD_AI_TIMEOUT_MS", "3000"),
        ("ONEFOLD_LOG", "trace"),
    ];
    let served = installation.start(installation.command(&["serve"]).envs(settings));
    let tools = json!([{"type": "function", "function": {"name": "f"}, "read_only": true}]);
    let chat = async |api: Api, text: &str| {
        api.rest("POST ai/chat", json!({"messages": [{"content": text}], "tools": tools})).await.body
    };

    let heard = json!({"messages": [{"content": "hi"}], "tools": without(&tools, &["read_only"]), "model": "m"});
    assert_eq!(chat(served.admin(), "hi").await["choices"][0]["message"], json!({"heard": heard, "keyed": true}));
    let refusal = Refusal(chat(served.admin(), "refuse").await).is(502, "refused this server's key");
    Refusal(chat(served.admin(), "stall").await).is(503, "took too long");
    Refusal(chat(served.admin(), "babble").await).is(502, "not a chat completion");
    Refusal(chat(Api::new(&served.url, None), "hi").await).is(401, "Sign in");
    assert!(!(served.log() + &refusal.0.to_string()).contains("sk-private"));
}

#[tokio::test]
async fn the_relay_retries_a_rate_limit_keeps_a_query_and_tells_the_operator_why() {
    use axum::{
        extract::RawQuery,
        http::{HeaderMap, StatusCode},
        response::IntoResponse,
    };
    let tries = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let provider = move |headers: HeaderMap, RawQuery(query): RawQuery, axum::Json(body): axum::Json<Json>| async move {
        let said = |message: &str| axum::Json(json!({"error": {"message": message}}));
        match body["messages"][0]["content"].as_str().unwrap() {
            "refuse" => (StatusCode::BAD_REQUEST, said("No model m for the key sk-pri***vate.")).into_response(),
            _ if tries.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2 => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")], said("Slow down.")).into_response()
            }
            _ => {
                let heard = json!({"body": body, "query": query, "key": headers["api-key"].to_str().unwrap()});
                ([("content-type", "text/event-stream")], format!("data: {heard}\n\n")).into_response()
            }
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/deployments/m/?api-version=1", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().route("/deployments/m/chat/completions", axum::routing::post(provider)),
        )
        .into_future(),
    );
    let installation = Installation::new().await;
    installation.run(&["user", "add", "jo@example.com"]).unwrap();
    let options = r#"{"reasoning_effort": "none", "stream_options": null}"#;
    let settings = [
        ("ONEFOLD_AI_URL", &*url),
        ("ONEFOLD_AI_KEY", "sk-private"),
        ("ONEFOLD_AI_MODEL", "m"),
        ("ONEFOLD_AI_OPTIONS", options),
    ];
    let served = installation.start(installation.command(&["serve"]).envs(settings));
    let chat = async |api: Api, text: &str| {
        api.rest("POST ai/chat", json!({"messages": [{"content": text}], "stream": true})).await.body
    };

    let body = json!({"messages": [{"content": "hi"}], "stream": true, "model": "m", "reasoning_effort": "none"});
    assert_eq!(
        chat(served.admin(), "hi").await,
        format!("data: {}\n\n", json!({"body": body, "query": "api-version=1", "key": "sk-private"}))
    );
    Refusal(chat(served.admin(), "refuse").await).is(502, "No model m for the key [the key]");
    let jo = Api::new(&served.url, Some(installation.run(&["token", "create", "jo@example.com"]).unwrap().trim()));
    assert!(!Refusal(chat(jo, "refuse").await).is(502, "log has its reason").detail().contains("No model"));
    assert!(served.log().contains("No model m") && !served.log().contains("sk-pri"));
}
