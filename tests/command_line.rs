//! The binary: starting, settings, accounts, logs and stopping.

use crate::support::{
    process::{ADMIN_TOKEN, Installation, let_access_settle, outcome},
    *,
};

#[tokio::test]
async fn a_first_start_makes_the_data_folder_and_shows_a_token_once() {
    let installation = Installation::new().await;
    let start = || {
        installation.start(
            installation
                .command(&["serve", "--demo"])
                .env_remove("ONEFOLD_ADMIN_TOKEN")
                .env_remove("ONEFOLD_DATABASE_URL"),
        )
    };
    let first = start();
    let token = first.banner.split_whitespace().find(|word| word.starts_with("ofp_")).unwrap().to_owned();
    assert!(first.banner.ends_with(&format!("claude mcp add --transport http onefold-app {}/mcp\n", first.url)));
    let password = first.banner.split_whitespace().skip_while(|word| *word != "Password").nth(1).unwrap();
    assert_eq!(oauth::Browser::at(&first).sign_in("admin@localhost", password).await.status, 303);
    drop(first);

    let second = start();
    assert!(!second.banner.contains("ofp_") && !second.banner.contains("Password"));
    assert_eq!(Api::new(&second.url, Some(&token)).count("track").await, 9, "the demo is added once");
    let nobody = Api::new(&second.url, None);
    assert_eq!([nobody.get("/healthz").await.status, nobody.get("/readyz").await.status], [200, 200]);
    assert!(nobody.get("openapi.json").await.body["paths"]["/api/v1/entities/track"].is_object());
    let entries =
        std::fs::read_dir(installation.folder.path().join("data")).unwrap().map(|entry| entry.unwrap().path());
    for file in entries.filter(|path| path.is_file()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(&token), "tokens are stored hashed");
    }
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() {
    let installation = Installation::new().await;
    let cases = [
        ("ONEFOLD_LISTEN", "nowhere"),
        ("ONEFOLD_PUBLIC_URL", "example.com/path"),
        ("ONEFOLD_ADMIN_TOKEN", "hunter2"),
        ("ONEFOLD_DATABASE_URL", "mysql://user:hunter2@127.0.0.1/db"),
        ("ONEFOLD_DATABASE_URL", "sqlite://no/such/folder/x.db"),
        ("ONEFOLD_STATEMENT_TIMEOUT_MS", "0"),
        ("ONEFOLD_RATE_LIMIT", "fast"),
        ("ONEFOLD_OIDC_ISSUER", "https://id.example"),
    ];
    for (name, value) in cases {
        let said = outcome(installation.command(&["serve"]).env(name, value)).unwrap_err();
        assert!(said.contains(name) && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn users_and_tokens_are_managed_while_the_server_runs() {
    let installation = Installation::new().await;
    installation.run(&["user", "add", "Jo@Example.com", "--role", "sales"]).unwrap();
    assert!(
        installation.run(&["user", "add", "jo@example.com"]).unwrap_err().contains("Another user has the same email")
    );
    assert!(
        installation
            .run(&["user", "add", "al@example.com", "--role", "sale"])
            .unwrap_err()
            .contains("Did you mean `sales`?")
    );
    assert!(installation.run(&["token", "create", "al@example.com"]).unwrap_err().contains("onefold user add"));
    let served = installation.serve();
    let token =
        installation.run(&["token", "create", "JO@example.com", "--scope", "read", "--name", "laptop"]).unwrap();
    let jo = Api::new(&served.url, token.strip_suffix('\n'));
    let status = async || jo.get("entities/employee").await.status;
    assert_eq!([status().await, jo.rest("POST operations/place_order", json!({})).await.status], [200, 403]);

    for (command, expected) in [
        (["set-role", "jo@example.com"], 404),
        (["disable", "jo@example.com"], 401),
        (["enable", "jo@example.com"], 401),
    ] {
        installation.run(&[&["user"], &command[..]].concat()).unwrap();
        let_access_settle().await;
        assert_eq!(status().await, expected);
    }
    assert_eq!(installation.run(&["user", "list"]).unwrap().lines().count(), 2);
    let token =
        installation.run(&["token", "create", "jo@example.com", "--scope", "read", "--name", "laptop"]).unwrap();
    let jo = Api::new(&served.url, token.strip_suffix('\n'));
    assert_eq!(jo.get("entities").await.status, 200);
    let listed = installation.run(&["token", "list"]).unwrap();
    assert!(listed.contains("jo@example.com  read  laptop") && !listed.contains("ofp_"));
    installation.run(&["token", "revoke", listed.split(' ').next().unwrap()]).unwrap();
    let_access_settle().await;
    assert_eq!(jo.get("entities").await.status, 401);
}

#[tokio::test]
async fn the_log_is_json_with_request_ids_and_no_secret() {
    let installation = Installation::new().await;
    let served = installation.start(installation.command(&["serve", "--demo"]).env("ONEFOLD_LOG", "trace"));
    let admin = served.admin();
    let id = admin.column("integration", "id", json!({})).await[0].clone();
    admin.update("integration", id, json!({"api_key": "hunter2"})).await.unwrap();
    let answer = admin.get("entities/customer?search=hunter3").await;

    let log = served.log();
    assert!(!log.contains("hunter") && !log.contains(ADMIN_TOKEN));
    let expected = json!({"request_id": answer.headers["x-request-id"].to_str().unwrap(), "route": "/api/v1/entities/{entity}", "status": 200});
    assert!(log.lines().any(|line| includes(&onefold::serde_json::from_str(line).unwrap(), &expected)));
}

#[tokio::test]
async fn an_expansion_takes_as_many_statements_for_many_records_as_for_one() {
    let installation = Installation::new().await;
    let served = installation.start(installation.command(&["serve", "--demo"]).env("ONEFOLD_LOG", "trace"));
    for limit in [1, 9] {
        let answer = served
            .admin()
            .get(&format!("entities/track?limit={limit}&expand=album.artist,invoice_lines.invoice"))
            .await;
        let id = answer.headers["x-request-id"].to_str().unwrap();
        let is_for_records =
            |line: &&str| line.contains(id) && line.contains("\"sql\":\"SELECT") && !line.contains("onefold_user");
        let statements = served.log().lines().filter(is_for_records).count();
        assert_eq!(statements, 5, "one for the page, and one for each relation");
    }
}

#[tokio::test]
async fn the_metrics_count_calls_by_operation_and_surface() {
    let installation = Installation::new().await;
    let served = installation.serve();
    let (admin, nobody) = (served.admin(), Api::new(&served.url, None));
    admin.rest("POST entities/artist", json!({"name": "A"})).await;
    admin.get("entities/artist/2").await;
    for _ in 0..2 {
        send(admin.rpc("tools/call", json!({"name": "list_records", "arguments": {"entity": "artist"}}))).await;
    }
    let text = nobody.get("/metrics").await.body;
    for line in [
        r#"onefold_calls_total{operation="create_record",surface="rest",outcome="ok"} 1"#,
        r#"onefold_calls_total{operation="get_record",surface="rest",outcome="not_found"} 1"#,
        r#"onefold_call_duration_seconds_count{operation="list_records",surface="mcp"} 2"#,
    ] {
        assert!(text.as_str().unwrap().lines().any(|each| each == line), "{line} is not in {text}");
    }

    let public = installation.start(installation.command(&["serve"]).env("ONEFOLD_TRUSTED_PROXIES", "1"));
    let statuses =
        [Api::new(&public.url, None).get("/metrics").await.status, public.admin().get("/metrics").await.status];
    assert_eq!(statuses, [401, 200], "behind a proxy, every caller comes from loopback");
}

#[cfg(unix)]
#[tokio::test]
async fn a_stop_waits_for_the_request_in_hand() {
    use std::io::{Read, Write};

    let installation = Installation::new().await;
    let mut served = installation.serve();
    let mut stream = std::net::TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
    let head =
        format!("Host: localhost\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\nContent-Length: 12\r\nExpect: 100-continue");
    write!(stream, "POST /api/v1/entities/artist HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    // The server asks for the body once it has the request in hand.
    stream.read_exact(&mut [0; 25]).unwrap();
    served.ask_to_stop();
    while std::net::TcpStream::connect(stream.peer_addr().unwrap()).is_ok() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    stream.write_all(b"{\"name\":\"A\"}").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 201") && served.ends_well(), "{answer}");
}

#[tokio::test]
async fn replicas_can_start_together_on_an_empty_database() {
    let installation = Installation::new().await;
    let replicas: Vec<_> = std::thread::scope(|scope| {
        let starting = [(); 3].map(|()| scope.spawn(|| installation.serve()));
        starting.map(|replica| replica.join().unwrap()).into()
    });
    replicas[0].admin().create("artist", json!({"name": "A"})).await;
    assert_eq!([replicas[1].admin().count("artist").await, replicas[2].admin().count("user").await], [1, 1]);
}

#[tokio::test]
async fn migrate_shows_its_status_and_a_preview_before_it_applies() {
    let installation = Installation::new().await;
    let run = |flags: &[&str]| installation.run(&[&["migrate"], flags].concat()).unwrap();
    assert!(run(&["--preview"]).contains("CREATE TABLE \"track\""));
    assert!(run(&["--status"]).lines().all(|line| line.ends_with("pending")));
    assert!(run(&[]).contains("Applied application 0001_initial"));
    assert!(!run(&["--status"]).contains("pending") && run(&[]) == "The database is up to date.\n");
}

#[tokio::test]
async fn a_backup_of_a_live_sqlite_database_can_be_served() {
    let installation = Installation::new().await;
    let on = |url: &str, arguments: &[&str]| {
        let mut command = installation.command(arguments);
        command.env("ONEFOLD_DATABASE_URL", url);
        command
    };
    let live = installation.start(&mut on("sqlite://live.db", &["serve"]));
    live.admin().create("artist", json!({"name": "Before"})).await;
    outcome(&mut on("sqlite://live.db", &["backup", "copy.db"])).unwrap();
    live.admin().create("artist", json!({"name": "After"})).await;
    assert!(outcome(&mut on("sqlite://live.db", &["backup", "copy.db"])).unwrap_err().contains("exists"));
    assert!(outcome(&mut on("sqlite://typo.db", &["backup", "other.db"])).unwrap_err().contains("nothing to back up"));
    assert_eq!(
        installation.start(&mut on("sqlite://copy.db", &["serve"])).admin().column("artist", "name", json!({})).await,
        json!(["Before"])
    );
}

#[tokio::test]
async fn new_depends_on_the_checkout_that_it_is_given() {
    let installation = Installation::new().await;
    installation.run(&["new", "tracker", "--path", env!("CARGO_MANIFEST_DIR")]).unwrap();
    assert!(String::from_utf8(installation.read("tracker/Cargo.toml")).unwrap().contains("/server\" }"));
    assert!(installation.run(&["new", "other", "--path", "tracker"]).unwrap_err().contains("not a checkout"));
}
