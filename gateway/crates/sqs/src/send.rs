//! `SendMessage` and `SendMessageBatch`.

use crate::call::Call;
use aws_lc_rs::digest::{SHA256, digest};
use qferry_contract::Accepted;
use qferry_contract::envelope::Content;
use qferry_contract::{MAX_DELAY_SECONDS, Outgoing, random};
use qferry_engine::keys::Sealer;
use qferry_engine::queue::LiveQueue;
use qferry_engine::usage::Usage;
use qferry_engine::{audit, moving};
use qferry_profiles::Demand;
use qferry_rules::attributes::MAX_MESSAGE_BYTES;
use qferry_rules::batch::{self, BatchRequest, BatchResult};
use qferry_rules::content::{self, AttributeValue, MAX_TRACE_HEADER_BYTES};
use qferry_rules::error::{Code, Result, invalid, missing};
use qferry_rules::names::check_token;
use qferry_rules::params::{Int, Map, in_range};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use uuid::Uuid;

/// A single send, or an entry of a batch.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Send {
    queue_url: Option<String>,
    id: String,
    message_body: Option<String>,
    delay_seconds: Option<Int>,
    message_attributes: Map<AttributeValue>,
    message_system_attributes: Map<AttributeValue>,
    message_group_id: Option<String>,
    message_deduplication_id: Option<String>,
}

impl Send {
    fn body(&self) -> &str {
        self.message_body.as_deref().unwrap_or_default()
    }

    fn counted_bytes(&self) -> usize {
        content::counted_bytes(self.body(), &self.message_attributes)
    }

    fn observe(&self, usage: &mut Usage) {
        let (attributes, group) = (self.message_attributes.0.len(), &self.message_group_id);
        usage.sent(self.counted_bytes(), attributes, group.as_deref());
        let delay = in_range("DelaySeconds", self.delay_seconds, 0..=MAX_DELAY_SECONDS);
        usage.delayed_by(delay.ok().flatten().unwrap_or(0));
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Sent {
    message_id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<String>,
    #[serde(rename = "MD5OfMessageBody")]
    md5_of_body: String,
    #[serde(rename = "MD5OfMessageAttributes", skip_serializing_if = "Option::is_none")]
    md5_of_attributes: Option<String>,
    #[serde(rename = "MD5OfMessageSystemAttributes", skip_serializing_if = "Option::is_none")]
    md5_of_system_attributes: Option<String>,
    /// Whether a FIFO queue dropped the message as a duplicate. `None` if its backend does not say.
    #[serde(skip)]
    pub is_duplicate: Option<bool>,
}

pub async fn send_message(call: &Call<'_>, send: Send) -> Result<Sent> {
    let work = |queue| send_all(call, queue, std::slice::from_ref(&send));
    batch::only(call.on_queue(send.queue_url.as_deref(), work).await?)
}

pub async fn send_message_batch(
    call: &Call<'_>,
    request: BatchRequest<Send>,
) -> Result<BatchResult<Sent>> {
    let entries = request.entries.0;
    let work = |queue| async {
        let queue: Arc<LiveQueue> = queue;
        check_batch(&queue, &entries)?;
        send_all(call, queue, &entries).await
    };
    let outcomes = call.on_queue(request.queue_url.as_deref(), work).await?;
    Ok(BatchResult::of(entries.into_iter().map(|entry| entry.id), outcomes))
}

/// How far an operator's load has come.
#[derive(Default, Serialize, Deserialize)]
pub struct Loaded {
    pub sent: usize,
    /// The messages that a FIFO queue is known to have dropped as duplicates.
    pub duplicates: usize,
    /// The first message that failed, by its position in the call, and why.
    pub failure: Option<(usize, String)>,
}

/// Sends any number of messages in order, unless one of them would be refused or `is_dry_run`.
pub async fn load(
    call: &Call<'_>,
    queue: &LiveQueue,
    sends: &[Send],
    is_dry_run: bool,
) -> Result<Loaded> {
    let sealer = call.sqs.keys.sealer_for(queue).await?;
    let refusal = |(at, send)| Some((at, prepare(call, queue, &sealer, send).err()?.message));
    let mut loaded =
        Loaded { failure: sends.iter().enumerate().find_map(refusal), ..Loaded::default() };
    let mut rest = sends;
    while loaded.failure.is_none() && !is_dry_run && !rest.is_empty() {
        let (first, batch) = (sends.len() - rest.len(), next_batch(queue, &mut rest));
        let work = |queue| send_all(call, queue, batch);
        let outcomes = call.on_queue(Some(&queue.native.arn), work).await;
        for (at, outcome) in (first..).zip(outcomes.unwrap_or_else(|error| vec![Err(error)])) {
            match outcome {
                Ok(Sent { is_duplicate: Some(true), .. }) => loaded.duplicates += 1,
                Ok(_) => loaded.sent += 1,
                Err(error) => loaded.failure = loaded.failure.or(Some((at, error.message))),
            }
        }
    }
    Ok(loaded)
}

/// Takes as many messages from the front of `rest` as one backend call is sure to hold.
fn next_batch<'a>(queue: &LiveQueue, rest: &mut &'a [Send]) -> &'a [Send] {
    let most = if queue.card.capabilities.bulk_calls { 100 } else { batch::MAX_ENTRIES };
    let mut bytes = 0;
    let fitting = rest.iter().take(most).take_while(|send| {
        bytes += send.counted_bytes();
        bytes <= MAX_MESSAGE_BYTES as usize
    });
    let count = fitting.count().max(1);
    rest.split_off(..count).unwrap_or_default()
}

fn check_batch(queue: &LiveQueue, entries: &[Send]) -> Result<()> {
    batch::check_ids(entries.iter().map(|entry| entry.id.as_str()))?;
    let total: usize = entries.iter().map(Send::counted_bytes).sum();
    if total > MAX_MESSAGE_BYTES as usize {
        let message = format!("A batch may hold {MAX_MESSAGE_BYTES} bytes; got {total}.");
        return Err(Code::BatchTooLong.because(message));
    }
    // On AWS this fails the whole batch, where other faults fail one entry.
    for entry in entries {
        let error = require_fifo_ids(queue, entry).err();
        error.map_or(Ok(()), |error| Err(invalid(format!("Entry {}: {error}", entry.id))))?;
    }
    Ok(())
}

fn require_fifo_ids(queue: &LiveQueue, send: &Send) -> Result<()> {
    let attributes = &queue.attributes;
    if attributes.fifo && send.message_group_id.is_none() {
        return Err(missing("MessageGroupId"));
    }
    if attributes.fifo && send.message_deduplication_id.is_none() && !attributes.content_based_dedup
    {
        return Err(invalid(
            "MessageDeduplicationId is needed, since the queue has no ContentBasedDeduplication.",
        ));
    }
    Ok(())
}

async fn send_all(
    call: &Call<'_>,
    queue: Arc<LiveQueue>,
    sends: &[Send],
) -> Result<Vec<Result<Sent>>> {
    let sealer = call.sqs.keys.sealer_for(&queue).await?;
    let checked = sends.iter().map(|send| prepare(call, &queue, &sealer, send)).collect();
    let send = |messages| moving::send(&call.sqs.catalog.store, &queue, messages);
    let outcomes = batch::call_with_valid(checked, send).await?;
    queue.observe(|usage| {
        let stored = sends.iter().zip(&outcomes).filter(|(_, it)| matches!(it, Ok((Ok(_), _))));
        stored.for_each(|(send, _)| send.observe(usage));
        usage.called_with(sends.len());
    });
    count(&queue, sends, &outcomes);
    let answer = |(accepted, sent): (qferry_contract::Result<Accepted>, Sent)| {
        let accepted = accepted?;
        audit::note_messages([accepted.id]);
        let sequence = accepted.sequence.filter(|_| queue.card.ordering.sequence_on_send);
        let sequence_number = sequence.map(|sequence| sequence.to_string());
        let is_duplicate = match queue.attributes.fifo {
            true => queue.card.dedup.repeats_first_ids.then_some(accepted.id != sent.message_id),
            false => Some(false),
        };
        Ok(Sent { message_id: accepted.id, sequence_number, is_duplicate, ..sent })
    };
    Ok(outcomes.into_iter().map(|outcome| outcome.and_then(answer)).collect())
}

fn count(
    queue: &LiveQueue,
    sends: &[Send],
    outcomes: &[Result<(qferry_contract::Result<Accepted>, Sent)>],
) {
    let (counters, keeps_ids) = (&queue.client.counters, queue.card.capabilities.keeps_ids);
    let mut sizes = counters.sizes.lock();
    for (send, outcome) in sends.iter().zip(outcomes) {
        match outcome {
            // A duplicate is answered with the first send's id.
            Ok((Ok(accepted), sent)) if keeps_ids && accepted.id != sent.message_id => {
                counters.deduplicated.fetch_add(1, Relaxed);
            }
            Ok((Ok(_), _)) => sizes.extend([send.counted_bytes()]),
            _ => {}
        }
    }
}

/// Checks a message against SQS's rules and then the profile, and seals it.
fn prepare(
    call: &Call,
    queue: &LiveQueue,
    sealer: &Sealer,
    send: &Send,
) -> Result<(Outgoing, Sent)> {
    if send.body().is_empty() {
        return Err(missing("MessageBody"));
    }
    let (bytes, limit) = (send.counted_bytes(), queue.attributes.max_message_bytes);
    if bytes > limit as usize {
        return Err(invalid(format!(
            "A message may have {limit} bytes (MaximumMessageSize), attributes included; got {bytes}."
        )));
    }
    content::check_body(send.body())?;
    let attributes = content::read_attributes(&send.message_attributes)?;
    let trace = content::read_trace_header(&send.message_system_attributes)?;
    let sent_trace = trace.as_ref().map(|trace| String::from_utf8_lossy(&trace.value));
    let trace_header = sent_trace.as_deref().or(call.trace_header).map(str::to_owned);
    if trace_header.as_ref().is_some_and(|header| header.len() > MAX_TRACE_HEADER_BYTES) {
        return Err(invalid(format!("AWSTraceHeader may have {MAX_TRACE_HEADER_BYTES} bytes.")));
    }
    let (group, dedup_id) = ordering_ids(queue, send)?;
    let delay_seconds = delay(queue, send)?;

    let (id, body_md5) = (random::id(), content::body_md5(send.body()));
    let sent = Sent {
        message_id: id,
        sequence_number: None,
        md5_of_body: hex::encode(body_md5),
        md5_of_attributes: content::md5_of_attributes(&attributes),
        md5_of_system_attributes: content::md5_of_attributes(trace.as_slice()),
        is_duplicate: None,
    };
    let envelope = sealer.seal(&Content {
        body: send.body().into(),
        attributes,
        sender_id: call.caller.key_id.as_ref().unwrap_or(&queue.account.id).clone(),
        dedup_id: dedup_id.clone(),
        trace_header,
        notice: None,
        // Where the backend limits an envelope's size, all of the room goes to the message.
        body_md5: queue.card.size.max_encoded_bytes.map_or_else(|| body_md5.into(), |_| Vec::new()),
    })?;
    queue.require(Demand::MessageBytes(bytes as u64))?;
    queue.require(Demand::EnvelopeBytes(envelope.len() as u64))?;
    Ok((Outgoing { id, envelope, group, dedup_id, delay_seconds }, sent))
}

fn ordering_ids(queue: &LiveQueue, send: &Send) -> Result<(Option<String>, Option<String>)> {
    require_fifo_ids(queue, send)?;
    let (group, given) = (send.message_group_id.clone(), send.message_deduplication_id.clone());
    group.as_deref().map_or(Ok(()), |group| check_token("MessageGroupId", group))?;
    if queue.attributes.fifo {
        let of_content = || hex::encode(digest(&SHA256, send.body().as_bytes()));
        let dedup_id = given.unwrap_or_else(of_content);
        check_token("MessageDeduplicationId", &dedup_id)?;
        return Ok((group, Some(dedup_id)));
    }
    if given.is_some() {
        return Err(invalid("MessageDeduplicationId is for FIFO queues only."));
    }
    if group.is_some() {
        queue.require(Demand::FairGroup)?;
    }
    Ok((group, None))
}

fn delay(queue: &LiveQueue, send: &Send) -> Result<u32> {
    let own = in_range("DelaySeconds", send.delay_seconds, 0..=MAX_DELAY_SECONDS)?;
    match (own, queue.attributes.fifo) {
        (None, _) | (Some(0), true) => Ok(queue.attributes.delay_seconds),
        (Some(seconds), true) => Err(invalid(format!(
            "A FIFO queue has a delay for the queue, not for a message; got DelaySeconds {seconds}."
        ))),
        (Some(seconds), false) => queue.require(Demand::Delay(seconds)).map(|()| seconds),
    }
}
