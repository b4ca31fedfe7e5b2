//! Delivery to a queue on any backend: the subscriber, or the subscription's dead-letter queue.

use crate::destination::{Delivered, DeliveryError, Destination, require_form};
use crate::kind::Kind;
use crate::notification::{PendingDelivery, Recipient};
use async_trait::async_trait;
use qferry_contract::dedup::ingest_key;
use qferry_contract::envelope::Content;
use qferry_contract::{ErrorKind, Ingested, Message, seconds};
use qferry_engine::keys::Sealer;
use qferry_engine::moving;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::Demand;
use qferry_rules::accounts::{Accounts, FullName};
use qferry_rules::content::check_body;
use qferry_rules::error::{Code, Result, invalid};
use qferry_rules::sns::delivery_policy::Retries;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use uuid::Uuid;

/// SQS's own limit.
const MAX_ATTRIBUTES: usize = 10;

const KIND: Kind = Kind {
    is_queue: true,
    is_signed: true,
    takes_raw: true,
    takes_large_messages: true,
    retries: Some(Retries::TO_SERVICES),
    batch_size: 500,
    sample_rate_attribute: "SQSSuccessFeedbackSampleRate",
    ..Kind::named("sqs")
};

pub struct OwnQueue {
    pub accounts: Accounts,
}

#[async_trait]
impl Destination for OwnQueue {
    fn kind(&self) -> &Kind {
        &KIND
    }

    fn check_endpoint(&self, endpoint: &str) -> std::result::Result<(), String> {
        let is_ours = self.accounts.queue_in_arn(endpoint).is_some();
        require_form(is_ours, "the ARN of a queue of this gateway")
    }

    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered> {
        store(to, to.subscription.queue.as_ref(), batch, false).await
    }

    /// Tells a FIFO queue that it need not keep its deduplication records of these for days.
    /// If this fails, the records only stay longer.
    async fn confirm(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) {
        if to.subscription.outbox.fifo.is_none() {
            return;
        }
        // A message that was claimed before may yet be delivered by a replica that is frozen.
        let only_ours = batch.iter().filter(|pending| pending.delivery.message.receives == 1);
        let key = |pending: &&PendingDelivery| {
            ingest_key(&Message::new(id_in_queue(to, pending), Default::default(), None, 0))
        };
        let keys: Vec<String> = only_ours.map(key).collect();
        if let Some(name) = to.subscription.queue.as_ref().filter(|_| !keys.is_empty())
            && let Ok(Some(queue)) = to.context.catalog.cached(name).await
        {
            let _ = queue.client.confirm_ingest(&queue.native, &keys).await;
        }
    }
}

/// Stores the messages in the queue `name`, in their order. A FIFO queue drops any that it has had.
pub async fn store(
    to: Recipient<'_>,
    name: Option<&FullName>,
    batch: &[&PendingDelivery],
    as_dead_letters: bool,
) -> Vec<Delivered> {
    if batch.is_empty() {
        return Vec::new();
    }
    let (queue, sealer) = match target(to, name).await {
        Ok(target) => target,
        Err(error) => return vec![Err(error.into()); batch.len()],
    };
    let (mut outcomes, mut sized) = (Vec::new(), Vec::new());
    for pending in batch {
        let message = prepare(to, &queue, &sealer, pending, as_dead_letters).await;
        outcomes.push(message.map(|message| sized.push(message)).map_err(DeliveryError::from));
    }
    let (messages, sizes): (Vec<_>, Vec<_>) = sized.into_iter().unzip();
    let stored = moving::ingest(&to.context.catalog.store, &queue, &messages).await;
    let Err(error) = stored else {
        queue.client.counters.from_topics.fetch_add(sizes.len() as u64, Relaxed);
        queue.client.counters.sizes.lock().extend(sizes);
        return outcomes;
    };
    if error.kind == ErrorKind::Refused && messages.len() > 1 {
        // The backend has a limit that its profile does not show. Only some of the messages may be
        // over it, so each is tried alone.
        let (mut outcomes, mut outage) = (Vec::new(), None);
        for pending in batch {
            let outcome = match &outage {
                None => Box::pin(store(to, name, &[pending], as_dead_letters)).await,
                Some(earlier) => Vec::clone(earlier),
            };
            outage = Some(outcome.clone())
                .filter(|it| matches!(it[..], [Err(DeliveryError::Temporary(_))]));
            outcomes.extend(outcome);
        }
        return outcomes;
    }
    // A queue that is fenced may have been created again, which the next attempt will see.
    let failure = if error.kind == ErrorKind::Refused {
        DeliveryError::Permanent
    } else {
        DeliveryError::Temporary
    };
    outcomes.into_iter().map(|outcome| outcome.and(Err(failure(error.message.clone())))).collect()
}

/// The id is the same in each attempt, so that the queue can recognise a repeat.
fn id_in_queue(to: Recipient<'_>, pending: &PendingDelivery) -> Uuid {
    Uuid::new_v5(&to.subscription.record.outbox.id, pending.delivery.message.id.as_bytes())
}

async fn target(to: Recipient<'_>, name: Option<&FullName>) -> Result<(Arc<LiveQueue>, Sealer)> {
    let context = to.context;
    let name = name.ok_or_else(|| Code::QueueDoesNotExist.because("The ARN is no queue's."))?;
    let admit = |queue: Option<Arc<LiveQueue>>| {
        let queue = queue.ok_or_else(|| Code::QueueDoesNotExist.because(name))?;
        authorize(to, &queue).map(|()| queue)
    };
    // A refusal drops the message, so the queue is read again before one is made.
    let queue = match admit(context.catalog.cached(name).await?) {
        Ok(queue) => queue,
        Err(_) => admit(context.catalog.fresh(name).await?)?,
    };
    context.keys.sealer_for(&queue).await.map(|sealer| (queue, sealer))
}

/// Also gives the size that SQS counts for the message.
async fn prepare(
    to: Recipient<'_>,
    queue: &LiveQueue,
    sealer: &Sealer,
    pending: &PendingDelivery,
    is_dead_letter: bool,
) -> Result<(Ingested, usize)> {
    let (notification, stored, fifo) =
        (pending.notification(to), &pending.delivery.message, queue.attributes.fifo);
    let mut attributes =
        if notification.is_raw() { notification.content.attributes.clone() } else { Vec::new() };
    attributes.retain(|attribute| !attribute.name.starts_with("AWS."));
    let mut body = notification.body(stored.sequence).await?;
    let fits_raw = attributes.len() <= MAX_ATTRIBUTES && check_body(&body).is_ok();
    if !fits_raw && is_dead_letter {
        // SQS cannot take this message raw, so the dead letter holds it in SNS's JSON envelope.
        (body, attributes) = (notification.envelope(None, stored.sequence).to_json()?, Vec::new());
        body = body.replace('\u{FFFE}', "\\ufffe").replace('\u{FFFF}', "\\uffff");
    } else if !fits_raw {
        return Err(
            Code::InvalidMessageContents.because("SQS cannot take these attributes or this text.")
        );
    }
    let content = Content {
        body,
        attributes,
        sender_id: to.topic.account.id.clone(),
        dedup_id: notification.content.dedup_id.clone().filter(|_| fifo),
        trace_header: notification.content.trace_header.clone(),
        ..Content::default()
    };
    let bytes = content.counted_bytes();
    if bytes > queue.attributes.max_message_bytes as usize {
        return Err(invalid("The message is larger than the queue's MaximumMessageSize."));
    }
    let envelope = sealer.seal(&content)?;
    queue.require(Demand::MessageBytes(bytes as u64))?;
    queue.require(Demand::EnvelopeBytes(envelope.len() as u64))?;
    // On a standard queue the group only asks for fairness, which not every profile offers. A FIFO
    // topic's group does not ask for it.
    let is_fair = queue.card.ordering.fair && !to.topic.settings.is_fifo();
    let group = notification.notice.group.clone().filter(|_| fifo || is_fair);
    queue.observe(|usage| {
        usage.sent(bytes, content.attributes.len(), group.as_deref().filter(|_| fifo));
    });
    let (now, delay) = (to.context.clock.now(), seconds(queue.attributes.delay_seconds));
    Ok((
        Ingested {
            message: Message::new(id_in_queue(to, pending), envelope, group, now),
            not_before: (delay > 0).then_some(now + delay),
        },
        bytes,
    ))
}

fn authorize(to: Recipient<'_>, queue: &LiveQueue) -> Result<()> {
    to.context.authorize(
        &to.topic.record.name,
        queue,
        is_recorded_as_declared(to, &queue.record.name),
    )
}

/// This replica's own file may lack the subscription: it is draining, or another replica has a newer
/// file. A dead-letter queue that a client has set since is not the declared one.
fn is_recorded_as_declared(to: Recipient<'_>, queue: &FullName) -> bool {
    let (subscription, record) = (to.subscription, &to.subscription.record);
    record.declared.as_ref().is_some_and(|declared| {
        (to.kind.is_queue && subscription.queue.as_ref() == Some(queue))
            || (subscription.dead_letter_queue.as_ref() == Some(queue)
                && declared.get("RedrivePolicy") == record.attributes.get("RedrivePolicy"))
    })
}
