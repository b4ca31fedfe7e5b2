//! The delivery loop: a task for each subscription, so that a slow subscriber delays only itself.

use crate::attempt;
use crate::context::Context;
use crate::destination::Destination;
use crate::destinations::Destinations;
use crate::last_error::Reporter;
use crate::notification::Recipient;
use crate::replay::{self, Step};
use qferry_contract::timing::{LEASE, Lease, Leased};
use qferry_contract::{Delivery, Queue, Receive, tasks};
use qferry_control::records::{Placement, SubscriptionRecord, TopicRecord, TopicStage};
use qferry_engine::queue::LiveQueue;
use qferry_engine::queue_client::{LeasedQueue, Plan, QueueClient, Received};
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use qferry_rules::accounts::FullName;
use qferry_rules::error::Result;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

/// A claim hides its messages for an attempt, and this much more for the dead-lettering after it.
/// A crash delays a batch by both.
const AFTER_ATTEMPT: Duration = Duration::from_secs(15);

const LONG_POLL: Duration = Duration::from_secs(20);

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// A batch is sized to about this many bytes, judging by the messages of the previous batch.
const BATCH_BYTES: usize = 2 << 20;

const LEAST_BATCH: usize = 10;

const GROWTH: usize = 3;

/// Starts a worker for each subscription. Every replica runs them all, and their claims share the work.
pub async fn keep_delivering(
    context: Arc<Context>,
    destinations: Arc<Destinations>,
    stopping: CancellationToken,
) {
    let mut started = HashSet::new();
    loop {
        let _ = context.topics.renew(false).await;
        let mut present = HashSet::new();
        for topic in context.topics.in_memory() {
            for Placement { id, resource, .. } in
                topic.record.subscriptions.iter().map(|it| &it.outbox)
            {
                present.insert(resource.clone());
                if !started.contains(resource) {
                    let worker = Worker {
                        context: Arc::clone(&context),
                        stopping: stopping.clone(),
                        topic: topic.record.name.clone(),
                        id: *id,
                        resource: resource.clone(),
                        client: topic.state.client.for_outbox().into(),
                        batch: LEAST_BATCH,
                        replayed: None,
                        errors: Reporter::default(),
                    };
                    tasks::spawn(worker.run(Arc::clone(&destinations)));
                }
            }
            let _ = remove_unconfirmed(&context, &topic).await;
        }
        started = present;
        let _ = timeout(LEASE, context.topics.changed()).await;
    }
}

/// Removes the subscriptions whose time to confirm has run out.
async fn remove_unconfirmed(context: &Context, topic: &LiveTopic) -> Result<()> {
    let now = context.clock.now();
    let lasts = |it: &SubscriptionRecord| {
        it.confirmed || it.confirmation.as_ref().is_some_and(|it| now < it.expires_at)
    };
    if topic.record.subscriptions.iter().all(lasts) {
        return Ok(());
    }
    let remove = |_: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        record.iter_mut().for_each(|record| record.subscriptions.retain(lasts));
        Ok(())
    };
    context.topics.change(&topic.record.name, |_| Ok(()), remove).await
}

struct Worker {
    context: Arc<Context>,
    stopping: CancellationToken,
    topic: FullName,
    /// The subscription's id.
    id: Uuid,
    /// The outbox that it claims from. A move gives the subscription another, with its own worker.
    resource: String,
    client: Arc<QueueClient>,
    /// How many messages the next claim asks for.
    batch: usize,
    /// The replay that is known to be done.
    replayed: Option<Uuid>,
    errors: Reporter,
}

type Current = (Arc<LiveTopic>, Arc<LiveSubscription>);

impl Worker {
    /// `None` once the subscription has been removed.
    fn current(&self) -> Option<Current> {
        let topic = self.context.topics.known(&self.topic)?;
        let subscription = Arc::clone(topic.subscription(self.id)?);
        Some((topic, subscription))
    }

    fn goes_on_with(&self, subscription: &LiveSubscription) -> bool {
        subscription.outbox.resource == self.resource && !self.stopping.is_cancelled()
    }

    async fn run(mut self, destinations: Arc<Destinations>) {
        while let Some(current) = self.current().filter(|it| self.goes_on_with(&it.1)) {
            let Ok(destination) = destinations.find(&current.1.record.protocol) else {
                let subscription = &current.1.arn;
                return tracing::error!(
                    subscription,
                    "its protocol is unknown, so its messages wait"
                );
            };
            if self.round(destination, current).await.is_err() {
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }

    async fn round(
        &mut self,
        destination: &dyn Destination,
        (topic, subscription): Current,
    ) -> Result<()> {
        let (context, kind) = (Arc::clone(&self.context), destination.kind());
        let to = Recipient { context: &context, topic: &topic, subscription: &subscription, kind };
        if context.catalog.passive.is_on() && !stays_inside(to).await? {
            drop((topic, subscription));
            let _ = timeout(LONG_POLL, context.catalog.passive.until_activated()).await;
            return Ok(());
        }
        // The former backend may have earlier messages of any group.
        if topic.settings.is_fifo() && topic.record.stage() == Some(TopicStage::Notifications) {
            let _ = timeout(LEASE, topic.native.lease.outdated()).await;
            return Ok(());
        }
        if !self.advance_replay(&topic, &subscription).await? {
            return Ok(());
        }
        // A topic with an archive may be asked for a replay at any time, so its polls are short.
        let wait = if topic.settings.archive_days.is_some() { LEASE } else { LONG_POLL };
        let rate = to.delivery_policy().per_second().filter(|_| kind.follows_delivery_policy());
        let most = kind.batch_size.min(rate.map_or(usize::MAX, |rate| rate as usize));
        let hidden = destination.time_limit(to.endpoint()) + AFTER_ATTEMPT;
        // No lease is needed: the backend refuses calls on a removed outbox, and a late delivery from
        // one that has moved is only a repeat.
        let outbox = Leased::new(Queue::clone(&subscription.outbox), &Lease::default());
        // These would keep an old version of the topic in memory throughout a long poll.
        drop((topic, subscription));

        let claimed = self.claim(&outbox, most, hidden, wait).await?;
        let Some((topic, subscription)) = self.current().filter(|_| !claimed.is_empty()) else {
            return Ok(());
        };
        let (count, began) = (claimed.len(), Instant::now());
        let to = Recipient { context: &context, topic: &topic, subscription: &subscription, kind };
        let outcome =
            Box::pin(attempt::deliver(destination, to, &self.client, &outbox, claimed)).await;
        if let Ok(failure) = &outcome {
            let (store, now) = (&context.catalog.store, context.clock.now());
            Box::pin(self.errors.note(store, self.id, failure.clone(), now)).await;
        }
        if let Some(rate) = rate {
            sleep_until(began + Duration::from_secs(count as u64) / rate).await;
        }
        outcome.map(drop)
    }

    /// Takes a step of the subscription's replay, and says whether deliveries may go on. Replayed
    /// messages come before the new ones of their group, so all of them are copied first.
    async fn advance_replay(
        &mut self,
        topic: &LiveTopic,
        subscription: &Arc<LiveSubscription>,
    ) -> Result<bool> {
        let replay = subscription.record.replay.as_ref().filter(|it| Some(it.id) != self.replayed);
        let Some(replay) = replay else { return Ok(true) };
        match Box::pin(replay::step(&self.context, topic, subscription, replay)).await? {
            Step::Copied => return Ok(false),
            Step::Done => self.replayed = Some(replay.id),
            Step::CaughtUp if subscription.settings.is_paused() => {}
            Step::CaughtUp => {
                sleep(LEASE / 4).await;
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn claim(
        &mut self,
        outbox: &LeasedQueue,
        most: usize,
        hidden: Duration,
        wait: Duration,
    ) -> Result<Vec<Delivery>> {
        let plan = Arc::new(Plan {
            queue: Arc::clone(outbox),
            max_in_flight: None,
            calls_are_billed: false,
            long_poll: None,
            undoes_receives: true,
            memory: (self.client.backend.budget.background.clone(), 1),
            dead_letters: None,
        });
        let max_messages = self.batch.min(most);
        let receive =
            Receive { max_messages, visibility_seconds: hidden.as_secs() as u32, attempt_id: None };
        let claimed = match self.client.receive(&plan, receive, wait, &self.stopping).await? {
            Received::Messages(claimed) if !claimed.is_empty() => claimed,
            _ => return Ok(Vec::new()),
        };
        let bytes: usize = claimed.iter().map(|it| it.message.envelope.len()).sum();
        // Ask for little more than is likely to be there, since a backend can combine small claims.
        let count = claimed.len();
        self.batch = (BATCH_BYTES * count / bytes.max(1)).min(GROWTH * count).max(LEAST_BATCH);
        Ok(claimed)
    }
}

/// Whether every queue that the subscription delivers to is in the same restored copy as its outbox.
async fn stays_inside(to: Recipient<'_>) -> Result<bool> {
    if !to.kind.is_queue {
        return Ok(false);
    }
    let catalog = &to.context.catalog;
    for name in to.subscription.queue.iter().chain(&to.subscription.dead_letter_queue) {
        let is_inside = |queue: Arc<LiveQueue>| {
            queue.client.backend.is_embedded()
                || queue.placement.backend == to.topic.record.placement.backend
        };
        if !catalog.cached(name).await?.is_some_and(is_inside) {
            return Ok(false);
        }
    }
    Ok(true)
}
