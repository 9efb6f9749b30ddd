//! Facts about the database as a whole, by name.

use super::Session;
use crate::Result;

impl Session {
    pub async fn meta(&self, name: &str) -> Result<Option<String>> {
        self.one("SELECT value FROM onefold_meta WHERE name = $1", vec![name.into()]).await
    }

    pub async fn set_meta(&self, name: &str, value: &str) -> Result<()> {
        let upsert =
            "INSERT INTO onefold_meta (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.run(upsert, vec![name.into(), value.into()]).await.map(drop)
    }

    /// Stores a fact unless it is there, and says whether it was new. A concurrent transaction that stores the same
    /// name waits for this one.
    pub async fn set_meta_once(&self, name: &str, value: &str) -> Result<bool> {
        let insert = "INSERT INTO onefold_meta (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(self.run(insert, vec![name.into(), value.into()]).await? == 1)
    }

    pub async fn remove_meta(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM onefold_meta WHERE name = $1", vec![name.into()]).await.map(drop)
    }
}
