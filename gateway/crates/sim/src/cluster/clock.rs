//! The clock of one machine. It runs with tokio's paused clock, and can be set.

use qferry_contract::timing::micros;
use qferry_contract::{Clock, Micros};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use tokio::time::Instant;

/// The time of day at which every run begins.
const START: Micros = 1_800_000_000_000_000;

pub struct MachineClock {
    began: Instant,
    offset: AtomicI64,
    /// A gateway also has a monotonic clock. A store has only the one that is set.
    has_monotonic_clock: bool,
}

impl MachineClock {
    pub fn of_replica() -> Arc<Self> {
        Arc::new(Self { began: Instant::now(), offset: 0.into(), has_monotonic_clock: true })
    }

    pub fn of_store() -> Arc<Self> {
        Arc::new(Self { began: Instant::now(), offset: 0.into(), has_monotonic_clock: false })
    }

    /// Sets it this far from the true time, and returns by how much it jumped.
    pub fn set_off_by(&self, offset: Micros) -> Micros {
        offset - self.offset.swap(offset, Relaxed)
    }
}

impl Clock for MachineClock {
    fn now(&self) -> Micros {
        START + micros(self.began.elapsed()) + self.offset.load(Relaxed)
    }

    fn elapsed(&self) -> Micros {
        if self.has_monotonic_clock { micros(self.began.elapsed()) } else { self.now() }
    }
}
