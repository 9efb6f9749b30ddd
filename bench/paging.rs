//! What the first and the last page of 1,000,000 records cost over HTTP: `cargo xtask paging`.
//!
//! It runs on SQLite, or on PostgreSQL with `ONEFOLD_TEST_DATABASE_URL`, and fails where a last page costs more than
//! twice the first.

use std::time::{Duration, Instant};

use onefold::{NewTenant, prelude::*, sea_orm::ConnectionTrait, serde_json::Value, testing::TestApp, tokio};

const ROWS: usize = 1_000_000;
const TENANTS: usize = 100;
const PAGE: usize = 25;

onefold::roles! { tenant { owner } }

/// Has no tenant.
#[entity(soft_delete)]
#[access(read = signed_in)]
pub struct Reading {
    #[field(key)]
    pub id: i64,
    /// Ten records share each value, scattered over the table.
    #[field(index)]
    pub rank: i64,
    /// Null in one record of four.
    #[field(index)]
    pub score: Option<i64>,
    /// As `rank`, without an index.
    pub plain: i64,
}

/// Spread evenly over the tenants.
#[entity(tenant, soft_delete)]
#[access(read = member)]
pub struct Event {
    #[field(key)]
    pub id: i64,
    #[field(index)]
    pub rank: i64,
}

async fn seed(cx: &Cx) -> Result<()> {
    for number in 0..TENANTS {
        cx.create(NewTenant::new(number.to_string())).await?;
    }
    let (db, rank) = (cx.transaction()?, format!("i * 7919 % {}", ROWS / 10));
    // In parts, each of which is well within the time limit of a statement.
    for first in (1..=ROWS).step_by(ROWS / 20) {
        let last = first + ROWS / 20 - 1;
        let numbers = format!(
            "WITH RECURSIVE n (i) AS (SELECT CAST({first} AS bigint) UNION ALL SELECT i + 1 FROM n WHERE i < {last})"
        );
        let (kept, rest) =
            ("version, created_at, updated_at", "1, t.created_at, t.created_at FROM n CROSS JOIN onefold_tenant t");
        let reading = format!("i, {rank}, CASE WHEN i % 4 > 0 THEN {rank} END, {rank}, {rest} WHERE t.name = '0'");
        let event = format!("i, {rank}, t.id, {rest} WHERE t.name = CAST(i % {TENANTS} AS text)");
        db.execute_unprepared(&format!(
            "{numbers} INSERT INTO reading (id, rank, score, plain, {kept}) SELECT {reading}"
        ))
        .await?;
        db.execute_unprepared(&format!("{numbers} INSERT INTO event (id, rank, tenant_id, {kept}) SELECT {event}"))
            .await?;
    }
    Ok(())
}

struct Reader {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Reader {
    async fn page(&self, query: &str) -> Result<(Value, Duration)> {
        let started = Instant::now();
        let request = self.http.get(format!("{}/api/v1/entities/{query}", self.url)).bearer_auth(&self.token);
        Ok((request.send().await?.error_for_status()?.json().await?, started.elapsed()))
    }

    /// The cursor of the last full page. `tail` is a filter for the end of the order, to save walking there.
    async fn last_cursor(&self, query: &str, tail: &str) -> Result<String> {
        let cursor_of = |page: &Value| page["next_cursor"].as_str().map(str::to_owned);
        let mut cursors: Vec<String> =
            cursor_of(&self.page(&format!("{query}&{tail}&limit=1")).await?.0).into_iter().collect();
        while let Some(next) =
            cursor_of(&self.page(&format!("{query}&limit=1&cursor={}", cursors[cursors.len() - 1])).await?.0)
        {
            cursors.push(next);
        }
        Ok(cursors.swap_remove(cursors.len() - PAGE))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let app = TestApp::start(App::new("paging", "1").roles(roles::ALL).modules_in(module_path!())).await?;
    app.admin().transact(seed).await?;
    app.admin().transact(async |cx| Ok(cx.transaction()?.execute_unprepared("ANALYZE").await?)).await?;
    let tenant = app.admin().transact(async |cx| cx.find(onefold::Tenant::NAME.eq("0")).await).await?[0].id;
    let token = app.member(tenant, "reader@example.com", "owner").await?.token("bench", "read").await?;
    let reader = Reader { http: reqwest::Client::builder().no_proxy().build()?, url: app.url().to_owned(), token };

    let cases = [
        ("reading?sort=id", "filter[id][gt]=999970", 301),
        ("reading?sort=-id", "filter[id][lt]=30", 301),
        ("reading?sort=rank", "filter[rank][gte]=99997", 301),
        ("reading?sort=-rank", "filter[rank][lt]=3", 301),
        ("reading?sort=score", "filter[score][is_null]=true&filter[id][gt]=999880", 301),
        ("reading?sort=-score", "filter[score][is_null]=true&filter[id][gt]=999880", 301),
        ("reading?sort=plain", "filter[plain][gte]=99997", 11),
        ("event?sort=id", "filter[id][gt]=997000", 301),
        ("event?sort=rank", "filter[rank][gte]=99700", 301),
    ];
    println!("| Page | First (ms) | Last (ms) | Ratio |\n|---|---|---|---|");
    let mut worst: f64 = 0.0;
    for (query, tail, rounds) in cases {
        let queries = [query.to_owned(), format!("{query}&cursor={}", reader.last_cursor(query, tail).await?)];
        let mut times = [Vec::new(), Vec::new()];
        for at in (0..2).cycle().take(2 * rounds) {
            let (page, time) = reader.page(&queries[at]).await?;
            assert_eq!(
                (page["records"].as_array().map(Vec::len), page["next_cursor"].is_null()),
                (Some(PAGE), at == 1)
            );
            times[at].push(time);
        }
        let [first, last] = times.map(|mut times| times.select_nth_unstable(rounds / 2).1.as_secs_f64() * 1e3);
        println!("| `{query}` | {first:.2} | {last:.2} | {:.2} |", last / first);
        worst = worst.max(last / first);
    }
    if worst <= 2.0 { Ok(()) } else { Err(Error::invalid("A last page costs more than twice the first.")) }
}
