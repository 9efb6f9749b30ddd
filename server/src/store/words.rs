//! Puts the words in the place of the text that triggers have copied to a [`WordTable`].

use onefold_macros::boxed;
use sea_orm::QueryResult;
use serde_json::Value as Json;

use super::Session;
use crate::{schema::Result, sql::WordTable};

impl Session {
    #[boxed]
    pub async fn refresh_words(&self, table: WordTable) -> Result<()> {
        if let Some(remove) = table.remove_orphans() {
            self.run(&remove, Vec::new()).await?;
        }
        let mut after = 0;
        loop {
            let (short, long) = self.read_due(table, self.statement(&table.due(after), Vec::new())).await?;
            let last = short.iter().map(|(id, _)| id).chain(&long).max().copied();
            let is_full = short.len() + long.len() == WordTable::BATCH;
            self.store_words(table, after, short).await?;
            for id in long {
                let (row, _) = self.read_due(table, self.statement(&table.long_row(), vec![id.into()])).await?;
                self.store_words(table, after, row).await?;
            }
            let Some(last) = last.filter(|_| is_full) else { return Ok(()) };
            after = last;
        }
    }

    /// Gives the rows that came with their text, and the ids of the others.
    async fn read_due(&self, table: WordTable, select: sea_orm::Statement) -> Result<(Vec<(i64, Json)>, Vec<i64>)> {
        let (mut rows, mut others) = (Vec::new(), Vec::new());
        let read = |row: QueryResult| {
            match row.try_get_many_by_index()? {
                (id, true) => rows.push((id, table.row(id, |at| row.try_get_by_index(at + 2))?)),
                (id, false) => others.push(id),
            }
            Ok(())
        };
        self.scan(select, read).await.map(|()| (rows, others))
    }

    async fn store_words(&self, table: WordTable, after: i64, rows: Vec<(i64, Json)>) -> Result<()> {
        if !rows.is_empty() {
            let rows = rows.into_iter().map(|(_, row)| row).collect::<Json>().to_string();
            self.run(&table.store(after), vec![rows.into()]).await?;
        }
        Ok(())
    }
}
