//! The large jobs, each timed against the same work in plain SQL on a twin of Onefold's database.

use std::{
    fmt::Write,
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use onefold::{
    Error, Result,
    serde_json::{Value as Json, json},
};

use crate::{
    contenders::{Contender, Entry, Product, Stage},
    process::{Server, output},
    report::{median, with_range},
    seed::{Seeder, TENANT},
};

const STAMP: &str = "2026-01-01T09:30:00.123456+00:00";
const LARGE_BYTES: usize = 8_000_000;

/// Each job with its rounds: Onefold's figure, and the one that it is measured against.
#[derive(Default)]
struct Results(Vec<(&'static str, Vec<[f64; 2]>)>);

impl Results {
    fn add(&mut self, job: &'static str, round: [f64; 2]) {
        match self.0.iter_mut().find(|(known, _)| *known == job) {
            Some((_, rounds)) => rounds.push(round),
            None => self.0.push((job, vec![round])),
        }
    }
}

async fn timed<T>(job: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((job.await?, started.elapsed().as_secs_f64()))
}

/// Fails unless the answer has `count` at the JSON pointer.
async fn post(
    to: &Contender,
    path: &str,
    (kind, body): (&str, String),
    (pointer, count): (&str, u32),
) -> Result<(Json, f64)> {
    let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(1_800)).build()?;
    let request = http.post(format!("http://127.0.0.1:{}/api/v1/{path}", to.port)).bearer_auth(&to.tokens[0]);
    let (answer, seconds) =
        timed(async { Ok(request.header("content-type", kind).body(body).send().await?.json::<Json>().await?) })
            .await?;
    match answer.pointer(pointer) == Some(&count.into()) {
        true => Ok((answer, seconds)),
        false => Err(Error::invalid(format!("{path} gave {answer:.500}"))),
    }
}

fn json_body(body: Json) -> (&'static str, String) {
    ("application/json", body.to_string())
}

/// With `whole`, the rows have what the server would add.
fn items(rows: u32, whole: bool) -> Result<String> {
    let mut file =
        String::from(if whole { "" } else { "name,category,city,email,quantity,price,rating,active,note\n" });
    for i in 1..=u64::from(rows) {
        let (id, stamps) = if whole { (format!("{i},"), format!(",1,{STAMP},{STAMP}")) } else { Default::default() };
        let (name, rating) = (i * 7919 % 1_000_003, (i % 50) as f64 / 10.0);
        write!(file, "{id}Item {name},c{},Oslo,u{i}@example.com,{},{},{rating},{},", i % 100, i % 50, i * 3, i % 2)?;
        writeln!(file, "A note about the item{stamps}")?;
    }
    Ok(file)
}

fn load_natively(url: &str, file: &Path) -> Result<String> {
    match url.strip_prefix("sqlite://") {
        Some(path) => output(Command::new("sqlite3").args(["-bail", path, &format!(".import --csv {file:?} item")])),
        None => {
            let copy = format!("\\copy item FROM '{}' CSV", file.display());
            output(Command::new("psql").args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--command", &copy, url]))
        }
    }
}

async fn bulk_writes(own: &Contender, plain: &Seeder, rows: u32, results: &mut Results) -> Result<()> {
    let undo = async |change: &Json| {
        let body = json!({"change_ids": [change["_change_id"]], "confirm": true});
        post(own, "changes/undo", json_body(body), ("/undone", rows / 100)).await
    };
    let sql = async |sql: &str| Ok::<_, Error>(timed(plain.run(sql)).await?.1);
    let update = |by| {
        format!(
            "UPDATE item SET quantity = quantity + {by}, version = version + 1, updated_at = '{STAMP}' WHERE category = 'c7'"
        )
    };
    let step =
        json!({"action": "update", "entity": "item", "filter": {"category": "c7"}, "data": {"quantity": {"add": 1}}});
    let body = json_body(json!({"steps": [step], "confirm": true}));
    let (updated, seconds) = post(own, "changes", body, ("/results/0/updated", rows / 100)).await?;
    results.add("Bulk update (s)", [seconds, sql(&update(1)).await?]);
    results.add("Its undo (s)", [undo(&updated).await?.1, sql(&update(-1)).await?]);

    plain.run("DROP TABLE IF EXISTS kept; CREATE TABLE kept AS SELECT * FROM item WHERE category = 'c7'").await?;
    let body = json_body(json!({"filter": {"category": "c7"}, "confirm": true}));
    let (deleted, seconds) = post(own, "entities/item/-/bulk-delete", body, ("/deleted", rows / 100)).await?;
    results.add("Bulk delete (s)", [seconds, sql("DELETE FROM item WHERE category = 'c7'").await?]);
    results.add("The undo of that (s)", [undo(&deleted).await?.1, sql("INSERT INTO item SELECT * FROM kept").await?]);
    Ok(())
}

async fn imports(stage: &Stage, entry: Entry, rows: u32, is_last: bool, results: &mut Results) -> Result<()> {
    let (own, twin) = (stage.start(entry, 1).await?, stage.start(entry, 1).await?);
    drop(twin.server);
    let (plain, file) = (Seeder::open(&twin.url, true).await?, twin.folder.path().join("items.csv"));
    if !entry.on_postgres {
        // In place of the one in Onefold's collation.
        plain.run("CREATE INDEX item_sorted ON item (category, name, id)").await?;
    }
    fs::write(&file, items(rows, true)?)?;
    let native = timed(async { load_natively(&twin.url, &file) }).await?.1;
    let (imported, seconds) =
        post(&own, "entities/item/-/import", ("text/csv", items(rows, false)?), ("/created", rows)).await?;
    results.add("Import (s)", [seconds, native]);
    if is_last {
        plain.analyze().await?;
        if entry.on_postgres {
            Seeder::open(&own.url, true).await?.analyze().await?;
        }
        for _ in 0..5 {
            bulk_writes(&own, &plain, rows, results).await?;
        }
    } else {
        let body = json_body(json!({"change_ids": [imported["_change_id"]], "confirm": true}));
        let seconds = post(&own, "changes/undo", body, ("/undone", rows)).await?.1;
        // Without a condition SQLite would drop the table's pages whole.
        results.add("The undo of an import (s)", [seconds, timed(plain.run("DELETE FROM item WHERE id > 0")).await?.1]);
    }
    Ok(plain.db.close().await?)
}

async fn reads_and_values(stage: &Stage, entry: Entry, rows: u32, results: &mut Results) -> Result<()> {
    let mut own = stage.start(entry, rows).await?;
    let plain = Seeder::open(&own.url, true).await?;
    let sql = format!(
        "SELECT topic, count(*), sum(amount) FROM memo WHERE tenant_id = {} AND (NOT private OR author_id = {}) GROUP BY topic",
        plain.literal(TENANT),
        plain.literal(own.user)
    );
    let in_first = (1..=rows).filter(|i| i % 20 == 0 && (i % 3 != 0 || i % 2 == 0)).count() as u32;
    for _ in 0..7 {
        let body = json_body(json!({"group_by": ["topic"], "measures": {"count": "count()", "sum": "sum(amount)"}}));
        let seconds = post(&own, "entities/memo/-/aggregate", body, ("/groups/0/count", in_first)).await?.1;
        results.add("Aggregate (s)", [seconds, timed(plain.run(&sql)).await?.1]);
    }
    let records = (0..LARGE_BYTES / 107).map(|i| json!({"id": 100_000 + i, "text": "x".repeat(84)}));
    let values = [
        ("A JSON value of one text (MB)", json!({"text": "x".repeat(LARGE_BYTES)})),
        ("A JSON value of 225,000 parts (MB)", records.collect()),
    ];
    for (job, value) in values {
        for _ in 0..3 {
            // A new process, since an allocator keeps what it has had.
            drop(own.server);
            own.server = Server::start(&mut own.command, own.port).await?;
            let (before, file) = (own.server.megabytes("VmRSS")?, json!({"content": value}).to_string());
            let size = file.len() as f64 / 1e6;
            own.server.forget_peak()?;
            post(&own, "entities/document/-/import", ("application/jsonl", file), ("/created", 1)).await?;
            results.add(job, [own.server.megabytes("VmHWM")? - before, size]);
        }
    }
    Ok(plain.db.close().await?)
}

/// The import runs `rounds` times. Each but the last is undone, and the last is what the bulk writes work on.
pub async fn run(stage: &Stage, rows: u32, rounds: usize, is_wanted: impl Fn(Entry) -> bool) -> Result<()> {
    println!("\n| Job | Database | Onefold | Plain SQL, or the size | Ratio |\n|---|---|--:|--:|---|");
    let entries =
        [false, true].map(|on_postgres| Entry { product: Product::Onefold, on_postgres, rows: 0, is_large: false });
    for entry in entries.into_iter().filter(|entry| is_wanted(*entry)) {
        let mut results = Results::default();
        for round in 1..=rounds {
            imports(stage, entry, rows, round == rounds, &mut results).await?;
        }
        reads_and_values(stage, entry, rows, &mut results).await?;
        for (job, rounds) in results.0 {
            let [own, other] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side])));
            let ratio = with_range(rounds.iter().map(|[own, other]| own / other));
            println!("| {job} | {} | {own:.3} | {other:.3} | {ratio} |", entry.name());
        }
    }
    Ok(())
}
