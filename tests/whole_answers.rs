//! A short answer never passes for a whole one: aggregates, cursors, exports and the audit.

use onefold::serde_json::Value as Json;

use crate::support::{files::*, process::*, *};

#[tokio::test]
async fn an_aggregate_says_when_it_left_groups_out() {
    let World { app: _app, admin } = World::new().await;
    for counts in [0..1000, 1000..1001] {
        admin.fill("specimen", counts.map(|count| specimen(json!({"big": count})))).await;
    }
    for (limit, below, is_cut) in [(1000, 2000, true), (1000, 1000, false), (2, 3, true), (3, 3, false)] {
        let query = json!({"group_by": ["big"], "limit": limit, "filter": {"big": {"lt": below}}});
        let answer = admin.rest("POST entities/specimen/-/aggregate", query).await.body;
        assert!(answer["groups"].is_array(), "{answer}");
        assert_eq!((items(&answer["groups"]).len(), answer["truncated"] == true), (limit, is_cut), "{limit} {below}");
    }
    let query = json!({"entity": "specimen", "group_by": ["big"], "limit": 2});
    assert_eq!(admin.ok("aggregate_records", query).await["truncated"], true);
}

#[tokio::test]
async fn a_cursor_keeps_its_place_when_its_last_record_changes() {
    let note = |end: u32| json!({"note": format!("{}{end}", "x".repeat(600))});
    for (sort, first) in [("note", 1), ("parent.note", 11)] {
        for edit in [note(99), note(0), json!({"note": null}), Json::Null] {
            let World { app: _app, admin } = World::new().await;
            admin.fill("specimen", (10..20).map(|end| specimen(note(end)))).await;
            admin.fill("specimen", (1..=10).map(|parent| specimen(json!({"parent_id": parent})))).await;
            let ids: Vec<_> = (first..first + 10).collect();
            let mut query = json!({"entity": "specimen", "filter": {"id": {"in": ids}}, "sort": [sort], "limit": 3});
            query["cursor"] = admin.ok("list_records", query.clone()).await["next_cursor"].clone();
            assert!(query["cursor"].as_str().unwrap().len() < 300);
            if edit.is_null() { admin.delete("specimen", 3).await } else { admin.update("specimen", 3, edit).await }
                .unwrap();
            let mut rest = items(&pluck(&admin.pages("list_records", query).await, "id"));
            rest.retain(|id| *id != ids[2]);
            assert_eq!(rest, ids[3..], "{sort}");
        }
    }
}

#[tokio::test]
async fn a_cursor_whose_place_is_lost_is_refused() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("specimen", (0..3).map(|end| specimen(json!({"note": format!("{}{end}", "x".repeat(600))})))).await;
    let mut query = json!({"entity": "specimen", "sort": ["note"], "limit": 1});
    query["cursor"] = admin.ok("list_records", query.clone()).await["next_cursor"].clone();
    admin.ok("delete_record", json!({"entity": "specimen", "id": 1, "purge": true, "confirm": true})).await;
    admin.refused("list_records", query).await.is(422, "Start again");
}

#[tokio::test]
async fn an_export_holds_all_of_a_change_or_none() {
    let World { app: _app, admin } = World::new().await;
    for _ in 0..3 {
        admin.fill("specimen", (0..500).map(|at| specimen(json!({"note": format!("{}{at}", "x".repeat(600))})))).await;
    }
    let writer = admin.clone();
    let writer = tokio::spawn(async move {
        for count in 1.. {
            let update = |id| json!({"action": "update", "entity": "specimen", "id": id, "data": {"count": count}});
            writer.ok("apply_changes", json!({"steps": [update(1), update(1500)]})).await;
        }
    });
    for sort in ["id", "note", "-count"].repeat(3) {
        let file = admin.get(&format!("entities/specimen/-/export?fields=id,count&sort={sort}")).await.body;
        let rows: Vec<_> = file.as_str().unwrap().lines().filter_map(|line| line.split_once(',')).collect();
        let count = |id| rows.iter().find(|row| row.0 == id).unwrap().1;
        assert_eq!((rows.len(), count("1")), (1501, count("1500")));
    }
    assert!(!writer.is_finished());
    writer.abort();
}

/// SQLite has one writer, so there no change commits while another is under way.
fn has_parallel_writes(installation: &Installation) -> bool {
    installation.database.url().starts_with("postgres")
}

#[tokio::test]
async fn the_audit_waits_for_no_other_application_and_says_when_it_waits_for_a_commit() {
    use onefold::sea_orm::{ConnectionTrait, TransactionTrait};

    let installation = Installation::new().await;
    if !has_parallel_writes(&installation) {
        return;
    }
    installation.script("CREATE SCHEMA other").await;
    let in_schema = format!("{}?options=-csearch_path%3Dother", installation.database.url());
    let (slow, other) = (
        installation.serve(),
        installation.start(installation.command(&["serve"]).env("ONEFOLD_DATABASE_URL", in_schema)),
    );
    installation
        .script(
            "CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END'; \
             CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON artist INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait()",
        )
        .await;
    let gate = connect(installation.database.url()).await.begin().await.unwrap();
    gate.execute_unprepared("SELECT pg_advisory_xact_lock(7)").await.unwrap();
    let writer = slow.admin();
    let committing = tokio::spawn(async move { writer.fill("artist", [json!({"name": "Slow"})]).await });
    let waits = "SELECT 'yes' FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    eventually("the commit to wait", async || installation.sql(waits).await).await;
    let writer = slow.admin();
    let also_waiting = tokio::spawn(async move { writer.create("artist", json!({"name": "Slow too"})).await });

    for served in [&slow, &other] {
        served.admin().fill("genre", (0..80).map(|at| json!({"name": format!("G{at}")}))).await;
    }
    let page = other.admin().get("audit?entity=genre&limit=1000").await.body;
    assert_eq!((items(&page["entries"]).len(), &page["next_cursor"]), (80, &Json::Null));
    let page = slow.admin().get("audit?limit=1000").await.body;
    assert!(page["_note"].to_string().contains("still being committed"), "{page}");

    gate.commit().await.unwrap();
    tokio::try_join!(committing, also_waiting).unwrap();
    assert_eq!(slow.admin().audit(json!({"cursor": page["next_cursor"]})).await.len(), 82);
}

#[tokio::test]
async fn the_audit_shows_a_committed_change_while_a_large_one_is_under_way() {
    use onefold_app::store::NewArtist;

    let world = World::new().await;
    if world.app.database().url().starts_with("sqlite") {
        return;
    }
    let large = async |cx: &onefold::Cx| {
        for _ in 0..2_500 {
            cx.create(NewArtist::new("A")).await?;
        }
        world.admin.create("genre", json!({"name": "Mine"})).await;
        Ok(world.admin.get("audit?entity=genre").await.body)
    };
    let page = world.app.admin().transact(large).await.unwrap();
    assert_has(&page, json!({"entries": [{"after": {"name": "Mine"}}], "next_cursor": null}));
    assert_eq!(world.admin.audit(json!({"cursor": page["last_cursor"]})).await.len(), 2_500);
}
