//! An open transaction, and running statements in it.

use crate::clock::Reading;
use crate::error::Classify;
use crate::known_queues::KnownQueues;
use qferry_contract::Result;
use rusqlite::{CachedStatement, Connection, Params};

pub struct Transaction<'a> {
    pub connection: &'a Connection,
    pub clock: Reading,
    /// The size of the envelopes that it has read.
    pub bytes_read: u64,
    pub known_queues: KnownQueues,
}

impl<'a> Transaction<'a> {
    pub fn on(connection: &'a Connection, clock: Reading) -> Self {
        Self { connection, clock, bytes_read: 0, known_queues: KnownQueues::default() }
    }

    /// For a statement that is run for each message, since finding it in the cache takes a while.
    pub fn prepare(&self, sql: &str) -> Result<CachedStatement<'a>> {
        self.connection.prepare_cached(sql).classify()
    }

    pub fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.prepare(sql)?.execute(params).classify()
    }

    /// Reads no further than `limit` rows, so a statement needs no `LIMIT`.
    pub fn select<T>(
        &self,
        sql: &str,
        params: impl Params,
        limit: usize,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut query = self.prepare(sql)?;
        let rows = query.query_map(params, read).classify()?;
        rows.take(limit).collect::<rusqlite::Result<_>>().classify()
    }

    pub fn select_one<T>(&self, sql: &str, params: impl Params) -> Result<Option<T>>
    where
        T: for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>,
    {
        Ok(self.select(sql, params, 1, |row| row.try_into())?.pop())
    }
}
