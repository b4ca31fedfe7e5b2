//! The contract's calls.

use crate::client::{Node, Reopening};
use crate::queues::{OpenQueue, Shared};
use crate::{Inventory, Settings, entities, stamp};
use async_trait::async_trait;
use parking_lot::Mutex;
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, DedupScope, Error, ErrorKind, Fifo, Host, Ingested,
    Maintained, Outgoing, Queue, Result, Settlement, Verdict, VisibilityChange, names,
};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use uuid::Uuid;

/// An unused queue's links are closed well before the broker's ten minutes do it.
const IDLE: Duration = Duration::from_secs(120);
const RETIREMENT_SWEEP: Duration = Duration::from_secs(3);

pub struct ServiceBus {
    shared: Arc<Shared>,
    prefix: String,
    inventory: Option<Inventory>,
    /// By resource, with the time of the last use.
    queues: Mutex<HashMap<String, (Arc<OpenQueue>, Instant)>>,
    stamp_node: Reopening<Node>,
}

impl ServiceBus {
    pub async fn open(settings: &Settings, host: Host) -> Result<Self> {
        let namespace = settings.client(Arc::clone(&host.meter))?;
        let Settings { prefix, inventory, tier, session_slots, .. } = settings.clone();
        stamp::check(&namespace, &prefix, host.control_id, inventory.is_none()).await?;
        let shared = Shared { namespace, host, tier, session_slots: session_slots as usize };
        let (queues, stamp_node) = Default::default();
        Ok(Self { shared: Arc::new(shared), prefix, inventory, queues, stamp_node })
    }

    fn opened(&self, queue: &Queue) -> Arc<OpenQueue> {
        let (now, mut queues) = (Instant::now(), self.queues.lock());
        let open = || (Arc::new(OpenQueue::new(&queue.resource, &self.shared)), now);
        let (open, used) = queues.entry(queue.resource.clone()).or_insert_with(open);
        *used = now;
        Arc::clone(open)
    }

    /// Other entities are an inventory's, or were until the configuration changed.
    fn manages(&self, queue: &Queue) -> bool {
        self.inventory.is_none() && names::is_placement(&self.prefix, &queue.resource)
    }

    /// Fences an entity that stays at the broker, and deletes its messages.
    async fn empty_for_good(&self, queue: &Queue) -> Result<()> {
        let open = self.opened(queue);
        open.generation.retire().await?;
        let Some(found) = self.shared.namespace.describe(&queue.resource).await? else {
            return Ok(());
        };
        let sessions =
            Fifo { dedup_scope: DedupScope::Queue, group_batches: true, mixed_groups: false };
        let queue = Queue { fifo: found.requires_session.then_some(sessions), ..queue.clone() };
        let stop = Instant::now() + RETIREMENT_SWEEP;
        while sweep(&open, &queue).await? {
            if Instant::now() > stop {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    "a deleted queue is still being emptied",
                ));
            }
        }
        Ok(())
    }
}

/// Work on holds is finished even if its call is dropped, so that none is left half changed.
async fn run_to_completion<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let broke_off = |why| Error::new(ErrorKind::Failed, why).with_unknown_effect();
    tokio::spawn(work).await.map_err(broke_off)?
}

async fn sweep(open: &Arc<OpenQueue>, queue: &Queue) -> Result<bool> {
    let (open, queue) = (Arc::clone(open), queue.clone());
    run_to_completion(async move { open.sweep(&queue).await }).await
}

#[async_trait]
impl Backend for ServiceBus {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        match &self.inventory {
            Some(inventory) => inventory.allot(&self.shared, name, placement).await,
            None => Ok(names::for_placement(&self.prefix, name, placement)),
        }
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        if self.manages(queue) {
            entities::provision(&self.shared.namespace, self.shared.tier, queue).await?;
        }
        Ok(())
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        match self.manages(queue) {
            true => self.shared.namespace.delete(&queue.resource).await?,
            false => self.empty_for_good(queue).await?,
        }
        self.queues.lock().remove(&queue.resource);
        Ok(())
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let stored = self.opened(queue).send(queue, messages).await?;
        let accepted = messages.iter().map(|message| Accepted { id: message.id, sequence: None });
        Ok(stored.into_iter().zip(accepted).map(|(stored, it)| stored.map(|()| it)).collect())
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        self.opened(queue).ingest(queue, messages).await
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let (open, queue, claim) = (self.opened(queue), queue.clone(), claim.clone());
        open.generation.live().await?;
        run_to_completion(async move { open.claim(&queue, &claim).await }).await
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let (open, settlements) = (self.opened(queue), settlements.to_vec());
        run_to_completion(async move { open.settle(&settlements).await }).await
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let (open, changes) = (self.opened(queue), changes.to_vec());
        run_to_completion(async move { open.change_visibility(&changes).await }).await
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        let open = self.opened(queue);
        open.generation.live().await?;
        open.generation.start_next().await?;
        *open.unswept.lock() = Some(queue.clone());
        Ok(())
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        self.opened(queue).generation.live().await?;
        let found = self.shared.namespace.describe(&queue.resource).await?;
        let details = found.ok_or_else(Error::fenced)?.count_details.unwrap_or_default();
        let (visible, delayed) = (details.active_message_count, details.scheduled_message_count);
        Ok(Counts { visible, in_flight: None, delayed })
    }

    async fn maintain(&self) -> Result<Maintained> {
        let queues: Vec<_> = {
            let mut queues = self.queues.lock();
            queues.retain(|_, (open, used)| {
                used.elapsed() < IDLE || open.held().0 > 0 || open.unswept.lock().is_some()
            });
            queues.values().map(|(open, _)| Arc::clone(open)).collect()
        };
        let held: Vec<_> = queues.iter().map(|open| open.held()).collect();
        let meter = &self.shared.host.meter;
        meter.set_level("locked_messages", held.iter().map(|it| it.0 as f64).sum());
        meter.set_level("locked_sessions", held.iter().map(|it| it.1 as f64).sum());

        let unswept = queues.iter().find_map(|open| Some((open, open.unswept.lock().take()?)));
        let Some((open, queue)) = unswept else { return Ok(Maintained::default()) };
        let swept = sweep(open, &queue).await;
        if swept.as_ref().map_or_else(|error| error.is_retryable(true), |more| *more) {
            open.unswept.lock().get_or_insert(queue);
        }
        let more = queues.iter().any(|open| open.unswept.lock().is_some());
        swept.map(|_| Maintained { more, ..Maintained::default() })
    }

    async fn ping(&self) -> Result<()> {
        let stamp = names::stamp(&self.prefix);
        self.stamp_node.get(self.shared.namespace.node(&stamp)).await?.peek_first().await?;
        Ok(())
    }
}
