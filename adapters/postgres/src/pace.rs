//! Spacing out searches that have become slow, as they do while dead rows cannot be removed.

use parking_lot::Mutex;
use std::time::{Duration, Instant};

/// Work that takes less is repeated as often as its caller likes.
const SLOW: Duration = Duration::from_millis(100);

/// The rest after slow work, as a multiple of its length.
const REST_FACTOR: u32 = 100;

/// For work that has just ended: the time until which it should not be repeated, if it was slow.
pub fn rest_after(began: Instant) -> Option<Instant> {
    let took = began.elapsed();
    (took >= SLOW).then(|| began + took * REST_FACTOR)
}

#[derive(Default)]
pub struct Pace(Mutex<Option<Instant>>);

impl Pace {
    /// Runs the work, unless it is resting from the last time.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let began = Instant::now();
        if self.0.lock().is_some_and(|until| began < until) {
            return None;
        }
        let outcome = work.await;
        *self.0.lock() = rest_after(began);
        Some(outcome)
    }
}
