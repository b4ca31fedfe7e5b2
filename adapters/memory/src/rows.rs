//! A table in memory, on which the rules for documents run as they do on Firestore and Spanner.

use async_trait::async_trait;
use parking_lot::Mutex;
use qferry_contract::Result;
use qferry_documents::table::{Bound, Cell, Found, INDEXES, Index, Row, RowChange, Scan, Table};
use qferry_documents::{Commit, Limits};
use std::collections::{BTreeMap, BTreeSet};

/// Small, so that short tests have work that takes several commits.
const LIMITS: Limits = Limits { writes: 42, bytes: 3_500_000 };

#[derive(Default)]
pub struct MemoryTable(Mutex<Contents>);

/// An index's name, a row's cells in that index, and the row's name.
type Entry = (&'static str, Vec<Cell>, String);

#[derive(Default)]
struct Contents {
    rows: BTreeMap<String, (Row, u64)>,
    entries: BTreeSet<Entry>,
    last_version: u64,
    entries_read: u64,
}

impl MemoryTable {
    pub fn names(&self) -> Vec<String> {
        self.0.lock().rows.keys().cloned().collect()
    }

    /// Over all queues and generations.
    pub fn messages(&self) -> usize {
        let is_message = |row: &Row| matches!(row.cell("list"), Some(Cell::Text(list)) if list.ends_with("-messages"));
        self.0.lock().rows.values().filter(|(row, _)| is_message(row)).count()
    }

    /// How many index entries all scans have looked at, those that they passed over included.
    pub fn entries_read(&self) -> u64 {
        self.0.lock().entries_read
    }
}

fn entries_of(row: &Row) -> impl Iterator<Item = Entry> {
    let entry = |index: Index| {
        let cells = index.columns().map(|column| row.cell(column).cloned());
        Some((index.name, cells.collect::<Option<_>>()?, row.name.clone()))
    };
    INDEXES.into_iter().filter_map(entry)
}

fn is_within(cell: &Cell, bound: Bound) -> bool {
    match bound {
        Bound::Above(number) => *cell > Cell::Number(number),
        Bound::AtMost(number) => *cell <= Cell::Number(number),
    }
}

impl Contents {
    fn found(&self, name: &str, keys_only: bool) -> Option<Found> {
        let (row, version) = self.rows.get(name)?;
        let data = if keys_only { String::new() } else { row.data.clone() };
        Some(Found { name: name.into(), version: version.to_string(), data })
    }

    /// As in a real index, only the bounds on the first sorted column shorten the way.
    fn names_in(&mut self, scan: &Scan, limit: usize) -> Vec<String> {
        let Scan { index, bounds, .. } = scan;
        let on = |at: usize| bounds.iter().filter(move |it| it.0 == index.order[at]).map(|it| it.1);
        let holds = |cells: &[Cell], at: usize| on(at).all(|it| is_within(&cells[at + 1], it));
        let start = on(0).filter_map(|bound| match bound {
            Bound::Above(number) => Some(Cell::Number(number.saturating_add(1))),
            Bound::AtMost(_) => None,
        });
        let (start, mut found) = (start.max(), Vec::new());
        for range in scan.ranges.iter().cloned().map(Cell::Text) {
            let first = (
                index.name,
                [range.clone()].into_iter().chain(start.clone()).collect(),
                String::new(),
            );
            let entries = (self.entries.range(first..))
                .take_while(|(name, cells, _)| {
                    *name == index.name && cells[0] == range && holds(cells, 0)
                })
                .inspect(|_| self.entries_read += 1)
                .filter(|(_, cells, _)| (1..index.order.len()).all(|at| holds(cells, at)));
            found.extend(entries.take(limit).map(|(_, cells, name)| (&cells[1..], name)));
        }
        found.sort();
        found.into_iter().take(limit).map(|(_, name)| name.clone()).collect()
    }

    fn allows(&self, change: &RowChange) -> bool {
        let has = |name: &str, version: &str| {
            self.rows.get(name).is_some_and(|(_, own)| own.to_string() == version)
        };
        match change {
            RowChange::Insert(row) => !self.rows.contains_key(&row.name),
            RowChange::Replace(row, version) => has(&row.name, version),
            RowChange::Overwrite(_) => true,
            RowChange::Delete(name, None) => self.rows.contains_key(name),
            RowChange::Delete(name, Some(version)) | RowChange::Check(name, version) => {
                has(name, version)
            }
        }
    }

    fn apply(&mut self, change: RowChange) {
        match change {
            RowChange::Insert(row) | RowChange::Replace(row, _) | RowChange::Overwrite(row) => {
                self.delete(&row.name);
                self.entries.extend(entries_of(&row));
                self.last_version += 1;
                self.rows.insert(row.name.clone(), (row, self.last_version));
            }
            RowChange::Delete(name, _) => self.delete(&name),
            RowChange::Check(..) => {}
        }
    }

    fn delete(&mut self, name: &str) {
        for entry in self.rows.remove(name).iter().flat_map(|(row, _)| entries_of(row)) {
            self.entries.remove(&entry);
        }
    }
}

#[async_trait]
impl Table for MemoryTable {
    fn limits(&self) -> Limits {
        LIMITS
    }

    async fn get(&self, names: &[String], keys_only: bool) -> Result<Vec<Found>> {
        let contents = self.0.lock();
        Ok(names.iter().filter_map(|name| contents.found(name, keys_only)).collect())
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Found>> {
        let mut contents = self.0.lock();
        let names = contents.names_in(scan, scan.limit);
        Ok(names.iter().filter_map(|name| contents.found(name, scan.keys_only)).collect())
    }

    async fn count(&self, scan: &Scan) -> Result<u64> {
        Ok(self.0.lock().names_in(scan, usize::MAX).len() as u64)
    }

    async fn commit(&self, changes: Vec<RowChange>) -> Result<Commit> {
        let mut contents = self.0.lock();
        if !changes.iter().all(|change| contents.allows(change)) {
            return Ok(Commit::Lost);
        }
        changes.into_iter().for_each(|change| contents.apply(change));
        Ok(Commit::Applied)
    }
}
