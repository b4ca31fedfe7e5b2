//! What the simulator knows about a run that no client could see.

use crate::coverage::{Coverage, Event};
use parking_lot::Mutex;
use qferry_checker::history::{Id, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

pub struct Observer {
    began: Instant,
    pub seen: Mutex<Seen>,
}

#[derive(Default)]
pub struct Seen {
    pub coverage: Coverage,
    pub problems: Vec<String>,
    /// How often a backend has handed each message of the main queue out for a consumer, whether or
    /// not it arrived. A move's claims are left out.
    pub claims_for_consumers: BTreeMap<Id, u32>,
    /// The commits on a table whose reply was lost, and the claims on one that never ended. Each may
    /// have counted a receive that `claims_for_consumers` lacks.
    pub claims_in_doubt: u32,
    /// The backend that last gave each message up as a dead letter, for the gateway to forward.
    pub overdue_at: BTreeMap<Id, &'static str>,
    /// The messages that a replica has begun to forward to the dead-letter queue.
    pub forwarded: BTreeSet<Id>,
    /// Those of them that were not deleted from the main queue, and that it has handed out since.
    pub back_after_forwarding: BTreeSet<Id>,
    /// The messages that a trigger's function has handled, in order, with any repeats.
    pub handled: Vec<Id>,
    /// When a backend's clock jumped ahead, and by how much.
    pub jumps_ahead: Vec<(Time, Time)>,
    /// By then, every pause has ended and every slow request has arrived.
    pub calm_from: Time,
}

pub const fn span(duration: Duration) -> Time {
    duration.as_micros() as Time
}

impl Observer {
    pub fn starting_now() -> Self {
        Self { began: Instant::now(), seen: Mutex::default() }
    }

    /// The true time, which no clock step changes.
    pub fn now(&self) -> Time {
        span(self.began.elapsed())
    }

    pub fn note(&self, event: Event) {
        self.count(event, 1);
    }

    pub fn count(&self, event: Event, times: usize) {
        self.seen.lock().coverage.count(event, times as u64);
    }

    pub fn problem(&self, text: String) {
        tracing::error!("PROBLEM: {text}");
        self.seen.lock().problems.push(text);
    }

    /// Says that something may still have an effect after this long.
    pub fn disturbed_for(&self, length: Duration) {
        let calm_from = &mut self.seen.lock().calm_from;
        *calm_from = (self.now() + span(length)).max(*calm_from);
    }
}
