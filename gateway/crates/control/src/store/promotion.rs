//! Copying an embedded control store into a shared database, with its id.

use super::open::migrate;
use super::{REPLICAS, Store};
use crate::database::{self, Database, Purpose, Statement, Transaction};
use crate::records::{Placement, read_record};
use anyhow::ensure;
use qferry_contract::Micros;

const TABLES: [&str; 6] = ["queues", "topics", "retirements", "move_tasks", "moves", "notes"];

const ROWS_PER_STATEMENT: usize = 100;

/// The entry that marks an embedded store on which no gateway may run again. It is not copied.
pub const PROMOTED: &str = "promoted";

impl Store {
    /// Writes everything into a transaction on `target`, which the caller commits.
    ///
    /// `target` must have no queues, topics or running gateways. What a gateway wrote there merely by
    /// starting is replaced. Resources that are `out_of_reach` from now on are not queued for removal.
    pub async fn copy_into<'a>(
        &self,
        target: &'a dyn Database,
        out_of_reach: impl Fn(&Placement) -> bool,
    ) -> anyhow::Result<Box<dyn Transaction + 'a>> {
        let sql = |text: &str| target.dialect().fill_in(text);
        let mut transaction = target.begin_migration().await?;
        migrate(&mut *transaction, target.dialect()).await?;
        // Every change to a queue or a topic writes this row, so none can commit after the checks.
        transaction
            .execute(sql("UPDATE {schema}store SET id = $1").bind(self.id.to_string()))
            .await?;
        check_is_unused(&mut *transaction, sql, self.now().await?).await?;

        for table in TABLES {
            transaction.execute(sql(&format!("DELETE FROM {{schema}}{table}"))).await?;
            for offset in (0..).step_by(ROWS_PER_STATEMENT) {
                let select = format!(
                    "SELECT * FROM {table} ORDER BY 1 LIMIT {ROWS_PER_STATEMENT} OFFSET {offset}"
                );
                let select = self.database.dialect().fill_in(&select);
                let rows = self.database.query(Purpose::Read, select).await?;
                let Some(width) = rows.first().map(Vec::len) else { break };
                let insert =
                    format!("INSERT INTO {{schema}}{table} VALUES {}", slots(rows.len(), width));
                transaction.execute(Statement { values: rows.concat(), ..sql(&insert) }).await?;
            }
        }
        transaction
            .execute(sql("DELETE FROM {schema}notes WHERE name = $1").bind(PROMOTED))
            .await?;
        for record in self.texts(self.sql("SELECT record FROM {schema}retirements")).await? {
            let placement: Placement = read_record(&record)?;
            if out_of_reach(&placement) {
                let delete = sql("DELETE FROM {schema}retirements WHERE resource = $1");
                transaction.execute(delete.bind(placement.resource)).await?;
            }
        }
        Ok(transaction)
    }
}

async fn check_is_unused(
    transaction: &mut dyn Transaction,
    sql: impl Fn(&str) -> Statement,
    now: Micros,
) -> anyhow::Result<()> {
    let stored = sql("SELECT (SELECT count(*) FROM {schema}queues WHERE state <> 'deleted')
                           + (SELECT count(*) FROM {schema}topics)");
    let stored = database::number(transaction.fetch(stored).await?)?;
    ensure!(stored == 0, "it is not empty: it has {stored} queues and topics of its own");
    let running = sql("SELECT count(*) FROM {schema}notes WHERE name LIKE $1 AND expires_at > $2");
    let running = running.bind(format!("{REPLICAS}%")).bind(now);
    let running = database::number(transaction.fetch(running).await?)?;
    ensure!(running == 0, "a gateway is running on it, or was within the last 15 s");
    Ok(())
}

/// Such as `($1, $2), ($3, $4)`.
fn slots(rows: usize, width: usize) -> String {
    let row = |row: usize| {
        let slots: Vec<_> =
            (1..=width).map(|column| format!("${}", row * width + column)).collect();
        format!("({})", slots.join(", "))
    };
    (0..rows).map(row).collect::<Vec<_>>().join(", ")
}
