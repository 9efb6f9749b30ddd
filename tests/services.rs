//! Remote services behind a gateway, and the runtime mounted in another service.

use std::sync::{Arc, Mutex};

use onefold::{
    axum::{self, Router, extract::Request, http::StatusCode, routing::get},
    serde_json::{self, Value as Json},
};

use crate::support::{
    process::{ADMIN_TOKEN, Installation, SECRET_KEY, Served},
    *,
};

async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// An address that nothing listens on, for a server that others must know of before it starts.
fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn gateway(installation: &Installation, address: &str, services: &str) -> Served {
    let settings =
        [("ONEFOLD_LISTEN", address), ("ONEFOLD_SERVICES", services), ("ONEFOLD_SERVICE_TIMEOUT_MS", "3000")];
    installation.start(installation.command(&["serve"]).envs(settings))
}

fn service(installation: &Installation, gateway: &str, admins: &str) -> Served {
    let settings = [("ONEFOLD_GATEWAYS", &*format!("http://{gateway}")), ("ONEFOLD_GATEWAY_ADMINS", admins)];
    installation.start(installation.command(&["serve", "--demo"]).envs(settings))
}

fn user(installation: &Installation, served: &Served, email: &str, scope: &str) -> Api {
    drop(installation.run(&["user", "add", email]));
    Api::new(
        &served.url,
        Some(installation.run(&["token", "create", email, "--scope", scope, "--name", "agent"]).unwrap().trim()),
    )
}

#[tokio::test]
async fn the_generic_tools_reach_a_service_under_its_own_rules() {
    let (front, back, address) = (Installation::new().await, Installation::new().await, free_address());
    let shop = service(&back, &address, "admin@localhost");
    let served = gateway(&front, &address, &format!("shop={}", shop.url));
    let (admin, sales) = (served.admin(), user(&front, &served, "sales@example.com", "delete"));

    let remote = items(&sales.ok("list_services", json!({})).await["services"]).pop().unwrap();
    assert_has(&remote, json!({"name": "shop", "kind": "remote", "status": "ok", "version": "0.1.0"}));
    let listed = items(&sales.ok("list_entities", json!({})).await["entities"]);
    assert_eq!(
        listed.iter().find(|each| each["name"] == "shop.customer").unwrap()["actions"],
        json!(["read", "update"])
    );
    let meta = sales.ok("get_entity_meta", json!({"entity": "shop.customer"})).await;
    assert_eq!(meta["name"], "shop.customer");
    assert!(items(&meta["relations"]).iter().any(|relation| relation["entity"] == "shop.invoice"));
    assert!(items(&meta["fields"]).iter().any(|field| field["references"] == "shop.employee"));
    let described = sales.ok("describe_api", json!({"operation_id": "shop.customer.update"})).await;
    assert_has(
        &described,
        json!({"method": "PATCH", "path": "/api/v1/entities/shop.customer/{id}", "requestBody": {}}),
    );

    let query = json!({"entity": "shop.track", "filter": {"album.artist_id": 1}, "sort": ["-milliseconds"], "fields": ["milliseconds"]});
    assert_eq!(pluck(&sales.pages("list_records", query).await, "milliseconds"), json!([305_000, 243_000, 187_000]));
    assert_eq!(
        sales.column("shop.genre", "genre_id", json!({"genre_id": {"in": (2..900).collect::<Vec<_>>()}})).await,
        json!([2, 3])
    );
    assert_eq!(sales.ok("aggregate_records", json!({"entity": "shop.invoice"})).await["groups"], json!([{"count": 3}]));
    assert_eq!(sales.read("shop.playlist_track", "1,1").await["track_id"], 1);
    sales.update("shop.customer", 1, json!({"city": "Bergen"})).await.unwrap();
    sales
        .refused("update_record", json!({"entity": "shop.customer", "id": 1, "clear": ["city"], "version": 1}))
        .await
        .is(412, "at version 2");
    assert_has(
        &sales.audit(json!({"entity": "shop.customer", "client": "agent"})).await[0],
        json!({"entity": "shop.customer", "actor": "sales@example.com", "after": {"city": "Bergen"}}),
    );
    assert_eq!(
        sales.update("shop.customer", 1, json!({"citty": "x"})).await.unwrap_err().is(422, "Did you mean").fields(),
        ["citty"]
    );
    sales.delete("shop.customer", 1).await.unwrap_err().is(422, "does not offer you DELETE");
    sales.refused("list_records", json!({"entity": "shop.integration"})).await.is(404, "Unknown shop entity");
    sales.refused("get_record", json!({"entity": "shop.genre", "id": ".."})).await.is(422, "id: Cannot be sent");

    let created = admin.rest("POST entities/shop.genre", json!({"name": "Folk"})).await;
    assert_eq!((created.status, &created.body["genre_id"]), (201, &json!(4)));

    admin
        .refused("delete_record", json!({"entity": "shop.genre", "id": 4}))
        .await
        .is(422, "In the service shop this would delete 1 genre record (4).");
    assert_eq!(admin.delete("shop.genre", 4).await.unwrap()["deleted"], 1);
    admin.restore("shop.genre", 4).await.unwrap();
    admin.ok("bulk_delete_records", json!({"entity": "shop.genre", "ids": [4], "confirm": true})).await;
    shop.admin().fill("artist", (0..400).map(|_| json!({"name": "x".repeat(120)}))).await;
    assert_eq!(items(&admin.column("shop.artist", "artist_id", json!({})).await).len(), 403);

    let batch = json!({"steps": [{"action": "create", "entity": "shop.genre", "data": {"name": "x"}}]});
    admin.refused("apply_changes", batch).await.is(422, "A batch (apply_changes) cannot cross services");
    admin.refused("list_records", json!({"entity": "genre", "expand": ["shop.track"]})).await.is(422, "A join");
    admin.undo(&[&created.body]).await.unwrap_err().is(404, "An undo cannot cross");
    user(&front, &served, "sales@example.com", "read")
        .update("shop.customer", 1, json!({}))
        .await
        .unwrap_err()
        .is(403, "`write` scope");
    user(&front, &served, "stranger@example.com", "read")
        .refused("list_records", json!({"entity": "shop.genre"}))
        .await
        .is(403, "no user with your email");

    drop(shop);
    admin.refused("list_records", json!({"entity": "shop.genre"})).await.is(502, "The service shop cannot be reached.");
    assert_eq!(items(&admin.ok("list_services", json!({})).await["services"]).pop().unwrap()["status"], "down");
}

#[tokio::test]
async fn a_service_that_misbehaves_harms_nothing_and_its_token_opens_nothing_else() {
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let seen = tokens.clone();
    let odd = serve(Router::new().fallback(async move |request: Request| {
        seen.lock().unwrap().push((request.method().to_string(), request.headers()["authorization"].to_str().unwrap()[7..].to_owned()));
        let looped = json!({"responses": {"200": {"$ref": "#/components/responses/a.b"}}});
        let paths = json!({"/api/v1/entities/thing/{key}": {"get": looped, "delete": {}}, "/api/v1/entities/../x": {"get": {}}});
        let document = json!({"paths": paths, "components": {"responses": {"a.b": {"x": looped, "y": looped}}}});
        match request.uri().path().rsplit('/').next().unwrap() {
            "openapi.json" if request.uri().path().starts_with("/broken") => (StatusCode::OK, "[]".to_owned()),
            "openapi.json" => (StatusCode::OK, document.to_string()),
            "slow" => std::future::pending().await,
            "html" => (StatusCode::OK, "<html>".to_owned()),
            "huge" => (StatusCode::OK, format!(r#"{{"text": "{}"}}"#, "x".repeat(17 << 20))),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, json!({"detail": "a private trace"}).to_string()),
        }
    }))
    .await;
    let (front, back, address) = (Installation::new().await, Installation::new().await, free_address());
    let shop = service(&back, &address, "Admin@localhost");
    let served = gateway(&front, &address, &format!("odd={odd},broken={odd}/broken,shop={}", shop.url));
    let admin = served.admin();

    for (id, status, saying) in [
        ("slow", 503, "took too long"),
        ("html", 502, "cannot be used"),
        ("huge", 502, "cannot be used"),
        ("crash", 502, "status 500."),
    ] {
        admin.refused("get_record", json!({"entity": "odd.thing", "id": id})).await.is(status, saying);
    }
    let services = items(&admin.ok("list_services", json!({})).await["services"]);
    assert_has(
        &json!(services[services.len() - 3..]),
        json!([{"status": "ok", "entities": ["odd.thing"]}, {"status": "down"}, {"status": "ok"}]),
    );
    assert!(admin.ok("list_entities", json!({})).await["_note"].as_str().unwrap().contains("broken"));
    admin.ok("describe_api", json!({"operation_id": "odd.get:thing/{key}"})).await;
    assert_eq!(admin.count("shop.genre").await, 3);

    admin.refused("delete_record", json!({"entity": "odd.thing", "id": 1})).await.is(422, "gives no preview");
    admin
        .refused("delete_record", json!({"entity": "odd.thing", "id": 1, "dry_run": true}))
        .await
        .is(422, "does not offer you `dry_run`");
    let tokens = tokens.lock().unwrap().clone();
    assert!(tokens.iter().all(|(method, token)| method == "GET" && token != ADMIN_TOKEN));
    let claims: Json = jsonwebtoken::dangerous::insecure_decode(&tokens[1].1).unwrap().claims;
    assert_has(
        &claims,
        json!({"aud": format!("{odd}/api/v1"), "scope": "read", "for_model": true, "email": "admin@localhost", "exp": claims["iat"].as_i64().unwrap() + 60}),
    );
    for url in [&served.url, &shop.url] {
        assert_eq!(Api::new(url, Some(&tokens[1].1)).get("entities").await.status, 401);
    }
}

#[tokio::test]
async fn a_gateway_makes_nobody_an_admin_whom_the_service_has_not_named() {
    let (front, back, address) = (Installation::new().await, Installation::new().await, free_address());
    for email in ["jo@example.com", "named@example.com"] {
        back.add_user(email, "admin");
    }
    let shop = service(&back, &address, "named@example.com");
    let served = gateway(&front, &address, &format!("shop={}", shop.url));
    let create = json!({"entity": "shop.genre", "data": {"name": "Skiffle"}});
    served
        .admin()
        .refused("list_records", json!({"entity": "shop.genre"}))
        .await
        .is(403, "keeps that user from gateways");
    user(&front, &served, "jo@example.com", "delete")
        .refused("create_record", create.clone())
        .await
        .is(422, "does not offer you POST");
    let named = user(&front, &served, "named@example.com", "delete");
    named.ok("create_record", create).await;

    let doomed = json!({"entity": "shop.genre", "filter": {"name": {"starts_with": "Skiffle"}}});
    let asked = named.elicit("bulk_delete_records", &doomed, None).await;
    shop.admin().create("genre", json!({"name": "Skiffle rock"})).await;
    let again = named.elicit("bulk_delete_records", &doomed, Some(&asked)).await;
    assert!(question(&again).contains("delete 2 genre records"), "{again}");
    assert_eq!(named.elicit("bulk_delete_records", &doomed, Some(&again)).await["structuredContent"]["deleted"], 2);

    // The service keeps an agent's proposal, and the gateway finds it there.
    let proposal =
        named.propose("delete_record", json!({"entity": "shop.genre", "id": 4, "purge": true, "confirm": true})).await;
    let id = proposal["proposal_id"].as_str().unwrap().strip_prefix("shop.").unwrap();
    assert_eq!(proposal["approval_url"], format!("{}/console/proposals/{id}", shop.url));
    back.run(&["proposal", "approve", id]).unwrap();
    assert_has(
        &named.decision(&proposal).await,
        json!({"proposal_id": proposal["proposal_id"], "status": "applied", "result": {"deleted": 1}}),
    );

    // An agent's token is one there too, over REST as well, with its budget.
    let token = front.run(&["token", "create", "named@example.com", "--agent", "--write-budget", "1"]).unwrap();
    let agent = Api::new(&served.url, Some(token.trim()));
    let create = async |name: &str| agent.rest("POST entities/shop.genre", json!({"name": name})).await.status;
    assert_eq!([create("Dub").await, create("Ska").await], [201, 403]);
    let phones =
        [&agent, &named].map(async |api| api.get("entities/shop.employee/1").await.body.get("phone").is_some());
    assert_eq!(futures_util::future::join_all(phones).await, [false, true]);
}

#[tokio::test]
async fn a_forwarded_token_is_good_for_its_one_request() {
    let (front, back, address) = (Installation::new().await, Installation::new().await, free_address());
    // It stands at the service's public URL, and keeps the requests that are meant for the service.
    let (sender, mut caught) = tokio::sync::mpsc::unbounded_channel();
    let document = onefold::serde_json::to_string(
        &json!({"paths": {"/api/v1/entities/genre": {"get": {"parameters": [{"name": "limit"}]}, "post": {}}}}),
    )
    .unwrap();
    let front_door = serve(Router::new().route("/api/v1/openapi.json", get(async move || document)).fallback(
        async move |request: Request| {
            sender.send(request.headers()["authorization"].to_str().unwrap()[7..].to_owned()).unwrap();
            "{\"records\": []}"
        },
    ))
    .await;
    let listen = free_address();
    let settings = [
        ("ONEFOLD_GATEWAYS", &*format!("http://{address}")),
        ("ONEFOLD_GATEWAY_ADMINS", "admin@localhost"),
        ("ONEFOLD_PUBLIC_URL", &front_door),
        ("ONEFOLD_LISTEN", &listen),
    ];
    let _shop = back.start(back.command(&["serve"]).envs(settings));
    let served = gateway(&front, &address, &format!("shop={front_door}"));
    let mut token_of = async |tool, arguments| {
        served.admin().ok(tool, arguments).await;
        Api::new(&format!("http://{listen}"), Some(&caught.recv().await.unwrap()))
    };

    let read = token_of("list_records", json!({"entity": "shop.genre", "limit": 2})).await;
    for (path, status) in [
        ("entities/user?limit=2", 401),
        ("entities/genre", 401),
        ("entities/genre?limit=2", 200),
        ("entities/genre?limit=2", 401),
    ] {
        assert_eq!(read.get(path).await.status, status, "{path}");
    }
    let write = token_of("create_record", json!({"entity": "shop.genre", "data": {"name": "Folk"}})).await;
    for (line, name, status) in [
        ("POST entities/artist", "Folk", 401),
        ("POST entities/genre", "Other", 401),
        ("POST entities/genre", "Folk", 201),
        ("POST entities/genre", "Folk", 401),
    ] {
        assert_eq!(write.rest(line, json!({"name": name})).await.status, status, "{line} {name}");
    }
}

#[tokio::test]
async fn the_runtime_mounts_in_another_service() {
    let (installation, address) = (Installation::new().await, free_address());
    let (url, folder) = (format!("http://{address}"), installation.folder.path().to_str().unwrap());
    let flags = [
        "--public-url",
        &url,
        "--database-url",
        installation.database.url(),
        "--data-dir",
        folder,
        "--secret-key",
        SECRET_KEY,
    ];
    let (onefold, instance) = onefold_app::app().mount(flags).await.unwrap();
    let service =
        Router::new().route("/hello", get(async || "hello")).fallback(async || "the host's own").merge(onefold);
    tokio::spawn(axum::serve(tokio::net::TcpListener::bind(address).await.unwrap(), service).into_future());

    let admin = Api::new(&url, Some(&instance.admin().token("host", "delete").await.unwrap()));
    assert_eq!([admin.get("/hello").await.body, admin.get("/elsewhere").await.body], ["hello", "the host's own"]);
    admin.run_with(&admin.ok("sales_report", json!({"year": 2021})).await, json!({"status": "completed"})).await;
    Refusal(admin.get("entities/genre/1").await.body).is(404, "No genre");
}

#[tokio::test]
async fn new_writes_an_application_with_its_first_migration_and_its_plugin() {
    let installation = Installation::new().await;
    installation.run(&["new", "My App", "--git", "https://example.com/onefold.git"]).unwrap();
    let read = |path: &str| std::fs::read_to_string(installation.folder.path().join("My App").join(path)).unwrap();
    assert!(
        read("Cargo.toml").contains("name = \"my-app\"")
            && read("Cargo.toml").contains("onefold = { git = \"https://example.com/onefold.git\" }")
    );
    assert!(read("spec/migrations/0001_initial/postgres.sql").contains("CREATE TABLE \"note\""));
    let servers: Json = serde_json::from_str(&read("spec/generated/plugin/.mcp.json")).unwrap();
    assert_eq!(servers, json!({"mcpServers": {"local": {"type": "http", "url": "http://127.0.0.1:8080/mcp"}}}));
    assert!(read("spec/generated/plugin/skills/my-app/SKILL.md").starts_with("---\nname: my-app\ndescription: \""));
    for (arguments, saying) in [
        (&["new", "My App"][..], "is not empty"),
        (&["new", "2nd"], "--name"),
        (&["new", "async"], "--name"),
        (&["new", "x", "--git", "../onefold"], "--git"),
        (&["new", "x", "--path", "."], "not a checkout"),
    ] {
        assert!(installation.run(arguments).unwrap_err().contains(saying), "{arguments:?}");
    }
    assert_eq!(std::fs::read_dir(installation.folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn operations_runs_and_files_of_a_service_are_reached_by_a_fixed_set_of_tools() {
    let (front, back, address) = (Installation::new().await, Installation::new().await, free_address());
    let shop = service(&back, &address, "admin@localhost");
    let served = gateway(&front, &address, &format!("shop={}", shop.url));
    let (admin, own) = (served.admin().unattended(), shop.admin());
    let of = |name: &str, arguments: Json| json!({"operation": format!("shop.{name}"), "arguments": arguments});
    let with = |mut call: Json, control: &str, value: Json| {
        call[control] = value;
        call
    };

    let tools = admin.tools().await;
    let read: usize = tools
        .iter()
        .map(|tool| json!([tool["name"], tool["description"], tool["inputSchema"]]).to_string().chars().count())
        .sum();
    assert!(read < 22_000, "a model reads {read} characters");
    assert_eq!(tools.len(), own.tools().await.len() + 3);
    let offered = items(&items(&admin.ok("list_services", json!({})).await["services"]).pop().unwrap()["operations"]);
    assert!(
        offered.contains(&json!("shop.place_order")) && !offered.contains(&json!("shop.create_webhook")),
        "{offered:?}"
    );
    assert_has(
        &admin.ok("describe_api", json!({"operation_id": "shop.place_order"})).await,
        json!({"requestBody": {}}),
    );

    let (order, invoices) =
        (of("place_order", json!({"customer_id": 1, "lines": [{"track_id": 1}]})), own.count("invoice").await);
    let preview = admin.ok("call_operation", with(order.clone(), "dry_run", json!(true))).await;
    assert_eq!(
        (&preview["changes"][0]["entity"], own.count("invoice").await),
        (&json!("shop.invoice"), invoices.clone())
    );
    admin.refused("read_operation", order.clone()).await.is(422, "Call it with call_operation");
    admin.refused("call_operation", of("place_ordr", json!({}))).await.is(404, "Did you mean `place_order`?");
    admin
        .refused("call_operation", json!({"operation": "place_order"}))
        .await
        .is(422, "Must be like service.operation");
    let keyed = with(order, "idempotency_key", json!("once"));
    let placed = admin.ok("call_operation", keyed.clone()).await;
    assert_eq!(admin.ok("call_operation", keyed).await["_change_id"], placed["_change_id"]);
    assert_has(
        &own.audit(json!({"change_id": placed["_change_id"]})).await[0],
        json!({"operation": "place_order", "client": "admin token"}),
    );

    let undo = of("undo_changes", json!({"change_ids": [placed["_change_id"]]}));
    admin.refused("call_operation", undo.clone()).await.is(422, "call_destructive_operation");
    admin.refused("call_destructive_operation", undo.clone()).await.is(422, "confirm: true");
    assert_ne!(own.count("invoice").await, invoices);
    admin.ok("call_destructive_operation", with(undo, "confirm", json!(true))).await;
    assert_eq!(own.count("invoice").await, invoices);
    let member = &own.pages("list_records", json!({"entity": "membership", "filter": {"role": "agent"}})).await[0];
    let removal = of("remove_member", json!({"tenant_id": member["tenant_id"], "user_id": member["user_id"]}));
    let held = admin.propose("call_destructive_operation", with(removal, "confirm", json!(true))).await;
    assert!(held["approval_url"].as_str().unwrap().starts_with(&shop.url));

    let run = admin.ok("read_operation", of("sales_report", json!({"year": 2025}))).await;
    let of_run = async |name| admin.ok("read_operation", of(name, json!({"run_id": run["run_id"]}))).await;
    files::eventually("the run", async || (of_run("get_run_status").await["status"] == "completed").then_some(()))
        .await;
    assert_eq!(items(&of_run("list_run_artifacts").await["artifacts"]).len(), 1);

    let upload = admin.ok("create_upload_link", json!({"entity": "shop.genre"})).await;
    assert_has(&send(files::to_link("PUT", &upload, "/a.csv").body("name\nPolka")).await.body, json!({"created": 1}));
    let export = admin.ok("export_records", json!({"entity": "shop.genre", "fields": ["name"]})).await;
    assert!(send(files::to_link("GET", &export, "")).await.body.as_str().unwrap().ends_with("Polka\r\n"));
    let id = own.column("attachment", "id", json!({})).await[0].clone();
    own.put(&format!("PUT entities/attachment/{}/files/file?name=a.txt", id.as_str().unwrap()), "Hello").await;
    let link = admin.ok("create_download_link", json!({"entity": "shop.attachment", "id": id, "field": "file"})).await;
    assert_eq!((&link["text"], &send(files::to_link("GET", &link, "")).await.body), (&json!("Hello"), &json!("Hello")));
}
