//! Publishes to one topic, batched as sends are.

use super::batch_queue::{BatchQueue, Operation};
use super::{LeasedQueue, QueueClient};
use qferry_contract::timing::Deadline;
use qferry_contract::{Accepted, Hints, Published, Queue, Result};
use std::collections::BTreeSet;
use std::sync::Arc;

impl QueueClient {
    /// The `deadline` must have been taken before the messages got their timestamps. A replay
    /// relies on each message being stored within a fixed time of its timestamp.
    pub async fn publish(
        self: &Arc<Self>,
        topic: &LeasedQueue,
        deadline: Deadline,
        mut messages: Vec<Published>,
    ) -> Result<Vec<Accepted>> {
        self.sizes.published(self.charge(&mut messages, |it| &mut it.message.envelope)?);
        self.publishes.call(self, topic, deadline, messages).await
    }
}

pub(super) struct Publishes;

impl Operation for Publishes {
    type Entry = Published;
    type Outcome = Accepted;

    fn batch_queue(client: &QueueClient) -> &BatchQueue<Self> {
        &client.publishes
    }

    fn bytes(one: &Published) -> usize {
        one.message.envelope.len() * (one.outboxes.len() + 1)
    }

    async fn call(
        on: &QueueClient,
        topic: &Queue,
        deadline: Deadline,
        all: &[Published],
    ) -> Result<Vec<Accepted>> {
        let accepted =
            on.backend.call_by(deadline, topic.fifo.is_some(), |to| to.publish(topic, all)).await;
        let outboxes: BTreeSet<_> =
            all.iter().flat_map(|one| &one.outboxes).map(|it| &it.resource).collect();
        outboxes.into_iter().for_each(|resource| on.backend.watchlist.wake(resource));
        accepted
    }
}
