//! The messages that this replica has lately ingested.

use std::collections::{HashSet, VecDeque};
use uuid::Uuid;

const MOST_REMEMBERED: usize = 16_384;

/// Ingesting a long FIFO group can outlast a call, so the retry must skip what is already sent.
#[derive(Default)]
pub struct RecentIngests {
    keys: HashSet<Uuid>,
    oldest_first: VecDeque<Uuid>,
}

impl RecentIngests {
    pub fn contains(&self, key: &Uuid) -> bool {
        self.keys.contains(key)
    }

    pub fn add(&mut self, key: Uuid) {
        self.oldest_first.extend(self.keys.insert(key).then_some(key));
        if self.oldest_first.len() > MOST_REMEMBERED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.keys.remove(&oldest);
        }
    }
}
