//! The control store on SQLite: in a file for a single gateway, or in memory for the simulator.

use crate::database::{Database, Dialect, Purpose, Row, Statement, Transaction, Value, failed};
use async_trait::async_trait;
use futures::future::select_all;
use qferry_contract::Result;
use qferry_contract::blocking::BlockingPool;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use std::path::Path;
use std::sync::Arc;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// The cache is small because most statements go to one row, and the system's cache is close behind.
const SETTINGS: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
     PRAGMA cache_size = -256";

/// `None` once it has been closed.
type Slot = Arc<Mutex<Option<Connection>>>;

/// Its clones share their connections.
#[derive(Clone)]
pub struct Sqlite {
    /// The connections of each purpose.
    slots: [Vec<Slot>; 3],
    /// `None` for a store in memory, whose statements never wait for a disk.
    threads: Option<Arc<BlockingPool>>,
    _lock: Arc<dyn Send + Sync>,
}

impl Sqlite {
    /// `lock` keeps other processes from the file, and is held for as long as this is.
    pub fn open(file: &Path, lock: impl Send + Sync + 'static) -> Result<Self> {
        let connect = |_| {
            let connection = Connection::open(file).map_err(failed)?;
            connection.execute_batch(SETTINGS).map_err(failed)?;
            Ok(slot(connection))
        };
        let slots_for = |it: Purpose| (0..it.connections()).map(connect).collect::<Result<_>>();
        let [write, read, watch] = Purpose::ALL.map(slots_for);
        let threads = threads(Purpose::ALL.map(Purpose::connections).iter().sum::<u32>() as usize)?;
        Ok(Self { slots: [write?, read?, watch?], threads, _lock: Arc::new(lock) })
    }

    pub fn read_only(file: &Path) -> Result<Self> {
        Self::on_one(
            Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY),
            threads(1)?,
        )
    }

    /// A store that several replicas of one process can share. No call on it waits.
    pub fn in_memory() -> Result<Self> {
        Self::on_one(Connection::open_in_memory(), None)
    }

    fn on_one(
        connection: rusqlite::Result<Connection>,
        threads: Option<Arc<BlockingPool>>,
    ) -> Result<Self> {
        let only = slot(connection.map_err(failed)?);
        let slots = Purpose::ALL.map(|_| vec![Arc::clone(&only)]);
        Ok(Self { slots, threads, _lock: Arc::new(()) })
    }

    fn is_in_memory(&self) -> bool {
        self.threads.is_none()
    }

    async fn borrow(&self, purpose: Purpose) -> Borrowed {
        let slots = self.slots[purpose as usize].iter();
        let (guard, ..) = select_all(slots.map(|it| Box::pin(Arc::clone(it).lock_owned()))).await;
        Borrowed { guard: Some(Guard(guard)), threads: self.threads.clone() }
    }
}

fn threads(connections: usize) -> Result<Option<Arc<BlockingPool>>> {
    Ok(Some(Arc::new(BlockingPool::new("control-store", connections)?)))
}

fn slot(connection: Connection) -> Slot {
    connection.set_prepared_statement_cache_capacity(64);
    Arc::new(Mutex::new(Some(connection)))
}

#[async_trait]
impl Database for Sqlite {
    fn dialect(&self) -> &Dialect {
        &Dialect::Sqlite
    }

    fn is_shared(&self) -> bool {
        self.is_in_memory()
    }

    async fn query(&self, purpose: Purpose, statement: Statement) -> Result<Vec<Row>> {
        self.borrow(purpose).await.fetch(statement).await
    }

    async fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        let mut writer = self.borrow(Purpose::Write).await;
        writer.execute_script("BEGIN IMMEDIATE".into()).await?;
        Ok(Box::new(writer))
    }

    /// SQLite merges its log into the file when the last connection closes.
    async fn close(&self) {
        for slot in self.slots.iter().rev().flatten().filter(|_| self.threads.is_some()) {
            slot.lock().await.take();
        }
    }
}

struct Borrowed {
    /// `None` while a statement is running, and for good if its caller stopped waiting.
    guard: Option<Guard>,
    threads: Option<Arc<BlockingPool>>,
}

/// Rolls back what was not committed, before the next caller gets the connection.
struct Guard(OwnedMutexGuard<Option<Connection>>);

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(connection) = self.0.as_ref().filter(|it| !it.is_autocommit()) {
            let _ = connection.execute_batch("ROLLBACK");
        }
    }
}

impl Borrowed {
    async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let guard = self.guard.take();
        let run = move || (guard.as_ref().and_then(|it| it.0.as_ref()).map(work), guard);
        let outcome;
        (outcome, self.guard) = match &self.threads {
            Some(threads) => threads.run(run).await.map_err(failed)?,
            None => run(),
        };
        outcome.ok_or_else(|| failed("it has been closed"))?.map_err(failed)
    }
}

#[async_trait]
impl Transaction for Borrowed {
    async fn execute(&mut self, statement: Statement) -> Result<u64> {
        self.run(move |on| Ok(prepare(on, &statement)?.raw_execute()? as u64)).await
    }

    async fn execute_script(&mut self, script: String) -> Result<()> {
        self.run(move |on| on.execute_batch(&script)).await
    }

    async fn fetch(&mut self, statement: Statement) -> Result<Vec<Row>> {
        self.run(move |on| prepare(on, &statement)?.raw_query().mapped(read_row).collect()).await
    }

    async fn end(mut self: Box<Self>, work: Result<()>) -> Result<()> {
        work?;
        self.execute_script("COMMIT".into()).await
    }
}

fn prepare<'a>(
    connection: &'a Connection,
    statement: &Statement,
) -> rusqlite::Result<rusqlite::CachedStatement<'a>> {
    // SQLite takes `$2` for a name, and numbers names in the order in which they appear.
    let mut prepared = connection.prepare_cached(&statement.sql.replace('$', "?"))?;
    for (position, value) in (1_usize..).zip(&statement.values) {
        match value {
            Value::Text(text) => prepared.raw_bind_parameter(position, text)?,
            Value::Number(number) => prepared.raw_bind_parameter(position, number)?,
        }
    }
    Ok(prepared)
}

fn read_row(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    let column = |at| match row.get_ref(at)? {
        ValueRef::Integer(number) => Ok(Value::Number(number)),
        _ => row.get(at).map(Value::Text),
    };
    (0..row.as_ref().column_count()).map(column).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::texts;

    #[tokio::test]
    async fn a_transaction_that_is_dropped_leaves_nothing_and_frees_the_writer() {
        let folder = tempfile::tempdir().unwrap();
        let database = Sqlite::open(&folder.path().join("control.db"), ()).unwrap();
        let sql = |text| Dialect::Sqlite.fill_in(text);
        database.query(Purpose::Write, sql("CREATE TABLE t (name TEXT)")).await.unwrap();
        for (name, commits) in [("dropped", false), ("kept", true)] {
            let mut transaction = database.begin().await.unwrap();
            let insert = sql("INSERT INTO t VALUES ($2 || $1)").bind("!").bind(name);
            assert_eq!(transaction.execute(insert).await.unwrap(), 1);
            if commits {
                transaction.end(Ok(())).await.unwrap();
            }
        }
        let rows = database.query(Purpose::Read, sql("SELECT name FROM t")).await.unwrap();
        assert_eq!(texts(rows).unwrap(), ["kept!"]);
    }
}
