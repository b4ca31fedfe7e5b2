//! Opening the file: settings, migrations and the owner's stamp.

use crate::error::Classify;
use futures::executor::block_on;
use qferry_contract::migrations::{Migrations, Versioned};
use qferry_contract::{Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use std::path::Path;
use std::time::Duration;
use uuid::Uuid;

const MIGRATIONS: Migrations = Migrations(&[
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
]);

/// `fullfsync` makes a sync reach the disk on macOS. The cache is small because a commit that
/// rebalances a tree walks all of it, and the system's cache is close behind.
const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -4096;
    PRAGMA temp_store = MEMORY;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 33554432;";

/// How long a write waits for another program that has the file locked.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub fn connect(file: &Path) -> Result<Connection> {
    let connection = Connection::open(file).classify()?;
    schema_version(&connection, file)?;
    connection.busy_timeout(BUSY_TIMEOUT).classify()?;
    connection.execute_batch(SETTINGS).classify()?;
    // Otherwise SQLite plans a statement anew whenever some of its parameters change.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).classify()?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// Each commit empties a reader's cache, so a large one would only take memory.
pub fn connect_reader(file: &Path) -> Result<Connection> {
    let connection = connect(file)?;
    connection.pragma_update(None, "cache_size", -256).classify()?;
    Ok(connection)
}

/// Fails if it is newer than ours.
fn schema_version(connection: &Connection, file: &Path) -> Result<usize> {
    block_on(MIGRATIONS.check(&mut Schema(connection), file.display()))
}

struct Schema<'a>(&'a Connection);

impl Versioned for Schema<'_> {
    async fn version(&mut self) -> Result<usize> {
        let version = self.0.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        Ok(version.classify()? as usize)
    }

    async fn upgrade(&mut self, version: usize, script: &'static str) -> Result<()> {
        self.0.execute_batch(script).classify()?;
        self.0.pragma_update(None, "user_version", version as u32).classify()
    }
}

/// Brings the schema up to date, checks or sets the owner, and returns the store's own id.
pub fn prepare(connection: &mut Connection, file: &Path, control_id: Uuid) -> Result<String> {
    let transaction = connection.transaction().classify()?;
    block_on(MIGRATIONS.apply(&mut Schema(&transaction), file.display()))?;
    let store_id = match stamped_id(&transaction, file, control_id)? {
        Some(store_id) => store_id,
        None => {
            let store_id = Uuid::new_v4().simple().to_string();
            let insert = "INSERT INTO store (store_id, control_id) VALUES (?, ?)";
            transaction.execute(insert, (&store_id, control_id.to_string())).classify()?;
            store_id
        }
    };
    transaction.commit().classify()?;
    Ok(store_id)
}

/// Fails where [`prepare`] would, and changes nothing.
pub fn inspect(file: &Path, control_id: Uuid) -> Result<()> {
    if !file.exists() {
        return Ok(());
    }
    let connection =
        Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY).classify()?;
    if schema_version(&connection, file)? > 0 {
        stamped_id(&connection, file, control_id)?;
    }
    Ok(())
}

/// The store's own id, if it has been stamped. Fails if that was for another control store.
fn stamped_id(connection: &Connection, file: &Path, control_id: Uuid) -> Result<Option<String>> {
    let select = "SELECT store_id, control_id FROM store";
    let stamp = connection.query_one(select, [], |row| row.try_into()).optional().classify()?;
    let Some::<(String, String)>((store_id, owner)) = stamp else { return Ok(None) };
    if owner != control_id.to_string() {
        return Err(Error::foreign_owner(file.display(), &owner, control_id, "another data_dir"));
    }
    Ok(Some(store_id))
}
