//! What a release stored opens whole, and works. `released/README.md` says how it was made.

use std::{fs, net::SocketAddr, path::Path};

use onefold::{
    axum,
    serde_json::{self, Value as Json},
};
use tokio::net::TcpListener;

use crate::support::{files::*, oauth::*, process::*, *};

#[path = "released/bbf0369/app/tests/library.rs"]
mod the_applications_own_tests;

/// A copy of the released installation, not yet opened, and the facts about it.
async fn released() -> (Installation, Json) {
    let installation = Installation::new().await;
    let file = installation.database.url().strip_prefix("sqlite://");
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/bbf0369/stored");
    let stored = stored.join(if file.is_some() { "sqlite" } else { "postgres" });
    match file {
        Some(file) => drop(fs::copy(stored.join("onefold.db"), file).unwrap()),
        None => installation.script(&fs::read_to_string(stored.join("dump.sql")).unwrap()).await,
    }
    let files = installation.folder.path().join("files");
    fs::create_dir(&files).unwrap();
    for file in fs::read_dir(stored.join("files")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), files.join(file.file_name())).unwrap();
    }
    for table in ["credentials", "refresh_tokens", "passes"] {
        installation.set_time(table, "expires_at", 3_600).await;
    }
    installation.set_time("runs", "due_at", -1).await;
    installation.set_time("runs", "finished_at", -1).await;
    installation.sql(&format!("UPDATE onefold_idempotency SET created_at = '{}'", in_seconds(-1))).await;
    (installation, serde_json::from_slice(&fs::read(stored.join("facts.json")).unwrap()).unwrap())
}

/// Serves the library on it, and gives the address.
async fn open(installation: &Installation, workers: &str) -> String {
    let folder = installation.folder.path().to_str().unwrap();
    let flags = [
        ["--public-url", "http://127.0.0.1:8080"],
        ["--database-url", installation.database.url()],
        ["--data-dir", folder],
        ["--run-workers", workers],
        ["--secret-key", SECRET_KEY],
    ];
    let (routes, _) = library::web::service(flags.concat().into_iter().map(Into::into).collect()).await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).into_future());
    url
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap()
}

#[tokio::test]
async fn records_files_audit_and_runs_are_as_the_release_left_them() {
    let (installation, facts) = released().await;
    let url = open(&installation, "0").await;
    let (admin, zoe) = (Api::new(&url, facts["admin_token"].as_str()), Api::new(&url, facts["token"].as_str()));
    for (entity, records) in facts["records"].as_object().unwrap() {
        assert_eq!(admin.get(&format!("entities/{entity}?deleted=include")).await.body["records"], *records);
    }
    assert_eq!(admin.get("audit?limit=1000").await.body["entries"], facts["audit"]);

    let cover = zoe.get(&format!("entities/book/{}/files/cover", text(&facts["book_id"]))).await;
    let linked = Api::new(&url, None).get(text(&facts["link"]).strip_prefix("http://127.0.0.1:8080").unwrap()).await;
    assert_eq!([cover.body, linked.body], ["A modern Prométhée"; 2]);
    let secrets = json!({"supplier_id": 1, "account": "account-4711", "password": "password-före"});
    assert_eq!(zoe.rest("POST operations/verify_supplier", secrets).await.body["result"], true);

    let run = format!("runs/{}", text(&facts["finished_run"]));
    assert_eq!(zoe.get(&format!("{run}/result")).await.body["result"], 1);
    let artifact = zoe.get(&format!("{run}/artifacts")).await.body["artifacts"][0]["id"].clone();
    let stock = zoe.get(&format!("{run}/artifacts/{}", text(&artifact))).await.body;
    assert_eq!(stock["base64"], "dGl0bGUsZWRpdGlvbg0KRnJhbmtlbnN0ZWluLDMNCg==");
    assert_eq!(Api::new(&url, None).get("/authors").await.body, 1);
}

#[tokio::test]
async fn credentials_undo_the_bin_and_the_queue_go_on_working() {
    let (installation, facts) = released().await;
    let url = open(&installation, "1").await;
    let (zoe, mut browser) = (Api::new(&url, facts["token"].as_str()), Browser::on(&url));
    assert_eq!(browser.sign_in("ZOË@example.com", PASSWORD).await.status, 303);
    let mut refresh = facts["grant"].clone();
    refresh["grant_type"] = "refresh_token".into();
    let tokens = send(browser.api.request("POST /oauth/token").form(&refresh)).await.body;
    assert_eq!(tokens["scope"], "read write");
    let client = Api::new(&url, tokens["access_token"].as_str());

    let retry = zoe.request("POST entities/author").header("idempotency-key", "mary");
    assert_eq!(send(retry.json(&json!({"name": "Mary Shelley"}))).await.body, facts["author"]);
    assert_eq!(client.rest("POST entities/author", json!({"name": "Percy Shelley"})).await.body["id"], 2);
    let same_mark = json!({"title": "Valperga", "shelf_mark": "åse-1", "author_id": 1, "loans": 0});
    assert_eq!(client.rest("POST entities/book", same_mark).await.status, 409);

    let undone = zoe.rest("POST changes/undo", json!({"change_ids": [facts["change_id"]], "confirm": true})).await;
    assert_eq!(undone.body["undone"], 1, "{}", undone.body);
    let book = zoe.get(&format!("entities/book/{}", text(&facts["book_id"]))).await.body;
    assert_eq!(book["title"], "Frankenstein; or, the Modern Prometheus");
    let restored = zoe.rest(&format!("POST entities/book/{}/restore", text(&facts["binned_id"])), Json::Null).await;
    assert_has(&restored.body, json!({"title": "Mathilda", "deleted_at": null}));

    let result = format!("runs/{}/result", text(&facts["pending_run"]));
    assert_eq!(eventually("the run", async || zoe.get(&result).await.body.get("result").cloned()).await, "Books & Co");
    let secrets = json!({"supplier_id": 1, "account": "account-4711", "password": "password-efter"});
    assert_eq!(zoe.rest("POST operations/verify_supplier", secrets).await.body["result"], true);
}

#[tokio::test]
async fn the_upgrade_encrypts_what_was_plain_and_ends_a_disabled_users_access() {
    let (installation, facts) = released().await;
    let plain = ["account-4711", "password-före", "password-efter", "PRIVATE KEY"];
    let found = async || {
        let stored = all_stored(installation.database.url()).await;
        plain.map(|secret| stored.contains(secret))
    };
    assert_eq!(found().await, [true; 4]);
    if installation.database.url().starts_with("postgres") {
        installation.script("GRANT SELECT ON supplier, onefold_passwords TO pg_monitor").await;
    }
    let url = open(&installation, "0").await;
    assert_eq!(found().await, [false; 4]);
    if installation.database.url().starts_with("postgres") {
        let grants = "SELECT count(*)::text FROM information_schema.table_privileges WHERE grantee = 'pg_monitor' AND table_schema = 'public'";
        assert_eq!(installation.sql(grants).await.unwrap(), "0");
    }

    let admin = Api::new(&url, facts["admin_token"].as_str());
    let gone = admin.column("user", "id", json!({"email": "gone@example.com"})).await[0].clone();
    assert_eq!(
        admin.rest(&format!("PATCH entities/user/{}", gone.as_str().unwrap()), json!({"disabled": false})).await.status,
        200
    );
    assert_eq!(Api::new(&url, facts["disabled_users_token"].as_str()).get("entities").await.status, 401);
}
