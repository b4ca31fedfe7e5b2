//! Each message's way through Pub/Sub and back.
//!
//! The row is the message. A copy only ever makes its own row ready, so acknowledging one, losing
//! one or getting it twice changes nothing else.

use crate::workers::{WakeSignal, step};
use futures::StreamExt;
use qferry_contract::{Host, Message, Queue, Result, envelope};
use qferry_postgres::Postgres;
use qferry_pubsub::Client;
use qferry_pubsub::proto::PubsubMessage;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// How often messages that wait for their group's rate, or for their copy, are looked at.
const PERIOD: Duration = Duration::from_millis(100);
const KEEP_LINK_FOR: Duration = Duration::from_secs(2);
const DATABASE_WAIT: Duration = Duration::from_secs(5);
/// A pull that is cut short loses its copies, so it gets nearly all the time that a step has.
const PULL_WAIT: Duration = Duration::from_secs(25);
const COPIES_PER_PULL: usize = 500;
const GROUPS_AT_ONCE: usize = 32;

pub struct Copies {
    pub database: Arc<Postgres>,
    pub client: Arc<Client>,
    pub host: Host,
    pub queue: Queue,
}

impl Copies {
    /// Ends when the queue has had nothing unpublished for a while.
    pub async fn run(self, wake_signal: WakeSignal) {
        tokio::select! {
            () = self.keep_publishing(wake_signal) => {}
            () = async { loop { step(&self.host.meter, self.record()).await; } } => {}
        }
    }

    async fn keep_publishing(&self, wake_signal: WakeSignal) {
        loop {
            let taken =
                tokio::time::timeout(DATABASE_WAIT, self.database.take_unpublished(&self.queue))
                    .await;
            match taken.ok().and_then(Result::ok).flatten() {
                Some(messages) if messages.is_empty() => drop(wake_signal.within(PERIOD).await),
                Some(messages) => drop(step(&self.host.meter, self.publish(messages)).await),
                None if wake_signal.within(KEEP_LINK_FOR).await => {}
                None => return,
            }
        }
    }

    /// A request has one ordering key. One that fails does not end the others, whose messages would
    /// then wait for their repeat too.
    async fn publish(&self, messages: Vec<Message>) -> Result<()> {
        let mut by_group = BTreeMap::<String, Vec<_>>::new();
        for message in messages {
            let (data, ordering_key) =
                (envelope::pack(&message), message.group.unwrap_or_default());
            let copies = by_group.entry(ordering_key.clone()).or_default();
            copies.push(PubsubMessage { data, ordering_key, ..Default::default() });
        }
        let requests: Vec<_> = by_group
            .into_values()
            .map(|all| self.client.publish(&self.queue.resource, all))
            .collect();
        let outcomes = futures::stream::iter(requests).buffer_unordered(GROUPS_AT_ONCE);
        outcomes.fold(Ok(()), async |all, one| all.and(one)).await
    }

    async fn record(&self) -> Result<()> {
        let pulled = self.client.pull(&self.queue.resource, COPIES_PER_PULL, PULL_WAIT).await?;
        let readable =
            pulled.iter().filter_map(|one| envelope::unpack(&one.message.as_ref()?.data).ok());
        // A name with a NUL in it would fail the statement for all of them, each time.
        let copies: Vec<_> = readable
            .filter(|it| {
                it.group.as_ref().is_some_and(|name| !name.contains('\0') && name.len() <= 128)
            })
            .collect();
        if !copies.is_empty() && self.database.record_copies(&self.queue, &copies).await? > 0 {
            self.host.hints.wake(&self.queue.resource);
        }
        let ack_ids: Vec<_> = pulled.into_iter().map(|one| one.ack_id).collect();
        self.client.acknowledge(&self.queue.resource, &ack_ids).await
    }
}
