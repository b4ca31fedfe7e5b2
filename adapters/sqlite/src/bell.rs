//! Waking the writer. Calls for a single message let it sleep a moment, until there are several.
//!
//! The gateway coalesces the calls on one queue. Without this, a load that is spread over many
//! queues would wake the writer for each message, and its commits would be small.

use qferry_contract::batching::BatchWait;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// With this many calls, the bell rings at once.
const ENOUGH: usize = 10;
const TURNS: usize = 4;

pub struct Bell {
    wake: Box<dyn Fn() + Send + Sync>,
    unannounced: AtomicUsize,
    linger: BatchWait,
}

impl Bell {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        let (unannounced, linger) = (AtomicUsize::new(0), BatchWait::up_to(TURNS));
        Arc::new(Self { wake: Box::new(wake), unannounced, linger })
    }

    pub fn ring(&self) {
        self.linger.record_batch(self.unannounced.swap(0, SeqCst));
        (self.wake)();
    }

    pub fn ring_soon(self: &Arc<Self>) {
        match self.unannounced.fetch_add(1, SeqCst) + 1 {
            ENOUGH => self.ring(),
            // A task of its own, since this caller may be cancelled.
            1 => drop(tokio::spawn(Arc::clone(self).ring_after_lingering())),
            _ => {}
        }
    }

    async fn ring_after_lingering(self: Arc<Self>) {
        self.linger.wait(|| self.unannounced.load(SeqCst)).await;
        self.ring();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;
    use tokio::sync::mpsc::unbounded_channel;

    #[tokio::test]
    async fn it_rings_at_once_for_enough_calls_and_by_itself_for_fewer() {
        let (rings, mut heard) = unbounded_channel();
        let bell = Bell::new(move || rings.send(()).unwrap());
        bell.ring_soon();
        assert!(heard.is_empty());
        tokio::time::timeout(Duration::from_secs(60), heard.recv()).await.unwrap();

        (1..ENOUGH).for_each(|_| bell.ring_soon());
        assert!(heard.is_empty());
        bell.ring_soon();
        assert_eq!(heard.len(), 1);
    }
}
