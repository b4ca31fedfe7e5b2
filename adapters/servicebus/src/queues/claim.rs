//! Fetching for receives: from one of the queue's receivers, or from a session for each.

use super::OpenQueue;
use super::fetchers::Fetcher;
use super::generation::is_purged;
use super::holds::key_of;
use super::lock::Lock;
use super::settle::SET_ASIDE;
use crate::client::{Answer, Arrival, Locked, Outcome, Receiver};
use crate::entities::{MIN_LOCK, lock_duration};
use futures::future::join_all;
use qferry_contract::assignment::assign_fairly;
use qferry_contract::broker::{Fate, Fetched, Sorted, fate_of};
use qferry_contract::{Claim, Claimed, Delivery, Queue, Receipt, Result, Sequence};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// The broker has no "answer at once", so even a short poll gives it this long.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
/// The least time that a claim gives the broker to lock a free session. Microsoft promises none.
const SHORTEST_ACCEPT: Duration = Duration::from_secs(1);
/// How long a session that was just locked may take to give its first message.
const SESSION_WAIT: Duration = Duration::from_secs(1);
/// SQS's own limit on messages in flight.
const MAX_HELD: usize = 120_000;
const LARGEST_RECEIVE: usize = 10;

struct Round<'a> {
    open: &'a OpenQueue,
    queue: &'a Queue,
    claim: &'a Claim,
    sorted: Sorted,
    /// Fetched, and not to be delivered yet.
    surplus: Vec<Receipt>,
    /// The broker was given the whole of the claim's `max_wait`.
    waited: bool,
}

/// What one session gave. `due` lists what it may give, if part of it is still hidden.
struct Batch {
    lock: Arc<Lock>,
    due: Option<Vec<i64>>,
    arrivals: Vec<Arrival>,
}

impl OpenQueue {
    pub async fn claim(self: &Arc<Self>, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let mut fetcher = self.fetchers.take().await;
        let (sorted, surplus) = Default::default();
        let mut round = Round { open: self, queue, claim, sorted, surplus, waited: false };
        let mut assignments = match queue.fifo {
            _ if self.holds.lock().len() >= MAX_HELD => Vec::new(),
            Some(_) => round.of_sessions(&mut fetcher).await?,
            None => round.of_queue(&mut fetcher).await?,
        };
        assignments.resize(claim.receives.len(), Vec::new());
        self.hide_as_asked(&assignments, claim);
        self.start_lock_timer();

        // If one of these fails, its message comes back when the queue's timeout ends.
        let Round { sorted, surplus, waited, .. } = round;
        let unreadable =
            sorted.unreadable.iter().map(|it| self.dispose(key_of(&it.receipt), SET_ASIDE));
        let surplus = surplus.iter().map(|receipt| self.dispose(key_of(receipt), Outcome::Release));
        let outcomes: Vec<_> = unreadable.chain(surplus).collect();
        join_all(outcomes).await;

        let mut claimed = sorted.into_claimed(assignments, claim);
        if waited {
            claimed.next_due = Some(Duration::ZERO);
        }
        Ok(claimed)
    }

    fn hide_as_asked(&self, assignments: &[Vec<Delivery>], claim: &Claim) {
        let (now, mut holds) = (Instant::now(), self.holds.lock());
        for (assignment, receive) in assignments.iter().zip(&claim.receives) {
            for delivery in assignment {
                if let Some(hold) = holds.get(key_of(&delivery.receipt)) {
                    hold.hidden_until =
                        now + Duration::from_secs(receive.visibility_seconds.into());
                }
            }
        }
    }
}

impl Round<'_> {
    async fn of_queue(&mut self, fetcher: &mut Fetcher) -> Answer<Vec<Vec<Delivery>>> {
        let OpenQueue { shared, name, .. } = self.open;
        let link = fetcher.receiver.get(shared.namespace.receiver(name)).await?;
        let affordable = Claim::BYTE_BUDGET as usize / fetcher.message_bytes.max(1);
        let most = self.claim.wanted().min(affordable.max(LARGEST_RECEIVE));
        // This stays set if the claim is dropped during the fetch.
        fetcher.has_leftovers = true;
        let arrivals = link.fetch(most as u32, self.claim.max_wait.max(SHORTEST_WAIT)).await?;
        fetcher.has_leftovers = link.has_leftovers();
        self.waited = !self.claim.max_wait.is_zero();
        let largest = arrivals.iter().map(|arrival| arrival.native.body.len()).max();
        fetcher.message_bytes = largest.unwrap_or(fetcher.message_bytes);
        self.look_for_purge().await;
        for arrival in arrivals {
            let (on, until) = (Locked::Message(arrival.lock_token), arrival.locked_until);
            let lock = Lock::new(Arc::clone(&link), on, until, lock_duration(self.queue));
            let (_, fate) = self.hold(lock, arrival);
            self.sorted.add(fate);
        }
        Ok(assign_fairly(vec![std::mem::take(&mut self.sorted.ready)], &self.claim.receives))
    }

    async fn of_sessions(&mut self, fetcher: &mut Fetcher) -> Answer<Vec<Vec<Delivery>>> {
        let receives = &self.claim.receives;
        let (resumed, slots) = {
            let mut holds = self.open.holds.lock();
            let resumed = holds.resume_groups(receives.len() * usize::from(fetcher.resumes_groups));
            let wanted = (receives.len() - resumed.len()).min(fetcher.sessions);
            (resumed, holds.reserve_slots(wanted, self.open.shared.session_slots))
        };
        let fresh = slots.len();
        self.waited = fresh > 0 && resumed.is_empty() && !self.claim.max_wait.is_zero();
        let sources = resumed.into_iter().map(Some).chain(std::iter::repeat_n(None, fresh));
        let (has_group, mut fetches) = (CancellationToken::new(), Vec::new());
        for (source, receive) in sources.zip(receives) {
            fetches.push(self.fetch_batch(source, receive.max_messages, &has_group));
        }
        let batches = join_all(fetches).await;
        let found = batches.iter().filter(|batch| matches!(batch, Ok(Some(_)))).count();
        let more = if found == batches.len() { fetcher.sessions.max(2 * found) } else { found };
        fetcher.sessions = more.max(1);
        if let Some(Err(fault)) = batches.iter().find(|it| it.is_err()).filter(|_| found == 0) {
            return Err(fault.clone());
        }
        self.look_for_purge().await;
        let assignment =
            |batch: Answer<Option<Batch>>| batch.ok().flatten().map(|it| self.sort_batch(it));
        Ok(batches.into_iter().map(assignment).map(Option::unwrap_or_default).collect())
    }

    /// Once the claim has a group, its other requests get only a moment more, so that they do not
    /// hold that group up. A session that is locked and then given up counts no delivery.
    async fn next_session(&self, has_group: &CancellationToken) -> Answer<Option<Receiver>> {
        let OpenQueue { shared, name, .. } = self.open;
        let wait = self.claim.max_wait.max(SHORTEST_ACCEPT);
        let too_late = async {
            has_group.cancelled().await;
            sleep(SHORTEST_WAIT).await;
        };
        tokio::select! {
            biased;
            link = shared.namespace.next_session(name, wait) => link,
            () = too_late => Ok(None),
        }
    }

    async fn fetch_batch(
        &self,
        resumed: Option<(Arc<Lock>, Vec<i64>)>,
        most: usize,
        has_group: &CancellationToken,
    ) -> Answer<Option<Batch>> {
        let holds = &self.open.holds;
        let (lock, due) = match resumed {
            Some((lock, due)) => (lock, Some(due)),
            None => {
                let link = self.next_session(has_group).await?.map(Arc::new);
                let Some((link, (id, until))) =
                    link.as_ref().and_then(|it| Some((it, it.session()?)))
                else {
                    return Ok(None);
                };
                let on = Locked::Session(id.into());
                let lock = Lock::new(Arc::clone(link), on, until, lock_duration(self.queue));
                holds.lock().open_group(&lock);
                (lock, None)
            }
        };
        has_group.cancel();
        let most = due.as_ref().map_or(most, |due| most.min(due.len()));
        let arrivals = lock.link.fetch(most as u32, SESSION_WAIT).await;
        let arrivals = arrivals.inspect_err(|_| holds.lock().end_fetch(&lock))?;
        Ok(Some(Batch { lock, due, arrivals }))
    }

    /// Nothing passes an earlier message of its group: not one that waits to be dead-lettered,
    /// and not one that only a newer release can read.
    fn sort_batch(&mut self, Batch { lock, due, arrivals }: Batch) -> Vec<Delivery> {
        let (overdue_before, mut blocked) = (self.sorted.overdue.len(), false);
        for (place, arrival) in arrivals.into_iter().enumerate() {
            blocked |= due.as_ref().is_some_and(|due| due.get(place) != Some(&arrival.sequence));
            let sequence =
                Sequence::from(self.queue.epoch) << 64 | arrival.sequence.max(0) as Sequence;
            let (receipt, mut fate) = self.hold(Arc::clone(&lock), arrival);
            match &mut fate {
                Fate::Deliver(delivery) => {
                    delivery.message.sequence = Some(sequence);
                    blocked |= self.sorted.overdue.len() > overdue_before;
                }
                Fate::Overdue(_) => blocked |= !self.sorted.ready.is_empty(),
                _ => {}
            }
            if blocked {
                self.surplus.push(receipt);
            } else {
                blocked = matches!(fate, Fate::Newer);
                self.sorted.add(fate);
            }
        }
        self.open.holds.lock().end_fetch(&lock);
        std::mem::take(&mut self.sorted.ready)
    }

    /// A purge may have ended while the broker was waited for. If the key-value store does not
    /// answer, the generation from before the claim is used.
    async fn look_for_purge(&self) {
        let _ = tokio::time::timeout(SESSION_WAIT, self.open.generation.current()).await;
    }

    fn hold(&self, lock: Arc<Lock>, arrival: Arrival) -> (Receipt, Fate) {
        let hide_for = Duration::from_secs(self.queue.visibility_seconds.into()).max(MIN_LOCK);
        let receipt = self.open.holds.lock().add(lock, &arrival, hide_for);
        if is_purged(arrival.native.generation, self.open.generation.last_seen()) {
            return (receipt.clone(), Fate::Expired(receipt));
        }
        let (packed, deliveries) = (arrival.native.body, Some(arrival.deliveries));
        let fetched = Fetched { packed, deliveries, receipt: receipt.clone() };
        (receipt, fate_of(fetched, self.queue, self.claim, self.open.shared.host.clock.now()))
    }
}
