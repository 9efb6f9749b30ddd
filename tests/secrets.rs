//! Secrets, runs' arguments and the signing key are stored encrypted, under a key that can be changed.

use std::process::Command;

use onefold::{Filter, Secret};
use onefold_app::helpdesk::Integration;

use crate::{
    fixtures::{self, jobs::Gate},
    support::{files::*, oauth::*, process::*, *},
};

const NEW_KEY: &str = "another-key-of-more-than-32-characters";

async fn add_secret(admin: &Api, name: &str) -> Result<onefold::serde_json::Value, Refusal> {
    let tenant = admin.column("tenant", "id", json!({})).await[0].clone();
    let data =
        json!({"name": name, "url": "https://example.com/", "api_key": format!("key-of-{name}"), "tenant_id": tenant});
    admin.tool("create_record", json!({"entity": "integration", "data": data})).await
}

/// The secrets, as the application's own code gets them after a start with these flags.
async fn secrets(installation: &Installation, flags: &[&str]) -> Vec<String> {
    let folder = installation.folder.path().to_str().unwrap();
    let flags = [&["--public-url", "http://127.0.0.1:1", "--data-dir", folder], flags].concat();
    let (_, instance) = onefold_app::app().mount(flags).await.unwrap();
    let all = instance.admin().transact(async |cx| cx.elevated().find(Filter::<Integration>::all()).await).await;
    all.unwrap().iter().filter_map(|each| each.api_key.as_ref().map(Secret::expose).map(str::to_owned)).collect()
}

fn with_keys(installation: &Installation, arguments: &[&str], [key, old]: [&str; 2]) -> Command {
    let mut command = installation.command(arguments);
    command.envs([("ONEFOLD_SECRET_KEY", key), ("ONEFOLD_OLD_SECRET_KEY", old)]);
    command
}

#[tokio::test]
async fn secrets_anywhere_in_a_runs_arguments_reach_only_its_handler() {
    let gate = Gate::default();
    let world = World::of(fixtures::app().state(gate.clone())).await;
    let chain = json!({"label": "outer", "keys": ["hush-1"], "by_name": {"a": "hush-2"}, "wrapped": ["hush-3"],
        "inner": {"label": "x", "keys": ["hush-4"], "inner": {"label": "y", "keys": ["hush-5"], "inner": {"label": "z", "keys": ["hush-6"]}}}});
    let run = json!({"run_id": world.admin.ok("weigh_keys", chain).await["run_id"]});
    let details = world.admin.ok("get_run_details", run.clone()).await;
    assert_has(&details["arguments"], json!({"label": "outer", "keys": ["[secret]"]}));
    assert!(!all_stored(world.app.database().url()).await.contains("hush-"));
    gate.0.add_permits(1);
    world.admin.run_with(&run, json!({"status": "completed"})).await;
    assert_eq!(world.admin.ok("get_run_result", run).await["result"], 36);
}

#[tokio::test]
async fn the_database_opens_only_with_its_key_which_can_be_changed() {
    let mut scene = Scene::new().await;
    let (tokens, installation) = (scene.tokens(&[], &[]).await, &scene.installation);
    add_secret(&scene.served.admin(), "first").await.unwrap();
    let stored = all_stored(installation.database.url()).await;
    assert!(
        stored.contains("https://example.com/") && !stored.contains("key-of-first") && !stored.contains("PRIVATE KEY")
    );

    let start = |keys| outcome(&mut with_keys(installation, &["user", "list"], keys));
    for (keys, saying) in [
        ([NEW_KEY, ""], "as ONEFOLD_OLD_SECRET_KEY"),
        (["", ""], "ONEFOLD_SECRET_KEY"),
        (["short", ""], "32 characters"),
    ] {
        assert!(start(keys).unwrap_err().contains(saying), "{keys:?}");
    }
    outcome(&mut with_keys(installation, &["secret-key", "rotate"], [NEW_KEY, SECRET_KEY])).unwrap();
    assert!(start([SECRET_KEY, ""]).is_err());
    // The server that still has the old key must not write with it.
    add_secret(&scene.served.admin(), "second").await.unwrap_err().is(503, "must be restarted");
    let flags = ["--database-url", installation.database.url(), "--secret-key", NEW_KEY];
    assert_eq!(secrets(installation, &flags).await.last().unwrap(), "key-of-first");
    let restarted =
        installation.start(with_keys(installation, &["serve"], [NEW_KEY, ""]).env("ONEFOLD_LISTEN", "127.0.0.1:0"));
    let kid = jsonwebtoken::decode_header(tokens["access_token"].as_str().unwrap()).unwrap().kid;
    assert_eq!(pluck(&items(&restarted.admin().get("/oauth/jwks").await.body["keys"]), "kid"), json!([kid]));
}

#[tokio::test]
async fn a_lost_key_costs_only_the_secrets() {
    let installation = Installation::new().await;
    let served = installation.start(&mut installation.command(&["serve", "--demo"]));
    let id = add_secret(&served.admin(), "first").await.unwrap()["id"].clone();
    drop(served);
    let forget = |flags: &[&str], key| {
        outcome(&mut with_keys(&installation, &[&["secret-key", "forget"], flags].concat(), [key, ""]))
    };
    assert!(forget(&["--confirm"], SECRET_KEY).unwrap_err().contains("No key is lost"));
    assert!(forget(&[], NEW_KEY).unwrap_err().contains("--confirm"));
    forget(&["--confirm"], NEW_KEY).unwrap();
    let served = installation.start(&mut with_keys(&installation, &["serve"], [NEW_KEY, ""]));
    assert_eq!(served.admin().read("integration", id).await["name"], "first");
    assert_eq!(
        secrets(&installation, &["--database-url", installation.database.url(), "--secret-key", NEW_KEY]).await,
        [""; 0]
    );
}

#[tokio::test]
async fn without_the_variable_sqlite_has_a_private_key_file_and_postgresql_refuses() {
    let installation = Installation::new().await;
    if installation.database.url().starts_with("postgres") {
        let refusal = outcome(&mut with_keys(&installation, &["migrate"], ["", ""])).unwrap_err();
        assert!(refusal.contains("Set ONEFOLD_SECRET_KEY to 32"), "{refusal}");
    }
    let command = |arguments: &[&str]| {
        let mut command = with_keys(&installation, arguments, ["", ""]);
        command.env_remove("ONEFOLD_DATABASE_URL").env("ONEFOLD_DATA_DIR", ".");
        command
    };
    add_secret(&installation.start(&mut command(&["serve", "--demo"])).admin(), "first").await.unwrap();
    let (file, first) = (installation.folder.path().join("onefold.key"), installation.read("onefold.key"));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);

    std::fs::remove_file(&file).unwrap();
    assert!(outcome(&mut command(&["user", "list"])).unwrap_err().contains("Put that file back") && !file.exists());
    installation.write("onefold.key", &first);
    outcome(&mut command(&["secret-key", "rotate"])).unwrap();
    let both = installation.read("onefold.key");
    installation.write("onefold.key", both.strip_suffix(&first[..]).unwrap());
    assert_eq!(secrets(&installation, &[]).await.last().unwrap(), "key-of-first");
}
