//! Calls on a queue as a whole.

use crate::pool::Loan;
use crate::tables::on_queue;
use qferry_contract::{Counts, Error, MAX_DELAY_SECONDS, Queue, Result, seconds};
use qferry_sql::{Census, Tables};

/// Waits for the calls that have entered the queue, and keeps others out until the commit.
pub async fn take_whole(loan: &mut Loan<'_>, queue: &Queue) -> Result<()> {
    let lock = "SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))";
    loan.execute(sqlx::query(lock).bind(&queue.resource)).await?;
    // `enter` also makes the commit wait for the disk.
    loan.enter(queue).await.map(drop)
}

pub async fn provision(loan: &mut Loan<'_>, queue: &Queue) -> Result<()> {
    take_whole(loan, queue).await?;
    let upsert = "
        WITH old AS (SELECT delay_seconds FROM queues WHERE resource = $1)
        INSERT INTO queues (resource, epoch, revision, retention_seconds, delay_seconds)
        VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (resource) DO UPDATE SET revision = $3, retention_seconds = $4, delay_seconds = $5
        WHERE queues.revision < $3
        RETURNING generation, coalesce((SELECT delay_seconds <> $5 FROM old), false)";
    let upsert = on_queue(queue, upsert).bind(queue.revision);
    let upsert =
        upsert.bind(i64::from(queue.retention_seconds)).bind(i64::from(queue.delay_seconds));
    match loan.fetch_one(upsert).await? {
        Some((generation, true)) if queue.fifo.is_some() => {
            apply_delay(loan, generation, queue.delay_seconds).await
        }
        _ => Ok(()),
    }
}

/// A FIFO queue's new delay reaches the messages that it already holds.
/// One that waits for its publication is left alone.
/// It may mark a group as ready too early, which the next claim corrects.
async fn apply_delay(loan: &mut Loan<'_>, generation: i64, delay_seconds: u32) -> Result<()> {
    let update = "
        WITH retimed AS (
            UPDATE messages SET visible_at = sent_at + $2
            WHERE generation = $1 AND sent_at > (SELECT now_micros()) - $3 AND receives = 0
              AND visible_at <= sent_at + $3 * 2)
        UPDATE groups SET ready_at = (SELECT now_micros())
        WHERE generation = $1 AND turn >= 0 AND ready_at > (SELECT now_micros())";
    let update = sqlx::query(update).bind(generation).bind(seconds(delay_seconds));
    loan.execute(update.bind(seconds(MAX_DELAY_SECONDS))).await.map(drop)
}

pub async fn retire(loan: &mut Loan<'_>, queue: &Queue) -> Result<()> {
    take_whole(loan, queue).await?;
    let retire = "
        WITH gone AS (DELETE FROM queues WHERE resource = $1 AND epoch = $2 RETURNING generation),
             cleared AS (DELETE FROM set_aside WHERE resource = $1)
        INSERT INTO trash SELECT generation FROM gone";
    loan.execute(on_queue(queue, retire)).await.map(drop)
}

pub async fn retire_if_empty(loan: &mut Loan<'_>, queue: &Queue) -> Result<bool> {
    take_whole(loan, queue).await?;
    if !qferry_sql::handover::is_empty(loan, queue).await? {
        return Ok(false);
    }
    let keep = "UPDATE set_aside SET resource = 'moved/' || resource WHERE resource = $1";
    loan.execute(sqlx::query(keep).bind(&queue.resource)).await?;
    retire(loan, queue).await.map(|()| true)
}

pub async fn purge(loan: &mut Loan<'_>, queue: &Queue) -> Result<()> {
    take_whole(loan, queue).await?;
    let purge = "
        WITH discarded AS (
            INSERT INTO trash SELECT generation FROM queues WHERE resource = $1 AND epoch = $2)
        UPDATE queues SET generation = DEFAULT WHERE resource = $1 AND epoch = $2";
    (loan.execute(on_queue(queue, purge)).await? == 1).then_some(()).ok_or_else(Error::fenced)
}

/// One statement, so one snapshot. It reads the hidden and the expired, never the backlog.
pub async fn counts(loan: &mut Loan<'_>, queue: &Queue) -> Result<Counts> {
    let scope = loan.enter(queue).await?.ok_or_else(Error::fenced)?;
    let census = "
        SELECT (SELECT coalesce(sum(messages), 0)::bigint FROM tallies WHERE generation = $1),
               (SELECT count(*) FROM (SELECT FROM messages WHERE generation = $1 AND sent_at <= $3
                                      ORDER BY sent_at, id) expired),
               count(*) FILTER (WHERE claimed_at > 0), count(*) FILTER (WHERE claimed_at = 0)
        FROM ((SELECT claimed_at FROM messages
               WHERE generation = $1 AND grp IS NULL AND visible_at > $2 AND sent_at + 0 > $3
               ORDER BY visible_at)
              UNION ALL
              (SELECT claimed_at FROM messages
               WHERE generation = $1 AND grp IS NOT NULL AND visible_at > $2 AND sent_at + 0 > $3
               ORDER BY visible_at)) hidden";
    let census = sqlx::query(census).bind(scope.generation).bind(scope.now).bind(scope.cutoff);
    let (stored, expired, in_flight, delayed) = loan.fetch_one(census).await?.unwrap_or_default();
    Ok(Census { stored, expired, in_flight, delayed }.into())
}
