//! What the moves of one replica share.

use qferry_delivery::functions::Functions;
use qferry_engine::catalog::Catalog;
use qferry_engine::keys::Keyring;
use qferry_engine::topics::TopicCatalog;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How many moves may be under way at once.
pub const MOST_MOVES: usize = 500;

/// How many queues are looked at side by side, when a request is about many.
pub(crate) const AT_ONCE: usize = 16;

pub struct Moves {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) topics: Arc<TopicCatalog>,
    pub(crate) keys: Arc<Keyring>,
    pub(crate) functions: Arc<Functions>,
    /// Cancelled when the gateway begins to shut down.
    pub(crate) stopping: CancellationToken,
    pub(crate) running: TaskTracker,
    /// Wakes the runner, so that a new move need not wait for its next round.
    pub(crate) wake_signal: Notify,
}

impl Moves {
    pub fn new(
        catalog: Arc<Catalog>,
        topics: Arc<TopicCatalog>,
        keys: Arc<Keyring>,
        functions: Arc<Functions>,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            catalog,
            topics,
            keys,
            functions,
            stopping,
            running: TaskTracker::new(),
            wake_signal: Notify::new(),
        }
    }

    /// Ends early if the gateway is stopping.
    pub(crate) async fn pause(&self, pause: Duration) {
        self.stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
}
