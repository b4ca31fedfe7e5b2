//! The rows of `queues` that calls have read, so that a load over many queues need not search that
//! table for each message.

use qferry_contract::Queue;
use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct QueueRow {
    pub epoch: u32,
    pub generation: i64,
    pub retention_seconds: u32,
}

/// Only the writer changes `queues`, so its copies stay true as long as it forgets each row that it
/// changes, and all of them when it rolls back.
#[derive(Default)]
pub struct KnownQueues(HashMap<Box<str>, QueueRow>);

impl KnownQueues {
    pub fn get(&self, queue: &Queue) -> Option<QueueRow> {
        self.0.get(queue.resource.as_str()).copied()
    }

    pub fn remember(&mut self, queue: &Queue, row: QueueRow) {
        self.0.insert(queue.resource.as_str().into(), row);
    }

    pub fn forget(&mut self, queue: &Queue) {
        self.0.remove(queue.resource.as_str());
    }
}
