//! One queue as this replica uses it: its links, and the messages that it holds.

mod claim;
mod fetchers;
mod generation;
mod holds;
mod lock;
mod lock_timer;
mod send;
mod settle;
mod sweep;

use crate::Tier;
use crate::client::{Answer, Namespace, Node, Reopening, Sender};
use fetchers::Fetchers;
use generation::Generation;
use holds::Holds;
use parking_lot::Mutex;
use qferry_contract::{Host, Queue};
use std::sync::Arc;

/// What the queues of a backend have in common.
pub struct Shared {
    pub namespace: Namespace,
    pub host: Host,
    pub tier: Tier,
    pub session_slots: usize,
}

pub struct OpenQueue {
    name: String,
    shared: Arc<Shared>,
    pub generation: Generation,
    sender: Reopening<Sender>,
    fetchers: Fetchers,
    node: Reopening<Node>,
    holds: Mutex<Holds>,
    /// Set while purged messages may be left at the broker.
    pub unswept: Mutex<Option<Queue>>,
}

impl OpenQueue {
    pub fn new(name: &str, shared: &Arc<Shared>) -> Self {
        Self {
            name: name.into(),
            shared: Arc::clone(shared),
            generation: Generation::new(&shared.host, shared.namespace.host(), name),
            sender: Reopening::default(),
            fetchers: Fetchers::default(),
            node: Reopening::default(),
            holds: Mutex::default(),
            unswept: Mutex::default(),
        }
    }

    /// How many messages and how many sessions it holds.
    pub fn held(&self) -> (usize, usize) {
        let holds = self.holds.lock();
        (holds.len(), holds.sessions())
    }

    async fn node(&self) -> Answer<Arc<Node>> {
        self.node.get(self.shared.namespace.node(&self.name)).await
    }
}
