//! The control store on PostgreSQL, over the connections of the PostgreSQL adapter.

use crate::config::Control;
use async_trait::async_trait;
use qferry_contract::{ErrorKind, Result};
use qferry_control::database::{Database, Dialect, Purpose, Row, Statement, Transaction, Value};
use qferry_postgres::{Loan, Pool, Query, Server};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Row as _};

pub struct Postgres {
    /// One for each purpose.
    pools: [Pool; 3],
    schema: String,
    dialect: Dialect,
}

impl Postgres {
    /// It connects at the first call.
    pub fn new(Control { url, schema }: &Control) -> Self {
        let server = Server::at(url);
        Self {
            pools: Purpose::ALL.map(|purpose| Pool::new(&server, purpose.connections())),
            dialect: Dialect::Postgres { quoted_schema: qferry_postgres::quote(schema) },
            schema: schema.clone(),
        }
    }

    pub async fn has_store(&self) -> Result<bool> {
        let mut loan = self.pool(Purpose::Read).borrow().await?;
        let found = qferry_postgres::has_table(&mut loan, &self.schema, "store").await;
        loan.finish(found)
    }

    fn pool(&self, purpose: Purpose) -> &Pool {
        &self.pools[purpose as usize]
    }

    async fn begin_durably(&self) -> Result<Loan<'_>> {
        let writer = self.pool(Purpose::Write);
        once_more(|| writer.begin_with(AssertSqlSafe(qferry_postgres::begin_durably()))).await
    }
}

#[async_trait]
impl Database for Postgres {
    fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn query(&self, purpose: Purpose, statement: Statement) -> Result<Vec<Row>> {
        let attempt = || async {
            let mut loan = self.pool(purpose).borrow().await?;
            let rows = loan.fetch(bound(statement.clone()), read_row).await;
            loan.finish(rows)
        };
        once_more(attempt).await
    }

    async fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(Open(self.begin_durably().await?)))
    }

    async fn begin_migration(&self) -> Result<Box<dyn Transaction + '_>> {
        let mut loan = self.begin_durably().await?;
        qferry_postgres::claim_schema(&mut loan, &self.schema).await?;
        Ok(Box::new(Open(loan)))
    }
}

struct Open<'a>(Loan<'a>);

#[async_trait]
impl Transaction for Open<'_> {
    async fn execute(&mut self, statement: Statement) -> Result<u64> {
        self.0.execute(bound(statement)).await
    }

    async fn execute_script(&mut self, script: String) -> Result<()> {
        self.0.execute_script(AssertSqlSafe(script)).await
    }

    async fn fetch(&mut self, statement: Statement) -> Result<Vec<Row>> {
        self.0.fetch(bound(statement), read_row).await
    }

    async fn end(self: Box<Self>, work: Result<()>) -> Result<()> {
        self.0.commit(work).await
    }
}

/// The server may have closed a connection while it was idle. The second attempt gets a new one.
async fn once_more<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    match attempt().await {
        Err(error) if error.kind == ErrorKind::Unavailable => Box::pin(attempt()).await,
        outcome => outcome,
    }
}

fn bound(Statement { sql, values }: Statement) -> Query {
    values.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, value| match value {
        Value::Text(text) => query.bind(text),
        Value::Number(number) => query.bind(number),
    })
}

fn read_row(row: &PgRow) -> sqlx::Result<Row> {
    let column =
        |at| row.try_get(at).map(Value::Text).or_else(|_| row.try_get(at).map(Value::Number));
    (0..row.len()).map(column).collect()
}
