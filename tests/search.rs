//! What a search finds, in which order, and how its index follows the records.

use onefold::{prelude::*, serde_json::Value as Json};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::*;

/// Who writes.
#[entity(soft_delete)]
#[access(read = role(clerk) || !hidden)]
pub struct Author {
    #[field(key)]
    pub code: String,
    #[field(label)]
    pub name: String,
    #[field(default = false)]
    pub hidden: bool,
}

/// What they write.
#[entity(soft_delete, search(author))]
#[access(read = role(clerk) || !hidden)]
pub struct Page {
    #[field(key)]
    pub id: i64,
    #[field(label, search)]
    pub title: String,
    #[field(search, language = english)]
    pub body: Option<String>,
    #[field(search, language = french, read = role(clerk) || shares_note)]
    pub note: Option<String>,
    #[field(references = Author)]
    pub author_id: Option<String>,
    #[field(default = false)]
    pub shares_note: bool,
    #[field(default = false)]
    pub hidden: bool,
}

/// A remark on a page, under a key of two parts.
#[entity]
#[access(read = signed_in)]
pub struct Remark {
    #[field(key)]
    pub day: Date,
    #[field(key)]
    pub by: Uuid,
    #[field(search)]
    pub text: String,
}

async fn world(pages: impl IntoIterator<Item = Json>) -> World {
    let world = World::of(App::new("pages", "1.0.0").roles(crate::roles::ALL).modules_in(module_path!())).await;
    let authors = [("a", "Ada King", false), ("b", "Bo Queen", true)];
    world
        .admin
        .fill("author", authors.map(|(code, name, hidden)| json!({"code": code, "name": name, "hidden": hidden})))
        .await;
    world.admin.fill("page", pages).await;
    world
}

async fn found(api: &Api, search: &str, how: &str) -> Json {
    let arguments = json!({"entity": "page", "search": search, "match": how, "fields": ["title"], "limit": 7});
    pluck(&api.pages("list_records", arguments).await, "title")
}

#[tokio::test]
async fn a_word_is_found_however_it_is_typed() {
    let cases = [
        ("Motörhead", &["motorhead", "MOTÖR", "mötörhëad"][..]),
        ("Luís Gonçalves", &["Goncalves", "gonç luis"]),
        ("Сёмин", &["семин", "СЁМ"]),
        ("İPEK", &["ipek", "ıpek"]),
        ("Große", &["GROSSE", "GROẞE"]),
        ("Zoe\u{308}", &["Zoë", "zoe"]),
        ("Bjørn Łoś Æsir", &["bjorn los aesir"]),
        ("ΟΔΌΣ", &["οδος", "οδοσ"]),
        ("東京タワーの夜景", &["東京", "タワー", "ﾀﾜｰ", "京", "夜景 東京"]),
        ("北京大学图书馆", &["大学", "图书馆", "北京，图书"]),
        ("서울특별시청", &["특별시"]),
        ("ภาษาไทยง่าย", &["ไทย"]),
        ("हिन्दी किताब", &["हिन्", "किताब"]),
        ("كِتَاب", &["كتاب"]),
        ("ＡＣ/ＤＣ ofﬁce", &["ac/dc", "dc", "acdc", "office"]),
        ("Don’t call O'Reilly in Hawaiʻi", &["dont", "don't", "oreilly", "reilly", "hawaii"]),
        ("Walkman™ Band", &["\"walkman band\""]),
        ("Hyphen\u{AD}ation 🎸", &["hyphenation", "🎸"]),
        ("ann.lee@example.org", &["ann.lee@example.org", "lee"]),
        ("100% sure", &["%", "100%", "sure & 100"]),
    ];
    let world = world(cases.map(|(title, _)| json!({"title": title}))).await;
    for (title, searches) in cases {
        for search in searches {
            let expected = if *search == "京" { json!(["北京大学图书馆", title]) } else { json!([title]) };
            assert_eq!(found(&world.admin, search, "all").await, expected, "{search}");
        }
    }
    for search in ["head", "東タ", "ダワー", "大书", "हिना", "_", "motorheads", "sure OR zoe", "-zoe sure", "title:zoe"]
    {
        assert_eq!(found(&world.admin, search, "all").await, json!([]), "{search}");
    }
    for search in ["zoe*", "(zoe", "\"zoe", "zoe'", "!zoe", "zoe:*", "^zoe", "#zoe", "zoe\\", "{zoe} |"] {
        assert_eq!(found(&world.admin, search, "all").await, json!(["Zoe\u{308}"]), "{search}");
    }
    assert_eq!(found(&world.admin, "大学的图书在哪里", "any").await, json!(["北京大学图书馆"]));
    let long: String = "图书".chars().chain(('一'..).take(100)).collect();
    assert_eq!(found(&world.admin, &long, "any").await, json!(["北京大学图书馆"]));
    assert_eq!(items(&found(&world.admin, " ", "any").await).len(), cases.len());
}

#[tokio::test]
async fn stems_and_phrases() {
    let world = world([
        json!({"title": "Runs", "body": "The printer was running out of blue ink"}),
        json!({"title": "Ink", "body": "It runs. Blue is out", "note": "Les élèves ont mangé"}),
        json!({"title": "12\" single, 7\" too"}),
    ])
    .await;
    let cases = [
        ("printers run", json!(["Runs"])),
        ("runn", json!(["Runs"])),
        ("running", json!(["Runs", "Ink"])),
        ("\"running\"", json!(["Runs"])),
        ("\"BLUE ink\"", json!(["Runs"])),
        ("“blue is” ink", json!(["Ink"])),
        ("\"ink blue\"", json!([])),
        ("\"blue in\"", json!([])),
        ("\"ink it\"", json!([])),
        ("manger eleve", json!(["Ink"])),
        ("7\" too 12\"", json!(["12\" single, 7\" too"])),
        ("singles", json!([])),
    ];
    for (search, titles) in cases {
        assert_eq!(found(&world.admin, search, "all").await, titles, "{search}");
    }
}

#[tokio::test]
async fn the_best_matches_come_first_unless_a_sort_is_given() {
    let world = world([
        json!({"title": "Cellar", "body": "Some words about a lovely stair and much else besides it"}),
        json!({"title": "Attic", "body": "A love"}),
        json!({"title": "Lovely"}),
        json!({"title": "Love me, do"}),
        json!({"title": "Love"}),
        json!({"title": "Stair", "author_id": "a"}),
        json!({"title": "Zebra"}),
    ])
    .await;
    let admin = &world.admin;
    assert_eq!(found(admin, "love", "all").await, json!(["Love", "Love me, do", "Lovely", "Attic", "Cellar"]));
    assert_eq!(found(admin, "king stair", "all").await, json!(["Stair"]));
    assert_eq!(items(&found(admin, "love zebra", "any").await)[..2], [json!("Zebra"), json!("Love")], "it is rarer");
    let sorted =
        admin.ok("list_records", json!({"entity": "page", "search": "love", "sort": ["title"], "count": true})).await;
    assert_has(&sorted, json!({"records": [{"id": 2}, {"id": 1}, {"id": 5}, {"id": 4}, {"id": 3}], "total": 5}));
    let export = admin.get("entities/page/-/export?search=love+zebra&match=any&fields=id").await.body;
    assert!(export.as_str().unwrap().starts_with("\u{feff}id\r\n7\r\n5\r\n4\r\n"), "{export}");
    let totals = admin.ok("aggregate_records", json!({"entity": "page", "search": "love zebra", "match": "any"})).await;
    assert_eq!(totals, json!({"groups": [{"count": 6}]}));
    for tool in ["list_records", "aggregate_records"] {
        let none = admin.ok(tool, json!({"entity": "page", "search": "love zebra"})).await;
        assert!(none["_note"].as_str().unwrap().contains("match: \"any\""), "{none}");
    }

    // The words keep the weights that they had on the first page.
    let mut arguments = json!({"entity": "page", "search": "love zebra", "match": "any", "limit": 2});
    arguments["cursor"] = admin.ok("list_records", arguments.clone()).await["next_cursor"].clone();
    admin.fill("page", vec![json!({"title": "Zebra"}); 30]).await;
    assert_eq!(pluck(&admin.pages("list_records", arguments.clone()).await, "id"), json!([4, 3, 2, 1]));
    arguments["search"] = "love stair".into();
    admin.refused("list_records", arguments).await.is(422, "cursor");
}

const WORDS: [&str; 8] = ["red", "reed", "redo", "green", "grey", "blue", "ada", "queen"];

fn random_text(rng: &mut StdRng, most: usize) -> String {
    (0..rng.random_range(1..=most)).map(|_| *WORDS.choose(rng).unwrap()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn random_searches_find_just_what_the_caller_may_read_and_rank_by_nothing_else() {
    let rng = &mut StdRng::seed_from_u64(3);
    let pages: Vec<_> = (0..60)
        .map(|id| {
            json!({
                "title": format!("{} {id}", random_text(rng, 2)), "body": rng.random_bool(0.5).then(|| random_text(rng, 4)),
                "note": random_text(rng, 3), "author_id": ([json!("a"), json!("b"), Json::Null].choose(rng)),
                "shares_note": rng.random_bool(0.3), "hidden": rng.random_bool(0.3),
            })
        })
        .collect();
    // The twin has only what the reader sees.
    let mut seen: Vec<_> = pages.iter().filter(|page| page["hidden"] == false).cloned().collect();
    for page in &mut seen {
        page["note"] = if page["shares_note"] == true { page["note"].take() } else { Json::Null };
        page["author_id"] = if page["author_id"] == "a" { "a".into() } else { Json::Null };
    }
    let (whole, twin) = (world(pages).await, world(seen.clone()).await);
    let reader = whole.user("reader", &[]).await;
    for _ in 0..40 {
        let (words, how) = (random_text(rng, 3), *["all", "any"].choose(rng).unwrap());
        let is_phrase = rng.random_bool(0.25);
        let search = if is_phrase { format!("\"{words}\"") } else { words.clone() };
        let matches = |page: &&Json| {
            let author = page["author_id"].as_str().map(|_| "ada king");
            let texts = [page["title"].as_str(), page["body"].as_str(), page["note"].as_str(), author];
            let has = |part: String| texts.iter().flatten().any(|text| format!(" {text} ").contains(&part));
            let mut each = words.split(' ').map(|word| has(format!(" {word}")));
            match (is_phrase, how) {
                (true, _) => has(format!(" {words} ")),
                (_, "all") => each.all(|has| has),
                _ => each.any(|has| has),
            }
        };
        let ranked = found(&reader, &search, how).await;
        assert_eq!(ranked, found(&twin.admin, &search, how).await, "{search}, {how}");
        let mut titles = [items(&ranked), seen.iter().filter(matches).map(|page| page["title"].clone()).collect()];
        titles.iter_mut().for_each(|titles| titles.sort_by_key(Json::to_string));
        assert_eq!(titles[0], titles[1], "{search}, {how}");
    }
}

#[tokio::test]
async fn the_index_follows_every_way_to_write() {
    let world = world([json!({"title": "First", "author_id": "a"})]).await;
    let admin = &world.admin;
    let finds = async |search| items(&found(admin, search, "all").await).len();
    admin.ok("update_record", json!({"entity": "page", "id": 1, "data": {"title": "Tried"}, "dry_run": true})).await;
    assert_eq!([finds("first").await, finds("tried").await], [1, 0]);
    let change = admin.update("page", 1, json!({"title": "Second"})).await.unwrap();
    assert_eq!([finds("first").await, finds("second").await], [0, 1]);
    admin.undo(&[&change]).await.unwrap();
    admin.update("author", "a", json!({"name": "Ada Lovelace"})).await.unwrap();
    assert_eq!([finds("first lovelace").await, finds("second").await, finds("king").await], [1, 0, 0]);
    world.sql("UPDATE page SET body = 'Rewritten by hand'").await;
    assert_eq!(finds("hands").await, 1);
    admin.delete("page", 1).await.unwrap();
    assert_eq!(finds("first").await, 0);
    assert_has(
        &admin.ok("list_records", json!({"entity": "page", "search": "first", "deleted": "only"})).await,
        json!({"records": [{"id": 1}]}),
    );

    // More than one batch, with long texts among them, and more different words than a `tsvector` takes.
    let many: String = (0..130_000).map(|number| format!("w{number} ")).collect();
    admin.fill("page", (0..700).map(|at| json!({"title": "Bulk", "body": if at % 300 == 1 { "long ".repeat(2_000) } else { format!("n{at}x") }}))).await;
    admin.fill("page", [json!({"title": many}), json!({"title": "x".repeat(5_000)})]).await;
    let count = async |search: &str| {
        admin.ok("aggregate_records", json!({"entity": "page", "search": search})).await["groups"][0]["count"].clone()
    };
    assert_eq!([count("bulk").await, count("long").await, count("n699x").await], [700, 3, 1]);
    assert_eq!([count("w129999 w17").await, count("w130000").await, count(&"x".repeat(999)).await], [1, 0, 1]);
}

#[tokio::test]
async fn a_purge_leaves_no_word_in_the_index() {
    let world = world([json!({"title": "Kept"}), json!({"title": "Xylophonist", "body": "Zanzibar"})]).await;
    world.admin.update("page", 2, json!({"body": "Quixotic"})).await.unwrap();
    let stored = async || files::all_stored(world.app.database().url()).await;
    assert!(stored().await.contains("xylophonist"));
    assert_eq!(world.admin.rest("DELETE entities/page/2?purge=true&confirm=true", Json::Null).await.status, 200);
    let stored = stored().await;
    assert!(["ylophonist", "anzibar", "uixot"].iter().all(|word| !stored.contains(word)));
}

#[tokio::test]
async fn search_records_looks_in_all_that_the_caller_may_read() {
    let body = format!("{}the blue heron stands still {}", "before ".repeat(60), "after ".repeat(60));
    let world = world([
        json!({"title": "Birds", "body": body, "author_id": "a"}),
        json!({"title": "Heron", "note": "heron"}),
        json!({"title": "Hidden heron", "hidden": true}),
    ])
    .await;
    world.admin.create("remark", json!({"day": "2024-02-29", "by": Uuid::nil(), "text": "A heron!"})).await;
    let reader = world.user("reader", &[]).await;
    let hits = items(&reader.ok("search_records", json!({"search": "heron"})).await["records"]);
    assert_eq!(hits[0], json!({"entity": "page", "id": "2", "label": "Heron"}));
    let id = format!("2024-02-29,{}", Uuid::nil());
    assert_eq!(hits[1], json!({"entity": "remark", "id": id, "label": null, "field": "text", "excerpt": "A heron!"}));
    let excerpt = hits[2]["excerpt"].as_str().unwrap();
    assert!(
        excerpt.starts_with("…before ") && excerpt.contains("blue heron") && excerpt.chars().count() <= 162,
        "{excerpt}"
    );
    assert_eq!((hits.len(), &hits[2]["field"]), (3, &json!("body")));

    let cut = reader.get("system/search?search=heron+king&match=any&entities=page&limit=1").await.body;
    assert_has(
        &cut,
        json!({"records": [{"label": "Birds"}], "_note": "More records match. Add a word, or page through one entity with list_records."}),
    );
    let related = reader.ok("search_records", json!({"search": "king"})).await;
    assert_has(&related, json!({"records": [{"label": "Birds", "field": "author.name", "excerpt": "Ada King"}]}));
    assert!(
        reader.ok("search_records", json!({"search": "heron queen"})).await["_note"]
            .as_str()
            .unwrap()
            .contains("\"any\"")
    );
    reader.refused("search_records", json!({"search": "a", "entities": ["pages"]})).await.is(404, "`page`");
    reader.refused("search_records", json!({"search": "a", "entities": ["author"]})).await.is(422, "no search fields");
    reader.refused("search_records", json!({"search": " "})).await.is(422, "Must have a word");
    assert_has(
        &reader.ok("get_entity_meta", json!({"entity": "page"})).await,
        json!({"searches_also": ["author.name"]}),
    );
}
