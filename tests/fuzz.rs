//! Mutates filters, measures, cursors and ids, and calls with them. Each call must be answered or refused: none may
//! panic, or give the database something that it fails on.
//!
//! `ONEFOLD_FUZZ_SECONDS=600 cargo test --test black_box fuzz` goes on for longer, from a new seed each time.

use std::time::{Duration, Instant};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use onefold::serde_json::{self, Value as Json};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::*;

const PIECES: &str = "( ) * + - / . , : % %2C %00 %ff \" \\ \\u0000 \\ud800 ' [ ] { } null true 0 -0 0.5 1e308 1e-400 2147483648 \
    9007199254740992 9223372036854775807 -9223372036854775808 999999999999999999 0.000000000000000001 é İ ß 🎵 \u{301} \0 NaN \
    0000-01-01 9999-12-31 2021-02-30 9999-12-31T23:59:60Z and or not some none every eq ne lt in not_in is_null contains \
    id text count big huge ratio price uuid starts at size tags extra shelf parent children parent.parent.parent \
    sum( avg( min( max( count( count_distinct(";

fn mutated(random: &mut StdRng, corpus: &[String]) -> String {
    let pieces: Vec<_> = PIECES.split(' ').collect();
    let mut text: Vec<char> = corpus.choose(random).unwrap().chars().collect();
    for _ in 0..random.random_range(1..=3) {
        let start = random.random_range(0..=text.len());
        let in_word = |c: &&char| c.is_alphanumeric() || "_.-".contains(**c);
        let word = start - text[..start].iter().rev().take_while(in_word).count()
            ..start + text[start..].iter().take_while(in_word).count();
        let span = start..text.len().min(start + random.random_range(0..12));
        let (range, new): (_, String) = match random.random_range(0..8) {
            0 => (span, String::new()),
            1 => (start..start, text[span].iter().collect::<String>().repeat(random.random_range(1..300))),
            2 => (word, corpus.choose(random).unwrap().clone()),
            3 => (start..start, (*pieces.choose(random).unwrap()).into()),
            _ => (word, (*pieces.choose(random).unwrap()).into()),
        };
        text.splice(range, new.chars());
    }
    text.into_iter().take(20_000).collect()
}

async fn world() -> World {
    let world = World::new().await;
    world.admin.create("shelf", json!({"code": "a,b"})).await;
    world.admin.create("slot", json!({"shelf_id": "a,b", "day": "2021-01-31"})).await;
    let full = json!({"big": 7, "huge": "9223372036854775807", "ratio": 1e300, "price": "9999999999999999.99", "at": "2021-01-31T09:30:00Z", "shelf_id": "a,b"});
    world
        .admin
        .fill(
            "specimen",
            [
                specimen(full),
                specimen(json!({"parent_id": 1, "ratio": 1e-300, "starts": "2021-01-31"})),
                specimen(json!({})),
            ],
        )
        .await;
    world
}

/// What is accepted joins the corpus, so that mutations add up.
async fn fuzz(world: &World, tool: &str, mut corpus: Vec<String>, arguments: impl Fn(&str) -> Json) {
    let seconds: Option<u64> = std::env::var("ONEFOLD_FUZZ_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let (mut random, started) = (StdRng::seed_from_u64(seconds.map_or(1, |_| rand::random())), Instant::now());
    let (client, mut tried, mut accepted) = (world.app.admin(), 0, 0);
    while seconds.map_or(tried < 600, |seconds| started.elapsed() < Duration::from_secs(seconds)) {
        let text = corpus.get(tried).filter(|_| tried < 10).cloned().unwrap_or_else(|| mutated(&mut random, &corpus));
        match client.call(tool, arguments(&text)).await {
            Ok(_) if text.len() < 300 && !corpus.contains(&text) && corpus.len() < 2_000 => corpus.push(text),
            Ok(_) => accepted += 1,
            Err(error) => assert!(error.code().status() < 500, "{}: {error:?}", arguments(&text)),
        }
        tried += 1;
    }
    println!("{tool}: {tried} tried, {accepted} accepted beside a corpus of {}", corpus.len());
    assert!(accepted > 0 && accepted < tried);
}

fn texts(seeds: &[&str]) -> Vec<String> {
    seeds.iter().map(|seed| (*seed).into()).collect()
}

#[tokio::test]
async fn filters() {
    let seeds = [
        r#"{"price": {"lt": "0.99", "ne": 1}, "or": [{"text": {"contains": "a"}}, {"not": {"ratio": 0.5}}]}"#,
        r#"{"children": {"some": {"parent.shelf.code": {"in": ["a", null]}}}, "size": {"lt": "large"}}"#,
        r#"{"at": {"lt": "2021-01-31T09:30:00Z"}, "starts": "2021-01-31"}"#,
        r#"{"tags": {"contains": "a"}}"#,
        r#"{"count": {"in": "1,2"}}"#,
    ];
    fuzz(&world().await, "list_records", texts(&seeds), |text| json!({"entity": "specimen", "filter": text})).await;
}

#[tokio::test]
async fn a_long_chain_of_signs_does_not_overflow_the_stack() {
    let world = world().await;
    let sum = |signs| json!({"entity": "specimen", "measures": {"m": format!("sum({}price)", "-".repeat(signs))}});
    assert_eq!(world.admin.ok("aggregate_records", sum(30)).await, world.admin.ok("aggregate_records", sum(0)).await);
    world.admin.refused("aggregate_records", sum(290)).await.is(422, "at most 32 operators");
}

#[tokio::test]
async fn measures() {
    let seeds = [
        "sum(price * count + 0.5)",
        "share(sum(price / 3 where text != 'a''b' and not flag)) - median(count) / count(where starts is null)",
        "percentile(if(count > 2, price, -1), 0.25) + max(children.avg(big where at < now()))",
        "avg(-(big - parent.count) * 2)",
        "max(at)",
        "count_distinct(shelf.code)",
        "min(ratio * 2)",
        "avg(ratio)",
        "sum(huge)",
    ];
    fuzz(
        &world().await,
        "aggregate_records",
        texts(&seeds),
        |text| json!({"entity": "specimen", "measures": {"m": text}}),
    )
    .await;
}

#[tokio::test]
async fn cursors() {
    let (world, mut seeds) = (world().await, Vec::new());
    let mut page =
        json!({"entity": "specimen", "sort": ["-price", "ratio", "at", "size", "count", "shelf.code"], "limit": 1});
    for _ in 0..2 {
        page["cursor"] = world.admin.ok("list_records", page.clone()).await["next_cursor"].clone();
        seeds.push(String::from_utf8(URL_SAFE_NO_PAD.decode(page["cursor"].as_str().unwrap()).unwrap()).unwrap());
    }
    let arguments = |text: &str| {
        let cursor = if serde_json::from_str::<Json>(text).is_ok() || !text.len().is_multiple_of(4) {
            URL_SAFE_NO_PAD.encode(text)
        } else {
            text.into()
        };
        json!({"entity": "specimen", "sort": page["sort"], "cursor": cursor})
    };
    fuzz(&world, "list_records", seeds, arguments).await;
}

#[tokio::test]
async fn ids() {
    let seeds = [
        "slot a%2Cb,2021-01-31",
        "specimen 1",
        "ledger 7",
        "shelf a,b",
        "notice 0198c0de-0000-7000-8000-000000000000",
        "playlist_track 1,2",
    ];
    let arguments = |text: &str| {
        let (entity, id) = text.split_once(' ').unwrap_or(("slot", text));
        json!({"entity": entity, "id": id})
    };
    fuzz(&world().await, "get_record", texts(&seeds), arguments).await;
}
