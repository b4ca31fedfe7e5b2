//! Claiming messages for a consumer, and dead-lettering on the way.

use crate::budget::Portion;
use crate::catalog::Catalog;
use crate::moving::{self, own_claims};
use crate::queue::LiveQueue;
use crate::queue_client::{DeadLetterQueue, DeadLetters, Plan, Received};
use async_trait::async_trait;
use qferry_contract::timing::Lease;
use qferry_contract::{Delivery, Error, ErrorKind, Ingested, Queue, Receive, Redrive, tasks};
use qferry_control::Store;
use qferry_profiles::card::DeadLetterMode;
use qferry_profiles::{Demand, Refusal};
use qferry_rules::error::{Code, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

/// How long a receive waits for a moving queue's source, before it turns to the target.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    /// A long poll.
    Until(Instant),
    OneClaim,
    /// One claim, which is given up after `SOURCE_TIMEOUT`.
    Briefly,
}

/// A client's `ReceiveMessage`, or a trigger.
pub struct Consumer<'a> {
    pub catalog: &'a Catalog,
    /// Ends a long poll early.
    pub stop: &'a CancellationToken,
    /// Where claimed messages are counted, and how many must fit there before a claim is made.
    pub memory: (&'a Portion, usize),
}

/// What one receive got.
pub struct Claimed<'a> {
    /// The queue at the placement that the messages came from.
    pub side: &'a LiveQueue,
    pub receive: Receive,
    pub deliveries: Vec<Delivery>,
}

impl Consumer<'_> {
    /// Receives wherever the queue has messages, and waits for some `until` then. `ask` says what is
    /// wanted of a placement, since those of a moving queue have different profiles.
    pub async fn receive<'q>(
        &self,
        queue: &'q Arc<LiveQueue>,
        until: Option<Instant>,
        ask: impl Fn(&LiveQueue) -> Result<Receive>,
    ) -> Result<Claimed<'q>> {
        let (backlog, side) = moving::receiving_sides(queue)?;
        if let Some(source) = backlog
            && let Ok(receive) = ask(source)
            && let Ok(found) =
                Box::pin(self.receive_at(queue, source, receive, Wait::Briefly)).await
            && !found.deliveries.is_empty()
        {
            return Ok(found);
        }
        self.receive_at(queue, side, ask(side)?, until.map_or(Wait::OneClaim, Wait::Until)).await
    }

    /// Waits for more messages at the placement that an earlier receive got its own from.
    pub async fn wait_at(
        &self,
        queue: &Arc<LiveQueue>,
        side: &LiveQueue,
        receive: Receive,
        until: Instant,
    ) -> Result<Vec<Delivery>> {
        Ok(self.receive_at(queue, side, receive, Wait::Until(until)).await?.deliveries)
    }

    async fn receive_at<'q>(
        &self,
        queue: &Arc<LiveQueue>,
        side: &'q LiveQueue,
        receive: Receive,
        wait: Wait,
    ) -> Result<Claimed<'q>> {
        let deliveries = loop {
            let deliveries = claim(self, queue, side, receive.clone(), wait).await?;
            let has_time = matches!(wait, Wait::Until(end) if Instant::now() < end);
            if !deliveries.is_empty() || !has_time || self.stop.is_cancelled() {
                break deliveries;
            }
            // The poll ended early because the queue or its dead-letter queue changed. It starts
            // again on the new record.
            if queue.native.lease.is_outdated() {
                return Err(Error::fenced().into());
            }
        };
        if queue.attributes.fifo
            && !deliveries.is_empty()
            && let Err(error) = moving::confirm_uncut(self.catalog, queue).await
        {
            Box::pin(own_claims::give_back(&self.catalog.store, side, deliveries)).await;
            return Err(error.into());
        }
        Ok(Claimed { side, receive, deliveries })
    }
}

async fn claim(
    &Consumer { catalog, stop, memory: (portion, least) }: &Consumer<'_>,

    queue: &Arc<LiveQueue>,
    side: &LiveQueue,
    receive: Receive,
    wait: Wait,
) -> Result<Vec<Delivery>> {
    let mut dead_letters = dead_letters_of(catalog, side).await?;
    // If the receive counts here may include a copier's claims, the backend must not dead-letter by
    // them. The gateway does that below, after correcting the counts.
    let discounts = own_claims::may_be_at(&catalog.store, queue, side);
    let judged_here = dead_letters.take_if(|_| discounts);
    let plan = Arc::new(side.plan_for_consumers((portion.clone(), least), dead_letters));
    let received = match wait {
        Wait::Briefly => {
            Box::pin(claim_briefly(&catalog.store, stop, queue, plan, receive)).await?
        }
        Wait::OneClaim => side.client.receive(&plan, receive, Duration::ZERO, stop).await?,
        Wait::Until(end) => {
            let left = end.saturating_duration_since(Instant::now());
            side.client.receive(&plan, receive, left, stop).await?
        }
    };
    match received {
        Received::Messages(all) if discounts => {
            Box::pin(with_true_counts(&catalog.store, side, judged_here, all)).await
        }
        Received::Messages(deliveries) => Ok(deliveries),
        // AWS reports the in-flight limit only to a short poll on a standard queue. Other receives
        // get no messages.
        Received::AtInFlightLimit if queue.attributes.fifo || wait != Wait::OneClaim => {
            Ok(Vec::new())
        }
        Received::AtInFlightLimit => {
            let limit = side.card.ceilings.max_in_flight.unwrap_or_default();
            Err(Code::OverLimit.because(format!("The queue has {limit} messages in flight.")))
        }
    }
}

/// Makes one claim at a moving queue's source. Messages that arrive after the timeout are released
/// again.
async fn claim_briefly(
    store: &Arc<Store>,
    stop: &CancellationToken,
    queue: &Arc<LiveQueue>,
    plan: Arc<Plan>,
    receive: Receive,
) -> Result<Received> {
    let (store, queue) = (Arc::clone(store), Arc::clone(queue));
    let (stop, (reply, mut answer)) = (stop.clone(), oneshot::channel());
    tasks::spawn(async move {
        let Some(source) = queue.source() else { return };
        let received = source.client.receive(&plan, receive, Duration::ZERO, &stop).await;
        if let Err(Ok(Received::Messages(unwanted))) = reply.send(received) {
            own_claims::give_back(&store, source, unwanted).await;
        }
    });
    let in_time = timeout(SOURCE_TIMEOUT, &mut answer).await.ok().and_then(|it| it.ok());
    answer.close();
    Ok(in_time.or(answer.try_recv().ok()).unwrap_or(Ok(Received::Messages(Vec::new())))?)
}

/// Subtracts the gateway's own claims from the receive counts, and dead-letters the messages that
/// are still over the limit.
async fn with_true_counts(
    store: &Store,
    side: &LiveQueue,
    dead_letters: Option<DeadLetters>,
    mut all: Vec<Delivery>,
) -> Result<Vec<Delivery>> {
    own_claims::discount(store, side, &mut all).await?;
    if let Some(to) = dead_letters {
        let is_overdue = |it: &mut Delivery| it.message.receives > to.redrive.max_receives;
        let mut overdue: Vec<_> = all.extract_if(.., is_overdue).collect();
        overdue.iter_mut().for_each(|it| it.message.receives -= 1);
        side.client.forward(&side.native, &to, overdue).await;
    }
    Ok(all)
}

/// `None` where the queue has no policy, or its broker does the dead-lettering.
async fn dead_letters_of(catalog: &Catalog, queue: &LiveQueue) -> Result<Option<DeadLetters>> {
    let mode = queue.card.dead_letters.mode;
    let policy = queue.attributes.redrive.as_ref().filter(|_| mode != DeadLetterMode::Native);
    let Some((policy, target)) = policy.zip(queue.record.dead_letter_queue.as_ref()) else {
        return Ok(None);
    };
    // If its dead-letter queue is deleted or unusable, a queue goes on delivering its messages.
    let target = match catalog.cached(target).await {
        Err(error) if error.kind == ErrorKind::Unusable => None,
        found => found?,
    };
    Ok(target.map(|target| {
        let atomic = mode == DeadLetterMode::Atomic
            && target.placement.backend == queue.placement.backend
            && !moving::deduplicates_in_control_store(&catalog.store, &target);
        let redrive = Redrive {
            max_receives: policy.max_receives,
            source_arn: queue.native.arn.clone(),
            local_target: atomic.then(|| Queue::clone(&target.native)),
        };
        let target = Target { store: Arc::clone(&catalog.store), queue: target };
        DeadLetters { redrive: Arc::new(redrive), target: Arc::new(target) }
    }))
}

struct Target {
    store: Arc<Store>,
    queue: Arc<LiveQueue>,
}

#[async_trait]
impl DeadLetterQueue for Target {
    fn arn(&self) -> &str {
        &self.queue.native.arn
    }

    fn lease(&self) -> &Lease {
        &self.queue.native.lease
    }

    fn admit(&self, demand: Demand) -> std::result::Result<(), Refusal> {
        self.queue.admit(demand)
    }

    fn wake(&self) {
        self.queue.client.wake();
    }

    fn count_arrivals(&self, count: usize) {
        self.queue.client.count_added_dead_letters(count);
    }

    async fn ingest(&self, letters: &[Ingested]) -> qferry_contract::Result<()> {
        moving::ingest(&self.store, &self.queue, letters).await
    }
}
