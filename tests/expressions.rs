//! Expressions, measures and buckets give what a plain evaluation in memory does.

use std::collections::BTreeMap;

use onefold::{
    chrono::{Datelike, NaiveDate, TimeDelta, Timelike, Weekday},
    prelude::*,
    serde_json::Value as Json,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::*;

/// A place that sends things.
#[entity]
#[access(read = signed_in)]
pub struct Depot {
    #[field(key)]
    pub id: i64,
    pub city: String,
}

/// Something sent.
#[entity(soft_delete)]
#[access(read = signed_in)]
pub struct Parcel {
    #[field(key)]
    pub id: i64,
    #[field(references = Depot, inverse = parcels)]
    pub depot_id: i64,
    #[field(search)]
    pub city: Option<String>,
    pub price: Option<Decimal<2>>,
    pub pieces: i32,
    pub due_on: Date,
    pub sent_at: Timestamp,
}

const CITIES: [&str; 3] = ["Oslo", "oslo", "Åre"];

struct Row {
    depot: usize,
    city: Option<&'static str>,
    cents: Option<i128>,
    pieces: i128,
    due_on: Date,
    sent_at: Timestamp,
}

fn decimal(units: i128, scale: u32) -> Json {
    let (one, sign) = (10_i128.pow(scale), if units < 0 { "-" } else { "" });
    format!("{sign}{}.{:02$}", units.abs() / one, units.abs() % one, scale as usize).into()
}

/// With halves away from zero.
fn quotient(a: i128, b: i128) -> Option<i128> {
    (b != 0).then(|| (2 * a.abs() + b.abs()) / (2 * b.abs()) * a.signum() * b.signum())
}

async fn filled(rng: &mut StdRng) -> (World, Vec<Row>) {
    let world = World::of(App::new("post", "1.0.0").modules_in(module_path!())).await;
    // Around the turns of years and the changes of the clocks, one of them beyond any table of those.
    let starts = [
        "2020-12-28T00:00:00Z",
        "2023-03-25T12:00:00Z",
        "2024-10-26T12:00:00Z",
        "2024-12-29T00:00:00Z",
        "2777-07-01T00:00:00Z",
    ];
    let rows: Vec<_> = (0..150)
        .map(|_| {
            let sent_at = starts.choose(rng).unwrap().parse::<Timestamp>().unwrap()
                + TimeDelta::milliseconds(rng.random_range(0..6 * 86_400_000));
            Row {
                depot: rng.random_range(0..4),
                city: CITIES.get(rng.random_range(0..4)).copied(),
                cents: rng.random_bool(0.85).then(|| rng.random_range(-300..900)),
                pieces: rng.random_range(-1..5),
                due_on: sent_at.date_naive() + TimeDelta::days(rng.random_range(-3..4)),
                sent_at,
            }
        })
        .collect();
    world.admin.fill("depot", (0..5).map(|at| json!({"city": CITIES[at % 3]}))).await;
    let parcel = |row: &Row| {
        json!({"depot_id": row.depot + 1, "city": row.city, "price": row.cents.map(|cents| decimal(cents, 2)),
               "pieces": row.pieces as i64, "due_on": row.due_on, "sent_at": row.sent_at})
    };
    world.admin.fill("parcel", rows.iter().chain(&rows[..1]).map(parcel)).await;
    world.admin.delete("parcel", rows.len() + 1).await.unwrap();
    (world, rows)
}

/// An exact expression, its scale, and its units for each row.
fn random_term(rng: &mut StdRng, rows: &[Row], depth: u8) -> (String, u32, Vec<Option<i128>>) {
    let leaf =
        |text: &str, scale, of: &dyn Fn(&Row) -> Option<i128>| (text.to_owned(), scale, rows.iter().map(of).collect());
    match rng.random_range(0..if depth == 0 { 4 } else { 10 }) {
        0 => leaf("price", 2, &|row| row.cents),
        1 => leaf("pieces", 0, &|row| Some(row.pieces)),
        2 => leaf("-1.5", 1, &|_| Some(-15)),
        3 => leaf("if(city = depot.city, price, 2)", 2, &|row| {
            if row.city == Some(CITIES[row.depot % 3]) { row.cents } else { Some(200) }
        }),
        _ => {
            let ((left, a, xs), (right, b, ys)) = (random_term(rng, rows, depth - 1), random_term(rng, rows, 0));
            let (sign, most) = (['+', '-', '*', '/'][rng.random_range(0..if a + b == 0 { 3 } else { 4 })], a.max(b));
            let scale = match sign {
                '*' => a + b,
                '/' if b == 0 => a + 4,
                '/' => a.max(6),
                _ => most,
            };
            let up = |units: i128, from: u32, to: u32| units * 10_i128.pow(to - from);
            let values = xs.into_iter().zip(ys).map(|(x, y)| match sign {
                '+' => Some(up(x?, a, most) + up(y?, b, most)),
                '-' => Some(up(x?, a, most) - up(y?, b, most)),
                '*' => Some(x? * y?),
                _ => quotient(up(x?, a, scale + b), y?),
            });
            (format!("({left} {sign} {right})"), scale, values.collect())
        }
    }
}

fn shown(units: Option<i128>, scale: u32) -> Json {
    units.map_or(Json::Null, |units| if scale == 0 { json!(units as i64) } else { decimal(units, scale) })
}

#[tokio::test]
async fn random_expressions_are_selected_filtered_sorted_paged_and_summed() {
    let rng = &mut StdRng::seed_from_u64(18);
    let (world, rows) = filled(rng).await;
    for _ in 0..40 {
        let (text, scale, values) = random_term(rng, &rows, 2);
        let text = format!("({text})");
        let least = values.iter().flatten().nth(3).copied().unwrap_or_default();
        let mut kept: Vec<_> =
            (1..).zip(&values).filter(|(_, value)| value.is_none_or(|value| value >= least)).collect();
        kept.sort_by_key(|(id, value)| (std::cmp::Reverse(**value), *id));
        let expected: Vec<_> = kept.iter().map(|(id, value)| json!({"id": id, &text: shown(**value, scale)})).collect();
        let filter = json!({"or": [{&text: {"gte": shown(Some(least), scale)}}, {&text: null}]});
        let list =
            json!({"entity": "parcel", "filter": filter, "sort": [format!("-{text}")], "fields": [&text], "limit": 60});
        assert_eq!(world.admin.pages("list_records", list).await, expected, "{text}");

        let sum = format!("parcels.sum({text} where pieces > 0)");
        let of_depot = |depot| {
            rows.iter()
                .zip(&values)
                .filter(|(row, _)| row.depot == depot && row.pieces > 0)
                .filter_map(|(_, value)| *value)
                .sum()
        };
        let sums = world.admin.computed("depot", &sum, json!({})).await;
        assert_eq!(sums, (0..5).map(|depot| shown(Some(of_depot(depot)), scale)).collect::<Json>(), "{sum}");
    }
}

#[tokio::test]
async fn measures_combine_and_groups_are_filtered_and_paged() {
    let (world, rows) = filled(&mut StdRng::seed_from_u64(1)).await;
    let mut groups: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
    rows.iter().for_each(|row| groups.entry((row.depot + 1, row.pieces as i64)).or_default().push(row));
    let expected = groups.iter().filter(|(_, group)| group.len() > 4).map(|((depot, pieces), group)| {
        let mut cents: Vec<_> = group.iter().filter_map(|row| row.cents).collect();
        cents.sort();
        let (sum, count) = (cents.iter().sum::<i128>(), group.len() as i128);
        let tenth = |tenths: usize| {
            let (at, part) = (tenths * (cents.len() - 1) / 10, (tenths * (cents.len() - 1) % 10) as i128);
            decimal(cents[at] * (10 - part) + cents.get(at + 1).map_or(0, |next| next * part), 3)
        };
        let in_oslo = group.iter().filter(|row| row.city == Some("Oslo")).count() as i128;
        json!({
            "depot_id": depot, "pieces": pieces, "n": count as i64, "median": tenth(5), "high": tenth(9),
            "mean": shown(quotient(sum * 10_000, count), 6), "per_oslo": shown(quotient(-sum * 10_000, in_oslo), 6),
            "share": count as f64 / rows.len() as f64,
            "days": group.iter().map(|row| (row.due_on - NaiveDate::from_ymd_opt(2021, 1, 1).unwrap()).num_days()).max(),
            "seconds": group.iter().map(|row| row.sent_at.timestamp()).max().unwrap() - group.iter().map(|row| row.sent_at.timestamp()).min().unwrap(),
        })
    });
    let measures = json!({
        "n": "count()", "median": "median(price)", "high": "percentile(price, 0.9)", "mean": "sum(price) / count()",
        "per_oslo": "-sum(price) / count(where city = 'Oslo')", "share": "share(count())",
        "days": "max(due_on - '2021-01-01')", "seconds": "max(sent_at) - min(sent_at)",
    });
    let call = json!({"entity": "parcel", "group_by": ["depot_id", "pieces"], "measures": measures, "having": {"n": {"gt": 4}}, "limit": 7});
    assert_eq!(world.admin.pages("aggregate_records", call.clone()).await, expected.collect::<Vec<_>>());
    let first = world.admin.ok("aggregate_records", call).await;
    assert_eq!(items(&first["groups"]).len(), 7);
    let other = json!({"entity": "parcel", "cursor": first["next_cursor"]});
    world.admin.refused("aggregate_records", other).await.is(422, "not a next_cursor of this call");

    let none = json!({"entity": "parcel", "search": "nowhere", "measures": {"m": "median(pieces)", "s": "share(sum(price))", "a": "avg(price)"}});
    assert_eq!(world.admin.ok("aggregate_records", none).await["groups"], json!([{"m": null, "s": null, "a": null}]));
}

/// Summer time lasts from the last Sunday of March to that of October, from and to 01:00 UTC.
fn in_oslo(time: Timestamp) -> Timestamp {
    let change = |month| {
        let mut days = (25..=31).map(|day| NaiveDate::from_ymd_opt(time.year(), month, day).unwrap());
        days.find(|day| day.weekday() == Weekday::Sun).unwrap().and_hms_opt(1, 0, 0).unwrap().and_utc()
    };
    time + TimeDelta::hours(if (change(3)..change(10)).contains(&time) { 2 } else { 1 })
}

#[tokio::test]
async fn times_fall_into_the_buckets_of_their_zone() {
    let (world, rows) = filled(&mut StdRng::seed_from_u64(2)).await;
    type Clock = fn(Timestamp) -> Timestamp;
    let zones: [(Json, Clock); 3] = [
        (Json::Null, |time| time),
        (json!("europe/oslo"), in_oslo),
        (json!("-09:30"), |time| time - TimeDelta::minutes(570)),
    ];
    for (zone, local) in zones {
        let buckets =
            ["year", "quarter", "month", "week", "day", "weekday", "hour"].map(|bucket| format!("sent_at:{bucket}"));
        let group_by = [&["id".to_owned(), "due_on:week".to_owned()], &buckets[..]].concat();
        let call = json!({"entity": "parcel", "group_by": group_by, "time_zone": zone});
        let groups = world.admin.pages("aggregate_records", call).await;
        assert_eq!(groups.len(), rows.len());
        for (row, group) in rows.iter().zip(groups) {
            let time = local(row.sent_at);
            let spelt = |form| json!(time.format(form).to_string());
            let quarter = json!(format!("{}-Q{}", time.year(), time.month().div_ceil(3)));
            let expected =
                [spelt("%Y"), quarter, spelt("%Y-%m"), spelt("%G-W%V"), spelt("%F"), spelt("%A"), json!(time.hour())];
            assert_eq!(buckets.clone().map(|bucket| group[bucket].clone()), expected, "{} in {zone}", row.sent_at);
            assert_eq!(group["due_on:week"], row.due_on.format("%G-W%V").to_string());
        }
    }
    let days = world.admin.ok("aggregate_records", json!({"entity": "parcel", "group_by": ["due_on:weekday"]})).await;
    assert_eq!(pluck(&items(&days["groups"])[..3], "due_on:weekday"), json!(["Monday", "Tuesday", "Wednesday"]));
}

#[tokio::test]
async fn fields_are_compared_and_each_record_has_its_own_related_ones() {
    let (world, rows) = filled(&mut StdRng::seed_from_u64(3)).await;
    let admin = &world.admin;
    let ids =
        |keep: &dyn Fn(&Row) -> bool| (1..).zip(&rows).filter(|(_, row)| keep(row)).map(|(id, _)| id).collect::<Json>();
    let elsewhere = ids(&|row| row.city != Some(CITIES[row.depot % 3]));
    assert_eq!(admin.column("parcel", "id", json!({"city": {"ne": {"field": "depot.city"}}})).await, elsewhere);
    let dear = ids(&|row| row.cents.is_some_and(|cents| cents > row.pieces * 100));
    assert_eq!(admin.column("parcel", "id", json!({"price": {"gt": {"field": "pieces"}}})).await, dear);
    let mistaken = admin.get("entities/parcel?filter[city][ne]=depot.city").await.body;
    assert!(mistaken["_note"].as_str().unwrap().ends_with(r#"write {"ne":{"field":"depot.city"}}."#), "{mistaken}");

    let last_three = "entities/depot?fields=parcels.id&related[parcels][sort]=-sent_at&related[parcels][limit]=3&related[parcels][filter][pieces][gt]=1";
    for (depot, record) in items(&admin.get(last_three).await.body["records"]).iter().enumerate() {
        let mut own: Vec<_> = (1..).zip(&rows).filter(|(_, row)| row.depot == depot && row.pieces > 1).collect();
        own.sort_by_key(|(_, row)| std::cmp::Reverse(row.sent_at));
        assert_eq!(pluck(&items(&record["parcels"]), "id"), own.iter().take(3).map(|(id, _)| *id).collect::<Json>());
        assert_eq!(record.get("_more").is_some(), own.len() > 3);
    }
}

#[tokio::test]
async fn a_wrong_call_is_shown_the_right_one() {
    let (world, _) = filled(&mut StdRng::seed_from_u64(4)).await;
    let sorts = [
        ("count(parcels)", "as in parcels.count()"),
        ("parcels", "as in parcels.count()"),
        ("parcels.price", "or parcels.max(price)"),
        ("parcels.count(price > 1)", "count(where total > 10)"),
        ("parcels.median(price)", "Only aggregate_records"),
        ("parcels.sum(city)", "needs numbers"),
        ("parcels.count(where due_on > 'soon')", "such as 2021-01-31"),
        ("city + 1", "text takes +"),
        ("city = 'Oslo", "closing '"),
        ("1.5 / id / id / id / id / id", "18 decimal places"),
        ("parcels.count() desc", "-price for downwards"),
        ("parcels.count(where year(due_on) = 2024)", "created_at:year"),
        ("now() - 30", "today() - 30"),
        ("id / id / id / id / id / id / id / id / id / id", "too intricate"),
        (&"(".repeat(200), "at most 32 operators"),
    ];
    for (sort, saying) in sorts {
        world.admin.refused("list_records", json!({"entity": "depot", "sort": [sort]})).await.is(422, saying);
    }
    let calls = [
        (json!({"measures": {"m": "price"}}), "sum(price)"),
        (json!({"measures": {"m": "1 + 1"}}), "such as count()"),
        (json!({"measures": {"m": "percentile(price, 90)"}}), "percentile(total, 0.9)"),
        (json!({"measures": {"m": "share(share(count()))"}}), "share(sum(total))"),
        (json!({"measures": {"m": "sum(price * 99999999999999999)"}}), "eighteen digits"),
        (json!({"having": {"price": 1}}), "Accepted: count"),
        (json!({"group_by": ["due_on:hour"]}), "has no hour"),
        (json!({"time_zone": "Mars/Olympus"}), "such as Europe/Oslo"),
    ];
    for (mut call, saying) in calls {
        call["entity"] = "parcel".into();
        world.admin.refused("aggregate_records", call).await.is(422, saying);
    }
}

#[tokio::test]
async fn an_empty_result_says_why() {
    let (world, rows) = filled(&mut StdRng::seed_from_u64(5)).await;
    for tool in ["list_records", "aggregate_records"] {
        let missed = world.admin.ok(tool, json!({"entity": "parcel", "filter": {"depot.city": "åre"}})).await;
        assert!(
            missed["_note"].as_str().unwrap().ends_with(r#"no depot has the city "åre", but one has "Åre"."#),
            "{missed}"
        );
    }
    let binned = world.admin.ok("list_records", json!({"entity": "parcel", "filter": {"id": rows.len() + 1}})).await;
    assert_eq!(binned["_note"], "No parcel records match. Some in the bin do: set deleted to include.");
}

#[tokio::test]
async fn an_import_reads_times_in_a_named_zone() {
    let (world, _) = filled(&mut StdRng::seed_from_u64(6)).await;
    let import = async |time: &str| {
        let sheet = format!("depot_id,pieces,due_on,sent_at\n1,1,2024-01-01,{time}\n");
        world.admin.put("POST entities/parcel/-/import?name=p.csv&dry_run=true&time_zone=Europe/Oslo", sheet).await.body
    };
    assert_eq!(import("2024-07-01 12:00").await["changes"][0]["after"]["sent_at"], "2024-07-01T10:00:00Z");
    assert_eq!(import("2024-01-01 12:00").await["changes"][0]["after"]["sent_at"], "2024-01-01T11:00:00Z");
    assert!(import("2024-10-27 02:30").await.to_string().contains("it came twice"));
    assert!(import("2024-03-31 02:30").await.to_string().contains("never showed that time"));
}

#[tokio::test]
async fn dates_shift_and_meet_times_and_a_cursor_keeps_its_clock() {
    let (world, rows) = filled(&mut StdRng::seed_from_u64(7)).await;
    let (admin, today) = (&world.admin, onefold::chrono::Utc::now().date_naive());
    let ids =
        |keep: &dyn Fn(&Row) -> bool| (1..).zip(&rows).filter(|(_, row)| keep(row)).map(|(id, _)| id).collect::<Json>();
    let early = ids(&|row| row.sent_at.date_naive() < row.due_on - TimeDelta::days(1));
    assert_eq!(admin.column("parcel", "id", json!({"sent_at": {"lt": {"field": "due_on - 1"}}})).await, early);
    assert_eq!(admin.column("parcel", "id", json!({"due_on > now()": true})).await, ids(&|row| row.due_on > today));
    let values = admin.get("entities/parcel/1?fields=if(id>0,due_on%2B31,null),due_on-9999999,(today()-'2020-01-01')%2B('2020-01-01'-today())").await.body;
    let values: Vec<_> = values.as_object().unwrap().values().skip(2).cloned().collect();
    assert_eq!(json!(values), json!([rows[0].due_on + TimeDelta::days(31), null, 0]));

    let mut list = json!({"entity": "parcel", "sort": ["now() - sent_at"], "fields": ["now() - sent_at"], "limit": 1});
    let first = admin.ok("list_records", list.clone()).await;
    tokio::time::sleep(std::time::Duration::from_millis(1_100)).await;
    list["cursor"] = first["next_cursor"].clone();
    assert_ne!(admin.ok("list_records", list).await["records"][0]["id"], first["records"][0]["id"]);
}

#[tokio::test]
async fn groups_are_filtered_by_the_quotient_that_shows() {
    let (world, _) = filled(&mut StdRng::seed_from_u64(8)).await;
    let measures =
        json!({"mean": "avg(price)", "one": "avg(price * 1000) / avg(price * 1000)", "cities": "count(distinct city)"});
    let mut call = json!({"entity": "parcel", "group_by": ["depot_id"], "measures": measures});
    for group in items(&world.admin.ok("aggregate_records", call.clone()).await["groups"]) {
        assert_has(&group, json!({"one": 1.0, "cities": 3}));
        call["having"] = json!({"mean": group["mean"]});
        assert_eq!(world.admin.ok("aggregate_records", call.clone()).await["groups"], json!([group]));
    }
}
