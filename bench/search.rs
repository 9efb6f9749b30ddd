//! How fast and how well `search` finds records, over HTTP: `cargo xtask search [CRANFIELD]`.
//!
//! It runs on SQLite, or on PostgreSQL with `ONEFOLD_TEST_DATABASE_URL`. Without an argument it times searches in 1,000,000
//! records. With the folder of the Cranfield collection in TREC's format, it grades the ranking.

use std::{collections::HashMap, path::Path, time::Instant};

use onefold::{prelude::*, sea_orm::ConnectionTrait, serde_json::Value, testing::TestApp, tokio};

const ROWS: usize = 1_000_000;

/// A shelf of articles.
#[entity]
#[access(read = signed_in)]
pub struct Journal {
    #[field(key)]
    pub id: i64,
    #[field(label)]
    pub name: String,
}

/// Some text.
#[entity(soft_delete)]
#[access(read = signed_in)]
pub struct Article {
    #[field(key)]
    pub id: i64,
    #[field(label, search, language = english)]
    pub title: String,
    #[field(search, language = english)]
    pub text: String,
    #[field(index, default = 0)]
    pub rank: i64,
}

/// A title that is searched with its journal's name.
#[entity(soft_delete, search(journal))]
#[access(read = signed_in)]
pub struct Review {
    #[field(key)]
    pub id: i64,
    #[field(label, search, index)]
    pub title: String,
    #[field(references = Journal)]
    pub journal_id: i64,
}

struct Reader {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Reader {
    async fn list(&self, entity: &str, arguments: &Value) -> Result<Vec<Value>> {
        let request = self.http.post(format!("{}/api/v1/entities/{entity}/-/query", self.url)).json(arguments);
        let page: Value = request.bearer_auth(&self.token).send().await?.error_for_status()?.json().await?;
        Ok(page["records"].as_array().cloned().unwrap_or_default())
    }
}

/// Each `r…x` is in 10 records, each `m…x` in 1,000 and each `c…x` in 100,000.
async fn seed(app: &TestApp) -> Result<()> {
    let word = |letter: char, among: usize| format!("'{letter}' || (i * 7919 % {among}) || 'x '");
    let (title, kept) = (format!("{} || {}", word('r', ROWS / 10), word('c', 10)), "version, created_at, updated_at");
    let text = format!("'The findings on ' || {} || 'were running ahead of the plan'", word('m', ROWS / 1_000));
    let tables = [
        (1_000, "journal (id, name", "i, 'j' || i || 'x'".to_owned()),
        (ROWS, "article (id, title, text, rank", format!("i, {title}, {text}, i * 7919 % {}", ROWS / 10)),
        (ROWS, "review (id, title, journal_id", format!("i, {title}, i % 1000 + 1")),
    ];
    for (rows, columns, values) in tables {
        let started = Instant::now();
        for first in (1..=rows).step_by(20_000) {
            let insert = format!(
                "WITH RECURSIVE n (i) AS (SELECT CAST({first} AS bigint) UNION ALL SELECT i + 1 FROM n WHERE i < {}) \
                 INSERT INTO {columns}, {kept}) SELECT {values}, 1, u.created_at, u.created_at \
                 FROM n CROSS JOIN onefold_user u WHERE u.email = 'admin@localhost'",
                rows.min(first + 19_999)
            );
            app.admin().transact(async |cx| Ok(cx.transaction()?.execute_unprepared(&insert).await?)).await?;
        }
        println!("{rows} rows of {} took {:.0?}", columns.split(' ').next().unwrap_or_default(), started.elapsed());
    }
    app.admin().transact(async |cx| Ok(cx.transaction()?.execute_unprepared("ANALYZE").await.map(drop)?)).await
}

async fn speed(app: &TestApp, reader: &Reader) -> Result<()> {
    seed(app).await?;
    let cases = [
        ("article", json!({"sort": ["rank"]}), 25, 301),
        ("article", json!({"search": "r4242x"}), 10, 301),
        ("review", json!({"search": "r4242x"}), 10, 301),
        ("review", json!({"sort": ["title"]}), 25, 301),
        ("article", json!({"search": "r4242x c2x"}), 10, 31),
        ("article", json!({"search": "r4242x m77x", "match": "any"}), 25, 31),
        ("article", json!({"search": "m77x"}), 25, 31),
        ("review", json!({"search": "j77x"}), 25, 31),
        ("article", json!({"search": "c7x"}), 25, 5),
    ];
    // In turns, so that the machine's drift meets all alike.
    let mut times = vec![Vec::new(); cases.len()];
    for round in 0..301 {
        for ((entity, arguments, found, _), times) in
            cases.iter().zip(&mut times).filter(|((.., rounds), _)| round < *rounds)
        {
            let started = Instant::now();
            assert_eq!(reader.list(entity, arguments).await?.len(), *found, "{arguments}");
            times.push(started.elapsed());
        }
    }
    let medians = times
        .iter_mut()
        .zip(&cases)
        .map(|(times, (.., rounds))| times.select_nth_unstable(rounds / 2).1.as_secs_f64() * 1e3);
    let medians: Vec<_> = medians.collect();
    println!("| List | Median (ms) | Ratio |\n|---|---|---|");
    for ((entity, arguments, ..), median) in cases.iter().zip(&medians) {
        println!("| {entity} `{arguments}` | {median:.2} | {:.2} |", median / medians[0]);
    }
    if medians[1] <= 3.0 * medians[0] {
        Ok(())
    } else {
        Err(Error::invalid("A rare word costs more than three pages."))
    }
}

/// The text of each element of that name.
fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    xml.split(&format!("<{name}>")).skip(1).filter_map(|rest| Some(rest.split_once(&format!("</{name}>"))?.0)).collect()
}

fn gain(grades: impl Iterator<Item = u8>) -> f64 {
    grades.take(10).zip(2..).map(|(grade, place)| f64::from(grade) / f64::from(place).log2()).sum()
}

async fn quality(app: &TestApp, reader: &Reader, folder: &Path) -> Result<()> {
    let read = |name| std::fs::read_to_string(folder.join(name));
    let (documents, questions, judgements) =
        (read("cran.all.1400.xml")?, read("cran.qry.xml")?, read("cranqrel.trec.txt")?);
    for document in elements(&documents, "doc") {
        let [id, title, text] = ["docno", "title", "text"].map(|name| elements(document, name).concat());
        let data = json!({"id": id, "title": title, "text": text});
        app.admin().call("create_record", json!({"entity": "article", "data": data})).await?;
    }
    // The judgements number the questions by their order.
    let mut grades = HashMap::<usize, HashMap<i64, u8>>::new();
    for line in judgements.lines() {
        if let [question, _, document, grade] = line.split_whitespace().collect::<Vec<_>>()[..] {
            grades.entry(question.parse()?).or_default().insert(document.parse()?, grade.parse()?);
        }
    }
    let (questions, started, mut total) = (elements(&questions, "title"), Instant::now(), 0.0);
    for (question, number) in questions.iter().zip(1..) {
        let found = reader.list("article", &json!({"search": question, "match": "any", "limit": 10})).await?;
        let grade =
            |record: &Value| record["id"].as_i64().and_then(|id| grades[&number].get(&id)).copied().unwrap_or(0);
        let mut best: Vec<_> = grades[&number].values().copied().collect();
        best.sort_unstable();
        total += gain(found.iter().map(grade)) / gain(best.into_iter().rev());
    }
    let (count, mean) = (questions.len(), total / questions.len() as f64);
    println!("nDCG@10 of {count} questions: {mean:.4}, in {:.0?} each", started.elapsed() / count as u32);
    if mean >= 0.36 { Ok(()) } else { Err(Error::invalid("The ranking is below 0.36.")) }
}

#[tokio::main]
async fn main() -> Result<()> {
    let app = TestApp::start(App::new("search", "1").modules_in(module_path!())).await?;
    let token = app.user("reader@example.com", &[]).await?.token("bench", "read").await?;
    let reader = Reader { http: reqwest::Client::builder().no_proxy().build()?, url: app.url().to_owned(), token };
    match std::env::args_os().nth(1) {
        Some(folder) => quality(&app, &reader, folder.as_ref()).await,
        None => speed(&app, &reader).await,
    }
}
