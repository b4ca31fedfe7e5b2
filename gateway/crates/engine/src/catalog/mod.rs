//! The queues that are ready for calls, cached under a short lease, and the ways to change them.

mod adoption;
mod assembly;
mod lifecycle;
mod shared_attributes;

pub use lifecycle::Creation;

use crate::backends::Backends;
use crate::queue::LiveQueue;
use crate::routes::Router;
use assembly::{Assembler, tolerated};
use async_trait::async_trait;
use qferry_contract::Result;
use qferry_contract::timing::{Lease, LeasedCache, Source};
use qferry_control::records::{QueueRecord, read_record};
use qferry_control::{Passive, Replicas, Store};
use qferry_rules::accounts::{Accounts, FullName};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub struct Catalog {
    pub store: Arc<Store>,
    pub backends: Backends,
    pub accounts: Accounts,
    /// Whether a purge or a delete starts AWS's 60 s cooldown.
    pub cooldowns: bool,
    pub replicas: Replicas,
    pub passive: Passive,
    /// Cancelled when the last call has been answered.
    pub closing: CancellationToken,
    cache: Arc<LeasedCache<Queues>>,
}

struct Queues {
    store: Arc<Store>,
    pub assembler: Assembler,
}

#[async_trait]
impl Source for Queues {
    type Entry = LiveQueue;

    async fn changes(&self) -> Result<i64> {
        self.store.changes().await
    }

    async fn differing(
        &self,
        versions: &BTreeMap<&str, String>,
    ) -> Result<BTreeMap<String, String>> {
        self.store.queues_differing_from(versions).await
    }

    fn version(queue: &LiveQueue) -> String {
        queue.record.version_text()
    }

    fn build(
        &self,
        record: &str,
        earlier: Option<&LiveQueue>,
        lease: &Lease,
    ) -> Result<Option<LiveQueue>> {
        let record: QueueRecord = read_record(record)?;
        if !record.state.is_live() {
            return Ok(None);
        }
        let earlier = earlier.filter(|queue| queue.record.incarnation == record.incarnation);
        let queue = self.assembler.assemble(record, earlier, lease)?;
        if let Some(left) = earlier.filter(|earlier| earlier.placement.id != queue.placement.id) {
            // A move reports only what leaves its source after the cut, so the earlier counts are
            // dropped.
            left.client.take_removed_counts();
        }
        Ok(Some(queue))
    }
}

impl Catalog {
    pub fn start(
        store: Arc<Store>,
        backends: Backends,
        router: Arc<Router>,

        cooldowns: bool,
        passive: Passive,
    ) -> Self {
        let accounts = router.accounts.clone();
        let assembler = Assembler {
            backends: backends.clone(),
            router: router.into(),
            attributes: Default::default(),
        };
        let closing = CancellationToken::new();
        let cache = LeasedCache::start(Queues { store: Arc::clone(&store), assembler }, &closing);
        let replicas = Replicas::new(&store);
        Self { store, backends, accounts, cooldowns, replicas, passive, closing, cache }
    }

    /// The routes and backends as they are now. A reload replaces them.
    pub fn router(&self) -> Arc<Router> {
        self.cache.source.assembler.router.load_full()
    }

    /// The router's backends must have been added.
    pub async fn replace_router(&self, router: Arc<Router>) {
        self.cache.source.assembler.router.store(Arc::clone(&router));
        for queue in self.in_use() {
            let is_current = |side: &LiveQueue| {
                side.tolerate == tolerated(&router, &side.record, &side.placement)
            };
            // A cached queue is assembled again only when its record has been written.
            if !queue.sides().all(is_current)
                && let Err(error) = self.update(&queue, |_, _, _| Ok(())).await
            {
                tracing::warn!(queue = %queue.record.name, %error, "the queue keeps its old tolerances until the next reload");
            }
        }
    }

    /// The queue as it was at most a lease ago. That a queue is missing is never cached.
    pub async fn cached(&self, name: &FullName) -> Result<Option<Arc<LiveQueue>>> {
        self.cache.get(name.as_str()).await
    }

    /// The queue as the control store has it now.
    pub async fn fresh(&self, name: &FullName) -> Result<Option<Arc<LiveQueue>>> {
        self.cache.fresh(name.as_str()).await
    }

    /// The queues that this replica has served.
    pub fn in_use(&self) -> Vec<Arc<LiveQueue>> {
        self.cache.all_known()
    }

    pub async fn close(&self) {
        self.closing.cancel();
        // If this fails, the others wait for this replica a few seconds longer than they need to.
        let _ = self.replicas.leave().await;
        self.store.close().await;
    }
}
