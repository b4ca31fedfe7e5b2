//! Housekeeping, in pieces small enough to share a commit with clients' calls.

use crate::transaction::Transaction;
use futures::executor::block_on;
use qferry_contract::{Queue, Result};
use qferry_sql::SWEEP_ROWS;

const LIMIT: i64 = SWEEP_ROWS as i64;

/// Queues that hold an expired message. It looks at every queue, so it runs on the reader.
pub fn queues_to_expire(reader: &Transaction) -> Result<Vec<Queue>> {
    let sql = "SELECT resource, epoch FROM queues WHERE EXISTS (
                   SELECT 1 FROM messages WHERE generation = queues.generation
                   AND sent_at <= ? - retention_seconds * 1000000)";
    reader.select(sql, [reader.clock.now], SWEEP_ROWS, |row| {
        Ok(Queue { resource: row.get(0)?, epoch: row.get(1)?, ..Queue::default() })
    })
}

pub fn expire(transaction: &mut Transaction, queue: &Queue) -> Result<usize> {
    let now = transaction.clock.now;
    block_on(qferry_sql::expire(transaction, queue, now))
}

/// Says whether more is waiting.
pub fn forget_markers(transaction: &Transaction) -> Result<bool> {
    let sql = "DELETE FROM markers WHERE (generation, key) IN (
                   SELECT generation, key FROM markers WHERE expires_at <= ? LIMIT ?)";
    Ok(transaction.execute(sql, (transaction.clock.now, LIMIT))? == SWEEP_ROWS)
}

/// Says whether more is waiting.
pub fn empty_trash(transaction: &Transaction) -> Result<bool> {
    const STEPS: [&str; 4] = [
        "DELETE FROM envelopes WHERE id IN (
             SELECT envelope_row FROM messages WHERE generation = ?1 ORDER BY sent_at, id LIMIT ?2)",
        "DELETE FROM messages WHERE generation = ?1 AND (sent_at, id) IN (
             SELECT sent_at, id FROM messages WHERE generation = ?1 ORDER BY sent_at, id LIMIT ?2)",
        "DELETE FROM groups WHERE generation = ?1 AND name IN (
             SELECT name FROM groups WHERE generation = ?1 LIMIT ?2)",
        "DELETE FROM markers WHERE generation = ?1 AND key IN (
             SELECT key FROM markers WHERE generation = ?1 LIMIT ?2)",
    ];
    let Some::<(i64,)>((generation,)) =
        transaction.select_one("SELECT generation FROM trash", [])?
    else {
        return Ok(false);
    };
    let mut most_removed = 0;
    for step in STEPS {
        most_removed = most_removed.max(transaction.execute(step, (generation, LIMIT))?);
    }
    if most_removed == 0 {
        transaction.execute("DELETE FROM tallies WHERE generation = ?", [generation])?;
        transaction.execute("DELETE FROM trash WHERE generation = ?", [generation])?;
    }
    Ok(true)
}
