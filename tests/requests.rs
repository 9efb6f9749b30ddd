//! Requests as real programs, proxies and models send them.

use onefold::serde_json::Value as Json;

use crate::support::*;

#[tokio::test]
async fn filler_counts_as_absent_but_an_empty_filter_selects_nothing() {
    let World { app: _app, admin } = World::new().await;
    let step = |own: Json| {
        let mut step = json!({
            "entity": "genre", "id": "", "filter": {}, "expect": 0, "data": {}, "clear": [], "transition": "",
            "version": null, "on": [], "operation": "", "arguments": {}, "as": "",
        });
        own.as_object().unwrap().iter().for_each(|(name, value)| step[name] = value.clone());
        step
    };
    let create = step(json!({"action": "create", "data": {"name": "a"}}));
    let update = step(json!({"action": "update", "id": "1", "data": {"name": ""}}));
    admin.ok("apply_changes", json!({"steps": [create, create, create, update]})).await;
    assert_eq!(admin.column("genre", "name", json!({})).await, json!(["", "a", "a"]));

    let delete = async |ids, filter| {
        admin
            .tool("bulk_delete_records", json!({"entity": "genre", "ids": ids, "filter": filter, "confirm": true}))
            .await
    };
    assert_eq!(delete(json!([2]), json!({})).await.unwrap()["deleted"], 1);
    assert_eq!(delete(json!([]), json!({"genre_id": 3})).await.unwrap()["deleted"], 1);
    delete(json!([]), json!({})).await.unwrap_err().is(422, "filter");
    delete(json!([1]), json!({"genre_id": 1})).await.unwrap_err().is(422, "either ids or filter");
    admin
        .refused("apply_changes", json!({"steps": [step(json!({"action": "delete"}))], "confirm": true}))
        .await
        .is(422, "filter");
    assert_eq!(admin.count("genre").await, 1);
}

#[tokio::test]
async fn days_and_times_stand_in_for_each_other() {
    let World { app: _app, admin } = World::new().await;
    let times =
        ["2019-12-31T23:59:59.999999Z", "2020-01-01T00:00:00Z", "2020-01-01T23:59:59.999999Z", "2020-01-02T00:00:00Z"];
    admin.fill("specimen", times.map(|at| specimen(json!({"at": at, "text": at})))).await;
    let cases = [
        ("[gte]=2020-01-01", json!([2, 3, 4])),
        ("[gt]=2020-01-01", json!([4])),
        ("[lt]=2020-01-01", json!([1])),
        ("[lte]=2020-01-01", json!([1, 2, 3])),
        ("=2020-01-01", json!([2, 3])),
        ("[ne]=2020-01-01", json!([1, 4])),
        ("[in][]=2019-12-31&filter[at][in][]=2020-01-02", json!([1, 4])),
        ("[not_in]=2020-01-01,2020-01-02", json!([1])),
        ("[lte]=2020-01-01T02:00%2B0200", json!([1, 2])),
        ("[lte]=2020-01-01T02:00:00+02:00", json!([1, 2])),
    ];
    for (test, ids) in cases {
        let page = send(admin.request(&format!("GET entities/specimen?filter[at]{test}"))).await.body;
        assert_eq!(pluck(&items(&page["records"]), "id"), ids, "{test}");
    }
    let write = async |starts| {
        admin.tool("update_record", json!({"entity": "specimen", "id": 1, "data": {"starts": starts}})).await
    };
    for midnight in
        ["2021-01-31T00:00:00Z", "2021-01-31T00:00:00.000Z", "2021-01-31T00:00:00", "2021-01-31T00:00:00+02:00"]
    {
        assert_eq!(write(midnight).await.unwrap()["starts"], "2021-01-31");
    }
    for other in ["2021-01-30T23:00:00Z", "2021-01-31T00:00:00.5Z"] {
        write(other).await.unwrap_err().is(422, "Must be a date");
    }
}

#[tokio::test]
async fn a_record_can_be_sent_back_whole_and_its_version_is_checked() {
    let World { app: _app, admin } = World::new().await;
    let mut read = admin.create("specimen", specimen(json!({"price": "1.50"}))).await;
    let patch = async |body: &Json| send(admin.request("PATCH entities/specimen/1").json(body)).await.body;
    read["note"] = "first".into();
    let mut saved = patch(&read).await;
    assert_has(&saved, json!({"note": "first", "version": 2}));
    read["note"] = "stale".into();
    Refusal(patch(&read).await).is(412, "is at version 2, not 1");
    Refusal(patch(&json!({"note": "stale", "updated_at": "2001-01-01T00:00:00Z"})).await).is(412, "updated_at");
    let upsert = json!({"steps": [{"action": "upsert", "entity": "specimen", "data": read}]});
    admin.refused("apply_changes", upsert).await.is(412, "is at version 2");
    saved["created_at"] = "2001-01-01T00:00:00Z".into();
    Refusal(patch(&saved).await).is(422, "created_at: Is kept by the server");

    for (tag, status) in [("\"1-gzip\"", 412), ("W/\"2-br\"", 200), ("\"2--gzip\"", 200), ("\"2-3\"", 400)] {
        let request =
            admin.request("PATCH entities/specimen/1").header("if-match", tag).json(&json!({"note": "first"}));
        assert_eq!(send(request).await.status, status, "{tag}");
    }
}
