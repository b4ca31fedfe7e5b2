//! Lending connections.
//!
//! sqlx's pool checks each connection as it comes back, which doubles the round trips of a
//! one-statement call, and waits for a silent one without end. Here a connection comes back only
//! from a call that ended cleanly. Any other is closed, which rolls back what the call had begun.

use crate::cursor::Search;
use crate::error::Classify;
use crate::server::{Server, Session};
use parking_lot::Mutex;
use qferry_contract::{Error, ErrorKind, Result};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Executor, FromRow, PgConnection, Postgres, SqlSafeStr};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Load balancers drop idle connections without closing them.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// The address may lead to another server by then, though this one still answers.
const MAX_AGE: Duration = Duration::from_secs(600);

/// A call that is dropped after this long has probably met a connection that is silent.
const SUSPICIOUS_AFTER: Duration = Duration::from_secs(2);

pub type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

pub struct Pool {
    pub(crate) server: Arc<Server>,
    slots: Semaphore,
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    connection: PgConnection,
    session: Session,
    opened: Instant,
    since: Instant,
}

/// A connection on loan. It goes back through [`Loan::finish`] or [`Loan::commit`].
pub struct Loan<'a> {
    pub(crate) connection: PgConnection,
    /// Where a claim in this transaction looks for messages.
    pub(crate) search: Search,
    session: Session,
    opened: Instant,
    /// Last, so that the session has been given up before the slot is free for another.
    slot: Slot<'a>,
}

struct Slot<'a> {
    pool: &'a Pool,
    round: u64,
    /// `None` once the call has come to its end.
    in_use_since: Option<Instant>,
    _permit: SemaphorePermit<'a>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if self.in_use_since.is_some_and(|since| since.elapsed() >= SUSPICIOUS_AFTER) {
            self.pool.server.stop_reusing(self.round);
        }
    }
}

impl Pool {
    pub fn new(server: &Arc<Server>, max_connections: u32) -> Self {
        let slots = Semaphore::new(max_connections as usize);
        Self { server: Arc::clone(server), slots, idle: Mutex::default() }
    }

    /// It may wait without end, so the caller sets a deadline.
    pub async fn borrow(&self) -> Result<Loan<'_>> {
        let permit =
            self.slots.acquire().await.map_err(|why| Error::new(ErrorKind::Failed, why))?;
        let (now, round) = (Instant::now(), self.server.round());
        let kept = {
            let mut idle = self.idle.lock();
            idle.retain(|it| {
                it.session.round == round && now - it.since < MAX_IDLE && now - it.opened < MAX_AGE
            });
            idle.pop()
        };
        let (connection, session, opened) = match kept {
            Some(Idle { connection, session, opened, .. }) => (connection, session, opened),
            None => {
                let (connection, session) = Box::pin(self.server.connect()).await?;
                (connection, session, now)
            }
        };
        let slot =
            Slot { pool: self, round: session.round, in_use_since: Some(now), _permit: permit };
        Ok(Loan { connection, search: Search::EVERYWHERE, session, opened, slot })
    }

    /// `begin` starts the transaction.
    pub async fn begin_with(&self, begin: impl SqlSafeStr) -> Result<Loan<'_>> {
        let mut loan = self.borrow().await?;
        match loan.execute_script(begin).await {
            Ok(()) => Ok(loan),
            Err(error) => Err(loan.discard(error)),
        }
    }
}

impl Loan<'_> {
    pub async fn execute_script(&mut self, script: impl SqlSafeStr) -> Result<()> {
        self.connection.execute(sqlx::raw_sql(script)).await.classify().map(drop)
    }

    pub async fn execute(&mut self, query: Query) -> Result<u64> {
        Ok(query.execute(&mut self.connection).await.classify()?.rows_affected())
    }

    pub async fn fetch<T>(
        &mut self,
        query: Query,
        read: impl Fn(&PgRow) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = query.fetch_all(&mut self.connection).await.classify()?;
        rows.iter().map(read).collect::<sqlx::Result<_>>().classify()
    }

    pub async fn fetch_one<T: for<'r> FromRow<'r, PgRow>>(
        &mut self,
        query: Query,
    ) -> Result<Option<T>> {
        Ok(self.fetch(query, |row| T::from_row(row)).await?.pop())
    }

    /// Ends a call that was not in a transaction. A lost race leaves the connection sound.
    pub fn finish<T>(mut self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if error.kind != ErrorKind::Conflict => Err(self.discard(error)),
            outcome => {
                self.slot.in_use_since = None;
                let Self { connection, session, opened, slot, .. } = self;
                let since = Instant::now();
                slot.pool.idle.lock().push(Idle { connection, session, opened, since });
                outcome
            }
        }
    }

    /// Ends a transaction: commits it if its work succeeded.
    pub async fn commit<T>(mut self, work: Result<T>) -> Result<T> {
        match work {
            Ok(result) => {
                let committed = self.connection.execute("COMMIT").await.classify_commit();
                self.finish(committed.map(|_| result))
            }
            Err(error) if matches!(error.kind, ErrorKind::Fenced | ErrorKind::Conflict) => {
                let rolled_back = self.execute_script("ROLLBACK").await;
                self.finish(rolled_back).and(Err(error))
            }
            Err(error) => Err(self.discard(error)),
        }
    }

    fn discard(mut self, error: Error) -> Error {
        self.slot.in_use_since = None;
        if error.kind == ErrorKind::Unavailable {
            self.slot.pool.server.stop_reusing(self.session.round);
        }
        error
    }
}
