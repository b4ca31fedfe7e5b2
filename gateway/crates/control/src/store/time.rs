//! The control store's time. Leases, entries and a move's deduplication records expire by it.
//!
//! It is PostgreSQL's clock, or for the embedded store the machine's clock as it was at start.
//! Between readings it advances with the monotonic clock, so setting a gateway's clock does not
//! move it.

use qferry_contract::{Clock, Micros};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

pub struct StoreTime {
    machine: Arc<dyn Clock>,
    /// The store's time less the monotonic clock's.
    offset: AtomicI64,
}

impl StoreTime {
    pub fn starting_now(machine: Arc<dyn Clock>) -> Self {
        Self { offset: (machine.now() - machine.elapsed()).into(), machine }
    }

    pub fn now(&self) -> Micros {
        self.machine.elapsed() + self.offset.load(Relaxed)
    }

    pub fn set(&self, now: Micros) {
        self.offset.store(now - self.machine.elapsed(), Relaxed);
    }

    /// What the machine's clock, as it is set now, reads at this time of the store.
    pub fn on_the_machine(&self, time: Micros) -> Micros {
        time + self.machine.now() - self.now()
    }
}
