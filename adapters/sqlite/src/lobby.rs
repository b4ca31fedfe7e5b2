//! Calls for a single message wait here a moment, and reach the writer together.
//!
//! The gateway coalesces the calls on one queue. Without this, a load that is spread over many
//! queues would wake the writer for each message, and its commits would be small.

use parking_lot::Mutex;
use qferry_contract::linger::Linger;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tokio::sync::Notify;

/// With this many calls, the door opens at once.
const ENOUGH: usize = 16;
const TURNS: usize = 8;

pub struct Lobby {
    last_resource: Mutex<String>,
    waiting: AtomicUsize,
    door: Notify,
    linger: Linger,
}

impl Lobby {
    pub fn new() -> Arc<Self> {
        let (last_resource, waiting, door) = Default::default();
        Arc::new(Self { last_resource, waiting, door, linger: Linger::up_to(TURNS) })
    }

    pub async fn pass(self: &Arc<Self>, resource: &str, messages: usize) {
        if messages > 1 || self.comes_again(resource) {
            return;
        }
        // Made before the call is counted, so that the opening which counts it also reaches it.
        let opened = self.door.notified();
        match self.waiting.fetch_add(1, SeqCst) + 1 {
            // A task of its own, since this caller may be cancelled.
            1 => drop(tokio::spawn(Arc::clone(self).open_soon())),
            ENOUGH => self.open(),
            _ => {}
        }
        opened.await;
    }

    /// A load on one queue has lingered in the gateway already.
    fn comes_again(&self, resource: &str) -> bool {
        let mut last = self.last_resource.lock();
        let again = *last == resource;
        resource.clone_into(&mut last);
        again
    }

    async fn open_soon(self: Arc<Self>) {
        self.linger.for_company(|| self.waiting.load(SeqCst)).await;
        self.open();
    }

    fn open(&self) {
        self.linger.leaving_with(self.waiting.swap(0, SeqCst));
        self.door.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::future::join_all;
    use futures::{FutureExt, poll};
    use std::pin::pin;
    use std::time::Duration;

    #[tokio::test]
    async fn a_batch_passes_at_once_and_single_calls_when_there_are_enough() {
        let lobby = Lobby::new();
        assert!(lobby.pass("a", 2).now_or_never().is_some());
        let mut early = pin!(join_all((1..ENOUGH).map(|n| lobby.pass(["a", "b"][n % 2], 1))));
        assert!(poll!(&mut early).is_pending());
        assert!(lobby.pass("c", 1).now_or_never().is_some());
        assert!(poll!(&mut early).is_ready());
    }

    #[tokio::test]
    async fn the_same_queue_passes_at_once_and_another_even_if_the_first_caller_has_gone() {
        let lobby = Lobby::new();
        assert!(lobby.pass("a", 1).now_or_never().is_none());
        assert!(lobby.pass("a", 1).now_or_never().is_some());
        tokio::time::timeout(Duration::from_secs(60), lobby.pass("b", 1)).await.unwrap();
    }
}
