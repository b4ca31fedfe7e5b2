//! How many batches and calls a trigger has going on this replica, and when it may start another.
//!
//! The number of calls grows while they succeed and there is a backlog, and shrinks when they do not.

use parking_lot::Mutex;
use qferry_delivery::functions::Failure;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// Lambda begins with this many calls at once too.
const FIRST_LIMIT: u32 = 5;

/// A few failures in a row may be bad messages. More are taken for an outage.
const FAILURES_BEFORE_PAUSING: u32 = 5;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// After this long without a message, a trigger gives back all of its calls but one.
const IDLE_AFTER: Duration = Duration::from_secs(10);

pub struct Pace {
    state: Mutex<State>,
    /// Wakes whatever waits for a turn.
    changed: Notify,
    /// Asks the runner for a larger grant.
    wants_more: Arc<Notify>,
}

struct State {
    /// What the ledger allows, and until when.
    granted: u32,
    leased_until: Instant,
    /// What was last asked of the ledger.
    asked: u32,
    /// What the function seems to take.
    limit: u32,
    /// Above this, the limit grows by one for each round of calls and not for each call.
    throttled_at: u32,
    successes: u32,
    failures_in_a_row: u32,
    /// Rises when the limit is halved, so that calls which began together halve it once.
    round: u64,
    paused_until: Instant,
    last_message_at: Option<Instant>,
    /// Batches from their claim to their delete, and the bytes that they hold.
    batches: u32,
    bytes: usize,
    /// Of those, the ones that are being claimed, and how many may be.
    claiming: u32,
    most_claiming: u32,
    /// Of those, the ones that wait to be tried again.
    refused: u32,
    calls: u32,
}

impl State {
    fn allowed(&self) -> u32 {
        let now = Instant::now();
        if (self.paused_until..self.leased_until).contains(&now) {
            self.limit.min(self.granted)
        } else {
            0
        }
    }

    fn wanted(&self) -> u32 {
        let is_busy =
            self.calls > 0 || self.last_message_at.is_some_and(|at| at.elapsed() < IDLE_AFTER);
        // In steps, so that the ledger is seldom written for this.
        if is_busy { self.limit.next_power_of_two() } else { 1 }
    }

    fn succeeded(&mut self) {
        self.failures_in_a_row = 0;
        // Without a backlog, a success says nothing about a higher limit.
        if self.batches >= self.limit && self.limit <= self.granted {
            self.successes += 1;
            if self.limit < self.throttled_at || self.successes >= self.limit {
                (self.limit, self.successes) = (self.limit + 1, 0);
            }
        }
    }

    fn failed(&mut self, failure: &Failure, round: u64) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        let limit = self.limit.min(self.granted);
        match failure {
            Failure::Failed(_) => self.limit = limit.saturating_sub(1).max(1),
            _ if round != self.round => {}
            _ => {
                (self.limit, self.round) = ((limit / 2).max(1), round + 1);
                self.throttled_at = self.limit;
            }
        }
        let tolerated = if let Failure::Failed(_) = failure { FAILURES_BEFORE_PAUSING } else { 1 };
        if let Some(beyond) = self.failures_in_a_row.checked_sub(tolerated).filter(|_| limit <= 1) {
            self.paused_until =
                Instant::now() + (SHORTEST_PAUSE * (1 << beyond.min(10))).min(LONGEST_PAUSE);
        }
    }
}

impl Pace {
    pub fn new(wants_more: Arc<Notify>) -> Self {
        let now = Instant::now();
        let state = State {
            granted: 0,
            leased_until: now,
            asked: 0,
            limit: FIRST_LIMIT,
            throttled_at: u32::MAX,
            successes: 0,
            failures_in_a_row: 0,
            round: 0,
            paused_until: now,
            last_message_at: None,
            batches: 0,
            bytes: 0,
            claiming: 0,
            most_claiming: 1,
            refused: 0,
            calls: 0,
        };
        Self { state: state.into(), changed: Notify::new(), wants_more }
    }

    pub fn open_calls(&self) -> u32 {
        self.state.lock().calls
    }

    /// How many calls to ask of the ledger.
    pub fn wanted(&self) -> u32 {
        let mut state = self.state.lock();
        state.asked = state.wanted();
        state.asked
    }

    /// Takes effect before the ledger is written, so that the ledger never shows fewer calls than
    /// there are. Returns how many it must show.
    pub fn lower_grant(&self, granted: u32) -> u32 {
        let mut state = self.state.lock();
        state.granted = state.granted.min(granted);
        granted.max(state.calls)
    }

    /// For a grant that the ledger shows.
    pub fn renew_grant(&self, granted: u32, until: Instant) {
        let mut state = self.state.lock();
        let is_news = granted > state.granted || state.leased_until <= Instant::now();
        (state.granted, state.leased_until) = (granted, until);
        if is_news {
            self.changed.notify_waiters();
        }
    }

    /// Waits until another batch may be claimed. The batches may hold about `most_bytes` together.
    pub async fn next_batch(self: &Arc<Self>, most_bytes: usize) -> Turn {
        let take = |state: &mut State| {
            // One more is let in beside a refused batch, in case the function refuses only that one.
            let room = Some(state.allowed()).filter(|it| *it > 0)? + state.refused.min(1);
            if state.batches >= room
                || state.claiming >= state.most_claiming
                || state.bytes >= most_bytes
            {
                return None;
            }
            (state.batches, state.claiming) = (state.batches + 1, state.claiming + 1);
            Some(state.claiming == 1)
        };
        let may_wait = self.when(take).await;
        Turn { pace: Arc::clone(self), may_wait, is_claiming: true, is_refused: false, bytes: 0 }
    }

    async fn when<T>(&self, take: impl Fn(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            let paused_until = {
                let mut state = self.state.lock();
                // Read first, so that a pause cannot end unseen between the two.
                let paused_until = Some(state.paused_until).filter(|it| Instant::now() < *it);
                match take(&mut state) {
                    Some(taken) => return taken,
                    None => paused_until,
                }
            };
            match paused_until {
                Some(end) => drop(timeout_at(end, changed).await),
                None => changed.await,
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.wanted() > state.asked {
            self.wants_more.notify_one();
        }
        self.changed.notify_waiters();
    }
}

/// The right to have one batch.
pub struct Turn {
    pace: Arc<Pace>,
    /// It may wait for messages. The others claim only what is there, so an idle trigger has one poll.
    pub may_wait: bool,
    is_claiming: bool,
    is_refused: bool,
    bytes: usize,
}

impl Turn {
    /// `is_full` says that the queue probably has more.
    pub fn claimed(&mut self, bytes: usize, is_full: bool) {
        (self.is_claiming, self.bytes) = (false, bytes);
        self.pace.change(|state| {
            (state.claiming, state.bytes) = (state.claiming - 1, state.bytes + bytes);
            state.most_claiming =
                if is_full { (state.most_claiming + 1).min(state.limit) } else { 1 };
            if bytes > 0 {
                if state.wanted() == 1 && state.failures_in_a_row == 0 {
                    (state.limit, state.throttled_at) = (FIRST_LIMIT, u32::MAX);
                }
                state.last_message_at = Some(Instant::now());
            }
        });
    }

    /// Waits until a call may be opened.
    pub async fn next_call(&self) -> OpenCall {
        let take = |state: &mut State| {
            (state.calls < state.allowed()).then(|| {
                state.calls += 1;
                state.round
            })
        };
        OpenCall { round: self.pace.when(take).await, pace: Arc::clone(&self.pace) }
    }

    pub fn mark_refused(&mut self) {
        if !std::mem::replace(&mut self.is_refused, true) {
            self.pace.change(|state| state.refused += 1);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.pace.change(|state| {
            (state.batches, state.bytes) = (state.batches - 1, state.bytes - self.bytes);
            state.claiming -= u32::from(self.is_claiming);
            state.refused -= u32::from(self.is_refused);
        });
    }
}

/// The right to make one call.
pub struct OpenCall {
    pace: Arc<Pace>,
    round: u64,
}

impl OpenCall {
    /// Whether the call may still begin. A replica that was frozen may have lost its lease since.
    pub fn is_leased(&self) -> bool {
        Instant::now() < self.pace.state.lock().leased_until
    }

    pub fn end(self, failure: Option<&Failure>) {
        let mut state = self.pace.state.lock();
        match failure {
            None => state.succeeded(),
            Some(failure) => state.failed(failure, self.round),
        }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.pace.change(|state| state.calls -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    fn granted(calls: u32) -> Arc<Pace> {
        let pace = Arc::new(Pace::new(Arc::default()));
        pace.renew_grant(calls, Instant::now() + Duration::from_secs(3600));
        pace
    }

    /// Opens every call that the pace allows behind a backlog, ends them all, and counts them.
    fn round(pace: &Arc<Pace>, failure: Option<&Failure>) -> usize {
        let mut turns = Vec::new();
        let open = |turns: &mut Vec<Turn>| {
            while let Some(mut turn) = pace.next_batch(usize::MAX).now_or_never() {
                turn.claimed(1, true);
                turns.push(turn);
            }
        };
        open(&mut turns);
        let calls: Vec<_> = turns.iter().filter_map(|it| it.next_call().now_or_never()).collect();
        let count = calls.len();
        for call in calls {
            call.end(failure);
            open(&mut turns);
        }
        count
    }

    #[tokio::test]
    async fn calls_double_up_to_the_grant_and_halve_when_throttled() {
        let (pace, throttled) = (granted(30), Failure::Throttled(String::new()));
        assert_eq!([0; 5].map(|_| round(&pace, None)), [5, 10, 20, 30, 30]);
        assert_eq!([0; 2].map(|_| round(&pace, Some(&throttled))), [30, 15]);
        assert_eq!([0; 3].map(|_| round(&pace, None)), [7, 8, 9]);
    }

    #[tokio::test]
    async fn a_function_that_keeps_failing_gets_one_call_at_a_time_and_then_pauses() {
        let (pace, failed) = (granted(30), Failure::Failed(String::new()));
        assert_eq!(round(&pace, Some(&failed)), 5);
        let state = pace.state.lock();
        assert!(state.limit == 1 && state.paused_until > state.last_message_at.unwrap());
    }

    #[tokio::test]
    async fn nothing_begins_without_a_lease() {
        let pace = granted(30);
        pace.renew_grant(30, Instant::now());
        assert_eq!(round(&pace, None), 0);
    }
}
