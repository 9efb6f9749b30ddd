//! Requests whose bodies are files, and waiting for what happens in the background.

use std::time::Duration;

use onefold::serde_json::Value as Json;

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
        std::fs::read_dir(self.app.database().folder().join("files")).map_or(0, Iterator::count)
    }

    pub async fn sql(&self, sql: &str) {
        use onefold::sea_orm::ConnectionTrait;
        self.app.admin().transact(async |cx| Ok(cx.transaction()?.execute_unprepared(sql).await?)).await.unwrap();
    }
}
