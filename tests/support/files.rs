//! Requests whose bodies are files, and waiting for what happens in the background.

use std::time::Duration;

use onefold::serde_json::Value as Json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Answer, Api, World, json, send};

/// Asks until the answer is there. The limit only ends a test that has failed.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..2_400 {
        if let Some(found) = probe().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("waited in vain for {what}");
}

/// A request to a link, with no token. `link` is a tool's result.
pub fn to_link(method: &str, link: &Json, rest: &str) -> reqwest::RequestBuilder {
    let (origin, secret) = link["url"].as_str().unwrap().split_once("/links/").unwrap();
    Api::new(origin, None).request(&format!("{method} /links/{secret}{rest}"))
}

impl Api {
    pub async fn put(&self, line: &str, bytes: impl Into<Vec<u8>>) -> Answer {
        send(self.request(line).body(bytes.into())).await
    }

    pub async fn bytes(&self, path: &str) -> Vec<u8> {
        self.request(&format!("GET {path}"))
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .bytes()
            .await
            .unwrap()
            .into()
    }

    /// The run's status, once it has all that `part` has.
    pub async fn run_with(&self, run: &Json, part: Json) -> Json {
        let status = async || self.ok("get_run_status", json!({"run_id": run["run_id"]})).await;
        eventually(&format!("a run with {part}"), async || {
            Some(status().await).filter(|status| super::includes(status, &part))
        })
        .await
    }
}

impl World {
    /// The number of files in the storage, whole or not.
    pub fn stored_files(&self) -> usize {
        let entries = std::fs::read_dir(self.app.database().folder().join("files")).into_iter().flatten();
        entries.filter(|entry| entry.as_ref().unwrap().path().is_file()).count()
    }

    pub async fn sql(&self, statement: &str) {
        sql(&self.app, statement).await;
    }
}

pub async fn sql(app: &onefold::Instance, sql: &str) {
    use onefold::sea_orm::ConnectionTrait;
    app.admin().transact(async |cx| Ok(cx.transaction()?.execute_unprepared(sql).await?)).await.unwrap();
}

/// All that a reader of the database would find, as text: SQLite's file with its log and its copies, or every row.
pub async fn all_stored(url: &str) -> String {
    use onefold::sea_orm::{ConnectionTrait, DbBackend, Statement};
    if let Some(file) = url.strip_prefix("sqlite://") {
        let beside =
            std::fs::read_dir(std::path::Path::new(file).parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
        let own = beside.filter(|path| path.to_str().unwrap().starts_with(file));
        // Closing a file of a database that is open in this process would release its locks.
        let bytes = std::process::Command::new("cat").args(own).output().unwrap().stdout;
        return String::from_utf8_lossy(&bytes).into_owned();
    }
    let db = super::connect(url).await;
    let every_row = "SELECT string_agg(query_to_xml(format('TABLE %I', tablename), false, false, '')::text, '') \
                     FROM pg_tables WHERE schemaname = current_schema()";
    let row = db.query_one_raw(Statement::from_string(DbBackend::Postgres, every_row)).await.unwrap().unwrap();
    db.close().await.unwrap();
    row.try_get_by_index(0).unwrap()
}

/// A request whose body is sent in two parts, so that something can happen in between.
pub struct SlowUpload(tokio::net::TcpStream, &'static str);

impl SlowUpload {
    /// Returns once the server has let the caller in, and asked for the body.
    pub async fn begin(request: reqwest::RequestBuilder, body: &'static str) -> Self {
        let request = request.build().unwrap();
        let mut stream = tokio::net::TcpStream::connect(request.url().authority()).await.unwrap();
        let headers: String =
            request.headers().iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap())).collect();
        let head = format!(
            "{} {}?{} HTTP/1.1\r\nhost: {}\r\n{headers}content-length: {}\r\nexpect: 100-continue\r\nconnection: close\r\n\r\n",
            request.method(),
            request.url().path(),
            request.url().query().unwrap_or_default(),
            request.url().authority(),
            body.len()
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut go_on = [0; 25];
        stream.read_exact(&mut go_on).await.unwrap();
        assert_eq!(&go_on, b"HTTP/1.1 100 Continue\r\n\r\n");
        Self(stream, body)
    }

    /// Gives the status.
    pub async fn finish(mut self) -> u16 {
        self.0.write_all(self.1.as_bytes()).await.unwrap();
        let mut answer = String::new();
        self.0.read_to_string(&mut answer).await.unwrap();
        answer[9..12].parse().unwrap()
    }
}
