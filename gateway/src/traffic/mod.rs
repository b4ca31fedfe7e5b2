//! The calls on one placement: coalesced, counted, and wired to its long polls.

mod claims;
mod dead_letters;
mod estimate;
mod in_flight;
mod lane;
mod pacing;
mod polls;
mod publishes;
mod sizes;
mod watchlist;

pub use claims::Plan;
pub use dead_letters::{DeadLetterQueue, DeadLetters};
pub use polls::Received;
pub use watchlist::Watchlist;

use crate::backends::Link;
use crate::catalog::Departed;
use bytes::Bytes;
use lane::{Lane, Operation};
use pacing::Pacing;
use parking_lot::Mutex;
use qferry_contract::timing::{Deadline, Leased};
use qferry_contract::{
    Accepted, Backend, Change, Claim, Claimed, Counts, Disposal, Error, ErrorKind, Ingested,
    Micros, Outgoing, Queue, Receipt, Result, Settlement, Verdict, VisibilityChange, seconds,
};
use qferry_profiles::Batching;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::Semaphore;

/// A queue's settings, with the lease from which each call on it takes its deadline.
pub type LeasedQueue = Arc<Leased<Queue>>;

/// Each operation has a lane of its own, so a flood of one cannot starve another.
pub struct Traffic {
    pub backend: Arc<Link>,
    /// The placements of a moving queue share one.
    pub tally: Arc<Tally>,
    /// `None` if no message was handled here since they were last taken.
    departures: Mutex<Option<Departed>>,
    pacing: Pacing,
    sends: Lane<Sends>,
    publishes: Lane<publishes::Publishes>,
    settles: Lane<Settles>,
    changes: Lane<Changes>,
    counts: Lane<Counting>,
    polls: polls::Polls,
    sizes: sizes::Sizes,
    /// Bounds the batches of dead letters that are on their way to another backend.
    forwarding: Arc<Semaphore>,
    estimate: Option<estimate::Estimate>,
}

/// What this replica has done on the queue.
#[derive(Default)]
pub struct Tally {
    pub sent: AtomicU64,
    pub received: AtomicU64,
    pub deleted: AtomicU64,
    pub expired: AtomicU64,
    pub dead_lettered: AtomicU64,
    pub set_aside: AtomicU64,
    pub purges: AtomicU64,
}

fn add(counter: &AtomicU64, count: usize) {
    counter.fetch_add(count as u64, Ordering::Relaxed);
}

impl Traffic {
    /// With `estimate_key`, counts are estimated, and kept under that key of the ledger.
    pub fn new(backend: Arc<Link>, batching: Batching, estimate_key: Option<String>) -> Self {
        let (unshared, sharing) = Default::default();
        Self {
            estimate: estimate_key.map(|key| estimate::Estimate { key, unshared, sharing }),
            pacing: Pacing::of(batching),
            backend,
            tally: Arc::default(),
            departures: Mutex::default(),
            sends: Lane::default(),
            publishes: Lane::default(),
            settles: Lane::default(),
            changes: Lane::default(),
            counts: Lane::default(),
            polls: polls::Polls::default(),
            sizes: sizes::Sizes::default(),
            forwarding: Arc::new(Semaphore::new(4)),
        }
    }

    /// For the outbox of one of this topic's subscriptions.
    pub fn for_outbox(&self) -> Self {
        let new = Self::new(Arc::clone(&self.backend), self.backend.topic_batching(), None);
        Self { sizes: self.sizes.for_outbox(), ..new }
    }

    pub fn take_departures(&self) -> Option<Departed> {
        self.departures.lock().take()
    }

    /// Notes that messages were handled here, of which these have left.
    pub fn add_departures(&self, departed: Departed) {
        *self.departures.lock().get_or_insert_default() += departed;
    }

    pub fn count_expired(&self, count: usize) {
        add(&self.tally.expired, count);
        self.add_departures(Departed { expired: count as u64, ..Departed::default() });
    }

    fn count_dead_letters(&self, count: usize) {
        add(&self.tally.dead_lettered, count);
        self.add_departures(Departed { settled_at_source: count as u64, ..Departed::default() });
    }

    fn count_settled(&self, deleted: usize, set_aside: usize) {
        add(&self.tally.deleted, deleted);
        add(&self.tally.set_aside, set_aside);
        let (settled_at_source, set_aside) = (deleted as u64, set_aside as u64);
        self.add_departures(Departed { settled_at_source, set_aside, expired: 0 });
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
        self.note(|tally, now| {
            let delay = |until: Micros| (until / seconds(1) - now).clamp(0, u32::MAX.into()) as u32;
            messages.iter().for_each(|one| tally.arrived(now, one.not_before.map_or(0, delay)));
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
        let room = self.sizes.reserve(portion, &mut claim, 1, true).await?;
        let mut claimed = self.claim(queue, &claim).await?;
        self.sizes.keep(room, &mut claimed, false);
        Ok(claimed)
    }

    /// One claim, with what it set aside or found expired accounted for.
    async fn claim(self: &Arc<Self>, queue: &LeasedQueue, claim: &Claim) -> Result<Claimed> {
        // A repeat leaves the first claim's messages hidden for nobody, but loses none.
        let deadline = queue.lease.deadline();
        let claimed = self.backend.call_by(deadline, false, |to| to.claim(queue, claim)).await?;
        if claimed.set_aside > 0 || claimed.deliveries.iter().any(|hand| !hand.is_empty()) {
            self.count_settled(0, claimed.set_aside);
        }
        self.note(|tally, now| {
            for (hand, receive) in claimed.deliveries.iter().zip(&claim.receives) {
                hand.iter().for_each(|_| tally.delivered(now, receive.visibility_seconds));
            }
            if claimed.deliveries.iter().all(Vec::is_empty) {
                tally.found_nothing(now);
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
        let verdicts = Box::pin(self.settle_now(queue, queue.lease.deadline(), &all)).await?;
        let removed = verdicts.iter().filter(|verdict| **verdict == Verdict::Done).count();
        self.note(|tally, now| (0..removed).for_each(|_| tally.removed(now, false)));
        Ok(removed)
    }

    async fn settle_now(
        &self,
        queue: &Queue,
        deadline: Deadline,
        all: &[Settlement],
    ) -> Result<Vec<Verdict>> {
        let settle = |to, only| async move { Backend::settle(to, queue, &picked(all, only)).await };
        self.backend.call_for_each(deadline, true, unsettled, settle).await
    }

    pub async fn purge(&self, queue: &LeasedQueue) -> Result<()> {
        self.backend.call_by(queue.lease.deadline(), false, |to| to.purge(queue)).await?;
        add(&self.tally.purges, 1);
        self.note(|tally, _| tally.purged());
        Ok(())
    }
}

fn picked<T: Clone>(all: &[T], only: Option<Vec<usize>>) -> Cow<'_, [T]> {
    let pick =
        |indexes: Vec<usize>| indexes.iter().filter_map(|at| all.get(*at)).cloned().collect();
    only.map_or(Cow::Borrowed(all), pick)
}

fn unsettled(verdict: &Verdict) -> Option<Error> {
    let error = || Error::new(ErrorKind::Unavailable, "there was no answer for a receipt");
    (*verdict == Verdict::Unsettled).then(error)
}

struct Sends;

impl Operation for Sends {
    type Entry = Outgoing;
    type Outcome = Result<Accepted>;

    fn lane(traffic: &Traffic) -> &Lane<Self> {
        &traffic.sends
    }

    fn bytes(message: &Outgoing) -> usize {
        message.envelope.len()
    }

    async fn call(
        on: &Traffic,
        queue: &Queue,
        deadline: Deadline,
        all: &[Outgoing],
    ) -> Result<Vec<Self::Outcome>> {
        // Deduplication makes a FIFO send safe to repeat.
        let repeatable = queue.fifo.is_some();
        let send = |to, only| async move { Backend::send(to, queue, &picked(all, only)).await };
        let error = |outcome: &Self::Outcome| outcome.as_ref().err().cloned();
        let outcomes = on.backend.call_for_each(deadline, repeatable, error, send).await;
        on.wake();
        on.note(|tally, now| {
            let sent = all.iter().zip(outcomes.iter().flatten()).filter(|(_, sent)| sent.is_ok());
            sent.for_each(|(message, _)| tally.arrived(now, message.delay_seconds));
        });
        add(&on.tally.sent, outcomes.iter().flatten().filter(|sent| sent.is_ok()).count());
        outcomes
    }
}

struct Settles;

impl Operation for Settles {
    type Entry = Settlement;
    type Outcome = Verdict;

    fn lane(traffic: &Traffic) -> &Lane<Self> {
        &traffic.settles
    }

    async fn call(
        on: &Traffic,
        queue: &Queue,
        deadline: Deadline,
        all: &[Settlement],
    ) -> Result<Vec<Verdict>> {
        let verdicts = on.settle_now(queue, deadline, all).await;
        if queue.fifo.is_some() {
            on.wake();
        }
        let (mut deleted, mut set_aside) = (0, 0);
        for (settlement, verdict) in all.iter().zip(verdicts.iter().flatten()) {
            let counter = match settlement.disposal {
                Disposal::Delete | Disposal::DeleteEvenIfSuperseded => &mut deleted,
                Disposal::SetAside => &mut set_aside,
            };
            if *verdict == Verdict::Done {
                *counter += 1;
                on.note(|tally, now| tally.removed(now, true));
            }
        }
        on.count_settled(deleted, set_aside);
        verdicts
    }
}

struct Changes;

impl Operation for Changes {
    type Entry = VisibilityChange;
    type Outcome = Verdict;

    fn lane(traffic: &Traffic) -> &Lane<Self> {
        &traffic.changes
    }

    async fn call(
        on: &Traffic,
        queue: &Queue,
        deadline: Deadline,
        all: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let change = |to, only| async move {
            Backend::change_visibility(to, queue, &picked(all, only)).await
        };
        let verdicts = on.backend.call_for_each(deadline, true, unsettled, change).await;
        on.add_departures(Departed::default());
        on.note(|tally, now| {
            for (entry, verdict) in all.iter().zip(verdicts.iter().flatten()) {
                match (verdict, entry.change) {
                    (
                        Verdict::Done,
                        Change::HideFor(seconds) | Change::HideEvenIfSuperseded(seconds),
                    ) => tally.hidden_again(now, seconds),
                    (Verdict::Done, Change::Undeliver) => tally.hidden_again(now, 0),
                    _ => {}
                }
            }
        });
        on.wake();
        verdicts
    }
}

struct Counting;

impl Operation for Counting {
    type Entry = ();
    type Outcome = Counts;

    fn lane(traffic: &Traffic) -> &Lane<Self> {
        &traffic.counts
    }

    async fn call(
        on: &Traffic,
        queue: &Queue,
        deadline: Deadline,
        askers: &[()],
    ) -> Result<Vec<Counts>> {
        let counts =
            on.backend.call_by(deadline, true, |to: &dyn Backend| to.counts(queue)).await?;
        Ok(vec![counts; askers.len()])
    }
}
