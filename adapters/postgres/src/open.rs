//! Reaching the database, migrating the schema, and the owner's stamp.

use crate::database::{Database, connect};
use crate::error::Classify;
use qferry_contract::{Error, ErrorKind, Result};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection};
use uuid::Uuid;

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
    include_str!("../migrations/4.sql"),
];

/// A transaction that is synced whatever the server's default, and that a frozen replica cannot
/// keep open.
pub const BEGIN_DURABLY: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 10000;
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'";

/// Makes replicas that start together migrate a schema one after the other.
pub const LOCK_SCHEMA: &str = "SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 1))";

/// `CREATE SCHEMA IF NOT EXISTS` needs a right that the owner of an existing schema may lack.
pub const FIND_SCHEMA: &str = "SELECT 1 FROM pg_namespace WHERE nspname::text = $1";

pub fn create_schema(schema: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("CREATE SCHEMA {}", quote(schema)))
}

pub fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

pub fn options(url: &str) -> Result<PgConnectOptions> {
    let options = url.parse::<PgConnectOptions>().classify()?.disable_statement_logging();
    let name = options.get_application_name().unwrap_or("qferry").to_owned();
    Ok(options.application_name(&name))
}

/// Checks that the database answers and is set up as qferry needs, and changes nothing.
pub async fn probe(url: &str) -> Result<()> {
    // Twice, since a pooler that mixes up prepared statements fails only its second client.
    for _ in 0..2 {
        let mut connection = connect(&options(url)?).await?;
        check_server(&mut connection).await?;
        connection.close().await.classify()?;
    }
    Ok(())
}

async fn check_server(connection: &mut PgConnection) -> Result<()> {
    let settings = "SELECT current_setting('server_version_num')::integer,
                           current_setting('transaction_isolation'), current_setting('fsync')";
    let (version, isolation, fsync): (i32, String, String) =
        sqlx::query_as(settings).fetch_one(connection).await.classify()?;
    if fsync == "off" {
        tracing::warn!("PostgreSQL runs with fsync = off: a power cut can lose messages");
    }
    let unusable = |why: String| Err(Error::new(ErrorKind::Unusable, why));
    if version < 130_000 {
        return unusable(format!(
            "qferry needs PostgreSQL 13 or later; this is {}",
            version / 10_000
        ));
    }
    if isolation != "read committed" {
        return unusable(format!(
            "the login's default_transaction_isolation must be read committed; it is {isolation}"
        ));
    }
    Ok(())
}

pub async fn prepare(database: &Database, control_id: Uuid) -> Result<()> {
    let mut loan = database.begin().await?;
    let prepared = migrate(&mut loan.connection, &database.schema, control_id).await;
    loan.commit(prepared).await
}

async fn migrate(connection: &mut PgConnection, schema: &str, control_id: Uuid) -> Result<()> {
    sqlx::query(LOCK_SCHEMA).bind(schema).execute(&mut *connection).await.classify()?;
    let found = sqlx::query(FIND_SCHEMA).bind(schema).fetch_optional(&mut *connection).await;
    if found.classify()?.is_none() {
        connection.execute(create_schema(schema)).await.classify()?;
    }
    let create = "CREATE TABLE IF NOT EXISTS migrations (version integer NOT NULL)";
    connection.execute(create).await.classify()?;
    let count = sqlx::query_scalar("SELECT count(*) FROM migrations").fetch_one(&mut *connection);
    let applied: i64 = count.await.classify()?;
    if applied > MIGRATIONS.len() as i64 {
        let message = format!(
            "schema {schema} was written by a newer qferry (version {applied}; this one reads up \
             to {}); run that release or a later one",
            MIGRATIONS.len()
        );
        return Err(Error::new(ErrorKind::Unusable, message));
    }
    for (version, script) in (1_i32..).zip(MIGRATIONS).skip(applied as usize) {
        connection.execute(sqlx::raw_sql(*script)).await.classify()?;
        let record = sqlx::query("INSERT INTO migrations VALUES ($1)").bind(version);
        record.execute(&mut *connection).await.classify()?;
    }
    if applied == 0 {
        let stamp = sqlx::query("INSERT INTO owner VALUES ($1)").bind(control_id);
        stamp.execute(&mut *connection).await.classify()?;
    }
    let owner = sqlx::query_scalar("SELECT control_id FROM owner").fetch_one(connection);
    let owner: Uuid = owner.await.classify()?;
    if owner != control_id {
        let place = format!("schema {schema}");
        return Err(Error::foreign_owner(place, &owner.to_string(), control_id, "another schema"));
    }
    Ok(())
}
