//! The calls on one placement of a queue. They are batched and counted, and they wake its long polls.

mod batch_queue;
mod claims;
mod counters;
mod dead_letters;
mod estimate;
mod in_flight;
mod long_poll;
mod operations;
mod plan;
mod publishes;
mod receives;
mod sizes;
mod waiting;

pub use counters::Counters;
pub use plan::{DeadLetterQueue, DeadLetters, LongPoll, Plan};
pub use waiting::Received;

use crate::backends::{BackendClient, Wake};
use batch_queue::BatchQueue;
use bytes::Bytes;
use counters::add;
use operations::{Changes, Counting, Sends, Settles};
use parking_lot::Mutex;
use qferry_contract::batching::Pacing;
use qferry_contract::timing::Leased;
use qferry_contract::{
    Accepted, Claim, Claimed, Counts, Disposal, Ingested, Micros, Outgoing, Queue, Receipt, Result,
    Settlement, Verdict, VisibilityChange, seconds,
};
use qferry_control::records::RemovedCounts;
use qferry_profiles::Batching;
use std::sync::Arc;
use tokio::sync::Semaphore;
use waiting::Polls;

/// A queue's settings, with the lease from which each call on it takes its deadline.
pub type LeasedQueue = Arc<Leased<Queue>>;

/// Each operation has a batch queue of its own, so a flood of one cannot starve another.
pub struct QueueClient {
    pub backend: Arc<BackendClient>,
    /// The placements of a moving queue share one.
    pub counters: Arc<Counters>,
    /// What has left this placement since a move last took these counts. `None` if no message was
    /// handled here since.
    removed_counts: Mutex<Option<RemovedCounts>>,
    pacing: Pacing,
    sends: BatchQueue<Sends>,
    publishes: BatchQueue<publishes::Publishes>,
    settles: BatchQueue<Settles>,
    settles_once: BatchQueue<operations::SettlesOnce>,
    changes: BatchQueue<Changes>,
    counts: BatchQueue<Counting>,
    polls: Polls,
    sizes: sizes::Sizes,
    /// Bounds the batches of dead letters that are on their way to another backend.
    forwarding: Arc<Semaphore>,
    /// Boxed, since few queues have one.
    estimate: Option<Box<estimate::Estimate>>,
}

impl QueueClient {
    /// With an `estimate_key`, counts are estimated, and the estimate is stored under that key.
    pub fn new(
        backend: Arc<BackendClient>,
        batching: Batching,
        estimate_key: Option<String>,
    ) -> Self {
        let (unshared, sharing) = Default::default();
        Self {
            estimate: estimate_key.map(|key| estimate::Estimate { key, unshared, sharing }.into()),
            pacing: Pacing::of(batching),
            backend,
            counters: Arc::default(),
            removed_counts: Mutex::default(),
            sends: BatchQueue::default(),
            publishes: BatchQueue::default(),
            settles: BatchQueue::default(),
            settles_once: BatchQueue::default(),
            changes: BatchQueue::default(),
            counts: BatchQueue::default(),
            polls: Polls::default(),
            sizes: sizes::Sizes::default(),
            forwarding: Arc::new(Semaphore::new(4)),
        }
    }

    /// For the outbox of one of this topic's subscriptions.
    pub fn for_outbox(&self) -> Self {
        let new = Self::new(Arc::clone(&self.backend), self.backend.topic_batching(), None);
        Self { sizes: self.sizes.for_outbox(), ..new }
    }

    pub async fn send(
        self: &Arc<Self>,
        queue: &LeasedQueue,
        mut messages: Vec<Outgoing>,
    ) -> Result<Vec<Result<Accepted>>> {
        self.sizes.stored(self.charge(&mut messages, |message| &mut message.envelope)?);
        self.sends.call(self, queue, queue.lease.deadline(), messages).await
    }

    /// Counts messages against the budget for as long as they are in memory. Returns the size of
    /// the largest.
    fn charge<T>(&self, all: &mut [T], envelope: fn(&mut T) -> &mut Bytes) -> Result<usize> {
        let sizes = all.iter_mut().map(|one| envelope(one).len());
        let (largest, sum) = sizes.fold((0, 0), |(most, sum), size| (size.max(most), sum + size));
        self.backend.budget.queued.try_take(largest, sum)?.tie_to(all.iter_mut().map(envelope));
        Ok(largest)
    }

    pub async fn settle(
        self: &Arc<Self>,
        queue: &LeasedQueue,
        settlements: Vec<Settlement>,
    ) -> Result<Vec<Verdict>> {
        self.settles.call(self, queue, queue.lease.deadline(), settlements).await
    }

    /// For a caller that must know whether `Gone` was its own doing. A lost answer is an error here,
    /// where `settle` would ask again and find the message gone.
    pub async fn settle_once(
        self: &Arc<Self>,
        queue: &LeasedQueue,
        settlements: Vec<Settlement>,
    ) -> Result<Vec<Verdict>> {
        self.settles_once.call(self, queue, queue.lease.deadline(), settlements).await
    }

    pub async fn change_visibility(
        self: &Arc<Self>,
        queue: &LeasedQueue,
        changes: Vec<VisibilityChange>,
    ) -> Result<Vec<Verdict>> {
        self.changes.call(self, queue, queue.lease.deadline(), changes).await
    }

    pub async fn counts(self: &Arc<Self>, queue: &LeasedQueue) -> Result<Counts> {
        let counts = self.counts.call(self, queue, queue.lease.deadline(), vec![()]).await?;
        Ok(counts.into_iter().next().unwrap_or_default())
    }

    pub async fn ingest(&self, queue: &LeasedQueue, messages: &[Ingested]) -> Result<()> {
        self.sizes.stored(messages.iter().map(|it| it.message.envelope.len()).max().unwrap_or(0));
        let deadline = queue.lease.deadline();
        self.backend.call_by(deadline, true, |to| to.ingest(queue, messages)).await?;
        self.add_to_estimate(|events, now| {
            let delay = |until: Micros| (until / seconds(1) - now).clamp(0, u32::MAX.into()) as u32;
            messages.iter().for_each(|one| events.arrived(now, one.not_before.map_or(0, delay)));
        });
        self.wake();
        Ok(())
    }

    pub async fn confirm_ingest(&self, queue: &LeasedQueue, keys: &[String]) -> Result<()> {
        self.backend
            .call_by(queue.lease.deadline(), true, |to| to.confirm_ingest(queue, keys))
            .await
    }

    /// A claim for the gateway's own work. It is cut down to what the memory budget has room for.
    pub async fn claim_own(
        self: &Arc<Self>,
        queue: &LeasedQueue,
        mut claim: Claim,
    ) -> Result<Claimed> {
        let portion = &self.backend.budget.background;
        let reserved = self.sizes.reserve(portion, &mut claim, 1, true).await?;
        let mut claimed = self.claim(queue, &claim).await?;
        self.sizes.keep(reserved, &mut claimed, false);
        Ok(claimed)
    }

    /// Makes one claim, and counts the messages that it set aside or found expired.
    async fn claim(self: &Arc<Self>, queue: &LeasedQueue, claim: &Claim) -> Result<Claimed> {
        // A claim is not idempotent: a repeat would leave the first claim's messages hidden until
        // their timeout.
        let long_wait = Some(claim.max_wait).filter(|wait| *wait > waiting::USUAL_BACKEND_WAIT);
        let deadline = queue.lease.deadline().extended_by(long_wait.unwrap_or_default());
        let claimed = self.backend.call_by(deadline, false, |to| to.claim(queue, claim)).await?;
        if claimed.set_aside > 0 || claimed.deliveries.iter().any(|messages| !messages.is_empty()) {
            self.count_settled(0, claimed.set_aside);
        }
        self.add_to_estimate(|events, now| {
            for (messages, receive) in claimed.deliveries.iter().zip(&claim.receives) {
                messages.iter().for_each(|_| events.delivered(now, receive.visibility_seconds));
            }
            if claimed.deliveries.iter().all(Vec::is_empty) {
                events.found_nothing(now);
            }
        });
        // If this fails, a later claim meets them again.
        let expired = self.remove_undelivered(queue, claimed.expired.iter().cloned()).await;
        if let Ok(expired @ 1..) = expired {
            self.count_expired(expired);
        }
        Ok(claimed)
    }

    /// Deletes claimed messages that no client was given, and counts them.
    pub async fn remove_undelivered(
        &self,
        queue: &LeasedQueue,
        receipts: impl Iterator<Item = Receipt>,
    ) -> Result<usize> {
        let delete = |receipt| Settlement { receipt, disposal: Disposal::Delete };
        let all: Vec<_> = receipts.map(delete).collect();
        if all.is_empty() {
            return Ok(0);
        }
        let verdicts = Box::pin(self.settle_now(queue, queue.lease.deadline(), &all, true)).await?;
        let removed = verdicts.iter().filter(|verdict| **verdict == Verdict::Done).count();
        self.add_to_estimate(|events, now| (0..removed).for_each(|_| events.removed(now, false)));
        Ok(removed)
    }

    pub async fn purge(&self, queue: &LeasedQueue) -> Result<()> {
        self.backend.call_by(queue.lease.deadline(), false, |to| to.purge(queue)).await?;
        add(&self.counters.purges, 1);
        self.add_to_estimate(|events, _| events.purged());
        Ok(())
    }
}

impl Wake for QueueClient {
    fn wake(&self) {
        Self::wake(self);
    }
}
