//! The receives that are waiting on one placement.

use super::plan::Plan;
use parking_lot::Mutex;
use qferry_contract::{Delivery, Receive, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How many parked receives, and how many new ones, share a claim.
pub(super) const RECEIVES_PER_CLAIM: usize = 64;

/// The longest that a claim for new receives waits at its backend. It is short because further
/// receives wait for that claim to return.
pub(super) const USUAL_BACKEND_WAIT: Duration = Duration::from_secs(2);

/// How long a receive may go on past its wait for a claim that may yet serve it.
pub(super) const OVERTIME: Duration = Duration::from_secs(1);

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
    /// When the long poll that is out for the parked receives should return.
    pub long_poll_ends: Option<Instant>,
    pub claim_state: ClaimState,
    pub tickets: u64,
}

impl WaitingReceives {
    pub fn retry_by(&mut self, time: Instant) {
        self.retry_at = Some(self.retry_at.map_or(time, |planned| planned.min(time)));
    }

    /// Whether a receive with this much time left is better served by a long poll than by a claim
    /// of its own.
    pub fn suits_long_poll(&self, plan: &Plan, left: Duration) -> bool {
        plan.long_poll.is_some() && self.claim_state.empty_claims > 0 && left > USUAL_BACKEND_WAIT
    }

    /// A copy of the parked receive that waits longest, if it is time for a long poll. The receive
    /// itself stays parked, so that it can leave when its queue changes or the gateway stops.
    pub fn start_long_poll(&mut self, now: Instant) -> Option<Waiter> {
        let is_due = self.long_poll_ends.is_none() && self.retry_at.is_some_and(|it| it <= now);
        let plan = self.plan.clone().filter(|plan| is_due && !plan.is_outdated())?;
        let longest_wait = plan.long_poll?.wait;
        // A receive with an attempt id needs a claim that names it.
        if self.parked.values().any(|waiter| waiter.receive.attempt_id.is_some()) {
            return None;
        }
        let last =
            self.parked.values().filter(|it| it.is_waiting()).max_by_key(|it| it.deadline)?;
        let left = last.deadline.saturating_duration_since(now);
        if !self.suits_long_poll(&plan, left) {
            return None;
        }
        // A backend waits whole seconds, so this is when the poll will really end.
        let deadline =
            now + Duration::from_secs(left.as_secs_f64().ceil() as u64).min(longest_wait);
        let (receive, stop, reply) =
            (last.receive.clone(), last.stop.clone(), oneshot::channel().0);
        let copy = Waiter { ticket: last.ticket, receive, deadline, stop, plan, reply };
        self.long_poll_ends = Some(deadline);
        Some(copy)
    }

    /// Gives a long poll's messages to the oldest parked receive that they suit, and answers those
    /// whose time is up. Returns the messages if nobody took them.
    pub fn hand_out(
        &mut self,
        asked: &Receive,
        mut found: Vec<Delivery>,
        now: Instant,
    ) -> Vec<Delivery> {
        let suits = |Waiter { receive, .. }: &Waiter| {
            receive.visibility_seconds == asked.visibility_seconds
                && receive.attempt_id.is_none()
                && (1..=receive.max_messages).contains(&found.len())
        };
        let taker =
            self.parked.values().find(|it| it.is_waiting() && suits(it)).map(|it| it.ticket);
        if let Some(taker) = taker.and_then(|ticket| self.parked.remove(&ticket)) {
            let refused = taker.reply.send(Ok(Received::Messages(std::mem::take(&mut found))));
            if let Err(Ok(Received::Messages(messages))) = refused {
                found = messages;
            }
        }
        for (_, waiter) in self.parked.extract_if(.., |_, waiter| waiter.deadline <= now) {
            let _ = waiter.reply.send(Ok(Received::Messages(Vec::new())));
        }
        found
    }

    /// The receives for the next claim: the oldest parked ones if their retry is due, then the new
    /// ones.
    pub fn next_waiters(&mut self, now: Instant) -> Vec<Waiter> {
        let mut waiters = Vec::new();
        if self.long_poll_ends.is_some() {
            // The long poll returns as soon as there is a message, and the parked are tried then.
            self.retry_at = None;
        } else if self.retry_at.take_if(|time| *time <= now).is_some() {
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
