//! Waking the writer. Calls for a single message let it sleep a moment, until there are several.
//!
//! The gateway batches the calls on one queue. Without this, a load that is spread over many
//! queues would wake the writer for each message, and its commits would be small.

use qferry_contract::batching::{Batcher, Pacing};
use qferry_profiles::Batching;
use std::collections::VecDeque;
use std::sync::Arc;

const BATCHING: Batching =
    Batching { calls: 1, calls_when_slow: 1, enough_requests: 10, yields: 4 };

pub struct WakeSignal {
    wake: Box<dyn Fn() + Send + Sync>,
    /// The calls themselves are in the writer's queue already, so this only counts them.
    unannounced: Batcher<()>,
    pacing: Pacing,
}

impl WakeSignal {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        let unannounced = Batcher::new(BATCHING.enough_requests as usize);
        Arc::new(Self { wake: Box::new(wake), unannounced, pacing: Pacing::of(BATCHING) })
    }

    pub fn wake_now(&self) {
        self.pacing.record_batch(self.unannounced.take_waiting().len());
        (self.wake)();
    }

    pub fn wake_soon(self: &Arc<Self>) {
        let waiting = self.unannounced.push(&self.pacing, (), || Arc::clone(self).run());
        if waiting.is_none_or(|waiting| self.pacing.is_enough(waiting)) {
            self.wake_now();
        }
    }

    async fn run(self: Arc<Self>) {
        let take_all = |waiting: &mut VecDeque<()>| (!waiting.is_empty()).then(|| waiting.clear());
        self.unannounced.run(&self.pacing, take_all, |()| async { (self.wake)() }).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;
    use tokio::sync::mpsc::unbounded_channel;

    #[tokio::test]
    async fn it_wakes_at_once_for_enough_calls_and_by_itself_for_fewer() {
        let (wakes, mut heard) = unbounded_channel();
        let wake_signal = WakeSignal::new(move || wakes.send(()).unwrap());
        wake_signal.wake_soon();
        assert!(heard.is_empty());
        tokio::time::timeout(Duration::from_secs(60), heard.recv()).await.unwrap();

        (1..BATCHING.enough_requests).for_each(|_| wake_signal.wake_soon());
        assert!(heard.is_empty());
        wake_signal.wake_soon();
        assert_eq!(heard.len(), 1);
    }
}
