//! Each type of field keeps its values exactly, and refuses what it cannot keep.

use crate::support::{process::Installation, *};

#[tokio::test]
async fn every_type_reads_back_as_it_was_written() {
    let World { app: _app, admin } = World::new().await;
    let data = json!({
        "text": "Żółć \"'%_\\ 🎸", "flag": true, "count": -2147483648_i64, "big": 9007199254740991_i64, "huge": "-9223372036854775808",
        "ratio": 0.1, "price": "99999999999999.99", "uuid": "0192f0c4-7b1e-7c3a-9d52-3f1f0a2b4c5d", "starts": "0001-01-01",
        "ends": "9999-12-31", "at": "2021-01-31T09:30:00.123456Z", "size": "large", "tags": ["b", "a"], "amounts": ["1.5", "-0.1"],
        "extra": {"z": [1, 1e21, null], "a": {"from_step": "x.y"}}, "address": {"city": "Oslo"},
    });
    assert_has(&admin.create("specimen", data.clone()).await, data.clone());
    let read = admin.read("specimen", 1).await;
    assert_has(&read, data.clone());
    assert_eq!(read["extra"].to_string(), data["extra"].to_string(), "the order of keys is kept");
}

#[tokio::test]
async fn zero_false_and_empty_text_count_as_present() {
    let World { app: _app, admin } = World::new().await;
    let data = json!({"text": "", "flag": false, "count": 0});
    assert_has(&admin.create("specimen", data.clone()).await, data);
    let refusal = admin
        .refused("create_record", json!({"entity": "specimen", "data": {"text": null}}))
        .await
        .is(422, "Is required");
    assert_eq!(refusal.fields(), ["text", "flag", "count"]);
}

#[tokio::test]
async fn an_update_touches_only_what_it_names_and_applies_no_default() {
    let World { app: _app, admin } = World::new().await;
    assert_eq!(admin.create("specimen", specimen(json!({}))).await["size"], "medium");
    admin.create("specimen", specimen(json!({"size": null, "note": "kept"}))).await;
    let before = admin.read("specimen", 2).await;
    assert_eq!(without(&admin.update("specimen", 2, json!({})).await.unwrap(), &["_change_id"]), before);

    admin.update("specimen", 2, json!({"count": 5})).await.unwrap();
    assert_has(&admin.read("specimen", 2).await, json!({"count": 5, "size": null, "note": "kept", "version": 2}));
    assert_eq!(
        admin.ok("update_record", json!({"entity": "specimen", "id": 2, "clear": ["note"]})).await["note"],
        json!(null)
    );
    admin.update("specimen", 2, json!({"text": null})).await.unwrap_err().is(422, "cannot be null");
    assert_eq!(
        pluck(&admin.audit(json!({"entity": "specimen", "id": 2})).await, "action"),
        json!(["create", "update", "update"])
    );
}

#[tokio::test]
async fn a_value_that_cannot_be_kept_is_refused_with_the_reason() {
    let World { app: _app, admin } = World::new().await;
    let cases = [
        ("price", json!("0.999"), "at most 2 decimal places"),
        ("price", json!(99999999999999.99), "send it as a string"),
        ("price", json!("10000000000000000"), "16 digits before the point"),
        ("text", json!("a\u{0}b"), "NUL"),
        ("text", json!(1979), "Must be text"),
        ("text", json!("x".repeat(2001)), "at most 2000 bytes"),
        ("extra", json!({"a": ["\u{0}"]}), "NUL"),
        ("count", json!(2147483648_i64), "whole number"),
        ("count", json!(1.5), "whole number"),
        ("big", json!(9007199254740992_i64), "±9007199254740991"),
        ("ratio", json!("NaN"), "finite"),
        ("starts", json!("2021-02-30"), "2021-01-31"),
        ("at", json!("2021-01-31T09:30:00"), "with its zone"),
        ("size", json!("larg"), "Did you mean `large`?"),
        ("tags", json!(["a", "b", "c", "d"]), "at most 3 items"),
        ("tags", json!(["a", 1]), "Item 1"),
        ("address", json!({"city": "", "flor": 1}), "Did you mean `floor`?"),
        ("version", json!(3), "kept by the server"),
    ];
    for (field, value, reason) in cases {
        let refusal = admin
            .refused("create_record", json!({"entity": "specimen", "data": specimen(json!({field: value}))}))
            .await;
        assert!(refusal.is(422, reason).fields().iter().all(|named| named.starts_with(field)));
    }
    let backwards = specimen(json!({"starts": "2021-01-02", "ends": "2021-01-01"}));
    admin
        .refused("create_record", json!({"entity": "specimen", "data": backwards}))
        .await
        .is(422, "ends: Must not be before starts.");
    assert_eq!(admin.count("specimen").await, 0);
}

#[tokio::test]
async fn constraints_report_every_bad_field_at_once() {
    let World { app: _app, admin } = World::new().await;
    let data = json!({"code": "", "capacity": 101, "room": "abc", "contact": "nobody", "page": "javascript:alert(1)", "rom": 1});
    let refusal =
        admin.refused("create_record", json!({"entity": "shelf", "data": data})).await.is(422, "Did you mean `room`?");
    assert_eq!(refusal.fields(), ["code", "capacity", "room", "contact", "page", "rom"]);

    // Length counts characters, not bytes.
    admin.create("artist", json!({"name": "é".repeat(120)})).await;
    admin
        .refused("create_record", json!({"entity": "artist", "data": {"name": "é".repeat(121)}}))
        .await
        .is(422, "it has 121");
}

#[tokio::test]
async fn strings_are_decoded_once_by_the_declared_type() {
    let World { app: _app, admin } = World::new().await;
    let data = r#"{"text": "1979", "flag": "true", "count": "7", "price": 0.5, "tags": "[\"a\"]", "note": "[1]"}"#;
    let created = admin.ok("create_record", json!({"entity": "specimen", "data": data, "dry_run": "false"})).await;
    assert_has(
        &created,
        json!({"text": "1979", "flag": true, "count": 7, "price": "0.50", "tags": ["a"], "note": "[1]"}),
    );

    let page = json!({"entity": "specimen", "filter": "{\"text\": \"1979\"}", "limit": "1", "count": "true", "cursor": "", "sort": null});
    assert_eq!(admin.ok("list_records", page).await["total"], 1);
    admin.refused("list_records", json!({"entity": "specimen", "filter": "\"{}\""})).await.is(422, "Must be an object");
}

#[tokio::test]
async fn timestamps_compare_as_moments() {
    let World { app: _app, admin } = World::new().await;
    assert_eq!(
        admin.create("specimen", specimen(json!({"at": "2021-06-01T10:00:00+02:00"}))).await["at"],
        "2021-06-01T08:00:00Z"
    );
    admin.create("specimen", specimen(json!({"at": "2021-06-01T08:00:00.5Z"}))).await;
    for (after, expected) in [
        ("2021-06-01T09:00:00Z", json!([])),
        ("2021-06-01T08:00:00Z", json!([2])),
        ("2021-06-01T09:00:00+02:00", json!([1, 2])),
    ] {
        assert_eq!(admin.column("specimen", "id", json!({"at": {"gt": after}})).await, expected);
    }
}

#[tokio::test]
async fn a_date_does_not_move_with_the_time_zone_of_the_server() {
    let installation = Installation::new().await;
    let served = installation.start(installation.command(&["serve"]).env("TZ", "America/Los_Angeles"));
    let admin = served.admin();
    let mut date = admin
        .create("employee", json!({"last_name": "A", "first_name": "B", "hire_date": "2002-08-14"}))
        .await["hire_date"]
        .clone();
    for city in ["Oslo", "Lima"] {
        admin.update("employee", 1, json!({"hire_date": date, "city": city})).await.unwrap();
        date = admin.read("employee", 1).await["hire_date"].clone();
    }
    assert_eq!(date, "2002-08-14");
}

#[tokio::test]
async fn relative_updates_work_on_the_present_value() {
    let World { app: _app, admin } = World::new().await;
    admin.create("specimen", specimen(json!({"count": 7, "price": "0.99", "ratio": 0.5}))).await;
    let changed = admin
        .update("specimen", 1, json!({"count": {"add": -2}, "price": {"multiply": 1.1}, "ratio": {"multiply": 3}}))
        .await;
    assert_has(&changed.unwrap(), json!({"count": 5, "price": "1.09", "ratio": 1.5}));
    admin.update("specimen", 1, json!({"big": {"add": 1}})).await.unwrap_err().is(422, "no value to add to");
    admin.update("specimen", 1, json!({"count": {"multiply": 1e9}})).await.unwrap_err().is(422, "whole number");
    admin.update("specimen", 1, json!({"count": {"times": 2}})).await.unwrap_err().is(422, "{\"add\": n}");
}

#[tokio::test]
async fn keys_count_up_from_one_to_the_end_of_their_type() {
    let World { app: _app, admin } = World::new().await;
    assert_eq!(admin.rest("POST entities/ledger", json!({"id": -5})).await.status, 201);
    assert_eq!(admin.rest("POST entities/ledger", json!({})).await.body["id"], 1);
    assert_eq!(admin.rest("POST entities/ledger", json!({"id": i32::MAX})).await.status, 201);
    admin.create("genre", json!({"genre_id": (1_i64 << 53) - 1, "name": "Last"})).await;
    for (entity, data) in [("ledger", json!({})), ("genre", json!({"name": "One too many"}))] {
        let count = async || admin.get(&format!("entities/{entity}?count=true")).await.body["total"].as_u64().unwrap();
        let (before, refusal) = (count().await, admin.rest(&format!("POST entities/{entity}"), data).await);
        assert_eq!(refusal.status, 409);
        assert!(refusal.body["detail"].as_str().unwrap().contains("highest that their type holds"));
        assert_eq!(count().await, before);
    }
}

#[tokio::test]
async fn text_and_composite_keys_work_in_tools_and_in_urls() {
    let World { app: _app, admin } = World::new().await;
    let shelf = admin.rest("POST entities/shelf", json!({"code": "a,b/ü%"})).await;
    let slot = admin.rest("POST entities/slot", json!({"shelf_id": "a,b/ü%", "day": "2021-01-31"})).await;
    assert_eq!(slot.headers["location"], "/api/v1/entities/slot/a%2Cb%2F%C3%BC%25,2021-01-31");
    for created in [shelf, slot] {
        assert_eq!(
            admin.get(created.headers["location"].to_str().unwrap()).await.body,
            without(&created.body, &["_change_id"])
        );
    }
    assert_eq!(
        admin.get("entities/slot/a%252Cb%252F%25C3%25BC%2525%2C2021-01-31").await.status,
        200,
        "encoded once more, as generated clients do"
    );
    assert_eq!(admin.read("slot", "a%2Cb%2F%C3%BC%25,2021-01-31").await["day"], "2021-01-31");
    admin.refused("get_record", json!({"entity": "slot", "id": "a"})).await.is(422, "shelf_id,day");
    admin
        .refused("create_record", json!({"entity": "shelf", "data": {"code": "a,b/ü%"}}))
        .await
        .is(409, "code: Another shelf with this key exists");
    admin.update("shelf", "a,b/ü%", json!({"code": "c"})).await.unwrap_err().is(422, "Cannot be changed");
}

#[tokio::test]
async fn a_renamed_field_answers_to_its_wire_name_and_its_alias() {
    let World { app: _app, admin } = World::new().await;
    let created = admin.create("shelf", json!({"code": "a", "type": "oak", "link": "https://example.com/"})).await;
    assert_has(&created, json!({"type": "oak", "page": "https://example.com/", "link": "https://example.com/"}));
    assert_eq!(admin.column("shelf", "code", json!({"link": {"contains": "example"}})).await, json!(["a"]));
    admin.update("shelf", "a", json!({"type": "ash"})).await.unwrap_err().is(422, "Cannot be changed once set");
    admin
        .update("shelf", "a", json!({"page": null, "link": "https://example.org/"}))
        .await
        .unwrap_err()
        .is(422, "both its names");
}

#[tokio::test]
async fn a_stale_version_is_refused() {
    let World { app: _app, admin } = World::new().await;
    assert_eq!(admin.rest("POST entities/artist", json!({"name": "A"})).await.headers["etag"], "\"1\"");
    let patch =
        |tag: &str| send(admin.request("PATCH entities/artist/1").header("if-match", tag).json(&json!({"name": "B"})));
    assert_eq!(patch("\"1\"").await.headers["etag"], "\"2\"");
    assert_has(&patch("\"1\"").await.body, json!({"status": 412, "code": "stale_version"}));
    assert_eq!(patch("yesterday").await.status, 400);
    admin
        .refused("delete_record", json!({"entity": "artist", "id": 1, "version": 1, "confirm": true}))
        .await
        .is(412, "at version 2, not 1");
}
