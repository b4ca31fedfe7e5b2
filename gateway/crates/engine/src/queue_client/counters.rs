//! Counting what this replica does on a queue, for the metrics and for a move's report.

use super::QueueClient;
use crate::summary::Summary;
use parking_lot::Mutex;
use qferry_control::records::RemovedCounts;
use std::sync::atomic::{AtomicU64, Ordering};

/// What this replica has done on the queue.
#[derive(Default)]
pub struct Counters {
    pub sent: AtomicU64,
    pub received: AtomicU64,
    pub deleted: AtomicU64,
    pub expired: AtomicU64,
    pub dead_lettered: AtomicU64,
    /// The notifications and the dead letters that topics have stored here.
    pub from_topics: AtomicU64,
    /// The dead letters that have arrived here from other queues.
    pub dead_letters_added: AtomicU64,
    pub set_aside: AtomicU64,
    pub purges: AtomicU64,
    pub empty_receives: AtomicU64,
    /// FIFO sends that were dropped as duplicates, where the backend says so.
    pub deduplicated: AtomicU64,
    /// The sizes of the messages that senders and topics have added, since the history last took them.
    pub sizes: Mutex<Summary>,
}

pub(super) fn add(counter: &AtomicU64, count: usize) {
    counter.fetch_add(count as u64, Ordering::Relaxed);
}

impl QueueClient {
    pub fn take_removed_counts(&self) -> Option<RemovedCounts> {
        self.removed_counts.lock().take()
    }

    /// Records that messages were handled at this placement, and how many of them have left it.
    pub fn add_removed_counts(&self, removed: RemovedCounts) {
        *self.removed_counts.lock().get_or_insert_default() += removed;
    }

    pub fn count_expired(&self, count: usize) {
        add(&self.counters.expired, count);
        self.add_removed_counts(RemovedCounts {
            expired: count as u64,
            ..RemovedCounts::default()
        });
    }

    pub fn count_added_dead_letters(&self, count: usize) {
        add(&self.counters.dead_letters_added, count);
    }

    pub(super) fn count_dead_letters(&self, count: usize) {
        add(&self.counters.dead_lettered, count);
        self.add_removed_counts(RemovedCounts {
            settled_at_source: count as u64,
            ..RemovedCounts::default()
        });
    }

    pub(super) fn count_settled(&self, deleted: usize, set_aside: usize) {
        add(&self.counters.deleted, deleted);
        add(&self.counters.set_aside, set_aside);
        let (settled_at_source, set_aside) = (deleted as u64, set_aside as u64);
        self.add_removed_counts(RemovedCounts { settled_at_source, set_aside, expired: 0 });
    }
}
