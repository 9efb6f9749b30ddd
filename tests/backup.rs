//! `backup` and `restore` carry a whole installation, from either database to either.

use std::{fs, process::Command};

use onefold::serde_json::Value as Json;

use crate::support::{files::eventually, oauth::*, process::*, *};

/// A command on a SQLite database in a folder of its own, whichever database the tests run on.
fn in_folder(installation: &Installation, folder: &str, arguments: &[&str]) -> Command {
    let mut command = installation.command(arguments);
    command.env_remove("ONEFOLD_DATABASE_URL").env("ONEFOLD_DATA_DIR", folder);
    command
}

/// All that an admin can read: every record, the audit, and the bytes of each attachment.
async fn everything(admin: &Api) -> (Vec<Json>, Vec<Json>, Vec<Vec<u8>>) {
    let (mut records, mut files) = (Vec::new(), Vec::new());
    for entity in items(&admin.get("entities").await.body["entities"]) {
        let all = format!("entities/{}?limit=1000", entity["name"].as_str().unwrap());
        let with_bin = admin.get(&format!("{all}&deleted=include")).await;
        records.push(if with_bin.status == 200 { with_bin } else { admin.get(&all).await }.body["records"].clone());
    }
    for id in items(&admin.column("attachment", "id", json!({})).await) {
        files.push(admin.bytes(&format!("entities/attachment/{}/files/file", id.as_str().unwrap())).await);
    }
    (records, items(&admin.get("audit?limit=1000").await.body["entries"]), files)
}

#[tokio::test]
async fn a_backup_goes_to_sqlite_and_back_with_records_audit_credentials_and_files() {
    let source = Installation::new().await;
    let served = source.start(&mut source.command(&["serve", "--demo"]));
    let admin = served.admin();
    source.add_user("jo@example.com", "sales");
    let token = source.run(&["token", "create", "jo@example.com"]).unwrap();
    let large: Vec<u8> = (0..2_500_000_u32).map(|at| (at % 251) as u8).collect();
    let file = admin.put("POST files?entity=attachment&field=file&name=large.bin", large.clone()).await.body;
    let ticket = admin.get("entities/ticket").await.body["records"][0].clone();
    let attachment = json!({"tenant_id": ticket["tenant_id"], "ticket_id": ticket["id"], "file": file["id"]});
    admin.create("attachment", attachment).await;
    let renamed = admin.update("artist", 1, json!({"name": "Zoë"})).await.unwrap();
    admin.delete("invoice", 2).await.unwrap();
    admin.create("genre", json!({"genre_id": 70, "name": "Gone"})).await;
    admin.ok("delete_record", json!({"entity": "genre", "id": 70, "purge": true, "confirm": true})).await;
    let expected = everything(&admin).await;
    assert!(expected.0.iter().all(Json::is_array) && expected.2.contains(&large));

    let said = source.run(&["backup", "first.db"]).unwrap();
    assert!(said.contains("with 2 files") && said.contains("They need the key"), "{said}");
    admin.create("artist", json!({"name": "After"})).await;
    let said = outcome(&mut in_folder(&source, "middle", &["restore", "first.db"])).unwrap();
    assert!(said.contains("with 2 files") && said.contains("They need the key"), "{said}");
    assert_eq!(everything(&source.start(&mut in_folder(&source, "middle", &["serve"])).admin()).await, expected);

    let target = Installation::new().await;
    outcome(&mut in_folder(&source, "middle", &["backup", "second.db"])).unwrap();
    target.write("second.db", source.read("second.db"));
    target.run(&["restore", "second.db"]).unwrap();
    let other_key = outcome(target.command(&["serve"]).env("ONEFOLD_SECRET_KEY", ADMIN_TOKEN));
    assert!(other_key.unwrap_err().contains("ONEFOLD_SECRET_KEY"));
    let served = target.serve();
    let admin = served.admin();
    assert_eq!(everything(&admin).await, expected);
    assert_eq!(Api::new(&served.url, Some(token.trim())).get("entities/employee").await.status, 200);
    assert_eq!(Browser::at(&served).sign_in("jo@example.com", PASSWORD).await.status, 303);
    admin.undo(&[&renamed]).await.unwrap();
    admin.restore("invoice", 2).await.unwrap();
    assert_eq!(admin.create("genre", json!({"name": "New"})).await["genre_id"], 71, "a used key stays used");

    // The file is a SQLite database, and can be copied into place.
    let copied = source.folder.path().join("copied");
    fs::create_dir(&copied).unwrap();
    fs::write(copied.join("onefold.db"), source.read("first.db")).unwrap();
    assert_eq!(everything(&source.start(&mut in_folder(&source, "copied", &["serve"])).admin()).await, expected);
}

#[tokio::test]
async fn a_backup_taken_amid_writes_holds_whole_changes() {
    let source = Installation::new().await;
    let served = source.serve();
    let admin = served.admin();
    let writer = tokio::spawn(async move {
        loop {
            tokio::join!(admin.fill("artist", [json!({"name": "A"})]), async {
                let steps =
                    ["genre", "playlist"].map(|it| json!({"action": "create", "entity": it, "data": {"name": "A"}}));
                admin.ok("apply_changes", json!({"steps": steps})).await
            });
        }
    });
    eventually("a write", async || (served.admin().count("genre").await != 0).then_some(())).await;
    let mut backup = source.command(&["backup", "copy.db"]);
    tokio::task::spawn_blocking(move || outcome(&mut backup)).await.unwrap().unwrap();
    writer.abort();
    outcome(&mut in_folder(&source, "restored", &["restore", "copy.db"])).unwrap();
    let restored = source.start(&mut in_folder(&source, "restored", &["serve"]));
    let (genres, entries) =
        (restored.admin().count("genre").await, restored.admin().audit(json!({"entity": "genre"})).await);
    assert_eq!([restored.admin().count("playlist").await, json!(entries.len())], [genres.clone(), genres]);
}

#[tokio::test]
async fn a_damaged_or_foreign_file_or_a_target_in_use_is_refused_and_changes_nothing() {
    let (source, target) = (Installation::new().await, Installation::new().await);
    drop(source.start(&mut source.command(&["serve", "--demo"])));
    source.run(&["backup", "good.db"]).unwrap();
    let good = source.read("good.db");
    let mut altered = good.clone();
    let text = good.windows(16).position(|bytes| bytes == b"GET /orders/1042").unwrap();
    altered[text] = b'P';
    let library = fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/bbf0369/stored/sqlite/onefold.db"));
    let files = [
        (good[..good.len() / 2].to_vec(), "damaged"),
        (altered, "not those that were written"),
        (Vec::new(), "none of Onefold's tables"),
        (b"name\nJazz\n".repeat(100), "is no backup"),
        (library.unwrap(), "another application"),
    ];
    for (file, saying) in files {
        target.write("bad.db", file);
        let said = target.run(&["restore", "bad.db"]).unwrap_err();
        assert!(said.contains("bad.db was not restored") && said.contains(saying), "{said}");
    }
    assert!(target.run(&["restore", "none.db"]).unwrap_err().contains("no such file"));
    assert!(!target.folder.path().join("data/files").exists());
    target.write("good.db", good);
    target.run(&["restore", "good.db"]).unwrap();

    let served = source.serve();
    served.admin().create("artist", json!({"name": "Newer"})).await;
    let before = everything(&served.admin()).await;
    assert!(source.run(&["restore", "good.db"]).unwrap_err().contains("not empty"));
    assert_eq!(everything(&served.admin()).await, before);
}

#[tokio::test]
async fn a_backup_that_lacks_the_bytes_of_a_file_says_so() {
    let source = Installation::new().await;
    drop(source.start(&mut source.command(&["serve", "--demo"])));
    fs::remove_dir_all(source.folder.path().join("data/files")).unwrap();
    assert!(source.run(&["backup", "copy.db"]).unwrap_err().contains("not the bytes of download.log"));
}

#[tokio::test]
async fn a_database_file_cut_to_nothing_stops_the_start() {
    let installation = Installation::new().await;
    outcome(&mut in_folder(&installation, ".", &["migrate"])).unwrap();
    installation.write("onefold.db", "");
    let said = outcome(&mut in_folder(&installation, ".", &["serve"])).unwrap_err();
    assert!(said.contains("onefold.db has no bytes"), "{said}");
    assert!(installation.read("onefold.db").is_empty());
}
