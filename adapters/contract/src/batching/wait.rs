//! Letting requests that have already reached the machine join a call that is about to start.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::Instant;

/// It yields to the scheduler and sets no timer, so a lone call waits for nothing.
pub struct BatchWait {
    /// The most times that it yields while there are other callers.
    pub yields: usize,
    /// It stops yielding after this long, so that a crowded scheduler adds little to a call.
    pub longest: Duration,
    /// Whether the last call was shared.
    busy: AtomicBool,
}

impl BatchWait {
    pub fn up_to(yields: usize) -> Self {
        Self { yields, longest: Duration::from_millis(1), busy: AtomicBool::new(false) }
    }

    /// Yields so that other requests can join the batch, and again while there are other callers.
    pub async fn wait(&self, waiting: impl Fn() -> usize) {
        let began = Instant::now();
        for _ in 0..self.yields {
            tokio::task::yield_now().await;
            if !self.has_other_callers(waiting()) || began.elapsed() >= self.longest {
                return;
            }
        }
    }

    /// Whether more than one caller is waiting, or the last call was shared.
    pub fn has_other_callers(&self, waiting: usize) -> bool {
        waiting + usize::from(self.busy.load(Relaxed)) > 1
    }

    /// Records how many callers share the call that is starting.
    pub fn record_batch(&self, callers: usize) {
        if callers > 0 {
            self.busy.store(callers > 1, Relaxed);
        }
    }
}
