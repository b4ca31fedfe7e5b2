//! Delivery to a queue on any backend: the subscriber, or the subscription's dead-letter queue.

use super::courier::{Parcel, Route};
use super::{Delivered, Undelivered};
use crate::catalog::LiveQueue;
use crate::keys::Sealer;
use crate::relocation;
use crate::sqs::content::check_body;
use crate::sqs::error::{Code, Result, invalid};
use qferry_contract::dedup::ingest_key;
use qferry_contract::envelope::Content;
use qferry_contract::{ErrorKind, Ingested, Message, seconds};
use qferry_profiles::Demand;
use std::sync::Arc;
use uuid::Uuid;

/// SQS's own limit.
const MAX_ATTRIBUTES: usize = 10;

/// An outcome for each parcel. They go in their order, and a FIFO queue knows a repeat.
pub async fn deliver(
    route: Route<'_>,
    arn: &str,
    parcels: &[&Parcel],
    as_dead_letters: bool,
) -> Vec<Delivered> {
    if parcels.is_empty() {
        return Vec::new();
    }
    let (queue, sealer) = match target(route, arn).await {
        Ok(target) => target,
        Err(error) => return vec![Err(error.into()); parcels.len()],
    };
    let (mut outcomes, mut messages) = (Vec::new(), Vec::new());
    for parcel in parcels {
        let message = prepare(route, &queue, &sealer, parcel, as_dead_letters).await;
        outcomes.push(message.map(|message| messages.push(message)).map_err(Undelivered::from));
    }
    let stored = relocation::ingest(&route.service.catalog.store, &queue, &messages).await;
    let Err(error) = stored else { return outcomes };
    if error.kind == ErrorKind::Refused && messages.len() > 1 {
        // The backend has a limit that the profile does not show. Only some may be beyond it.
        let (mut outcomes, mut outage) = (Vec::new(), None);
        for parcel in parcels {
            let outcome = match &outage {
                None => Box::pin(deliver(route, arn, &[parcel], as_dead_letters)).await,
                Some(earlier) => Vec::clone(earlier),
            };
            outage =
                Some(outcome.clone()).filter(|it| matches!(it[..], [Err(Undelivered::ForNow(_))]));
            outcomes.extend(outcome);
        }
        return outcomes;
    }
    // A queue that is fenced may have been created again, which the next attempt will see.
    let failure =
        if error.kind == ErrorKind::Refused { Undelivered::ForGood } else { Undelivered::ForNow };
    outcomes.into_iter().map(|outcome| outcome.and(Err(failure(error.message.clone())))).collect()
}

/// For messages that have left the outbox: their FIFO queue need not watch for a repeat for days.
/// A failure only leaves its markers in place for longer.
pub async fn confirm(route: Route<'_>, parcels: &[&Parcel]) {
    // One that was claimed before may still be in the hands of a replica that is frozen.
    let only_ours = parcels.iter().filter(|parcel| parcel.delivery.message.receives == 1);
    let key = |parcel: &&Parcel| {
        ingest_key(&Message::new(id_in_queue(route, parcel), Default::default(), None, 0))
    };
    let keys: Vec<String> = only_ours.map(key).collect();
    let (service, arn) = (route.service, &route.subscription.record.endpoint);
    if let Some(name) = service.account.name_in_arn(arn).filter(|_| !keys.is_empty())
        && let Ok(Some(queue)) = service.catalog.cached(name).await
    {
        let _ = queue.traffic.confirm_ingest(&queue.native, &keys).await;
    }
}

/// The same with each attempt, so that the queue can know a repeat.
fn id_in_queue(route: Route<'_>, parcel: &Parcel) -> Uuid {
    Uuid::new_v5(&route.subscription.record.outbox.id, parcel.delivery.message.id.as_bytes())
}

async fn target(route: Route<'_>, arn: &str) -> Result<(Arc<LiveQueue>, Sealer)> {
    let service = route.service;
    let name = service.account.name_in_arn(arn).unwrap_or_default();
    let admit = |queue: Option<Arc<LiveQueue>>| {
        let queue = queue.ok_or_else(|| Code::QueueDoesNotExist.because(name))?;
        route.authorize_delivery(&queue).map(|()| queue)
    };
    // A refusal is final, so it must not rest on a cached policy.
    let queue = match admit(service.catalog.cached(name).await?) {
        Ok(queue) => queue,
        Err(_) => admit(service.catalog.fresh(name).await?)?,
    };
    service.sealer_for(&queue).await.map(|sealer| (queue, sealer))
}

async fn prepare(
    route: Route<'_>,
    queue: &LiveQueue,
    sealer: &Sealer,
    parcel: &Parcel,
    is_dead_letter: bool,
) -> Result<Ingested> {
    let (parts, stored, fifo) =
        (parcel.parts(route), &parcel.delivery.message, queue.attributes.fifo);
    let mut attributes = if parts.is_raw() { parts.content.attributes.clone() } else { Vec::new() };
    attributes.retain(|attribute| !attribute.name.starts_with("AWS."));
    let mut body = parts.body(stored.sequence).await?;
    let fits_raw = attributes.len() <= MAX_ATTRIBUTES && check_body(&body).is_ok();
    if !fits_raw && is_dead_letter {
        // The envelope can carry what SQS could not take as it is.
        (body, attributes) = (
            serde_json::Value::from(parts.envelope(None, stored.sequence)).to_string(),
            Vec::new(),
        );
        body = body.replace('\u{FFFE}', "\\ufffe").replace('\u{FFFF}', "\\uffff");
    } else if !fits_raw {
        return Err(
            Code::InvalidMessageContents.because("SQS cannot take these attributes or this text.")
        );
    }
    let content = Content {
        body,
        attributes,
        sender_id: route.service.account.id.clone(),
        dedup_id: parts.content.dedup_id.clone().filter(|_| fifo),
        trace_header: parts.content.trace_header.clone(),
        notice: None,
    };
    let bytes = content.counted_bytes();
    if bytes > queue.attributes.max_message_bytes as usize {
        return Err(invalid("The message is larger than the queue's MaximumMessageSize."));
    }
    let envelope = sealer.seal(&content)?;
    queue.admit(Demand::MessageBytes(bytes as u64))?;
    queue.admit(Demand::EnvelopeBytes(envelope.len() as u64))?;
    // Only a standard topic's group asks for fairness, which not every profile has.
    let is_fair = queue.card.ordering.fair && !route.topic.settings.is_fifo();
    let group = parts.notice.group.clone().filter(|_| fifo || is_fair);
    queue.observe(|usage| {
        usage.sent(bytes, content.attributes.len(), group.as_deref().filter(|_| fifo));
    });
    let (now, delay) = (route.service.sns.clock.now(), seconds(queue.attributes.delay_seconds));
    Ok(Ingested {
        message: Message::new(id_in_queue(route, parcel), envelope, group, now),
        not_before: (delay > 0).then_some(now + delay),
    })
}
