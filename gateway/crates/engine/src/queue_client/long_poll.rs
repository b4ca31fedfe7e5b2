//! One claim that waits long at a billed backend, for all the receives that are parked.

use super::QueueClient;
use super::plan::LongPoll;
use super::waiting::{ClaimState, Waiter};
use crate::claim_counts;
use qferry_contract::timing::{Lease, Leased};
use qferry_contract::{Change, Queue};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

impl QueueClient {
    /// Waits at the backend for all the parked receives, and gives what comes to one that asked for
    /// the same as `copy`.
    pub(super) async fn long_poll(
        self: Arc<Self>,
        mut claim_state: ClaimState,
        wait: Duration,
        copy: Waiter,
    ) {
        let (plan, asked) = (Arc::clone(&copy.plan), copy.receive.clone());
        let outcome = self.claim_for(&plan, &mut claim_state, &mut vec![copy], wait).await;
        if outcome.is_err() {
            // The parked receives then make claims of their own, and get the error from those.
            claim_state.empty_claims = 0;
        }
        let (deliveries, retry_in) =
            outcome.map(|it| (it.deliveries, it.retry_in)).unwrap_or_default();
        let unwanted = {
            let (mut waiting, now) = (self.polls.waiting.lock(), Instant::now());
            waiting.claim_state.merge(&claim_state);
            waiting.long_poll_ends = None;
            waiting.retry_by(now + retry_in.unwrap_or_default());
            waiting.hand_out(&asked, deliveries.concat(), now)
        };
        self.polls.wake_signal.notify_one();
        if let Some(LongPoll { placement, .. }) = plan.long_poll.filter(|_| !unwanted.is_empty()) {
            // The backend has counted a receive that no consumer saw. A move takes it off again.
            let ids: Vec<_> = unwanted.iter().map(|it| it.message.id).collect();
            let _ = claim_counts::raise(&*self.backend.host.key_values, placement, &ids).await;
            let queue = Leased::new(Queue::clone(&plan.queue), &Lease::default());
            self.release(&queue, unwanted, Change::Undeliver).await;
        }
    }
}
