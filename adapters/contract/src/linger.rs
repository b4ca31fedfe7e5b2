//! Letting requests that have already reached the machine join a call that is about to leave.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// It counts turns of the scheduler and sets no timer, so a lone call waits for nothing.
pub struct Linger {
    /// How many turns a busy line gives to further callers.
    pub turns: usize,
    /// No further turn is given after this long, so that a crowded scheduler adds little to a call.
    pub longest: Duration,
    /// Whether the last call was shared.
    busy: AtomicBool,
}

impl Linger {
    pub fn up_to(turns: usize) -> Self {
        Self { turns, longest: Duration::from_millis(1), busy: AtomicBool::new(false) }
    }

    /// Gives one turn, and more while there is company.
    pub async fn for_company(&self, waiting: impl Fn() -> usize) {
        let began = Instant::now();
        for _ in 0..self.turns {
            tokio::task::yield_now().await;
            if !self.has_company(waiting()) || began.elapsed() >= self.longest {
                return;
            }
        }
    }

    /// Whether the `waiting` callers or the last call show that others are about.
    pub fn has_company(&self, waiting: usize) -> bool {
        waiting + usize::from(self.busy.load(Relaxed)) > 1
    }

    pub fn leaving_with(&self, callers: usize) {
        if callers > 0 {
            self.busy.store(callers > 1, Relaxed);
        }
    }
}
