//! A table as one replica reaches it. Each request of a call travels by itself, so calls interleave.

use super::link::Link;
use super::process::Process;
use crate::coverage::Event;
use crate::observer::Observer;
use async_trait::async_trait;
use qferry_contract::Result;
use qferry_documents::table::{Found, RowChange, Scan, Table};
use qferry_documents::{Commit, Limits};
use qferry_memory::MemoryTable;
use std::sync::Arc;

pub struct RemoteTable {
    pub table: Arc<MemoryTable>,
    pub link: Arc<Link>,
    pub process: Process,
    pub observer: Arc<Observer>,
}

impl RemoteTable {
    async fn read<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let trip = self.link.trip(&self.process);
        trip.there().await?;
        let found = read.await;
        trip.back(false).await.and(found)
    }
}

#[async_trait]
impl Table for RemoteTable {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    async fn get(&self, names: &[String], keys_only: bool) -> Result<Vec<Found>> {
        self.read(self.table.get(names, keys_only)).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Found>> {
        self.read(self.table.scan(scan)).await
    }

    async fn count(&self, scan: &Scan) -> Result<u64> {
        self.read(self.table.count(scan)).await
    }

    async fn commit(&self, changes: Vec<RowChange>) -> Result<Commit> {
        let (trip, table) = (self.link.trip(&self.process), Arc::clone(&self.table));
        if changes.iter().any(|change| matches!(change, RowChange::Insert(_))) {
            trip.check_for_room()?;
        }
        let commit = trip.deliver(async move { table.commit(changes).await }).await?;
        let is_applied = commit == Commit::Applied;
        self.observer.note(if is_applied { Event::TableCommit } else { Event::TableLostRace });
        let reply = trip.back(is_applied).await;
        self.observer.seen.lock().claims_in_doubt += u32::from(is_applied && reply.is_err());
        reply.map(|()| commit)
    }
}
