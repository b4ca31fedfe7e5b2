//! Connections and transactions.
//!
//! sqlx's pool checks each connection as it comes back, which doubles the round trips of a
//! one-statement call. Here a connection comes back only from a call that ended cleanly; any other
//! is closed, which also rolls back whatever a cancelled call had begun.

use crate::error::Classify;
use crate::open::quote;
use parking_lot::Mutex;
use qferry_contract::{Error, ErrorKind, Result};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// Load balancers drop quiet connections without a word.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// Local to the transaction, so they hold behind a transaction pooler and leak to nobody.
/// A queue's size changes faster than its statistics, so only plans by index are left open.
const TRANSACTION_SETTINGS: &str = "
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL statement_timeout = 10000;
    SET LOCAL idle_in_transaction_session_timeout = 10000";

pub struct Database {
    pub options: PgConnectOptions,
    pub schema: String,
    begin: Arc<str>,
    slots: Semaphore,
    idle: Mutex<Vec<(PgConnection, Instant)>>,
}

/// A connection on loan. It goes back through [`Loan::finish`] or [`Loan::commit`].
pub struct Loan<'a> {
    pub connection: PgConnection,
    database: &'a Database,
    _slot: SemaphorePermit<'a>,
}

pub async fn connect(options: &PgConnectOptions) -> Result<PgConnection> {
    // sqlx yields 800 times as it hashes a password, and on a busy runtime each is a long wait.
    let (runtime, owned) = (tokio::runtime::Handle::current(), options.clone());
    let (mut reply, answer) = oneshot::channel();
    // The timer stays on this side: on that thread it would outlive the runtime, and panic.
    let connecting = async move {
        tokio::select! {
            () = reply.closed() => {}
            connected = PgConnection::connect_with(&owned) => drop(reply.send(connected)),
        }
    };
    tokio::task::spawn_blocking(move || runtime.block_on(connecting));
    let timed_out = || Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into());
    let connected = timeout(CONNECT_TIMEOUT, answer).await.ok().and_then(|sent| sent.ok());
    connected.unwrap_or_else(timed_out).classify().map_err(|error| {
        let place = format!("{}:{}", options.get_host(), options.get_port());
        Error { message: format!("{error} ({place})"), ..error }
    })
}

impl Database {
    pub fn new(options: PgConnectOptions, schema: &str, max_connections: u32) -> Self {
        let begin =
            format!("BEGIN; SET LOCAL search_path = {};{TRANSACTION_SETTINGS}", quote(schema));
        Self {
            options,
            schema: schema.into(),
            begin: begin.into(),
            slots: Semaphore::new(max_connections as usize),
            idle: Mutex::default(),
        }
    }

    pub async fn borrow(&self) -> Result<Loan<'_>> {
        let slot = self.slots.acquire().await.map_err(|why| Error::new(ErrorKind::Failed, why))?;
        let kept = {
            let mut idle = self.idle.lock();
            idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
            idle.pop()
        };
        let connection = match kept {
            Some((connection, _)) => connection,
            None => Box::pin(connect(&self.options)).await?,
        };
        Ok(Loan { connection, database: self, _slot: slot })
    }

    pub async fn begin(&self) -> Result<Loan<'_>> {
        let mut loan = self.borrow().await?;
        let begin = sqlx::raw_sql(AssertSqlSafe(Arc::clone(&self.begin)));
        let begun = loan.connection.execute(begin).await.classify();
        self.check(begun).map(|_| loan)
    }

    /// Whatever broke one connection has probably broken the idle ones too.
    fn check<T>(&self, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            self.forget_idle();
        }
        outcome
    }

    pub fn forget_idle(&self) {
        self.idle.lock().clear();
    }
}

impl Loan<'_> {
    /// Ends a call that was not in a transaction.
    pub fn finish<T>(self, outcome: Result<T>) -> Result<T> {
        if outcome.is_ok() {
            self.database.idle.lock().push((self.connection, Instant::now()));
        }
        self.database.check(outcome)
    }

    /// Ends a transaction: commits it if its work succeeded.
    pub async fn commit<T>(mut self, work: Result<T>) -> Result<T> {
        match work {
            Ok(result) => {
                let committed = self.connection.execute("COMMIT").await.classify_commit();
                self.finish(committed.map(|_| result))
            }
            Err(error) if matches!(error.kind, ErrorKind::Fenced | ErrorKind::Conflict) => {
                let rolled_back = self.connection.execute("ROLLBACK").await.classify();
                self.finish(rolled_back).and(Err(error))
            }
            failed => self.finish(failed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    #[test]
    fn stopping_during_a_connect_panics_nowhere() {
        static PANICKED: AtomicBool = AtomicBool::new(false);
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICKED.fetch_or(std::thread::current().name() == Some("stopping"), SeqCst);
            report(panic);
        }));
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = silent.local_addr().unwrap().port();
        // It is a race, which few rounds lose.
        for _ in 0..500 {
            let options = PgConnectOptions::new_without_pgpass().host("127.0.0.1").port(port);
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let runtime = builder.thread_name("stopping").enable_all().build().unwrap();
            runtime.spawn(async move { connect(&options).await });
            let (mut accepted, _) = silent.accept().unwrap();
            std::io::Read::read_exact(&mut accepted, &mut [0]).unwrap();
            drop(runtime);
        }
        assert!(!PANICKED.load(SeqCst));
    }
}
