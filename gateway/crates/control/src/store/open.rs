//! Opening the control store, and bringing its schema up to date.

use super::Store;
use super::time::StoreTime;
use crate::database::{self, Database, Dialect, Transaction};
use anyhow::Context;
use qferry_contract::migrations::{Migrations, Versioned};
use qferry_contract::{Clock, random};
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

const MIGRATIONS: Migrations = Migrations(&[
    include_str!("../../migrations/1.sql"),
    include_str!("../../migrations/2.sql"),
    include_str!("../../migrations/3.sql"),
    include_str!("../../migrations/4.sql"),
    include_str!("../../migrations/5.sql"),
]);

/// It includes the wait for other replicas that are migrating.
const OPEN_TIMEOUT: Duration = Duration::from_secs(60);

impl Store {
    /// `clock` is the machine's. It gives the store's time where the database has no clock of its own.
    pub async fn open(database: Box<dyn Database>, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let prepared = tokio::time::timeout(OPEN_TIMEOUT, prepare(&*database)).await;
        let id = prepared.context("it does not answer").flatten()?;
        let store = Self { database, writes: 0.into(), time: StoreTime::starting_now(clock), id };
        // This sets `known_time` to the database's before the first call uses it.
        store.now().await?;
        Ok(store)
    }
}

/// Returns the store's id.
async fn prepare(database: &dyn Database) -> anyhow::Result<Uuid> {
    let mut transaction = database.begin_migration().await?;
    migrate(&mut *transaction, database.dialect()).await?;
    let select = database.dialect().fill_in("SELECT id FROM {schema}store");
    let id = database::texts(transaction.fetch(select).await?)?.pop();
    transaction.end(Ok(())).await?;
    Ok(id.unwrap_or_default().parse()?)
}

/// Brings the schema up to date, and gives a new store its id.
pub(super) async fn migrate(
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
) -> anyhow::Result<()> {
    let create = "CREATE TABLE IF NOT EXISTS {schema}control_migrations (version BIGINT NOT NULL)";
    transaction.execute(dialect.fill_in(create)).await?;
    let mut schema = Schema { transaction: &mut *transaction, dialect };
    if MIGRATIONS.apply(&mut schema, "it").await? == 0 {
        let stamp = dialect.fill_in("INSERT INTO {schema}store VALUES ($1, 0)");
        transaction.execute(stamp.bind(random::id().to_string())).await?;
    }
    Ok(())
}

struct Schema<'a> {
    transaction: &'a mut dyn Transaction,
    dialect: &'a Dialect,
}

impl Versioned for Schema<'_> {
    async fn version(&mut self) -> qferry_contract::Result<usize> {
        let count = self.dialect.fill_in("SELECT count(*) FROM {schema}control_migrations");
        Ok(database::number(self.transaction.fetch(count).await?)? as usize)
    }

    async fn upgrade(
        &mut self,
        version: usize,
        script: &'static str,
    ) -> qferry_contract::Result<()> {
        self.transaction.execute_script(self.dialect.fill_in(script).sql).await?;
        let record = self.dialect.fill_in("INSERT INTO {schema}control_migrations VALUES ($1)");
        self.transaction.execute(record.bind(version as i64)).await.map(drop)
    }
}
