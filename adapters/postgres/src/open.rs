//! Reaching the database, migrating the schema, and the owner's stamp.

use crate::connect::connect;
use crate::database::{Database, begin, quote};
use crate::error::Classify;
use crate::pool::Loan;
use crate::server::{LOCK_TIMEOUT, Server};
use qferry_contract::migrations::{Migrations, Versioned};
use qferry_contract::{Error, ErrorKind, Result, Secret};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use uuid::Uuid;

const MIGRATIONS: Migrations = Migrations(&[
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
    include_str!("../migrations/4.sql"),
    include_str!("../migrations/5.sql"),
    include_str!("../migrations/6.sql"),
    concat!(
        include_str!("../migrations/7/envelopes.sql"),
        include_str!("../migrations/7/cursors.sql"),
        include_str!("../migrations/7/ungrouped_writes.sql"),
        include_str!("../migrations/7/groups.sql"),
        include_str!("../migrations/7/grouped_calls.sql"),
    ),
]);

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(3600);

/// Starts a transaction whose commit waits for the disk and for synchronous standbys, whatever the
/// server's default. `commit_durably` in the migrations does the same for messages.
pub fn begin_durably() -> String {
    format!(
        "{}; SELECT set_config('synchronous_commit', 'on', true)
         WHERE current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')",
        begin()
    )
}

/// Creates the schema if it is missing. Replicas that start together pass one after the other.
pub async fn claim_schema(transaction: &mut Loan<'_>, schema: &str) -> Result<()> {
    let lock = sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 1))");
    // Another replica may take a while to migrate, and one that is starting is often short of CPU.
    let longer_timeouts =
        "SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 10000";
    transaction.execute_script(longer_timeouts).await?;
    transaction.execute(lock.bind(schema)).await?;
    // A migration's own locks hold up the queues, so the usual limit applies to those.
    transaction.execute_script(AssertSqlSafe(format!("SET LOCAL {LOCK_TIMEOUT}"))).await?;
    // `CREATE SCHEMA IF NOT EXISTS` needs a right that the owner of an existing schema may lack.
    let find = sqlx::query("SELECT 1 FROM pg_namespace WHERE nspname::text = $1").bind(schema);
    if transaction.execute(find).await? == 0 {
        let create = format!("CREATE SCHEMA {}", quote(schema));
        transaction.execute_script(AssertSqlSafe(create)).await?;
    }
    Ok(())
}

/// Deletes a schema with all that is in it.
pub async fn drop_schema(url: &Secret, schema: &str) -> Result<()> {
    let database = Database::new(&Server::at(url), schema, 1);
    let mut loan = database.borrow().await?;
    let statement = format!("DROP SCHEMA IF EXISTS {} CASCADE", quote(schema));
    let dropped = loan.execute_script(AssertSqlSafe(statement)).await;
    loan.finish(dropped)
}

pub async fn has_table(loan: &mut Loan<'_>, schema: &str, table: &str) -> Result<bool> {
    let find = "SELECT 1 FROM pg_tables WHERE schemaname::text = $1 AND tablename::text = $2";
    Ok(loan.execute(sqlx::query(find).bind(schema).bind(table)).await? > 0)
}

/// Checks that the database answers and is set up as qferry needs, and changes nothing.
pub async fn probe(url: &Secret) -> Result<()> {
    let checks = async {
        // Twice, since a pooler that mixes up prepared statements fails only its second client.
        for _ in 0..2 {
            let (mut connection, _tunnel) = connect(url).await?;
            check_server(&mut connection).await?;
            connection.close().await.classify()?;
        }
        Ok(())
    };
    tokio::time::timeout(PROBE_TIMEOUT, checks).await.unwrap_or_else(|_| Err(unanswered()))
}

fn unanswered() -> Error {
    Error::new(ErrorKind::Unavailable, "PostgreSQL does not answer")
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

/// Migrating a large schema can take longer than any call may. So once it is this replica's turn,
/// the work goes on without the caller, and a later call finds it done.
pub async fn prepare(database: Arc<Database>, control_id: Uuid) -> Result<()> {
    let (mut reply, answer) = oneshot::channel();
    tokio::spawn(async move {
        let claim = async {
            let mut loan = database.begin().await?;
            claim_schema(&mut loan, &database.schema).await.map(|()| loan)
        };
        let turn = tokio::select! {
            turn = claim => turn,
            () = reply.closed() => return,
        };
        let work = async {
            let mut loan = turn?;
            let migrated = migrate(&mut loan, &database.schema, control_id).await;
            loan.commit(migrated).await
        };
        if let Ok(outcome) = tokio::time::timeout(MIGRATION_TIMEOUT, work).await {
            let _ = reply.send(outcome);
        }
    });
    answer.await.unwrap_or_else(|_| Err(unanswered()))
}

/// Fails where [`prepare`] would, and changes nothing.
pub async fn inspect(database: &Database, control_id: Uuid) -> Result<()> {
    let (mut loan, schema) = (database.begin().await?, &database.schema);
    let checks = async {
        if has_table(&mut loan, schema, "owner").await? {
            MIGRATIONS.check(&mut Schema(&mut loan), format!("schema {schema}")).await?;
            check_owner(&mut loan, schema, control_id).await?;
        }
        Ok(())
    };
    let checked = checks.await;
    loan.commit(checked).await
}

async fn migrate(loan: &mut Loan<'_>, schema: &str, control_id: Uuid) -> Result<()> {
    loan.execute_script("CREATE TABLE IF NOT EXISTS migrations (version integer NOT NULL)").await?;
    if MIGRATIONS.apply(&mut Schema(loan), format!("schema {schema}")).await? == 0 {
        loan.execute(sqlx::query("INSERT INTO owner VALUES ($1)").bind(control_id)).await?;
    }
    check_owner(loan, schema, control_id).await
}

struct Schema<'a, 'pool>(&'a mut Loan<'pool>);

impl Versioned for Schema<'_, '_> {
    async fn version(&mut self) -> Result<usize> {
        let count = self.0.fetch_one(sqlx::query("SELECT count(*) FROM migrations")).await?;
        let (applied,): (i64,) = count.unwrap_or_default();
        Ok(applied as usize)
    }

    async fn upgrade(&mut self, version: usize, script: &'static str) -> Result<()> {
        self.0.execute_script(script).await?;
        let record = sqlx::query("INSERT INTO migrations VALUES ($1)").bind(version as i32);
        self.0.execute(record).await.map(drop)
    }
}

async fn check_owner(loan: &mut Loan<'_>, schema: &str, control_id: Uuid) -> Result<()> {
    let stamp = loan.fetch_one(sqlx::query("SELECT control_id FROM owner")).await?;
    let (owner,): (Uuid,) = stamp.ok_or(sqlx::Error::RowNotFound).classify()?;
    if owner != control_id {
        let place = format!("schema {schema}");
        return Err(Error::foreign_owner(place, &owner.to_string(), control_id, "another schema"));
    }
    Ok(())
}
