//! Housekeeping, in short transactions. One replica at a time has the turn.

use crate::clock_steps::{self, Jumps};
use crate::database::Database;
use crate::pace::Pace;
use crate::pool::Loan;
use crate::tidy::Tidy;
use parking_lot::Mutex;
use qferry_contract::{Clock, Micros, Queue, Result, seconds};
use qferry_sql::{Expiries, SWEEP_ROWS};
use sqlx::Row;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

const LIMIT: i64 = SWEEP_ROWS as i64;

/// A little less than the gateway's period, so that a lone replica always has the turn.
const TURN: Micros = seconds(4);

pub struct Sweep {
    pub expiries: Expiries,
    /// A replica that has left work undone keeps the turn.
    unfinished: AtomicBool,
    jumps: Mutex<Jumps>,
    folding: Pace,
    tidy: Tidy,
    clock: Arc<dyn Clock>,
}

impl Sweep {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        let (expiries, unfinished, jumps, folding, tidy) = Default::default();
        Self { expiries, unfinished, jumps, folding, tidy, clock }
    }

    /// Says whether more is waiting. `on_freed` hears of each queue that may have a message ready.
    pub async fn run(&self, database: &Database, on_freed: impl Fn(&Queue)) -> Result<bool> {
        let continuing = self.unfinished.swap(false, Ordering::Relaxed);
        if !continuing {
            let mut loan = database.borrow().await?;
            let ended = end_abandoned_sessions(database, &mut loan).await;
            // The right to end sessions may have been revoked, which must not stop the sweep.
            let _ = loan.finish(ended);
        }
        let mut loan = database.begin().await?;
        let found = self.find_work(&mut loan, continuing).await;
        let Some(Work { now, expiring, early }) = loan.commit(found).await? else {
            return Ok(false);
        };
        let mut more = false;
        for queue in &early {
            let mut loan = database.begin().await?;
            let retimed = clock_steps::retime(&mut loan, queue).await;
            more |= loan.commit(retimed).await?;
            on_freed(queue);
        }
        for queue in &expiring {
            let mut loan = database.begin().await?;
            let expired = qferry_sql::expire(&mut loan, queue, now).await;
            more |= self.expiries.note(&queue.resource, loan.commit(expired).await?);
            on_freed(queue);
        }
        more |= self.tidy.run(database, now).await?;
        self.unfinished.store(more, Ordering::Relaxed);
        Ok(more)
    }

    /// `None` if another replica has the turn.
    async fn find_work(&self, loan: &mut Loan<'_>, continuing: bool) -> Result<Option<Work>> {
        let (now,) = loan.fetch_one(sqlx::query("SELECT now_micros()")).await?.unwrap_or_default();
        let now = self.jumps.lock().without_jumps(now, self.clock.elapsed());
        // A turn that lies ahead was taken before the clock was set back.
        let take = "UPDATE owner SET swept_at = now_micros()
                    WHERE $1 OR abs(now_micros() - swept_at) >= $2";
        if loan.execute(sqlx::query(take).bind(continuing).bind(TURN)).await? == 0 {
            return Ok(None);
        }
        self.folding.run(fold_counters(loan)).await.transpose()?;
        let expiring = loan.fetch(sqlx::query(EXPIRING).bind(LIMIT).bind(now), read_queue).await?;
        let early = loan.fetch(clock_steps::queues_to_retime(), read_queue).await?;
        Ok(Some(Work { now, expiring, early }))
    }
}

struct Work {
    /// Nothing is removed that has not expired by this time.
    now: Micros,
    expiring: Vec<Queue>,
    /// These hold messages that were sent at a time which has not come yet.
    early: Vec<Queue>,
}

const EXPIRING: &str = "
    SELECT resource, epoch FROM queues q
    WHERE (SELECT true FROM messages
           WHERE generation = q.generation AND sent_at <= $2 - q.retention_seconds * 1000000
           ORDER BY sent_at LIMIT 1)
    LIMIT $1";

fn read_queue(row: &sqlx::postgres::PgRow) -> sqlx::Result<Queue> {
    let epoch = row.try_get::<i64, _>(1)? as u32;
    Ok(Queue { resource: row.try_get(0)?, epoch, ..Queue::default() })
}

/// Ends the sessions that this replica has given up, and those of our login that hold locks while
/// they wait for a frozen replica. The server's own timeouts miss one that writes to a Unix socket.
async fn end_abandoned_sessions(database: &Database, loan: &mut Loan<'_>) -> Result<()> {
    database.pool.server.end_given_up(&mut loan.connection).await?;
    let end = "
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE usename = session_user AND datname = current_database()
          AND application_name = current_setting('application_name')
          AND backend_xid IS NOT NULL AND wait_event IN ('ClientRead', 'ClientWrite')
          AND state_change < clock_timestamp() - interval '10 seconds'";
    loan.execute(sqlx::query(end)).await.map(drop)
}

async fn fold_counters(loan: &mut Loan<'_>) -> Result<()> {
    let fold = "
        WITH folded AS (
            DELETE FROM tallies WHERE generation = ANY (ARRAY(
                SELECT generation FROM tallies GROUP BY generation HAVING count(*) > 1))
            RETURNING *)
        INSERT INTO tallies SELECT generation, sum(messages) FROM folded GROUP BY generation";
    loan.execute(sqlx::query(fold)).await.map(drop)
}
