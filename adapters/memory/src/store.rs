//! The backend's state, which any number of gateways share, and its transactions.

use crate::switches::Switches;
use crate::tables::{Data, Transaction};
use parking_lot::Mutex;
use qferry_contract::{Clock, Hints, Result, seconds};
use qferry_sql::Expiries;
use std::sync::{Arc, Weak};

/// A clone is another connection to the same backend. No call ever waits.
#[derive(Clone)]
pub struct Memory(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub switches: Switches,
    pub expiries: Expiries,
    clock: Arc<dyn Clock>,
    data: Mutex<Data>,
    listeners: Mutex<Vec<Weak<dyn Hints>>>,
}

/// What is stored, over all queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts {
    pub messages: usize,
    pub groups: usize,
    pub markers: usize,
    pub set_aside: usize,
}

impl Memory {
    pub fn new(switches: Switches, clock: Arc<dyn Clock>) -> Self {
        let (expiries, data, listeners) = Default::default();
        Self(Arc::new(Shared { switches, expiries, clock, data, listeners }))
    }

    pub fn switches(&self) -> &Switches {
        &self.0.switches
    }

    /// With `free_calls`, a gateway hears of every change, as it does from PostgreSQL. Without, it
    /// hears of none, and claims tell it to poll.
    pub fn listen(&self, hints: &Arc<dyn Hints>) {
        if self.0.switches.capabilities.free_calls {
            self.0.listeners.lock().push(Arc::downgrade(hints));
        }
    }

    pub fn row_counts(&self) -> RowCounts {
        let mut counts = RowCounts::default();
        for resource in self.0.data.lock().resources.values() {
            counts.messages += resource.messages.len();
            counts.groups += resource.groups.len();
            counts.markers += resource.markers.len();
            counts.set_aside += resource.set_aside.len();
        }
        counts
    }

    /// Runs a transaction that cannot make a message ready.
    pub(crate) fn run<T>(
        &self,
        work: impl AsyncFnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        self.run_and_wake(work, |_| false)
    }

    /// Runs a transaction, and wakes the long polls on the queues that it entered.
    pub(crate) fn write<T>(
        &self,
        work: impl AsyncFnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        self.run_and_wake(work, |_| true)
    }

    pub(crate) fn run_and_wake<T>(
        &self,
        work: impl AsyncFnOnce(&mut Transaction) -> Result<T>,
        wakes: fn(&T) -> bool,
    ) -> Result<T> {
        let (can, now) = (&self.0.switches.capabilities, self.0.clock.now());
        let mut data = self.0.data.lock();
        let mut transaction = Transaction { data: &mut data, now, can, entered: Vec::new() };
        let outcome = futures::executor::block_on(work(&mut transaction));
        let entered = transaction.entered;
        if can.count_lag_seconds > 0 {
            let lag = seconds(can.count_lag_seconds);
            data.resources.values_mut().for_each(|resource| resource.note_counts(now, lag));
        }
        drop(data);
        if outcome.as_ref().is_ok_and(wakes) {
            for hints in self.0.listeners.lock().iter().filter_map(Weak::upgrade) {
                entered.iter().for_each(|resource| hints.wake(resource));
            }
        }
        outcome
    }
}
