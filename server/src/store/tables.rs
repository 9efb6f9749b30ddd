//! Runs the typed statements on the runtime's own tables.

use futures_util::future::BoxFuture;
use sea_orm::{QueryResult, Statement};

use super::{Store, session::Session};
use crate::{
    schema::Result,
    sql::{Lookup, Mutation, Projection},
};

impl Session {
    pub async fn all<P: Projection>(&self, lookup: Lookup<P>) -> Result<Vec<P::Row>> {
        self.rows(self.build(&lookup.0)).await?.iter().map(|row| P::read(row, 0)).collect()
    }

    pub async fn first<P: Projection>(&self, lookup: Lookup<P>) -> Result<Option<P::Row>> {
        Ok(self.all(lookup).await?.into_iter().next())
    }

    /// Hands over one row at a time, however many there are.
    pub async fn each<P: Projection>(
        &self,
        lookup: Lookup<P>,
        mut each: impl FnMut(P::Row) -> Result<()> + Send,
    ) -> Result<()> {
        self.scan(self.build(&lookup.0), |row| each(P::read(&row, 0)?)).await
    }

    /// As [`Session::each`], in a transaction, where the time limit is for each part.
    pub async fn each_slowly<P: Projection>(
        &self,
        lookup: Lookup<P>,
        mut each: impl FnMut(P::Row) -> Result<()> + Send,
    ) -> Result<()> {
        self.scan_slowly(self.build(&lookup.0), |row| each(P::read(&row, 0)?)).await
    }

    /// Gives the number of rows that it touched.
    pub fn apply(&self, mutation: Mutation) -> BoxFuture<'_, Result<u64>> {
        self.execute(self.prepared(&mutation))
    }

    /// Gives these columns of the row that it touched.
    pub async fn apply_returning<P: Projection>(&self, mutation: Mutation, columns: P) -> Result<Option<P::Row>> {
        let rows = self.rows(self.prepared(&mutation.returning(&columns))).await;
        rows.map_err(|error| self.after_write(error))?.first().map(|row| P::read(row, 0)).transpose()
    }

    fn rows(&self, statement: Statement) -> BoxFuture<'_, Result<Vec<QueryResult>>> {
        self.query_briefly(statement)
    }

    fn prepared(&self, mutation: &Mutation) -> Statement {
        if mutation.0.decides_access {
            self.changes_access();
        }
        mutation.built(self.dialect())
    }
}

impl Store {
    /// In a transaction of its own.
    pub async fn apply(&self, mutation: Mutation) -> Result<u64> {
        let db = self.writer().await?;
        let touched = db.apply(mutation).await?;
        db.commit().await.map(|()| touched)
    }
}
