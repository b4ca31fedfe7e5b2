//! Opening the file: settings, migrations and the owner's stamp.

use crate::error::Classify;
use qferry_contract::{Error, ErrorKind, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension};
use std::path::Path;
use uuid::Uuid;

const MIGRATIONS: &[&str] =
    &[include_str!("../migrations/1.sql"), include_str!("../migrations/2.sql")];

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

pub fn connect(file: &Path) -> Result<Connection> {
    let connection = Connection::open(file).classify()?;
    let version = schema_version(&connection)?;
    if version > MIGRATIONS.len() {
        let message = format!(
            "{} was written by a newer qferry (schema {version}; this one reads up to {}); \
             run that release or a later one",
            file.display(),
            MIGRATIONS.len()
        );
        return Err(Error::new(ErrorKind::Unusable, message));
    }
    connection.execute_batch(SETTINGS).classify()?;
    // Otherwise SQLite plans a statement anew whenever some of its parameters change.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).classify()?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

fn schema_version(connection: &Connection) -> Result<usize> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
    Ok(version.classify()? as usize)
}

/// Brings the schema up to date, checks or sets the owner, and returns the store's own id.
pub fn prepare(connection: &mut Connection, file: &Path, control_id: Uuid) -> Result<String> {
    let transaction = connection.transaction().classify()?;
    for (version, script) in (1..).zip(MIGRATIONS).skip(schema_version(&transaction)?) {
        transaction.execute_batch(script).classify()?;
        transaction.pragma_update(None, "user_version", version).classify()?;
    }
    let stamp = transaction
        .query_one("SELECT store_id, control_id FROM store", [], |row| row.try_into())
        .optional()
        .classify()?;
    let (store_id, owner): (String, String) = match stamp {
        Some(stamp) => stamp,
        None => {
            let stamp = (Uuid::new_v4().simple().to_string(), control_id.to_string());
            let insert = "INSERT INTO store (store_id, control_id) VALUES (?, ?)";
            transaction.execute(insert, (&stamp.0, &stamp.1)).classify()?;
            stamp
        }
    };
    if owner != control_id.to_string() {
        return Err(Error::foreign_owner(file.display(), &owner, control_id, "another data_dir"));
    }
    transaction.commit().classify()?;
    Ok(store_id)
}
