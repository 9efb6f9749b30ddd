//! A migration that cannot finish leaves the database as it was, and a start that cannot be right is refused.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use super::*;
use crate::store::{Keyring, Migrator};

#[tokio::test]
async fn data_in_the_way_is_named_and_nothing_changes() {
    let fields = || [optional("code", Kind::Text), optional("size", Kind::I64)];
    let mut project = Project::new(&[entity("book", fields())]).await;
    for (code, size) in [(json!("Éa"), 1_i64), (json!("0171"), 3_000_000_000), (json!("éA"), 1), (json!(null), 2)] {
        project.create("book", json!({"code": code, "size": size})).await.unwrap();
    }
    let (schema, records) = (project.actual_schema().await, project.records("book").await);
    let [code, size] = fields();
    let cases = [
        (
            Entity { uniques: vec![vec![2]], ..entity("book", fields()) },
            "share their size, which must be unique: 1, 3.",
        ),
        (
            Entity {
                uniques: vec![vec![1]],
                ..entity("book", [Field { ignore_case: true, ..code.clone() }, size.clone()])
            },
            "share their code, which must be unique: 1, 3.",
        ),
        (
            entity("book", [Field::new("code", Kind::Text), size.clone()]),
            "have no value; declare a `default` or a `backfill`: 4.",
        ),
        (entity("book", [optional("code", Kind::I64), size]), "not plainly an i64: 1, 2, 3."),
        (entity("book", [code.clone(), optional("size", Kind::I32)]), "too large for i32: 2."),
        (entity("book", [code, reference("size", "book", OnDelete::Restrict)]), "the id of no book: 2."),
    ];
    for (mut book, named) in cases {
        // Other steps come first, and must be rolled back too.
        book.fields.push(optional("added", Kind::Text));
        let failure = project.evolve(&[entity("album", []), book]).await.unwrap_err();
        assert!(failure.detail().contains(named) && failure.detail().contains("changed nothing"), "{failure}");
        assert_eq!((project.actual_schema().await, project.records("book").await), (schema.clone(), records.clone()));
    }
}

#[tokio::test]
async fn an_edited_migration_or_a_newer_database_stops_the_start() {
    let mut project = Project::new(&[entity("book", [])]).await;
    project.evolve(&[entity("book", [optional("title", Kind::Text)])]).await.unwrap();
    let refusal = async |migrations: &[Migration]| {
        Migrator::new(&project.store, migrations)
            .apply(&project.database.keys(&project.store).load(&project.store, false).await.unwrap())
            .await
            .err()
            .map(|error| error.to_string())
    };
    assert!(
        refusal(&project.migrations[..1])
            .await
            .unwrap()
            .contains("newer than this binary: it has the application migration 0002_add_book_title")
    );

    let rewritten = |edit: fn(&str) -> String| {
        let each = project.migrations.iter().map(|m| Migration {
            sqlite: edit(&m.sqlite),
            postgres: edit(&m.postgres),
            ..m.clone()
        });
        each.collect::<Vec<_>>()
    };
    assert!(refusal(&rewritten(|sql| format!("{sql}SELECT 1;"))).await.unwrap().contains("0001_initial was edited"));
    assert_eq!(refusal(&rewritten(|sql| sql.replace('\n', "\r\n"))).await, None);

    let db = project.store.writer().await.unwrap();
    assert_eq!(
        db.fetch("SELECT 1 FROM onefold_meta WHERE name = 'storage_format' AND value = '5'", Vec::new())
            .await
            .unwrap()
            .len(),
        1
    );
    db.script("INSERT INTO onefold_migrations VALUES ('runtime', '9999_future', '', '')").await.unwrap();
    db.commit().await.unwrap();
    assert!(refusal(&project.migrations).await.unwrap().contains("runtime migration 9999_future"));
}

#[test]
fn declarations_ahead_of_the_migrations_stop_the_start() {
    let refusal = app_of(&[entity("book", [])]).migrated_registry().err().unwrap();
    assert_eq!(
        refusal.detail(),
        "The declarations are ahead of the migrations (add book). Run `cargo xtask gen`, and build again."
    );
    let gap = Migration::read_all(vec!["0001_a".into(), "0001_b".into()], |_, _| Some(String::new())).unwrap_err();
    assert!(gap.contains("`0001_b` should have the number 0002"));
}

#[tokio::test]
async fn a_sqlite_file_is_backed_up_first() {
    let mut project = Project::new(&[entity("book", [optional("title", Kind::Text)])]).await;
    project.create("book", json!({"title": "Emma"})).await.unwrap();
    project.evolve(&[entity("book", [])]).await.unwrap();
    match project.store.file() {
        None => assert_eq!(project.store.dialect(), Dialect::Postgres),
        Some(file) => {
            let backup =
                Store::open(&format!("sqlite://{}.before-0002", file.display()), Default::default()).await.unwrap();
            assert_eq!(
                backup.reader().fetch("SELECT 1 FROM book WHERE title = 'Emma'", Vec::new()).await.unwrap().len(),
                1
            );
        }
    }
}

/// The test runs itself again as the process to kill, which it tells by this variable.
const VICTIM_DATABASE: &str = "ONEFOLD_TEST_VICTIM_DATABASE";

#[tokio::test]
async fn a_process_killed_in_the_middle_of_a_migration_changes_nothing() {
    let [before, after] = [Kind::I32, Kind::Decimal(2)].map(|kind| [entity("book", [optional("price", kind)])]);
    if let Ok(url) = std::env::var(VICTIM_DATABASE) {
        let mut migrations = Vec::new();
        for entities in [&before, &after] {
            migrations.push(
                Plan::new(&migrations, Schema::declared(&entities.clone().map(Entity::completed)))
                    .unwrap()
                    .migration(None),
            );
        }
        // Each ends in a step that the other process can see running.
        migrations[1].postgres += "SELECT pg_sleep(2);";
        migrations[1].sqlite += "CREATE TABLE ballast AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1e8) SELECT i FROM n;";
        let store = Store::open(&url, Default::default()).await.unwrap();
        panic!(
            "it was not killed: {:?}",
            Migrator::new(&store, &migrations).apply(&Keyring::new(&["any".into()], false).unwrap()).await
        );
    }

    let mut project = Project::new(&before).await;
    project.create("book", json!({"price": 7})).await.unwrap();
    let schema = project.actual_schema().await;
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("a_process_killed_in_the_middle").env(VICTIM_DATABASE, project.database.url()).stdout(Stdio::null());
    let mut victim = command.spawn().unwrap();
    let is_in_last_step = async || match project.store.file() {
        Some(file) => std::fs::metadata(format!("{}-wal", file.display())).is_ok_and(|log| log.len() > 4 << 20),
        None => {
            let sleeping =
                "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
            !project.store.reader().fetch(sleeping, Vec::new()).await.unwrap().is_empty()
        }
    };
    while !is_in_last_step().await {
        assert!(victim.try_wait().unwrap().is_none(), "it ended by itself");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    victim.kill().unwrap();
    victim.wait().unwrap();

    assert_eq!((project.column("book", "price").await, project.actual_schema().await), (json!([7]), schema));
    project.evolve(&after).await.unwrap();
    assert_eq!(project.column("book", "price").await, json!(["7.00"]));
}
