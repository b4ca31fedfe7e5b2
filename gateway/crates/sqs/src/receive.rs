//! `ReceiveMessage`.

use crate::call::Call;
use crate::handle::{Handle, wrapped_millis};
use crate::state::Sqs;
use qferry_contract::envelope::Content;
use qferry_contract::lease::MAX_HIDDEN_SECONDS;
use qferry_contract::{Delivery, Message, Receive};
use qferry_engine::audit;
use qferry_engine::claiming::{Claimed, Consumer};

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
use std::sync::atomic::Ordering::Relaxed;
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

/// The request is boxed, since the future that a long poll holds would have room for it twice.
pub async fn receive_message(call: &Call<'_>, request: Box<ReceiveMessage>) -> Result<Messages> {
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
    let Sqs { catalog, stopping: stop, .. } = call.sqs;
    // A claim waits until there is memory for all that its first receive asks for.
    let consumer =
        Consumer { catalog, stop, memory: (&catalog.backends.budget.answers, usize::MAX) };
    let until = (!wait.is_zero()).then(|| began + wait);
    let Claimed { side, receive, deliveries } =
        consumer.receive(&queue, until, |side| check(side, request)).await?;
    let (visibility, is_attempt) = (receive.visibility_seconds, receive.attempt_id.is_some());
    queue.observe(|usage| usage.received(deliveries.len(), visibility, is_attempt));
    queue.client.counters.empty_receives.fetch_add(deliveries.is_empty().into(), Relaxed);
    let mut messages = Vec::with_capacity(deliveries.len());
    let add = |delivery: Delivery, content, handle| {
        messages.push(present(request, &delivery.message, content, handle))
    };
    open_with_handles(call.sqs, side, deliveries, is_attempt, add).await;
    audit::note_messages(messages.iter().map(|message| message.message_id));
    Ok(Messages { messages })
}

/// Gives each message to `opened` with its receipt handle. One that cannot be opened is left out.
pub async fn open_with_handles(
    sqs: &Sqs,
    side: &LiveQueue,
    deliveries: Vec<Delivery>,
    is_attempt: bool,
    mut opened: impl FnMut(Delivery, Content, String),
) {
    // A repeated attempt must get the same handles, so those hold no time.
    let issued_at = (!is_attempt).then(|| wrapped_millis(side.now()));
    let (placement, owner) = (side.placement.id, sqs.peers.owner_of(side));
    let add = |delivery: Delivery, content| {
        let message_id =
            sqs.catalog.backends.audit.has_data_events().then_some(delivery.message.id);
        let receipt = delivery.receipt.clone();
        opened(
            delivery,
            content,
            sqs.handles.issue(&Handle { placement, message_id, owner, issued_at, receipt }),
        );
    };
    open_all(&sqs.keys, &side.client, &side.native, side.record.name.as_str(), deliveries, add)
        .await;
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
    let attributes = selected_attributes(request, message, &content);
    let selectors = &request.message_attribute_names.0;
    content.attributes.retain(|attribute| content::is_selected(&attribute.name, selectors));
    Delivered {
        message_id: message.id,
        receipt_handle,
        md5_of_body: content::md5_of_body(&content),
        body: content.body,
        attributes,
        md5_of_attributes: content::md5_of_attributes(&content.attributes),
        message_attributes: (content.attributes.into_iter())
            .map(|attribute| (attribute.name.clone(), attribute.into()))
            .collect(),
    }
}

fn selected_attributes(
    request: &ReceiveMessage,
    message: &Message,
    content: &Content,
) -> BTreeMap<&'static str, String> {
    let asked =
        || request.attribute_names.0.iter().chain(&request.message_system_attribute_names.0);
    if asked().next().is_none() {
        return BTreeMap::new();
    }
    let is_asked = |name: &str| asked().any(|one| one == name || one == "All");
    system_attributes(message, content).filter(|(name, _)| is_asked(name)).collect()
}

pub fn system_attributes(
    message: &Message,
    content: &Content,
) -> impl Iterator<Item = (&'static str, String)> + use<> {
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
    all.into_iter().filter_map(|(name, value)| Some((name, value?)))
}
