//! One of the broker's locks: on a message, or on a session and all that came from it.

use crate::client::{Link, Locked, Receiver, unix_millis};
use crate::entities::MIN_LOCK;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A lock has to outlast a visibility timeout by this much, to be let go by us and not run out.
const MARGIN: Duration = Duration::from_secs(1);
/// A lock is renewed only this long before its end, since a gateway that dies leaves its messages
/// locked for the rest of the lock.
const RENEWAL_LEAD: Duration = Duration::from_secs(30);

pub struct Lock {
    pub link: Arc<Receiver>,
    pub on: Locked,
    /// The lock duration that we gave the queue.
    length: Duration,
    times: Mutex<Times>,
}

#[derive(Clone, Copy)]
struct Times {
    until: Instant,
    renew_at: Instant,
}

impl Times {
    /// The broker's clock may differ from ours, so the end that it reports is clamped to what is
    /// possible.
    fn of(broker_until: Option<i64>, length: Duration) -> Self {
        let left = broker_until.map_or(0, |until| until.saturating_sub(unix_millis()).max(0));
        let left = Duration::from_millis(left.unsigned_abs()).min(length).max(MIN_LOCK);
        let until = Instant::now() + left;
        Self { until, renew_at: until - (left / 2).min(RENEWAL_LEAD) }
    }
}

impl Lock {
    pub fn new(link: Arc<Receiver>, on: Locked, until: Option<i64>, length: Duration) -> Arc<Self> {
        Arc::new(Self { link, on, length, times: Mutex::new(Times::of(until, length)) })
    }

    pub fn renewed(&self, until: i64) {
        *self.times.lock() = Times::of(Some(until), self.length);
    }

    /// A session's lock ends with its link. A message's stays, and is used through the queue's node.
    pub fn outlasts_link(&self) -> bool {
        matches!(self.on, Locked::Message(_))
    }

    pub fn has_ended_with_link(&self) -> bool {
        !self.outlasts_link() && !self.link.is_open()
    }

    pub fn has_run_out(&self, now: Instant) -> bool {
        self.times.lock().until <= now
    }

    pub fn covers(&self, hidden_until: Instant) -> bool {
        hidden_until + MARGIN <= self.times.lock().until
    }

    /// Whether to renew it now. If so, it says no until `retry_at`.
    pub fn take_renewal(&self, now: Instant, retry_at: Instant) -> bool {
        let mut times = self.times.lock();
        let is_due = times.renew_at <= now;
        if is_due {
            times.renew_at = retry_at;
        }
        is_due
    }
}
