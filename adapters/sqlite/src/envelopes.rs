//! The rows that hold envelopes. A deleted message's row is kept for the next send to overwrite.
//!
//! Freeing a page and taking it again rewrites its neighbours, its parent and the free list, which
//! is twice what the envelopes themselves add to the log.

use crate::error::Classify;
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
    // With no id, SQLite takes a new one.
    let mut insert = transaction.prepare("INSERT OR REPLACE INTO envelopes VALUES (?, ?)")?;
    let store = |envelope| insert.insert((spare.next(), envelope)).classify();
    envelopes.map(store).collect()
}

/// For messages that this transaction has just deleted.
pub fn release(transaction: &Transaction, rows: &[&Row]) -> Result<()> {
    let count = transaction.select_one("SELECT count(*) FROM spare_envelopes", [])?;
    let (spare,): (u32,) = count.unwrap_or_default();
    let mut keep = transaction.prepare("INSERT OR IGNORE INTO spare_envelopes VALUES (?)")?;
    let mut delete = transaction.prepare("DELETE FROM envelopes WHERE id = ?")?;
    for (spare, row) in (spare as usize..).zip(rows) {
        let is_kept = spare < MOST_SPARE && row.envelope_bytes <= LARGEST_SPARE_BYTES;
        let statement = if is_kept { &mut keep } else { &mut delete };
        statement.execute([row.envelope_row]).classify()?;
    }
    Ok(())
}

/// So that a deleted message's text does not wait for a send that may never come.
pub fn drop_spare(transaction: &Transaction) -> Result<()> {
    transaction.execute("DELETE FROM envelopes WHERE id IN spare_envelopes", [])?;
    transaction.execute("DELETE FROM spare_envelopes WHERE true", []).map(drop)
}
