//! A table as one replica reaches it. It counts the requests, and can hold one back.

use async_trait::async_trait;
use parking_lot::Mutex;
use qferry_contract::Result;
use qferry_documents::table::{Found, RowChange, Scan, Table};
use qferry_documents::{Commit, Limits};
use std::sync::Arc;
use tokio::sync::Notify;

/// The documents are counted as Firestore bills them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub requests: usize,
    pub reads: usize,
    pub writes: usize,
    pub deletes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// The request that follows this many others.
    After(usize),
    FirstCommit,
}

pub struct Watched {
    table: Arc<dyn Table>,
    pub usage: Mutex<Usage>,
    pub hold: Mutex<Option<Hold>>,
    pub is_holding: Notify,
    pub release: Notify,
}

impl Watched {
    pub fn new(table: Arc<dyn Table>) -> Self {
        let (usage, hold, is_holding, release) = Default::default();
        Self { table, usage, hold, is_holding, release }
    }

    async fn begin(&self, is_commit: bool) {
        self.usage.lock().requests += 1;
        let hold = self.hold.lock().take();
        match hold {
            Some(Hold::After(others @ 1..)) => *self.hold.lock() = Some(Hold::After(others - 1)),
            Some(Hold::FirstCommit) if !is_commit => *self.hold.lock() = hold,
            Some(_) => {
                self.is_holding.notify_one();
                self.release.notified().await;
            }
            None => {}
        }
    }
}

#[async_trait]
impl Table for Watched {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    async fn get(&self, names: &[String], keys_only: bool) -> Result<Vec<Found>> {
        self.begin(false).await;
        self.usage.lock().reads += names.len();
        self.table.get(names, keys_only).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Found>> {
        self.begin(false).await;
        let found = self.table.scan(scan).await?;
        // With several sorted fields, each 1,000 index entries cost a read too. So does no result.
        let for_entries = usize::from(scan.index.order.len() > 1);
        self.usage.lock().reads += (found.len() + for_entries).max(1);
        Ok(found)
    }

    async fn count(&self, scan: &Scan) -> Result<u64> {
        self.begin(false).await;
        self.table.count(scan).await
    }

    async fn commit(&self, changes: Vec<RowChange>) -> Result<Commit> {
        self.begin(true).await;
        let deletes = changes.iter().filter(|it| matches!(it, RowChange::Delete(..))).count();
        self.usage.lock().deletes += deletes;
        self.usage.lock().writes += changes.len() - deletes;
        self.table.commit(changes).await
    }
}
