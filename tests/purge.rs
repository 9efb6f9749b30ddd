//! A purge reaches all that Onefold keeps of a record.

use onefold::serde_json::Value as Json;

use crate::{
    fixtures::{self, jobs::Gate},
    support::{files::*, process::*, *},
};

fn purge(entity: &str, id: impl Into<Json>) -> Json {
    json!({"entity": entity, "id": id.into(), "purge": true, "confirm": true})
}

#[tokio::test]
async fn it_erases_what_runs_made_from_the_record_and_leaves_other_runs() {
    let gate = Gate::default();
    let world = World::of(fixtures::app().state(gate.clone())).await;
    let admin = &world.admin;
    admin.fill("artist", ["Forgotten", "Remembered"].map(|name| json!({"name": name}))).await;
    gate.0.add_permits(2);
    let mut runs = Vec::new();
    for (artist_id, part) in
        [(1, json!({"status": "completed"})), (2, json!({"status": "completed"})), (1, json!({"phase": "Read"}))]
    {
        runs.push(json!({"run_id": admin.ok("quote_artist", json!({"artist_id": artist_id})).await["run_id"]}));
        admin.run_with(runs.last().unwrap(), part).await;
    }
    assert_eq!(world.stored_files(), 2);

    admin.ok("delete_record", purge("artist", 1)).await;
    assert!(!all_stored(world.app.database().url()).await.contains("Forgotten"));
    assert_eq!(world.stored_files(), 1);
    gate.0.add_permits(1);
    admin.run_with(&runs[2], json!({"status": "failed"})).await;
    for run in [&runs[0], &runs[2]] {
        admin.refused("get_run_result", run.clone()).await.is(409, "has been purged");
        assert_eq!(admin.ok("list_run_artifacts", run.clone()).await["artifacts"], json!([]));
        assert_eq!(admin.ok("get_run_details", run.clone()).await["events"], json!([]));
    }
    assert_eq!(admin.ok("get_run_result", runs[1].clone()).await["result"], "Remembered");
}

#[tokio::test]
async fn it_erases_kept_answers_without_freeing_their_writes_and_children_that_went_earlier() {
    let world = World::with_demo().await;
    let admin = &world.admin;
    admin.update("customer", 1, json!({"city": "Forgotten"})).await.unwrap();
    let order = json!({"customer_id": 1, "lines": [{"track_id": 1, "quantity": 1}], "idempotency_key": "k"});
    let invoice = admin.ok("place_order", order.clone()).await;
    admin.ok("delete_record", purge("invoice", invoice["invoice_id"].clone())).await;
    admin.refused("place_order", order).await.is(409, "carried out before");

    admin.create("shelf", json!({"code": "a"})).await;
    for day in ["2021-01-01", "2021-01-02"] {
        admin.create("slot", json!({"shelf_id": "a", "day": day, "remark": "Forgotten"})).await;
    }
    admin.delete("slot", "a,2021-01-01").await.unwrap();
    admin.delete("shelf", "a").await.unwrap();
    admin.ok("delete_record", purge("shelf", "a")).await;
    assert!(!json!(admin.audit(json!({"entity": "slot"})).await).to_string().contains("Forgotten"));
}

#[tokio::test]
async fn an_undo_that_races_with_it_brings_nothing_back() {
    let world = World::new().await;
    let admin = &world.admin;
    for at in 0..40 {
        let code = format!("s{at}");
        admin.create("shelf", json!({"code": code, "contact": "forgotten@example.com"})).await;
        let deleted = [&admin.delete("shelf", &*code).await.unwrap()];
        let purge = format!("DELETE entities/shelf/{code}?purge=true&confirm=true");
        assert_eq!(tokio::join!(admin.undo(&deleted), admin.rest(&purge, json!({}))).1.status, 200);
    }
    assert_eq!(admin.count("shelf").await, 0);
    assert!(!all_stored(world.app.database().url()).await.contains("forgotten@"));
}

#[tokio::test]
async fn it_removes_the_copies_from_before_migrations_which_also_expire() {
    let installation = Installation::new().await;
    let on_sqlite = || {
        let mut command = installation.command(&["serve", "--demo", "--data-dir", "."]);
        installation.start(command.env_remove("ONEFOLD_DATABASE_URL"))
    };
    let names = ["onefold.db.before-0002", "onefold.db.before-runtime-0002", "onefold.db.before-my-holiday"];
    names.iter().for_each(|name| installation.write(name, "a copy"));
    let path = |name| installation.folder.path().join(name);
    let eight_days_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(8 * 24 * 3_600);
    std::fs::File::options().write(true).open(path(names[0])).unwrap().set_modified(eight_days_ago).unwrap();
    let served = on_sqlite();
    eventually("the old copy to go", async || (!path(names[0]).exists()).then_some(())).await;
    assert!(path(names[1]).exists());
    let admin = served.admin().attended(&format!("sqlite://{}", path("onefold.db").display()));
    admin.ok("delete_record", purge("invoice", 1)).await;
    assert_eq!(names.map(|name| path(name).exists()), [false, false, true]);
}

#[tokio::test]
async fn an_import_that_is_killed_leaves_no_file() {
    let (installation, temporary) = (Installation::new().await, tempfile::tempdir().unwrap());
    let served = installation.start(installation.command(&["serve"]).env("TMPDIR", temporary.path()));
    let upload =
        SlowUpload::begin(served.admin().request("POST entities/genre/-/import?name=g.csv"), "name\nFolk").await;
    drop((served, upload));
    assert_eq!(std::fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn it_erases_the_invitations_to_a_user_and_what_links_name() {
    let world = World::new().await;
    let owner = world.member(&world.tenant("Acme").await, "owner", "owner").await;
    owner.ok("invite_member", json!({"email": "forgotten@example.com", "role": "agent"})).await;
    let user = world.admin.create("user", json!({"email": "forgotten@example.com"})).await;
    world.admin.ok("export_records", json!({"entity": "user", "filter": {"email": "forgotten@example.com"}})).await;
    world.admin.ok("delete_record", purge("user", user["id"].clone())).await;
    assert!(!all_stored(world.app.database().url()).await.contains("forgotten@"));
}
