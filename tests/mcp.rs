//! The protocol's edges. The official clients and the conformance suite run from `.ci/run`.

use onefold::serde_json::Value as Json;

use crate::support::*;

#[tokio::test]
async fn both_generations_are_served_without_a_session() {
    let World { app: _app, admin } = World::new().await;
    for version in ["2025-06-18", "2025-11-25"] {
        let hello =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}});
        let answer = send(admin.rpc("initialize", hello)).await;
        assert_eq!(
            (answer.body["result"]["protocolVersion"].as_str(), answer.headers.get("mcp-session-id")),
            (Some(version), None)
        );
    }
    let instructions = admin.stateless("server/discover", json!({}), json!({})).await["instructions"].to_string();
    let places = ["list_tenants", "list_entities", "get_guide"].map(|tool| instructions.find(tool).unwrap());
    assert!(places.is_sorted());
    assert_has(
        &admin.stateless("tools/list", json!({}), json!({})).await,
        json!({"resultType": "complete", "cacheScope": "private", "ttlMs": 60000}),
    );
}

#[tokio::test]
async fn an_application_without_tenants_has_no_word_of_them() {
    let World { app: _app, admin } = World::of(onefold::App::new("bare", "1")).await;
    assert!(!admin.stateless("server/discover", json!({}), json!({})).await.to_string().contains("tenant"));
    assert!(!json!(admin.tools().await).to_string().contains("tenant"));
    assert_eq!(pluck(&items(&admin.ok("list_entities", json!({})).await["entities"]), "name"), json!(["user"]));
}

#[tokio::test]
async fn origin_and_host_are_checked_and_cors_runs_before_sign_in() {
    let world = World::new().await;
    let ping = |api: &Api, name: &str, value: &str| send(api.rpc("ping", json!({})).header(name, value));
    for (origin, status) in [
        ("https://evil.example", 403),
        ("null", 403),
        ("https://claude.ai.evil.example", 403),
        ("https://claude.ai", 200),
        (world.app.url(), 200),
    ] {
        assert_eq!(ping(&world.admin, "origin", origin).await.status, status, "{origin}");
    }
    assert_eq!(ping(&world.admin, "host", "evil.example").await.status, 403);

    let refused = ping(&world.anonymous(), "origin", "https://claude.ai").await;
    assert_eq!(
        (refused.status, &refused.headers["access-control-allow-origin"]),
        (401, &"https://claude.ai".parse().unwrap())
    );
    assert!(refused.headers["access-control-expose-headers"].to_str().unwrap().contains("www-authenticate"));
    let preflight = world
        .anonymous()
        .request("OPTIONS /mcp")
        .header("origin", "https://claude.com")
        .header("access-control-request-method", "POST");
    assert_eq!(send(preflight).await.status, 200);

    let with_slash = world.admin.request("POST /mcp/").header("accept", "application/json, text/event-stream");
    assert_eq!(send(with_slash.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}))).await.status, 200);
}

#[tokio::test]
async fn the_listing_has_only_what_the_caller_can_use() {
    let world = World::of(onefold_app::app()).await;
    let names = async |api: Api| pluck(&api.tools().await, "name").to_string();
    let (visitor, sales) = (world.user("visitor", &[]).await, names(world.user("sales", &["sales"]).await).await);
    assert!(sales.contains("place_order") && sales.contains("update_record") && !sales.contains("delete_record"));
    let listed = names(visitor.clone()).await;
    assert!(
        ["create_record", "update_record", "place_order", "merge_tickets", "apply_changes"]
            .iter()
            .all(|tool| !listed.contains(tool)),
        "{listed}"
    );
    for name in ["place_order", "no_such_tool"] {
        assert_eq!(send(visitor.rpc("tools/call", json!({"name": name}))).await.body["error"]["code"], -32602);
    }

    for tool in world.admin.tools().await {
        let hints = tool["annotations"].as_object().unwrap();
        assert!(tool["title"].is_string() && hints.len() == 4, "{tool}");
        assert_eq!(hints["destructiveHint"], tool["inputSchema"]["properties"].get("confirm").is_some(), "{tool}");
    }
}

#[tokio::test]
async fn a_client_that_can_ask_the_person_is_asked_to() {
    let world = World::with_demo().await;
    let admin = &world.admin;
    let call = async |api: &Api, id: i32, extra: Json| {
        let mut params = json!({"name": "delete_record", "arguments": {"entity": "invoice", "id": id}});
        params.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        api.stateless("tools/call", params, json!({"elicitation": {"form": {}}})).await
    };
    let asked = call(admin, 1, json!({})).await;
    assert_eq!(asked["resultType"], "input_required");
    let message = asked["inputRequests"]["confirm"]["params"]["message"].as_str().unwrap();
    assert!(message.contains("delete 5 invoice_line records") && !message.contains("confirm: true"), "{message}");

    let reply = |answer: Json| json!({"requestState": asked["requestState"], "inputResponses": {"confirm": answer}});
    let yes = reply(json!({"action": "accept", "content": {"confirm": true}}));
    let other_admin = world.user("other", &["admin"]).await;
    let attempts = [
        (admin, 1, reply(json!({"action": "decline"}))),
        (admin, 1, reply(json!({"action": "accept", "content": {"confirm": false}}))),
        (admin, 1, reply(json!({"action": "accept", "content": {}}))),
        (admin, 2, yes.clone()),
        (&other_admin, 1, yes.clone()),
    ];
    for (api, id, reply) in attempts {
        assert_eq!(call(api, id, reply).await["isError"], true);
    }
    assert_eq!(admin.count("invoice").await, 3);
    assert_eq!(call(admin, 1, yes.clone()).await["structuredContent"]["deleted"], 6);

    admin.restore("invoice", 1).await.unwrap();
    call(admin, 1, yes).await;
    assert_eq!(admin.count("invoice").await, 3, "one yes deletes once");
    let plain = json!({"name": "delete_record", "arguments": {"entity": "invoice", "id": 1}});
    assert_eq!(admin.stateless("tools/call", plain, json!({})).await["isError"], true);
}

#[tokio::test]
async fn a_plain_read_gets_the_answer_that_any_other_form_of_it_does() {
    let world = World::with_demo().await;
    world.admin.fill("artist", (0..400).map(|_| json!({"name": "\"é\n".repeat(30)}))).await;
    let reads = [
        ("get_record", json!({"entity": "artist", "id": 9})),
        ("get_record", json!({"entity": "artist", "id": 999})),
        ("list_records", json!({"entity": "track", "limit": 2, "count": true})),
        ("list_records", json!({"entity": "track", "expand": ["album"]})),
        ("list_records", json!({"entity": "track", "filter": {"name": "none"}})),
        ("list_records", json!({"entity": "artist", "limit": 170})),
        ("list_records", json!({"entity": "artist", "limit": 1_000})),
        ("list_records", json!({"entity": "ledger", "limt": 1})),
    ];

    let compare = async |(method, params): &(&str, Json), meta: &Json, headers: &[(&str, &str)]| {
        let mut message = json!({"jsonrpc": "2.0", "id": "a\"", "method": method, "params": params});
        if !meta.is_null() {
            message["params"]["_meta"] = meta.clone();
        }
        let mut answers = Vec::new();
        for accept in ["application/json, text/event-stream", "text/event-stream, application/json"] {
            let request = world.admin.request("POST /mcp").header("accept", accept).json(&message);
            let answer =
                send(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).await;
            answers.push((answer.status, answer.headers["content-type"].clone(), answer.body.to_string()));
        }
        assert_eq!(answers[0], answers[1], "{message} {headers:?}");
        answers[0].0
    };
    let (version, capabilities) =
        ("io.modelcontextprotocol/protocolVersion", "io.modelcontextprotocol/clientCapabilities");
    let (new, new_header) = (json!({version: "2026-07-28", capabilities: {}}), ("mcp-protocol-version", "2026-07-28"));
    let calls = reads.map(|(name, arguments)| ("tools/call", json!({"name": name, "arguments": arguments})));
    for call @ (method, params) in calls.iter().chain([&("tools/list", json!({}))]) {
        let mut headers = vec![new_header, ("mcp-method", method)];
        headers.extend(params["name"].as_str().map(|name| ("mcp-name", name)));
        assert_eq!(compare(call, &new, &headers).await, 200);
        assert_eq!(compare(call, &Json::Null, &[("mcp-protocol-version", "2025-06-18")]).await, 200);
    }
    let (get, old_header) = (&calls[0], ("mcp-protocol-version", "2025-11-25"));
    assert_eq!(compare(get, &json!({"progressToken": 1}), &[old_header]).await, 200);
    let (method, name) = (("mcp-method", "tools/call"), ("mcp-name", "get_record"));
    for (meta, headers) in [
        (&new, [new_header, method, ("mcp-name", "list_records")].as_slice()),
        (&new, &[new_header, ("mcp-method", "tools/list"), name]),
        (&new, &[new_header, method]),
        (&new, &[old_header, method, name]),
        (&new, &[new_header, new_header, method, name]),
        (&json!({version: "2026-07-28", capabilities: 1}), &[new_header, method, name]),
        (&json!({capabilities: {}}), &[new_header, method, name]),
    ] {
        assert_eq!(compare(get, meta, headers).await, 400, "{meta} {headers:?}");
    }
    let read = world.admin.rpc("tools/call", json!({"name": "list_records", "arguments": {"entity": "track"}}));
    assert_eq!(
        send(read.header("mcp-protocol-version", "2025-06-18").header("host", "other.example")).await.status,
        403
    );
}

#[tokio::test]
async fn what_is_no_request_gets_the_error_that_json_rpc_names() {
    let World { app: _app, admin } = World::with_demo().await;
    for (body, status, code) in [
        ("{", 400, json!(-32700)),
        (r#"[{"jsonrpc": "2.0", "id": 1, "method": "ping"}]"#, 400, json!(-32600)),
        (r#"{"jsonrpc": "1.0", "id": 1, "method": "ping"}"#, 400, json!(-32600)),
        (r#"{"jsonrpc": "2.0", "id": null, "method": "ping"}"#, 400, json!(-32600)),
        (r#"{"jsonrpc": "2.0", "id": 1, "method": "pong", "params": {"_meta": 1}}"#, 200, json!(-32601)),
        (r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": 1}}"#, 200, json!(-32602)),
        (r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#, 202, Json::Null),
    ] {
        let answer = send(admin.request("POST /mcp").body(body)).await;
        assert_eq!((answer.status, &answer.body["error"]["code"]), (status, &code), "{body}");
    }
    assert_eq!(admin.get("/mcp").await.headers["allow"], "POST");

    let arguments = json!({"entity": "invoice", "id": 1});
    let call = json!({"name": "delete_record", "arguments": arguments, "inputResponses": null, "requestState": null});
    let asked = admin.stateless("tools/call", call, json!({"elicitation": {}})).await;
    assert!(question(&asked).starts_with("Delete record: This would"), "{asked}");
}
