//! Running statements on the control store, whichever database it is.

mod entries;
mod listing;
mod moves;
mod open;
mod promotion;
mod queues;
mod redrives;
mod time;
mod topics;
mod triggers;

pub use promotion::PROMOTED;

use crate::database::{self, Database, Dialect, Purpose, Statement, failed};
use qferry_contract::{Error, ErrorKind, Micros, Result};
use qferry_rules::accounts::FullName;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use time::StoreTime;
use tokio::time::timeout;
use uuid::Uuid;

/// The longest that a call waits for the control store.
const DEADLINE: Duration = Duration::from_secs(5);

/// What the key of each running replica's entry starts with.
pub(crate) const REPLICAS: &str = "replica/";

pub struct Store {
    database: Box<dyn Database>,
    /// How many writes have been committed.
    writes: AtomicU64,
    time: StoreTime,
    pub id: Uuid,
}

impl Store {
    /// `{now}` is the store's time.
    fn sql(&self, sql: &'static str) -> Statement {
        let now = match self.database.dialect() {
            Dialect::Sqlite => self.time.now().to_string(),
            Dialect::Postgres { .. } => "(extract(epoch FROM now()) * 1000000)::bigint".into(),
        };
        self.database.dialect().fill_in(&sql.replace("{now}", &now))
    }

    /// The time that all replicas agree on.
    pub async fn now(&self) -> Result<Micros> {
        let Dialect::Postgres { .. } = self.database.dialect() else { return Ok(self.time.now()) };
        let now = self.number(Purpose::Read, self.sql("SELECT {now}")).await;
        now.inspect(|now| self.time.set(*now))
    }

    /// As [`Self::now`], without a query. It may lag by as long as the last such query took.
    pub fn known_time(&self) -> Micros {
        self.time.now()
    }

    /// Converts a time of the store to a timestamp that users and messages can be given.
    pub fn timestamp(&self, time: Micros) -> Micros {
        match self.database.dialect() {
            Dialect::Sqlite => self.time.on_the_machine(time),
            Dialect::Postgres { .. } => time,
        }
    }

    /// Rises with every change to a queue.
    pub async fn changes(&self) -> Result<i64> {
        self.number(Purpose::Watch, self.sql("SELECT change_count FROM {schema}store")).await
    }

    /// Whether other replicas may be using this store.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared()
    }

    async fn number(&self, purpose: Purpose, query: Statement) -> Result<i64> {
        bounded(async { database::number(self.database.query(purpose, query).await?) }).await
    }

    async fn texts(&self, query: Statement) -> Result<Vec<String>> {
        bounded(async { database::texts(self.database.query(Purpose::Read, query).await?) }).await
    }

    async fn names(&self, query: Statement) -> Result<Vec<FullName>> {
        Ok(self.texts(query).await?.into_iter().map(FullName::trusted).collect())
    }

    async fn pairs(&self, query: Statement) -> Result<BTreeMap<String, String>> {
        bounded(async { database::pairs(self.database.query(Purpose::Read, query).await?) }).await
    }

    async fn records<T: DeserializeOwned>(&self, query: Statement) -> Result<Vec<T>> {
        from_json(self.texts(query).await?)
    }

    /// Runs an update, and reads the records that it returns.
    async fn take<T: DeserializeOwned>(&self, update: Statement) -> Result<Vec<T>> {
        let work = async {
            let mut transaction = self.database.begin().await?;
            let rows = transaction.fetch(update).await;
            transaction.end(outcome_of(&rows)).await?;
            database::texts(rows?)
        };
        from_json(bounded(work).await?)
    }

    /// Runs `first`, and `then` too if that changed a row, in one transaction.
    async fn change(&self, first: Statement, then: Vec<Statement>) -> Result<bool> {
        let work = async {
            let mut transaction = self.database.begin().await?;
            let statements = async {
                let changed = transaction.execute(first).await? > 0;
                for statement in then.into_iter().filter(|_| changed) {
                    transaction.execute(statement).await?;
                }
                Ok(changed)
            };
            let changed = statements.await;
            transaction.end(outcome_of(&changed)).await.and(changed)
        };
        let changed = bounded(work).await.map_err(Error::with_unknown_effect)?;
        self.writes.fetch_add(changed.into(), Ordering::Relaxed);
        Ok(changed)
    }

    /// Whether it can be read and written, as far as can be told within `time_limit`.
    pub async fn is_usable(&self, time_limit: Duration) -> bool {
        let write = match self.database.dialect() {
            // This writes no page, so it passes on a full disk. That is intended, since consumers
            // can still work there.
            Dialect::Sqlite => "UPDATE store SET change_count = change_count",
            // This is a real commit, so it waits for a synchronous standby. Each session writes its
            // own row, so it locks nothing that another replica needs.
            Dialect::Postgres { .. } => {
                "INSERT INTO {schema}notes VALUES ('ready/' || pg_backend_pid(), '', {now})
                 ON CONFLICT (name) DO UPDATE SET expires_at = excluded.expires_at"
            }
        };
        let writes_before = self.writes.load(Ordering::Relaxed);
        let (read, written) = futures::join!(
            timeout(time_limit, self.changes()),
            timeout(time_limit, self.change(self.sql(write), Vec::new()))
        );
        // The check queues behind other writes. If it times out while one of those succeeds, the
        // store is usable.
        let others_wrote = |_| self.writes.load(Ordering::Relaxed) > writes_before;
        matches!(read, Ok(Ok(_))) && written.map_or_else(others_wrote, |written| written.is_ok())
    }

    /// Rewrites the store's files, since the old value of a changed entry stays in their free
    /// space.
    pub async fn erase_old_values(&self) -> Result<()> {
        let run = |sql| bounded(self.database.query(Purpose::Write, self.sql(sql)));
        if let Dialect::Postgres { .. } = self.database.dialect() {
            return run("VACUUM FULL {schema}notes").await.map(drop);
        }
        run("VACUUM").await?;
        match self.number(Purpose::Write, self.sql("PRAGMA wal_checkpoint(TRUNCATE)")).await? {
            0 => Ok(()),
            _ => Err(Error::new(ErrorKind::Unavailable, "another process is reading its log")),
        }
    }

    pub async fn close(&self) {
        let _ = timeout(DEADLINE, self.database.close()).await;
    }
}

fn from_json<T: DeserializeOwned>(texts: Vec<String>) -> Result<Vec<T>> {
    texts.iter().map(|text| serde_json::from_str(text).map_err(damaged)).collect()
}

fn to_json(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(damaged)
}

fn damaged(error: serde_json::Error) -> Error {
    tracing::error!(%error, "a record of the control store cannot be read or written");
    Error::new(ErrorKind::Failed, format!("control store: {error}"))
}

/// Gives `work` the store's deadline. It is boxed so that it does not enlarge the futures of calls
/// on messages, which seldom come here.
fn bounded<T>(work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    let work = timeout(DEADLINE, Box::pin(work));
    async {
        let late = |_| Err(failed(format_args!("no answer within {} s", DEADLINE.as_secs())));
        work.await.unwrap_or_else(late).map_err(|error| {
            tracing::warn!(%error, "the control store failed");
            Error::new(ErrorKind::Unavailable, format!("control store: {error}"))
        })
    }
}

fn outcome_of<T>(work: &Result<T>) -> Result<()> {
    work.as_ref().map(drop).map_err(Error::clone)
}
