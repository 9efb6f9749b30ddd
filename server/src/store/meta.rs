//! Facts about the database as a whole, by name.

use super::session::Session;
use crate::{
    schema::Result,
    sql::{Mutation, Table, lookup, table},
};

table!(MetaRow = Table::new("onefold_meta"), { name: String, value: String });

fn fact(name: &str, value: &str) -> Mutation {
    MetaRow::TABLE.insert([MetaRow::name.set(name), MetaRow::value.set(value)])
}

impl Session {
    pub async fn meta(&self, name: &str) -> Result<Option<String>> {
        self.first(lookup(MetaRow::value, [MetaRow::name.eq(name)])).await
    }

    pub async fn set_meta(&self, name: &str, value: &str) -> Result<()> {
        self.apply(fact(name, value).or_update(MetaRow::name, [MetaRow::value.set(value)], [])).await.map(drop)
    }

    /// Stores a fact unless it is there, and says whether it was new. A concurrent transaction that stores the same
    /// name waits for this one.
    pub async fn set_meta_once(&self, name: &str, value: &str) -> Result<bool> {
        Ok(self.apply(fact(name, value).or_ignore()).await? == 1)
    }

    pub async fn remove_meta(&self, name: &str) -> Result<()> {
        self.apply(MetaRow::TABLE.delete([MetaRow::name.eq(name)])).await.map(drop)
    }
}
