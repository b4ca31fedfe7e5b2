//! The backend's schema, and the transactions on it.

use crate::error::Classify;
use crate::pool::{Loan, Pool, Query};
use crate::server::Server;
use qferry_contract::Result;
use sqlx::AssertSqlSafe;
use sqlx::postgres::PgRow;
use std::sync::Arc;

/// How long a transaction may wait for its replica's next statement, in milliseconds. A frozen
/// replica keeps its locks for that long.
pub const FROZEN_AFTER_MS: usize = 2000;

/// Local to the transaction, so they hold behind a transaction pooler and leak to nobody.
/// A queue's size changes faster than its statistics, so only plans by index are left open.
const TRANSACTION_SETTINGS: &str = "
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL statement_timeout = 10000";

/// Starts a transaction that a frozen replica cannot keep open.
pub fn begin() -> String {
    format!("BEGIN; SET LOCAL idle_in_transaction_session_timeout = {FROZEN_AFTER_MS}")
}

pub struct Database {
    pub pool: Pool,
    pub schema: String,
    begin: Arc<str>,
}

impl Database {
    pub fn new(server: &Arc<Server>, schema: &str, max_connections: u32) -> Self {
        let path = quote(schema);
        let begin = format!("{}; SET LOCAL search_path = {path};{TRANSACTION_SETTINGS}", begin());
        Self {
            pool: Pool::new(server, max_connections),
            schema: schema.into(),
            begin: begin.into(),
        }
    }

    pub async fn borrow(&self) -> Result<Loan<'_>> {
        self.pool.borrow().await
    }

    pub async fn begin(&self) -> Result<Loan<'_>> {
        self.pool.begin_with(AssertSqlSafe(Arc::clone(&self.begin))).await
    }

    /// A transaction that only reads holds back no claim cursor, however long it takes.
    pub async fn begin_reading(&self) -> Result<Loan<'_>> {
        let begin = format!("{}; SET TRANSACTION READ ONLY", self.begin);
        self.pool.begin_with(AssertSqlSafe(begin)).await
    }

    /// A statement that calls one of the schema's functions.
    pub fn call(&self, function: &str) -> Query {
        sqlx::query(AssertSqlSafe(format!("SELECT * FROM {}.{function}", quote(&self.schema))))
    }

    /// Runs a statement as a transaction of its own. It reads to the end, since the commit comes
    /// after the rows.
    pub async fn run(&self, query: Query) -> Result<Vec<PgRow>> {
        let mut loan = self.borrow().await?;
        let rows = query.fetch_all(&mut loan.connection).await.classify_commit();
        loan.finish(rows)
    }
}

pub fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}
