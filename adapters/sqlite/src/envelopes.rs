//! The rows that hold envelopes. A deleted message's row is kept for the next send to overwrite.
//!
//! Freeing a page and taking it again rewrites its neighbours, its parent and the free list, which
//! is twice what the envelopes themselves add to the log.

use crate::transaction::Transaction;
use qferry_contract::Result;
use qferry_sql::Row;

const MOST_SPARE: usize = 1024;

/// A larger envelope has pages of its own, and freeing those rewrites little else.
const LARGEST_SPARE_BYTES: u32 = 4000;

/// Returns each envelope's row.
pub fn store<'a>(
    transaction: &Transaction,
    envelopes: impl ExactSizeIterator<Item = &'a [u8]>,
) -> Result<Vec<i64>> {
    let sql = "SELECT id FROM spare_envelopes ORDER BY id";
    let spare: Vec<i64> = transaction.select(sql, [], envelopes.len(), |row| row.get(0))?;
    if let Some(last) = spare.last() {
        transaction.execute("DELETE FROM spare_envelopes WHERE id <= ?", [last])?;
    }
    let mut spare = spare.into_iter();
    let store = |envelope| match spare.next() {
        Some(id) => {
            let sql = "INSERT OR REPLACE INTO envelopes (id, envelope) VALUES (?, ?)";
            transaction.execute(sql, (id, envelope)).map(|_| id)
        }
        None => {
            transaction.execute("INSERT INTO envelopes (envelope) VALUES (?)", [envelope])?;
            Ok(transaction.connection.last_insert_rowid())
        }
    };
    envelopes.map(store).collect()
}

/// For messages that this transaction has just deleted.
pub fn release(transaction: &Transaction, rows: &[&Row]) -> Result<()> {
    let count = transaction.select_one("SELECT count(*) FROM spare_envelopes", [])?;
    let (spare,): (u32,) = count.unwrap_or_default();
    for (spare, row) in (spare as usize..).zip(rows) {
        let sql = match spare < MOST_SPARE && row.envelope_bytes <= LARGEST_SPARE_BYTES {
            true => "INSERT OR IGNORE INTO spare_envelopes VALUES (?)",
            false => "DELETE FROM envelopes WHERE id = ?",
        };
        transaction.execute(sql, [row.envelope_row])?;
    }
    Ok(())
}

/// So that a deleted message's text does not wait for a send that may never come.
pub fn drop_spare(transaction: &Transaction) -> Result<()> {
    transaction.execute("DELETE FROM envelopes WHERE id IN spare_envelopes", [])?;
    transaction.execute("DELETE FROM spare_envelopes WHERE true", []).map(drop)
}
