//! Writes of many records go in sets, and end as if they had gone one by one.

use onefold::serde_json::Value as Json;

use crate::support::{process::Installation, *};

async fn import(api: &Api, entity: &str, query: &str, file: String) -> Json {
    let request = api.request(&format!("POST entities/{entity}/-/import?{query}"));
    send(request.header("content-type", "text/csv").body(file)).await.body
}

fn lines(header: &str, numbers: impl Iterator<Item = usize>, line: impl Fn(usize) -> String) -> String {
    [header.to_owned()].into_iter().chain(numbers.map(line)).map(|line| line + "\n").collect()
}

#[tokio::test]
async fn bulk_writes_and_their_undoes_take_a_few_statements() {
    let installation = Installation::new().await;
    let served = installation.start(installation.command(&["serve"]).env("ONEFOLD_LOG", "trace"));
    let admin = served.admin();
    admin.create("media_type", json!({"name": "Tape"})).await;
    let statements = || served.log().lines().filter(|line| line.contains("\"sql\"") && line.contains("track")).count();
    let mut before = statements();
    let mut few = |what: &str, result: Json| {
        let count = statements() - std::mem::replace(&mut before, statements());
        assert!((1..100).contains(&count) && result["_change_id"].is_string(), "{what} took {count}: {result}");
        result["_change_id"].clone()
    };
    let undo = async |id| admin.rest("POST changes/undo", json!({"change_ids": [id], "confirm": true})).await.body;
    let change = async |mut step: Json| {
        (step["entity"], step["filter"]) = (json!("track"), json!({"media_type_id": 1}));
        admin.rest("POST changes", json!({"steps": [step], "confirm": true})).await.body
    };

    let tracks = lines("name,media_type_id,milliseconds,unit_price", 1..=1_200, |n| format!("T{n},1,{n},0.99"));
    let imported = few("an import", import(&admin, "track", "", tracks).await);
    let longer = lines("track_id,milliseconds", 1..=1_200, |n| format!("{n},{}", n + 1));
    let changes = [
        few("an upsert", import(&admin, "track", "mode=upsert", longer).await),
        few("an update", change(json!({"action": "update", "data": {"milliseconds": {"add": 1}}})).await),
        few("a delete", change(json!({"action": "delete"})).await),
    ];
    few("the undo of a delete", undo(changes[2].clone()).await);
    assert_eq!(admin.read("track", 1_200).await["milliseconds"], 1_202);
    for id in changes[..2].iter().rev().chain([&imported]) {
        few("an undo", undo(id.clone()).await);
    }
    assert_eq!(admin.count("track").await, 0);
}

#[tokio::test]
async fn a_set_keeps_each_value_as_a_single_write_does() {
    let World { app: _app, admin } = World::new().await;
    let values = json!({
        "text": "\"a\\\" {b,c}\n NULL é🎵\\", "note": "NULL", "big": -9_007_199_254_740_991_i64, "ratio": 5e-324,
        "huge": "-9223372036854775808", "price": "-0.01", "uuid": "0198c0de-0000-7000-8000-000000000000",
        "starts": "0001-01-01", "ends": "9999-12-31", "at": "0001-01-01T00:00:00.000001Z", "tags": ["", "\\\""],
        "extra": {"a": [0.1, "}"]},
    });
    let rows = [specimen(values), specimen(json!({"text": "", "ratio": 1.797_693_134_862_315_7e308}))];
    let request = admin.request("POST entities/specimen/-/import").header("content-type", "application/json");
    assert_eq!(send(request.body(json!(rows).to_string())).await.body["created"], 2);
    for (row, id) in rows.into_iter().zip(1..) {
        let single = admin.create("specimen", row).await;
        let own = ["id", "created_at", "updated_at", "_change_id"];
        assert_eq!(without(&admin.read("specimen", id).await, &own), without(&single, &own));
        let noted = async |id: Json| admin.audit(json!({"entity": "specimen", "id": id})).await[0]["after"].clone();
        assert_eq!(without(&noted(id.into()).await, &own), without(&noted(single["id"].clone()).await, &own));
    }
}

#[tokio::test]
async fn a_clash_in_a_set_names_its_row_and_keys_have_no_gaps() {
    let World { app: _app, admin } = World::new().await;
    admin.create("shelf", json!({"code": "old", "room": "AA"})).await;
    let file = lines("code,room", 2..=700, |n| match n {
        400 => "old,".into(),
        450 => "new,AA".into(),
        600 | 601 => format!("s{n},BB"),
        _ => format!("s{n},"),
    });
    let refusal = Refusal(import(&admin, "shelf", "", file).await).is(409, "Nothing was imported");
    assert_eq!(pluck(&items(&refusal.0["errors"]), "row"), json!([400, 450, 601]));

    let genres = |from, to| lines("genre_id,name", from..=to, |n| format!(",Genre {n}"));
    import(&admin, "genre", "dry_run=true", genres(1, 600)).await;
    import(&admin, "genre", "", genres(1, 600)).await;
    let mixed = "genre_id,name\n,Genre 601\n5,Five\n700,Given\n,After it\n";
    assert_has(&import(&admin, "genre", "mode=upsert", mixed.into()).await, json!({"created": 3, "updated": 1}));
    admin.create("genre", json!({"name": "Last"})).await;
    assert_eq!(
        admin.column("genre", "genre_id", json!({"genre_id": {"gt": 599}})).await,
        json!([600, 601, 700, 701, 702])
    );
}

#[tokio::test]
async fn what_the_database_refuses_in_a_set_names_its_row() {
    let world = World::new().await;
    let check = match world.app.database().url().starts_with("sqlite") {
        true => {
            "CREATE TRIGGER small BEFORE INSERT ON shelf WHEN NEW.capacity = 13 BEGIN SELECT RAISE(ABORT, 'no'); END"
        }
        false => "ALTER TABLE shelf ADD CHECK (capacity <> 13)",
    };
    world.sql(check).await;
    let file = lines("code,capacity", 2..=700, |n| format!("s{n},{}", if n == 3 { 13 } else { 1 }));
    let refusal = import(&world.admin, "shelf", "", file).await;
    assert!(refusal["detail"].as_str().unwrap().contains("line 3:"), "{refusal}");
}

#[tokio::test]
async fn an_import_of_any_size_is_undone_and_its_counts_are_whole() {
    let World { app: _app, admin } = World::new().await;
    let imported = import(&admin, "shelf", "", lines("code", 1..=10_600, |n| format!("s{n}"))).await;
    let undo = async |how: &str| {
        admin.rest("POST changes/undo", json!({"change_ids": [imported["_change_id"]], how: true})).await.body
    };
    let slot = admin.create("slot", json!({"shelf_id": "s10000", "day": "2021-01-31"})).await;
    Refusal(undo("confirm").await).is(409, "still refer");
    admin.undo(&[&slot]).await.unwrap();

    let unconfirmed = admin.rest("POST changes/undo", json!({"change_ids": [imported["_change_id"]]})).await.body;
    let approval = async |ids: Json| {
        let asking = admin.request("POST changes/undo").header("onefold-approval", "ask");
        send(asking.json(&json!({"change_ids": ids, "dry_run": true}))).await.body["approval"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let later = import(&admin, "genre", "", lines("name", 1..=500, |n| format!("G{n}"))).await;
    let both = json!({"change_ids": [imported["_change_id"], later["_change_id"]], "confirm": true});
    let given =
        admin.request("POST changes/undo").header("onefold-approval", approval(json!([imported["_change_id"]])).await);
    Refusal(send(given.json(&both)).await.body).is(422, "have changed");
    Refusal(unconfirmed).is(422, "delete 10600 shelf records").is(422, "and 10595 more");
    assert_eq!(undo("dry_run").await["counts"], json!({"shelf": {"delete": 10_600}}));
    assert_eq!((&undo("confirm").await["undone"], admin.count("shelf").await), (&json!(10_600), json!(0)));
}

#[tokio::test]
async fn upserts_of_the_same_rows_in_opposite_orders_both_succeed() {
    let World { app: _app, admin } = World::new().await;
    let file =
        |numbers: Vec<usize>, capacity| lines("code,capacity", numbers.into_iter(), |n| format!("s{n},{capacity}"));
    let (up, down) = (Vec::from_iter(1..=2_000), Vec::from_iter((1..=2_000).rev()));
    // First they make the rows, and then they change them.
    for capacity in [1, 3] {
        let upsert =
            |numbers: &Vec<usize>, capacity| import(&admin, "shelf", "mode=upsert", file(numbers.clone(), capacity));
        for result in <[Json; 2]>::from(tokio::join!(upsert(&up, capacity), upsert(&down, capacity + 1))) {
            assert!(result["_change_id"].is_string(), "{result}");
        }
        let groups = admin.ok("aggregate_records", json!({"entity": "shelf", "group_by": ["capacity"]})).await;
        assert_has(&groups, json!({"groups": [{"count": 2_000}]}));
    }
    let batch = |numbers: Vec<usize>| {
        let steps = numbers.iter().map(|n| json!({"action": "upsert", "entity": "shelf", "data": {"code": format!("s{n}"), "capacity": numbers[0] % 9}}));
        admin.rest("POST changes", json!({"steps": steps.collect::<Vec<_>>()}))
    };
    let (first, second) = tokio::join!(batch((1..=200).collect()), batch((1..=200).rev().collect()));
    assert_eq!((first.status, second.status), (200, 200));
}

#[tokio::test]
async fn a_slow_query_is_logged_with_the_index_that_it_lacks() {
    let installation = Installation::new().await;
    let served = installation
        .start(installation.command(&["serve"]).env("ONEFOLD_SLOW_QUERY_MS", "0").env("ONEFOLD_LOG", "warn"));
    let cases = [
        ("customer", json!({"filter": {"city": "Hidden"}, "sort": ["-company"]}), Some("city, company))] on customer")),
        ("track", json!({"filter": {"bytes": {"gt": 1}, "composer": "Hidden"}}), Some("composer, bytes))] on track")),
        ("invoice", json!({"filter": {"customer.city": "Hidden"}}), Some("city))] on customer")),
        ("ticket", json!({"filter": {"priority": "high"}}), Some("priority))] on ticket")),
        ("ticket", json!({"filter": {"status": "open"}}), None),
        ("track", json!({"filter": {"album_id": 1}}), None),
        ("track", json!({"filter": {"track_id": 1, "bytes": 2}}), None),
        ("track", json!({"filter": {"composer": {"contains": "Hidden"}}}), None),
    ];
    for (entity, mut query, index) in cases {
        let earlier = served.log().len();
        query["entity"] = entity.into();
        served.admin().ok("list_records", query.clone()).await;
        let log = served.log();
        let line: Json = log[earlier..].lines().find(|line| line.contains("list_records")).unwrap().parse().unwrap();
        assert_eq!(line["index"], json!(index.map(|rest| format!("#[entity(index({rest}"))), "{query}");
    }
    assert!(!served.log().contains("Hidden"));
}
