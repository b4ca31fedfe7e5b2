//! As many connections as the calls in progress need.
//!
//! Google allows about 100 calls at once on a connection, and further ones wait for those to end.
//! A pull lasts up to a minute, so with one connection idle queues would hold up every send.

use parking_lot::Mutex;
use std::sync::Arc;
use tonic::transport::{Channel, Endpoint};

/// Half of Google's limit, which it does not promise.
const CALLS_PER_CHANNEL: usize = 50;

/// Enough for two pulls on each of a project's 10,000 subscriptions, and the other calls.
const MOST_CHANNELS: usize = 512;

pub struct Channels {
    endpoint: Endpoint,
    /// Each call in progress holds a clone of its channel's `Arc`.
    open: Mutex<Vec<Arc<Channel>>>,
}

impl Channels {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, open: Mutex::default() }
    }

    /// A channel with room for another call. The caller keeps it until that call has ended.
    pub fn take(&self) -> Arc<Channel> {
        let mut open = self.open.lock();
        let calls_on = |channel: &&Arc<Channel>| Arc::strong_count(channel) - 1;
        let with_room = open.iter().find(|channel| calls_on(channel) < CALLS_PER_CHANNEL);
        let least_busy =
            || open.iter().min_by_key(calls_on).filter(|_| open.len() >= MOST_CHANNELS);
        if let Some(channel) = with_room.or_else(least_busy) {
            return Arc::clone(channel);
        }
        let channel = Arc::new(self.endpoint.connect_lazy());
        open.push(Arc::clone(&channel));
        channel
    }
}
