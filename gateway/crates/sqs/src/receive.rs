//! `ReceiveMessage`.

use crate::call::Call;
use crate::handle::{Handle, wrapped_millis};
use crate::state::Sqs;
use qferry_contract::envelope::Content;
use qferry_contract::lease::MAX_HIDDEN_SECONDS;
use qferry_contract::{Delivery, Error, Message, Receive};
use qferry_engine::audit;
use qferry_engine::claiming::{Wait, claim};
use qferry_engine::moving::{self, own_claims};
use qferry_engine::opening::open_all;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::Demand;
use qferry_rules::attributes::MAX_WAIT_SECONDS;
use qferry_rules::batch::MAX_ENTRIES;
use qferry_rules::content::{self, AttributeValue};
use qferry_rules::error::Result;
use qferry_rules::names::check_token;
use qferry_rules::params::{Int, List, in_range};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use uuid::Uuid;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ReceiveMessage {
    queue_url: Option<String>,
    attribute_names: List<String>,
    message_system_attribute_names: List<String>,
    message_attribute_names: List<String>,
    max_number_of_messages: Option<Int>,
    visibility_timeout: Option<Int>,
    wait_time_seconds: Option<Int>,
    receive_request_attempt_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Messages {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    messages: Vec<Delivered>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Delivered {
    message_id: Uuid,
    receipt_handle: String,
    #[serde(rename = "MD5OfBody")]
    md5_of_body: String,
    body: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<&'static str, String>,
    #[serde(rename = "MD5OfMessageAttributes", skip_serializing_if = "Option::is_none")]
    md5_of_attributes: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    message_attributes: BTreeMap<String, AttributeValue>,
}

pub async fn receive_message(call: &Call<'_>, request: ReceiveMessage) -> Result<Messages> {
    let began = Instant::now();
    call.on_queue(request.queue_url.as_deref(), |queue| receive(call, queue, &request, began)).await
}

async fn receive(
    call: &Call<'_>,
    queue: Arc<LiveQueue>,
    request: &ReceiveMessage,
    began: Instant,
) -> Result<Messages> {
    let wait = in_range("WaitTimeSeconds", request.wait_time_seconds, 0..=MAX_WAIT_SECONDS)?;
    let wait = Duration::from_secs(wait.unwrap_or(queue.attributes.wait_seconds).into());
    let (backlog, side) = moving::receiving_sides(&queue)?;
    if let Some(source) = backlog
        && let Ok(found) = Box::pin(receive_at(call, &queue, source, request, Wait::Briefly)).await
        && !found.messages.is_empty()
    {
        return Ok(found);
    }
    let wait = if wait.is_zero() { Wait::OneClaim } else { Wait::Until(began + wait) };
    receive_at(call, &queue, side, request, wait).await
}

/// Receives at one of the queue's placements.
async fn receive_at(
    call: &Call<'_>,
    queue: &Arc<LiveQueue>,
    side: &LiveQueue,
    request: &ReceiveMessage,
    wait: Wait,
) -> Result<Messages> {
    let (sqs, receive) = (call.sqs, check(side, request)?);
    let deliveries = loop {
        let deliveries =
            claim(&sqs.catalog, &sqs.stopping, queue, side, receive.clone(), wait).await?;
        let has_time = matches!(wait, Wait::Until(end) if Instant::now() < end);
        if !deliveries.is_empty() || !has_time || sqs.stopping.is_cancelled() {
            break deliveries;
        }
        // The poll ended early because the queue or its dead-letter queue changed. It starts again
        // on the new record.
        if queue.native.lease.is_outdated() {
            return Err(Error::fenced().into());
        }
    };
    if queue.attributes.fifo
        && !deliveries.is_empty()
        && let Err(error) = moving::confirm_uncut(&sqs.catalog, queue).await
    {
        Box::pin(own_claims::give_back(&sqs.catalog.store, side, deliveries)).await;
        return Err(error.into());
    }
    let (visibility, is_attempt) = (receive.visibility_seconds, receive.attempt_id.is_some());
    queue.observe(|usage| usage.received(deliveries.len(), visibility, is_attempt));
    Ok(answer(sqs, side, request, deliveries, is_attempt).await)
}

/// A message that cannot be opened is left out.
async fn answer(
    sqs: &Sqs,
    side: &LiveQueue,
    request: &ReceiveMessage,
    deliveries: Vec<Delivery>,
    is_attempt: bool,
) -> Messages {
    // A repeated attempt must get the same handles, so those hold no time.
    let issued_at = (!is_attempt).then(|| wrapped_millis(side.now()));
    let (placement, owner) = (side.placement.id, sqs.peers.owner_of(side));
    let mut messages = Vec::with_capacity(deliveries.len());
    let add = |Delivery { message, receipt }, content| {
        let Message { id, .. } = message;
        let message_id = sqs.catalog.backends.audit.has_data_events().then_some(id);
        let handle =
            sqs.handles.issue(&Handle { placement, message_id, owner, issued_at, receipt });
        messages.push(present(request, &message, content, handle));
    };
    open_all(&sqs.keys, &side.client, &side.native, side.record.name.as_str(), deliveries, add)
        .await;
    audit::note_messages(messages.iter().map(|message| message.message_id));
    Messages { messages }
}

fn check(queue: &LiveQueue, request: &ReceiveMessage) -> Result<Receive> {
    let most = 1..=MAX_ENTRIES as u32;
    let max_messages = in_range("MaxNumberOfMessages", request.max_number_of_messages, most)?;
    let visibility =
        in_range("VisibilityTimeout", request.visibility_timeout, 0..=MAX_HIDDEN_SECONDS)?;
    let visibility_seconds = visibility.unwrap_or(queue.attributes.visibility_seconds);
    if visibility.is_some() {
        queue.require(Demand::ReceiveVisibility(visibility_seconds))?;
    }
    // Some clients send an attempt id to standard queues too, where AWS ignores it.
    let attempt_id = request.receive_request_attempt_id.clone().filter(|_| queue.attributes.fifo);
    if let Some(attempt_id) = &attempt_id {
        check_token("ReceiveRequestAttemptId", attempt_id)?;
        queue.require(Demand::AttemptId)?;
    }
    Ok(Receive {
        max_messages: max_messages.unwrap_or(1) as usize,
        visibility_seconds,
        attempt_id: attempt_id.filter(|_| queue.card.replay.receive_attempts),
    })
}

fn present(
    request: &ReceiveMessage,
    message: &Message,
    mut content: Content,
    receipt_handle: String,
) -> Delivered {
    let attributes = system_attributes(request, message, &content);
    let selectors = &request.message_attribute_names.0;
    content.attributes.retain(|attribute| content::is_selected(&attribute.name, selectors));
    Delivered {
        message_id: message.id,
        receipt_handle,
        md5_of_body: content::md5_of_body(&content.body),
        body: content.body,
        attributes,
        md5_of_attributes: content::md5_of_attributes(&content.attributes),
        message_attributes: (content.attributes.into_iter())
            .map(|attribute| (attribute.name.clone(), attribute.into()))
            .collect(),
    }
}

fn system_attributes(
    request: &ReceiveMessage,
    message: &Message,
    content: &Content,
) -> BTreeMap<&'static str, String> {
    let asked =
        || request.attribute_names.0.iter().chain(&request.message_system_attribute_names.0);
    if asked().next().is_none() {
        return BTreeMap::new();
    }
    let millis = |micros: i64| (micros / 1000).to_string();
    // AWS gives a FIFO dead letter its message id as its deduplication id.
    let dedup_id = match (&content.dedup_id, &message.dead_letter_source) {
        (Some(_), Some(_)) => Some(message.id.to_string()),
        (given, _) => given.clone(),
    };
    let all = [
        ("SenderId", Some(content.sender_id.clone())),
        ("SentTimestamp", Some(millis(message.sent_at))),
        ("ApproximateFirstReceiveTimestamp", message.first_received_at.map(millis)),
        ("ApproximateReceiveCount", (message.receives > 0).then(|| message.receives.to_string())),
        ("SequenceNumber", message.sequence.map(|sequence| sequence.to_string())),
        ("MessageGroupId", message.group.clone()),
        ("MessageDeduplicationId", dedup_id),
        ("AWSTraceHeader", content.trace_header.clone()),
        ("DeadLetterQueueSourceArn", message.dead_letter_source.clone()),
    ];
    let wanted = all.into_iter().filter(|(name, _)| asked().any(|one| one == name || one == "All"));
    wanted.filter_map(|(name, value)| Some((name, value?))).collect()
}
