//! Exports, and importing them again.

use onefold::serde_json::Value as Json;

use crate::support::{files::*, process::Installation, *};

const TEXTS: [&str; 14] = [
    "=1+1",
    "+47 22 44 22 22",
    "-x",
    "@x",
    "\t=x",
    " =x",
    "'=x",
    "'Round Midnight",
    "",
    "'",
    " ",
    "0171",
    "a,\"b\";\r\nc _x000D_",
    "Zoë 🎵",
];

#[tokio::test]
async fn an_export_imports_as_the_same_records_in_each_format() {
    let source = World::new().await;
    let full = json!({
        "flag": true, "count": -7, "big": 9_007_199_254_740_991_i64, "huge": "-9223372036854775808", "ratio": 0.300_000_000_000_000_04,
        "price": "99999999999999.99", "uuid": onefold::Uuid::now_v7(), "starts": "1899-12-31", "ends": "2021-01-02",
        "at": "2021-01-31T09:30:00.000001Z", "size": null, "tags": ["a,b", "=c"], "amounts": ["1.5"], "extra": "12",
        "address": {"city": "Oslo"}, "parent_id": 1,
    });
    let texts = TEXTS.map(|text| specimen(json!({"text": text, "note": text, "price": "-0.10", "ratio": 1.234})));
    source
        .admin
        .fill(
            "specimen",
            texts.into_iter().chain([specimen(full), specimen(json!({"ratio": 1e-9, "extra": {"a": [null]}}))]),
        )
        .await;
    source.admin.fill("specimen", (0..990).map(|count| specimen(json!({"count": count})))).await;
    source.admin.update("specimen", 1, json!({"count": 1})).await.unwrap();
    let all = async |world: &World| world.admin.get("entities/specimen?limit=1000").await.body["records"].clone();
    for format in ["csv", "jsonl", "xlsx"] {
        let (file, copy) =
            (source.admin.bytes(&format!("entities/specimen/-/export?format={format}")).await, World::new().await);
        let import = format!("POST entities/specimen/-/import?name=specimen.{format}");
        assert_has(&copy.admin.put(&import, file.clone()).await.body, json!({"created": 1006}));
        items(&all(&copy).await)
            .iter()
            .zip(items(&all(&source).await))
            .for_each(|(copied, original)| assert_eq!(*copied, original, "{format}"));
        assert_has(&copy.admin.put(&format!("{import}&mode=upsert"), file).await.body, json!({"unchanged": 1006}));
    }
}

#[tokio::test]
async fn no_cell_of_a_csv_export_is_a_formula() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("specimen", TEXTS[..8].iter().map(|text| specimen(json!({"text": text, "count": -1})))).await;
    assert_eq!(
        admin.get("entities/specimen/-/export?fields=text,count").await.body,
        "\u{feff}text,count\r\n'=1+1,-1\r\n'+47 22 44 22 22,-1\r\n'-x,-1\r\n'@x,-1\r\n'\t=x,-1\r\n' =x,-1\r\n''=x,-1\r\n'Round Midnight,-1\r\n"
    );
}

#[tokio::test]
async fn an_export_has_only_what_its_caller_may_read() {
    let world = World::with_demo().await;
    let customer = world.scoped("customer", &[], "read").await;
    let query = json!({"entity": "ticket", "filter": {"priority": {"gte": "normal"}}, "fields": ["subject", "requester.email"], "sort": ["-subject"], "format": "jsonl"});
    let link = customer.rest("POST entities/ticket/-/export-link", query).await.body;
    let lines = send(to_link("GET", &link, "")).await.body;
    let first: Json = onefold::serde_json::from_str(lines.as_str().unwrap().lines().next().unwrap()).unwrap();
    assert_eq!(
        (lines.as_str().unwrap().lines().count(), first),
        (2, json!({"subject": "Invoice has the wrong address", "requester.email": "customer@example.com"}))
    );
    assert!(!customer.get("entities/ticket/-/export").await.body.to_string().contains("internal_note"));
    customer
        .refused("export_records", json!({"entity": "ticket", "fields": ["internal_note"]}))
        .await
        .is(422, "Unknown ticket field");
    customer
        .refused("export_records", json!({"entity": "ticket", "fields": ["comments.body"]}))
        .await
        .is(422, "leads to many");
    assert!(!world.admin.get("entities/integration/-/export").await.body.to_string().contains("key"));

    world.admin.create("specimen", specimen(json!({"note": "x".repeat(40_000)}))).await;
    Refusal(world.admin.get("entities/specimen/-/export?format=xlsx").await.body).is(422, "32,767 characters");
}

#[tokio::test]
async fn the_command_writes_to_standard_output() {
    let installation = Installation::new().await;
    installation.write("genre.json", r#"[{"Name": "Jazz"}, {"name": "Rock"}]"#);
    installation.run(&["import", "--dir", "."]).unwrap();
    assert_eq!(
        installation.run(&["export", "genre", "--fields", "name", "--sort", "-name"]).unwrap(),
        "\u{feff}name\r\nRock\r\nJazz\r\n"
    );
    assert!(installation.run(&["export", "genre", "--format", "xls"]).unwrap_err().contains("Did you mean `xlsx`?"));
}

#[tokio::test]
async fn a_stale_row_never_overwrites_newer_work() {
    let World { app: _app, admin } = World::with_demo().await;
    let import = async |file: &str| admin.put("POST entities/track/-/import?mode=upsert", file).await.body;
    for columns in ["", "?fields=track_id,name,unit_price,updated_at"] {
        let file = admin.get(&format!("entities/track/-/export{columns}")).await.body;
        let repriced = file.as_str().unwrap().replace(",0.99,", ",1.29,");
        let renamed = admin.update("track", 2, json!({"name": "Newer"})).await.unwrap();
        let refusal = Refusal(import(&repriced).await).is(412, "has changed since this row was exported");
        assert_has(&refusal.0["errors"], json!([{"row": 3}]));
        assert_has(&admin.read("track", 1).await, json!({"unit_price": "0.99"}));

        let others: Vec<_> = repriced.lines().filter(|line| !line.starts_with("2,")).collect();
        let done = import(&others.join("\n")).await;
        assert_has(&done, json!({"updated": 8}));
        assert_has(&import(&others.join("\n")).await, json!({"unchanged": 8}));
        assert_eq!(admin.read("track", 2).await["name"], "Newer");
        admin.undo(&[&done, &renamed]).await.unwrap();
    }

    admin.create("shelf", json!({"code": "a"})).await;
    let file = admin.bytes("entities/shelf/-/export").await;
    admin.delete("shelf", "a").await.unwrap();
    Refusal(admin.put("POST entities/shelf/-/import?mode=upsert", file).await.body).is(412, "has been deleted");
}
