//! What a backend holds, and how a replica opens it.

use super::backend::RemoteBackend;
use super::clock::MachineClock;
use super::link::{Link, Store};
use super::process::Process;
use super::table::RemoteTable;
use super::watcher::Watcher;
use async_trait::async_trait;
use qferry_contract::{Backend, Host, Result, Settings};
use qferry_documents::table;
use qferry_memory::{Memory, MemoryTable};
use std::sync::Arc;

const SWEEP_SECONDS: u32 = 20;

#[derive(Clone)]
pub enum Contents {
    /// Each call takes effect in one step.
    Memory(Memory),
    /// The adapter for documents runs in the replica. It goes by this clock, since its cards ask
    /// for the replicas' clocks to be in step.
    Table(Arc<MemoryTable>, Arc<MachineClock>),
}

impl Contents {
    pub fn messages(&self) -> usize {
        match self {
            Self::Memory(memory) => memory.row_counts().messages,
            Self::Table(table, _) => table.messages(),
        }
    }
}

pub struct RemoteSettings {
    pub contents: Contents,
    pub watcher: Watcher,
    pub link: Arc<Link>,
    pub process: Process,
}

#[async_trait]
impl Settings for RemoteSettings {
    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        let (watcher, link, process) =
            (self.watcher.clone(), self.link.clone(), self.process.clone());
        match &self.contents {
            Contents::Memory(memory) => {
                let bulk_calls = memory.switches().capabilities.bulk_calls;
                let inner = Arc::new(memory.clone());
                let backend = RemoteBackend {
                    inner,
                    bulk_calls,
                    is_in_replica: false,
                    watcher,
                    link,
                    process,
                };
                backend.ping().await?;
                memory.listen(&host.hints);
                Ok(Box::new(backend))
            }
            Contents::Table(table, clock) => {
                let observer = Arc::clone(&watcher.observer);
                // The faults strike the table's requests, and leave whole calls alone.
                let calm = Link::new(Store::Backend, &observer);
                let table =
                    RemoteTable { table: table.clone(), link, process: process.clone(), observer };
                let host = Host { clock: clock.clone(), ..host };
                let inner =
                    table::open(Arc::new(table), &host, watcher.backend, SWEEP_SECONDS).await?;
                Ok(Box::new(RemoteBackend {
                    inner: inner.into(),
                    bulk_calls: false,
                    is_in_replica: true,
                    watcher,
                    link: calm,
                    process,
                }))
            }
        }
    }
}
