//! The store's own time, which runs on evenly when the machine's clock is set.
//!
//! Delays, timeouts and retention are kept in it. It equals the machine's time until that jumps, and
//! then differs by an offset, which is taken off every time that leaves the store.

use crate::error::Classify;
use parking_lot::Mutex;
use qferry_contract::{Clock, Ingested, Message, Micros, Queue, Result, seconds};
use rusqlite::Connection;
use std::sync::Arc;

/// A smaller jump changes no offset: the store's time follows it forward, or stands still until the
/// machine's has caught up.
const LEAST_STEP: Micros = seconds(1) / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub now: Micros,
    /// The store's time less the machine's.
    pub offset: Micros,
}

pub struct StoreClock {
    machine: Arc<dyn Clock>,
    state: Mutex<State>,
}

struct State {
    latest: Reading,
    /// The machine's time less its monotonic time. Only a step changes it.
    difference: Micros,
}

impl StoreClock {
    /// Goes on from the last reading that was saved.
    pub fn resume(machine: Arc<dyn Clock>, saved: Reading) -> Self {
        let (elapsed, time) = (machine.elapsed(), machine.now());
        // The clock may have been set while the gateway was stopped. The least offset that does not
        // turn the store's time back is taken, so that no message expires early.
        let offset = without_noise(saved.offset.min(0).max(saved.now - time));
        let state =
            State { latest: Reading { now: saved.now, offset }, difference: time - elapsed };
        Self { machine, state: Mutex::new(state) }
    }

    pub fn read(&self) -> Reading {
        let State { latest, difference } = &mut *self.state.lock();
        let measure = || {
            let (elapsed, time) = (self.machine.elapsed(), self.machine.now());
            (time, time - elapsed - *difference)
        };
        let (time, step) = match measure() {
            // The thread may have been stopped between its two readings.
            (_, step) if step.abs() >= LEAST_STEP => measure(),
            steady => steady,
        };
        if step.abs() >= LEAST_STEP {
            tracing::warn!(
                seconds = step / seconds(1),
                "the clock was set; messages' timers run on"
            );
            *difference += step;
            latest.offset = without_noise(latest.offset - step);
        }
        latest.now = latest.now.max(time + latest.offset);
        *latest
    }
}

fn without_noise(offset: Micros) -> Micros {
    if offset.abs() < LEAST_STEP { 0 } else { offset }
}

impl Reading {
    pub fn saved_in(connection: &Connection) -> Result<Self> {
        let read = |row: &rusqlite::Row| Ok(Self { now: row.get(0)?, offset: row.get(1)? });
        connection.query_one("SELECT clock_time, clock_offset FROM store", [], read).classify()
    }

    pub fn save_in(self, connection: &Connection) -> Result<()> {
        let update = "UPDATE store SET clock_time = ?, clock_offset = ?";
        connection.execute(update, (self.now, self.offset)).classify().map(drop)
    }

    pub fn to_machine(self, time: Micros) -> Micros {
        time.saturating_sub(self.offset)
    }

    pub fn to_store(self, time: Micros) -> Micros {
        time.saturating_add(self.offset)
    }

    pub fn leaving(self, message: &mut Message) {
        message.sent_at = self.to_machine(message.sent_at);
        message.first_received_at = message.first_received_at.map(|time| self.to_machine(time));
    }

    pub fn arriving(self, queue: &Queue, all: &[Ingested]) -> Vec<Ingested> {
        let mut all = all.to_vec();
        for Ingested { message, not_before } in all.iter_mut().filter(|_| self.offset != 0) {
            let sent_at = self.to_store(message.sent_at);
            // The send time may come from a clock that did not jump, and the offset must not make
            // the message expire on arrival.
            let expired = sent_at <= self.now - seconds(queue.retention_seconds);
            message.sent_at = if expired { sent_at.max(message.sent_at) } else { sent_at };
            message.sent_at = message.sent_at.min(self.now);
            message.first_received_at = message.first_received_at.map(|time| self.to_store(time));
            *not_before = not_before.map(|time| self.to_store(time).max(message.sent_at));
        }
        all
    }
}
