//! One attempt at a batch of messages, and what follows for each: done, retried or dead-lettered.

use crate::destination::{Delivered, DeliveryError, Destination};
use crate::destinations::queue;
use crate::notification::{NOTIFICATION, PendingDelivery, Recipient};
use qferry_contract::{Change, Delivery, Disposal, Settlement, Verdict, VisibilityChange, random};
use qferry_engine::audit::Service;
use qferry_engine::opening::open_all;
use qferry_engine::queue_client::{LeasedQueue, QueueClient};
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use qferry_rules::error::Result;
use rand::RngExt;
use std::sync::Arc;

/// How soon a message is tried again when its dead-letter queue cannot take it for now.
const DEAD_LETTER_RETRY_SECONDS: u32 = 20;

/// Delivers the `claimed` messages of an outbox, and settles each there or hides it until its retry.
/// If any failed, it returns the reason for the first.
pub async fn deliver(
    destination: &dyn Destination,
    to: Recipient<'_>,
    client: &Arc<QueueClient>,
    outbox: &LeasedQueue,
    claimed: Vec<Delivery>,
) -> Result<Option<String>> {
    let delete =
        |it: &Delivery| Settlement { receipt: it.receipt.clone(), disposal: Disposal::Delete };
    let (mut batch, mut settlements) = (Vec::new(), Vec::new());
    open_all(
        &to.context.keys,
        client,
        outbox,
        &to.subscription.arn,
        claimed,
        |delivery, mut content| {
            let notice = *content.notice.take().unwrap_or_default();
            // Drop notifications for an unconfirmed subscription, and confirmation requests for a
            // confirmed one.
            match (notice.kind == NOTIFICATION) == to.subscription.record.confirmed {
                true => batch.push(PendingDelivery { delivery, content, notice }),
                false => settlements.push(delete(&delivery)),
            }
        },
    )
    .await;

    let batch: Vec<_> = batch.iter().collect();
    let outcomes = destination.deliver(to, &batch).await;
    let failure = outcomes.iter().find_map(|outcome| match outcome {
        Err(DeliveryError::Temporary(why) | DeliveryError::Permanent(why)) => Some(why.clone()),
        Ok(()) => None,
    });
    let (mut retries, mut finished) = (Vec::new(), Vec::new());
    for (pending, wait) in batch.iter().zip(conclude(to, &batch, outcomes).await) {
        match wait {
            None => {
                settlements.push(delete(&pending.delivery));
                finished.push(*pending);
            }
            Some(seconds) => retries.push(VisibilityChange {
                receipt: pending.delivery.receipt.clone(),
                change: Change::HideFor(seconds),
            }),
        }
    }
    let verdicts = client.settle(outbox, settlements).await?;
    client.change_visibility(outbox, retries).await?;
    if verdicts.iter().all(|it| *it == Verdict::Done) && !may_have_been_copied(to, outbox).await {
        destination.confirm(to, &finished).await;
    }
    Ok(failure)
}

/// Whether a move of a FIFO topic may have copied messages of `outbox` before they were settled.
async fn may_have_been_copied(to: Recipient<'_>, outbox: &LeasedQueue) -> bool {
    let stays = |topic: Arc<LiveTopic>| {
        let current = topic.subscription(to.subscription.record.outbox.id);
        topic.record.moving.is_none()
            && current.is_some_and(|it| it.outbox.resource == outbox.resource)
    };
    let topics = &to.context.topics;
    outbox.fifo.is_some()
        && !(topics.renew(false).await.is_ok()
            && topics.known(&to.topic.record.name).is_some_and(stays))
}

/// For each message, the seconds until its next attempt, or `None` if it needs no other.
async fn conclude(
    to: Recipient<'_>,
    batch: &[&PendingDelivery],
    outcomes: Vec<Delivered>,
) -> Vec<Option<u32>> {
    let retries =
        to.kind.retries.or_else(|| to.delivery_policy().healthy_retry_policy).unwrap_or_default();
    // A message that the destination gave no outcome for must not count as delivered.
    let missing =
        std::iter::repeat_with(|| Err(DeliveryError::Temporary("it got no outcome".into())));
    let (mut waits, mut given_up) = (vec![None; batch.len()], Vec::new());
    for ((pending, outcome), wait) in
        batch.iter().zip(outcomes.into_iter().chain(missing)).zip(&mut waits)
    {
        match (outcome, retries.after(pending.delivery.message.receives)) {
            (Ok(()), _) => report(to, pending, "delivered", ""),
            (Err(DeliveryError::Temporary(why)), Some(seconds)) => {
                *wait = Some(seconds);
                report(to, pending, "retried", &why);
            }
            (Err(DeliveryError::Temporary(why) | DeliveryError::Permanent(why)), _) => {
                given_up.push((*pending, why, wait))
            }
        }
    }
    let letters: Vec<_> = given_up.iter().map(|(pending, ..)| *pending).collect();
    let LiveSubscription { dead_letter_queue, record, .. } = to.subscription;
    let stored = match dead_letter_queue.as_ref().filter(|_| record.confirmed) {
        name @ Some(_) => queue::store(to, name, &letters, true).await,
        None => vec![Err(DeliveryError::Permanent("there is none".into())); letters.len()],
    };
    for ((pending, why, wait), stored) in given_up.into_iter().zip(stored) {
        match stored {
            Ok(()) => {
                report(to, pending, "dead_lettered", &why);
                let queue = to.subscription.settings.dead_letter_arn.as_deref().unwrap_or_default();
                let (arns, ids) = ([&*to.topic.arn, queue], [pending.delivery.message.id]);
                to.context.catalog.backends.audit.record_dead_letters(Service::Sns, &arns, &ids);
            }
            Err(DeliveryError::Temporary(_)) => *wait = Some(DEAD_LETTER_RETRY_SECONDS),
            Err(DeliveryError::Permanent(second)) => {
                report(to, pending, "dropped", &format!("{why}; dead-letter queue: {second}"));
            }
        }
    }
    waits
}

fn report(to: Recipient, pending: &PendingDelivery, event: &'static str, why: &str) {
    // A request to confirm is no message of the topic's. Its failures are still counted.
    let is_counted = pending.notice.kind == NOTIFICATION || event != "delivered";
    to.topic.count(to.kind.protocol, event, is_counted.into());
    let (subscription, id, attempts) =
        (&to.subscription.arn, &pending.notice.message_id, pending.delivery.message.receives);
    match event {
        "delivered" if is_sampled(to) => {
            tracing::info!(subscription, id, attempts, event, "delivery")
        }
        "delivered" => {}
        // Logging every retry would fill the log during an outage of days.
        "retried" if attempts > 1 => {
            tracing::debug!(subscription, id, attempts, event, why, "delivery")
        }
        "retried" => tracing::info!(subscription, id, attempts, event, why, "delivery"),
        _ => tracing::warn!(subscription, id, attempts, event, why, "delivery"),
    }
}

fn is_sampled(to: Recipient) -> bool {
    let percent = to
        .topic
        .record
        .attributes
        .get(to.kind.sample_rate_attribute)
        .and_then(|it| it.parse().ok());
    percent.is_some_and(|percent: u32| random::with(|rng| rng.random_range(0..100)) < percent)
}
