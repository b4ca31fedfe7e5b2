//! What the rules need from a table. Its columns and indexes are a stored format.

use crate::store::{Commit, Limits};
use async_trait::async_trait;
use qferry_contract::Result;

/// Reads see every write that was acknowledged before they began.
#[async_trait]
pub trait Table: Send + Sync + 'static {
    fn limits(&self) -> Limits;

    /// Those of the rows that exist, in any order.
    async fn get(&self, names: &[String], keys_only: bool) -> Result<Vec<Found>>;

    /// The first rows of all the scan's ranges together, in the order of the index.
    async fn scan(&self, scan: &Scan) -> Result<Vec<Found>>;

    /// Counts the rows of a scan, whatever its limit.
    async fn count(&self, scan: &Scan) -> Result<u64>;

    /// Applies all the changes or none. No two name the same row.
    async fn commit(&self, changes: Vec<RowChange>) -> Result<Commit>;
}

pub const TEXT_COLUMNS: [&str; 4] = ["collection", "list", "lane", "sequence"];

pub const NUMBER_COLUMNS: [&str; 6] =
    ["generation", "due", "sent", "claimed", "expires", "held_until"];

/// It holds the rows that have all of its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub name: &'static str,
    /// The first column. Its values start with a hash, so that no index only rises.
    pub range: &'static str,
    /// The further columns, by which each range is sorted.
    pub order: &'static [&'static str],
}

pub const INDEXES: [Index; 6] = [
    Index { name: "by_sequence", range: "lane", order: &["sequence"] },
    Index { name: "by_due", range: "list", order: &["due", "sent", "claimed"] },
    Index { name: "by_sent", range: "list", order: &["sent"] },
    Index { name: "by_hold", range: "list", order: &["held_until"] },
    Index { name: "by_expiry", range: "collection", order: &["expires"] },
    Index { name: "by_generation", range: "collection", order: &["generation"] },
];

impl Index {
    pub fn columns(self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.range).chain(self.order.iter().copied())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Number(i64),
    Text(String),
}

#[derive(Clone, Debug)]
pub struct Row {
    /// Letters, digits and `-_.`, under 1,000 bytes in all.
    pub name: String,
    pub cells: Vec<(&'static str, Cell)>,
    /// A document as JSON, of up to 2 MB.
    pub data: String,
}

impl Row {
    pub fn cell(&self, column: &str) -> Option<&Cell> {
        self.cells.iter().find(|(name, _)| *name == column).map(|(_, cell)| cell)
    }
}

#[derive(Clone, Debug)]
pub struct Found {
    pub name: String,
    /// Changes with each write that changes the row.
    pub version: String,
    /// Empty if only keys were wanted.
    pub data: String,
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub index: Index,
    /// Values of the index's first column.
    pub ranges: Vec<String>,
    /// On the index's further columns.
    pub bounds: Vec<(&'static str, Bound)>,
    pub limit: usize,
    pub keys_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Above(i64),
    AtMost(i64),
}

#[derive(Clone, Debug)]
pub enum RowChange {
    /// No row of that name may exist.
    Insert(Row),
    /// The row must have this version.
    Replace(Row, String),
    Overwrite(Row),
    /// The named row must exist, and have the version if one is given.
    Delete(String, Option<String>),
    /// The named row must have this version, and keeps it.
    Check(String, String),
}
