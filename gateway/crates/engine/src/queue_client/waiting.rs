//! The receives that are waiting on one placement.

use super::plan::Plan;
use parking_lot::Mutex;
use qferry_contract::{Delivery, Receive, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How many parked receives, and how many new ones, share a claim.
pub(super) const RECEIVES_PER_CLAIM: usize = 64;

#[derive(Debug)]
pub enum Received {
    Messages(Vec<Delivery>),
    /// The queue has as many messages in flight as its profile allows.
    AtInFlightLimit,
}

pub(super) struct Waiter {
    pub ticket: u64,
    pub receive: Receive,
    pub deadline: Instant,
    pub stop: CancellationToken,
    pub plan: Arc<Plan>,
    pub reply: oneshot::Sender<Result<Received>>,
}

impl Waiter {
    /// Whether it would still take a message from a further claim.
    pub fn is_waiting(&self) -> bool {
        !self.stop.is_cancelled() && !self.reply.is_closed() && !self.plan.is_outdated()
    }
}

#[derive(Default)]
pub(super) struct Polls {
    pub waiting: Mutex<WaitingReceives>,
    /// Wakes the serving task when there is something new for it to do.
    pub wake_signal: Notify,
}

/// A receive that is in neither map is in a claim, and will be answered or put back.
#[derive(Default)]
pub(super) struct WaitingReceives {
    pub untried: BTreeMap<u64, Waiter>,
    /// The receives for which a claim found nothing.
    pub parked: BTreeMap<u64, Waiter>,
    /// When the parked receives should be tried again.
    pub retry_at: Option<Instant>,
    /// The newest receive's view of the queue. `None` while no task is serving.
    pub plan: Option<Arc<Plan>>,
    pub claim_state: ClaimState,
    pub tickets: u64,
}

impl WaitingReceives {
    pub fn retry_by(&mut self, time: Instant) {
        self.retry_at = Some(self.retry_at.map_or(time, |planned| planned.min(time)));
    }

    /// The receives for the next claim: the oldest parked ones if their retry is due, then the new
    /// ones.
    pub fn next_waiters(&mut self, now: Instant) -> Vec<Waiter> {
        let mut waiters = Vec::new();
        if self.retry_at.take_if(|time| *time <= now).is_some() {
            waiters.extend(oldest(&mut self.parked));
        }
        waiters.extend(oldest(&mut self.untried));
        waiters
    }
}

/// Removes the oldest receives, as many as one claim serves.
pub(super) fn oldest(receives: &mut BTreeMap<u64, Waiter>) -> impl Iterator<Item = Waiter> {
    std::iter::from_fn(|| receives.pop_first()).take(RECEIVES_PER_CLAIM).map(|(_, waiter)| waiter)
}

/// State kept between claims. Each running claim reserves part of the in-flight allowance.
#[derive(Clone, Default)]
pub(super) struct ClaimState {
    pub claims: u64,
    pub empty_claims: u32,
    /// Messages that may be delivered before those in flight are counted again.
    pub allowance: u64,
}

impl ClaimState {
    pub fn reserve(&mut self, wanted: u64) -> Self {
        let allowance = self.allowance.min(wanted);
        self.claims += 1;
        self.allowance -= allowance;
        Self { allowance, ..self.clone() }
    }

    pub fn merge(&mut self, reserved: &Self) {
        self.empty_claims = reserved.empty_claims;
        self.allowance += reserved.allowance;
    }
}
