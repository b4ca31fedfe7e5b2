//! The control store, which runs its real statements on SQLite in memory, and one replica's link to it.

use super::clock::MachineClock;
use super::link::{Link, Trip};
use super::process::Process;
use async_trait::async_trait;
use qferry_contract::Result;
use qferry_control::database::{Database, Dialect, Purpose, Row, Statement, Transaction};
use qferry_control::{Sqlite, Store};
use std::sync::Arc;

#[derive(Clone)]
pub struct ControlStore {
    /// All replicas go by it, as they do by PostgreSQL's.
    pub clock: Arc<MachineClock>,
    database: Sqlite,
}

impl ControlStore {
    pub fn new() -> Result<Self> {
        Ok(Self { clock: MachineClock::of_store(), database: Sqlite::in_memory()? })
    }
}

pub struct RemoteControl {
    store: ControlStore,
    link: Arc<Link>,
    process: Process,
}

impl RemoteControl {
    pub fn new(store: &ControlStore, link: &Arc<Link>, process: &Process) -> Self {
        Self { store: store.clone(), link: Arc::clone(link), process: process.clone() }
    }

    pub async fn open(self) -> anyhow::Result<Store> {
        let clock = Arc::clone(&self.store.clock);
        Store::open(Box::new(self), clock).await
    }
}

#[async_trait]
impl Database for RemoteControl {
    fn dialect(&self) -> &Dialect {
        self.store.database.dialect()
    }

    fn is_shared(&self) -> bool {
        self.store.database.is_shared()
    }

    async fn query(&self, purpose: Purpose, statement: Statement) -> Result<Vec<Row>> {
        let trip = self.link.trip(&self.process);
        trip.there().await?;
        let rows = self.store.database.query(purpose, statement).await?;
        trip.back(purpose == Purpose::Write).await.map(|()| rows)
    }

    /// The replicas share one connection, so the faults come before and after a transaction.
    async fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        let trip = self.link.trip(&self.process);
        trip.there().await?;
        trip.check_for_room()?;
        Ok(Box::new(RemoteTransaction { inner: self.store.database.begin().await?, trip }))
    }
}

struct RemoteTransaction<'a> {
    inner: Box<dyn Transaction + 'a>,
    trip: Trip<'a>,
}

#[async_trait]
impl Transaction for RemoteTransaction<'_> {
    async fn execute(&mut self, statement: Statement) -> Result<u64> {
        self.inner.execute(statement).await
    }

    async fn execute_script(&mut self, script: String) -> Result<()> {
        self.inner.execute_script(script).await
    }

    async fn fetch(&mut self, statement: Statement) -> Result<Vec<Row>> {
        self.inner.fetch(statement).await
    }

    async fn end(self: Box<Self>, work: Result<()>) -> Result<()> {
        self.inner.end(work).await?;
        self.trip.back(true).await
    }
}
