//! Calls on a queue as a whole.

use crate::transaction::Transaction;
use futures::executor::block_on;
use qferry_contract::{Counts, Error, MAX_DELAY_SECONDS, Queue, Result, seconds};
use qferry_sql::Census;

pub fn provision(transaction: &mut Transaction, queue: &Queue) -> Result<()> {
    transaction.known_queues.forget(queue);
    let Queue { resource, epoch, revision, retention_seconds, delay_seconds, fifo, .. } = queue;
    let sql = "SELECT generation, revision, delay_seconds FROM queues WHERE resource = ?";
    let Some::<(i64, i64, u32)>((generation, known, old_delay)) =
        transaction.select_one(sql, [resource])?
    else {
        let sql = "INSERT INTO queues
                       (resource, epoch, revision, generation, retention_seconds, delay_seconds)
                   VALUES (?, ?, ?, ?, ?, ?)";
        let generation = new_generation(transaction)?;
        let values = (resource, epoch, revision, generation, retention_seconds, delay_seconds);
        return transaction.execute(sql, values).map(drop);
    };
    if known >= *revision {
        return Ok(());
    }
    let sql = "UPDATE queues SET revision = ?, retention_seconds = ?, delay_seconds = ?
               WHERE resource = ?";
    transaction.execute(sql, (revision, retention_seconds, delay_seconds, resource))?;
    if fifo.is_some() && old_delay != *delay_seconds {
        apply_delay(transaction, generation, *delay_seconds)?;
    }
    Ok(())
}

/// A FIFO queue's new delay reaches the messages that it already holds.
fn apply_delay(transaction: &Transaction, generation: i64, delay_seconds: u32) -> Result<()> {
    let sql = "UPDATE messages SET visible_at = sent_at + ?
               WHERE generation = ? AND sent_at > ? AND receives = 0";
    let since = transaction.clock.now - seconds(MAX_DELAY_SECONDS);
    transaction.execute(sql, (seconds(delay_seconds), generation, since))?;
    // This may mark a group as ready too early, which the next claim corrects.
    let sql = "UPDATE groups SET ready_at = ?2 WHERE generation = ?1 AND ready_at > ?2";
    transaction.execute(sql, (generation, transaction.clock.now)).map(drop)
}

pub fn retire(transaction: &mut Transaction, queue: &Queue) -> Result<()> {
    discard_generation(transaction, queue)?;
    transaction.execute("DELETE FROM set_aside WHERE resource = ?", [&queue.resource])?;
    let sql = "DELETE FROM queues WHERE resource = ? AND epoch = ?";
    transaction.execute(sql, (&queue.resource, queue.epoch)).map(drop)
}

pub fn retire_if_empty(transaction: &mut Transaction, queue: &Queue) -> Result<bool> {
    if !block_on(qferry_sql::handover::is_empty(transaction, queue))? {
        return Ok(false);
    }
    let keep = "UPDATE set_aside SET resource = 'moved/' || resource WHERE resource = ?";
    transaction.execute(keep, [&queue.resource])?;
    retire(transaction, queue).map(|()| true)
}

pub fn purge(transaction: &mut Transaction, queue: &Queue) -> Result<()> {
    if !discard_generation(transaction, queue)? {
        return Err(Error::fenced());
    }
    let sql = "UPDATE queues SET generation = ? WHERE resource = ?";
    transaction.execute(sql, (new_generation(transaction)?, &queue.resource)).map(drop)
}

fn discard_generation(transaction: &mut Transaction, queue: &Queue) -> Result<bool> {
    transaction.known_queues.forget(queue);
    let sql = "INSERT INTO trash SELECT generation FROM queues WHERE resource = ? AND epoch = ?";
    Ok(transaction.execute(sql, (&queue.resource, queue.epoch))? == 1)
}

fn new_generation(transaction: &Transaction) -> Result<i64> {
    let sql = "UPDATE store SET last_generation = last_generation + 1 RETURNING last_generation";
    Ok(transaction.select_one::<(i64,)>(sql, [])?.unwrap_or_default().0)
}

/// One statement, so one snapshot. It reads the hidden and the expired, never the backlog.
pub fn counts(transaction: &Transaction, queue: &Queue) -> Result<Counts> {
    let sql = "
        WITH queue AS (
            SELECT generation, ?3 - retention_seconds * 1000000 AS cutoff
            FROM queues WHERE resource = ?1 AND epoch = ?2),
        hidden AS (
            SELECT claimed_at FROM queue CROSS JOIN messages INDEXED BY ungrouped_by_time
                USING (generation) WHERE grp IS NULL AND visible_at > ?3 AND sent_at > cutoff
            UNION ALL
            SELECT claimed_at FROM queue CROSS JOIN messages INDEXED BY grouped_by_time
                USING (generation) WHERE grp IS NOT NULL AND visible_at > ?3 AND sent_at > cutoff),
        split AS (
            SELECT count(*) FILTER (WHERE claimed_at > 0) AS in_flight,
                   count(*) FILTER (WHERE claimed_at = 0) AS delayed FROM hidden)
        SELECT coalesce((SELECT stored FROM tallies WHERE generation = queue.generation), 0),
               (SELECT count(*) FROM messages
                WHERE generation = queue.generation AND sent_at <= cutoff),
               in_flight, delayed
        FROM queue, split";
    let found =
        transaction.select_one(sql, (&queue.resource, queue.epoch, transaction.clock.now))?;
    let (stored, expired, in_flight, delayed) = found.ok_or_else(Error::fenced)?;
    Ok(Census { stored, expired, in_flight, delayed }.into())
}
