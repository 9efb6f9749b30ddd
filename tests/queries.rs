//! The query language, by example.

use std::collections::HashSet;

use crate::support::*;

#[tokio::test]
async fn text_operators_are_literal_and_ignore_case_beyond_ascii() {
    let World { app: _app, admin } = World::new().await;
    let texts = ["100%", "a_b", "a\\b", "Café", "CAFÉ noir", "cafe", "[x]*?", "a.b", "ΟΔΟΣ", "line\nbreak"];
    admin.fill("specimen", texts.map(|text| specimen(json!({"text": text})))).await;
    let cases = [
        ("contains", "%", json!(["100%"])),
        ("contains", "_", json!(["a_b"])),
        ("contains", "\\", json!(["a\\b"])),
        ("contains", "é", json!(["Café", "CAFÉ noir"])),
        ("contains", "]*?", json!(["[x]*?"])),
        ("contains", "<a>-#&~ ", json!([])),
        ("contains", ".", json!(["a.b"])),
        ("starts_with", "[", json!(["[x]*?"])),
        ("starts_with", "break", json!([])),
        ("ends_with", "É", json!(["Café"])),
        ("ends_with", "ος", json!(["ΟΔΟΣ"])),
        ("eq", "café", json!([])),
    ];
    for (operator, text, expected) in cases {
        assert_eq!(
            admin.column("specimen", "text", json!({"text": {operator: text}})).await,
            expected,
            "{operator} {text}"
        );
    }
    let found = admin.pages("list_records", json!({"entity": "specimen", "search": " NOIR  café"})).await;
    assert_eq!(pluck(&found, "text"), json!(["CAFÉ noir"]));
}

#[tokio::test]
async fn a_list_field_is_filtered_by_its_items() {
    let World { app: _app, admin } = World::new().await;
    admin
        .fill(
            "specimen",
            [json!({"tags": ["ab", "c"], "amounts": [1.5]}), json!({"tags": ["a"]}), json!({})].map(specimen),
        )
        .await;
    assert_eq!(admin.column("specimen", "id", json!({"tags": {"contains": "a"}})).await, json!([2]));
    assert_eq!(admin.column("specimen", "id", json!({"not": {"amounts": {"contains": "1.50"}}})).await, json!([2, 3]));
    admin.refused("list_records", json!({"entity": "specimen", "sort": ["tags"]})).await.is(422, "has no order");
}

#[tokio::test]
async fn paging_through_ties_and_nulls_gives_each_record_once() {
    let World { app: _app, admin } = World::new().await;
    let row = |n: i64| {
        specimen(
            json!({"price": if n % 17 == 0 { "1.99" } else { "0.99" }, "big": (n % 4 != 0).then_some(n % 3), "note": (n % 3 != 0).then(|| format!("{}", n % 5))}),
        )
    };
    admin.fill("specimen", (0..200).map(row)).await;
    for sort in ["price", "-price", "note", "-note", "big", "-big", "-id"] {
        let paged = admin
            .pages("list_records", json!({"entity": "specimen", "sort": [sort], "fields": ["id"], "limit": 23}))
            .await;
        assert_eq!(paged.iter().map(ToString::to_string).collect::<HashSet<_>>().len(), 200, "{sort}");
        assert_eq!(
            paged,
            admin
                .pages("list_records", json!({"entity": "specimen", "sort": [sort], "fields": ["id"], "limit": 1000}))
                .await,
            "{sort}"
        );
    }
    let cursor = admin.ok("list_records", json!({"entity": "specimen", "sort": ["big"]})).await["next_cursor"].clone();
    admin
        .refused("list_records", json!({"entity": "specimen", "sort": ["-big"], "cursor": cursor}))
        .await
        .is(422, "cursor");
}

#[tokio::test]
async fn filters_sorts_and_fields_follow_relations() {
    let World { app: _app, admin } = World::with_demo().await;
    let query = json!({
        "entity": "track", "count": true, "limit": 2, "sort": ["-album.artist.name", "-milliseconds"], "fields": ["name", "album.artist.name"],
        "filter": {"unit_price": {"gte": "0.99"}, "or": [{"genre.name": "Jazz"}, {"invoice_lines": {"none": {}}}]},
    });
    let page = admin.ok("list_records", query).await;
    assert_eq!(page["total"], 5);
    let artist = |id: i32, name| json!({"album_id": id, "artist": {"artist_id": id, "name": name}});
    assert_eq!(page["records"][0], json!({"track_id": 9, "name": "Coda for Two", "album": artist(3, "Quartet Zéro")}));
    assert_eq!(
        admin.column("album", "title", json!({"tracks": {"every": {"invoice_lines": {"some": {}}}}})).await,
        json!(["Thermals", "Rest Notes"])
    );
    admin.refused("list_records", json!({"entity": "album", "filter": {"tracks.name": "x"}})).await.is(422, "\"some\"");
    admin.refused("list_records", json!({"entity": "album", "sort": ["tracks.name"]})).await.is(422, "leads to many");
}

#[tokio::test]
async fn a_url_says_the_same_as_json() {
    let World { app: _app, admin } = World::with_demo().await;
    let query = json!({"filter": {"genre_id": {"in": [1, 2]}, "or": [{"milliseconds": {"gt": 300000}}, {"name": "Last Stop"}]}, "sort": ["-name"], "fields": ["name"]});
    let expected = admin.rest("POST entities/track/-/query", query.clone()).await.body;
    assert_eq!(pluck(&items(&expected["records"]), "name"), json!(["Request Stop", "Low Tide Landing", "Last Stop"]));
    let brackets = "filter[genre_id][in]=1,2&filter[or][0][milliseconds][gt]=300000&filter[or][1][name]=Last+Stop";
    for filter in [brackets.to_owned(), format!("filter={}", query["filter"])] {
        assert_eq!(admin.get(&format!("entities/track?{filter}&sort=-name&fields=name,track_id")).await.body, expected);
    }
}

#[tokio::test]
async fn a_to_many_expansion_is_bounded_and_says_so() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("artist", ["Many", "One", "None"].map(|name| json!({"name": name}))).await;
    admin.fill("album", (0..102).map(|n| json!({"title": "t", "artist_id": if n == 50 { 2 } else { 1 }}))).await;
    let artists = items(&admin.get("entities/artist?expand=albums").await.body["records"]);
    assert_eq!(artists.iter().map(|artist| items(&artist["albums"]).len()).collect::<Vec<_>>(), [100, 1, 0]);
    assert_eq!(pluck(&artists, "_more"), json!([["albums"], null, null]));
    Refusal(admin.get("entities/album?limit=100&expand=artist.albums.artist.albums").await.body)
        .is(422, "more than 25000 related records");
}

#[tokio::test]
async fn aggregates_are_exact() {
    let World { app: _app, admin } = World::new().await;
    let row = |n: i32| {
        specimen(
            json!({"price": "0.10", "count": n, "starts": format!("202{}-0{}-15", n % 2, n % 3 + 1), "at": "2021-12-31T23:30:00-01:00"}),
        )
    };
    admin.fill("specimen", (1..=6).map(row)).await;
    let measures = json!({"sum": "sum(price)", "mixed": "sum((price - 0.005) * count + 1)", "avg": "avg(price * count)", "mean": "avg(count)", "last": "max(starts)", "none": "sum(ratio)"});
    let total = admin.ok("aggregate_records", json!({"entity": "specimen", "measures": measures})).await;
    assert_eq!(
        total["groups"],
        json!([{"sum": "0.60", "mixed": "7.995", "avg": "0.350000", "mean": 3.5, "last": "2021-03-15", "none": 0.0}])
    );

    let grouped = json!({"entity": "specimen", "group_by": ["starts:year", "at:month"], "measures": {"n": "sum(count)"}, "sort": ["-n"]});
    let groups = json!([{"starts:year": "2020", "at:month": "2022-01", "n": 12}, {"starts:year": "2021", "at:month": "2022-01", "n": 9}]);
    assert_eq!(admin.ok("aggregate_records", grouped).await["groups"], groups);

    admin
        .fill("specimen", (0..20).map(|_| specimen(json!({"price": "9999999999999999.99", "count": 2000000000}))))
        .await;
    for measure in ["count(price * count)", "min(price * count)", "sum(price)", "sum(price * count)", "avg(price)"] {
        admin
            .refused("aggregate_records", json!({"entity": "specimen", "measures": {"x": measure}}))
            .await
            .is(422, "eighteen digits");
    }
    for (measure, reason) in [
        ("sum(text)", "needs numbers"),
        ("summ(count)", "Did you mean `sum`?"),
        ("sum(count % 2)", "at `% 2)`"),
        ("sum(count", "Cannot be read at the end"),
    ] {
        admin
            .refused("aggregate_records", json!({"entity": "specimen", "measures": {"x": measure}}))
            .await
            .is(422, reason);
    }
}

#[tokio::test]
async fn a_tool_result_is_cut_between_records_and_loses_none() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("specimen", (0..300).map(|n| specimen(json!({"note": "é".repeat(n * 3)})))).await;
    let page = admin.ok("list_records", json!({"entity": "specimen", "limit": 1000})).await;
    assert!(page["_note"].as_str().unwrap().contains("next_cursor"));
    for sort in ["id", "-note"] {
        let records = admin.pages("list_records", json!({"entity": "specimen", "limit": 1000, "sort": [sort]})).await;
        assert_eq!(
            json!(records),
            admin.get(&format!("entities/specimen?limit=1000&sort={sort}")).await.body["records"]
        );
    }
}

#[tokio::test]
async fn an_over_long_text_is_cut_and_can_be_read_on() {
    let World { app: _app, admin } = World::new().await;
    let note: String = (0..20_000).map(|n| format!("\"{n}é")).collect();
    let created =
        admin.create("specimen", specimen(json!({"note": note, "extra": (0..20_000).collect::<Vec<_>>()}))).await;
    assert_has(&created, json!({"id": 1, "text": "plain"}));
    assert_eq!(
        admin.ok("list_records", json!({"entity": "specimen"})).await["records"][0]["_cut"]["note"]["length"],
        note.chars().count()
    );

    let (mut read, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let part = admin.ok("get_record", json!({"entity": "specimen", "id": 1, "text_offset": offset})).await;
        read += part["note"].as_str().unwrap();
        offset = part["_cut"]["note"]["next_text_offset"].clone();
    }
    assert_eq!(read, note);
    assert_eq!(admin.audit(json!({"entity": "specimen"})).await.len(), 1);
}

#[tokio::test]
async fn an_empty_list_comes_with_a_sentence_for_models_only() {
    let World { app: _app, admin } = World::new().await;
    assert_eq!(
        admin.ok("list_records", json!({"entity": "artist"})).await,
        json!({"records": [], "next_cursor": null, "_note": "No artist records match."})
    );
    assert_eq!(admin.get("entities/artist").await.body, json!({"records": [], "next_cursor": null}));
}

#[tokio::test]
async fn null_in_a_urls_filter_is_the_missing_value() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("specimen", [json!(null), json!("null"), json!("a")].map(|note| specimen(json!({"note": note})))).await;
    for (filter, ids) in [
        ("[note]=null", json!([1])),
        ("[note][ne]=null", json!([2, 3])),
        ("[note][in]=a,null", json!([1, 3])),
        ("[note][contains]=null", json!([2])),
        ("[price]=null", json!([1, 2, 3])),
        (r#"={"note":"null"}"#, json!([2])),
    ] {
        let page = admin.get(&format!("entities/specimen?filter{filter}")).await.body;
        assert_eq!(pluck(&items(&page["records"]), "id"), ids, "{filter}");
    }
}
