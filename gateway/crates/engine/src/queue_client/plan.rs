//! What a claim needs to know about its queue and that queue's dead-letter queue.

use super::LeasedQueue;
use crate::budget::Portion;
use async_trait::async_trait;
use qferry_contract::timing::Lease;
use qferry_contract::{Ingested, Redrive, Result};
use qferry_profiles::{Demand, Refusal};
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

/// What a claim needs to know about the queue.
pub struct Plan {
    pub queue: LeasedQueue,
    pub max_in_flight: Option<u64>,
    /// Claims cost money, so a new long poll joins the parked ones without a claim of its own.
    /// Those are tried again within a second anyway.
    pub calls_are_billed: bool,
    pub long_poll: Option<LongPoll>,
    /// The backend can take a receive back, so a claim that was too large can be undone.
    pub undoes_receives: bool,
    /// Where claimed messages are counted, and how many must fit there before a claim is made.
    pub memory: (Portion, usize),
    pub dead_letters: Option<DeadLetters>,
}

/// Lets one claim wait long at the backend for all the receives that are parked.
#[derive(Clone, Copy)]
pub struct LongPoll {
    pub wait: Duration,
    pub placement: Uuid,
}

impl Plan {
    /// Whether the queue or its dead-letter queue has changed since the plan was made.
    pub fn is_outdated(&self) -> bool {
        let of_target = |it: &DeadLetters| it.target.lease().is_outdated();
        self.queue.lease.is_outdated() || self.dead_letters.as_ref().is_some_and(of_target)
    }

    pub(super) async fn outdated(&self) {
        let Some(DeadLetters { target, .. }) = &self.dead_letters else {
            return self.queue.lease.outdated().await;
        };
        tokio::select! {
            biased;
            () = self.queue.lease.outdated() => {}
            () = target.lease().outdated() => {}
        }
    }
}

#[async_trait]
pub trait DeadLetterQueue: Send + Sync {
    fn arn(&self) -> &str;

    /// The lease on the record that this was made from.
    fn lease(&self) -> &Lease;

    fn admit(&self, demand: Demand) -> std::result::Result<(), Refusal>;

    /// Stores the messages as any others are stored there, even while that queue is moving.
    async fn ingest(&self, letters: &[Ingested]) -> Result<()>;

    /// Wakes its long polls, for messages that the backend moved there itself.
    fn wake(&self);

    /// Counts dead letters as its traffic, whichever way they got there.
    fn count_arrivals(&self, count: usize);
}

/// After how many receives a message is dead-lettered, and the queue that takes it.
#[derive(Clone)]
pub struct DeadLetters {
    pub redrive: Arc<Redrive>,
    pub target: Arc<dyn DeadLetterQueue>,
}
