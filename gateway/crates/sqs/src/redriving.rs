//! What a message becomes when it is redriven, whether by a task or alone.

use crate::state::Sqs;
use qferry_contract::{Ingested, Message, Micros, seconds};
use qferry_engine::queue::LiveQueue;
use qferry_profiles::Demand;
use qferry_rules::accounts::FullName;
use qferry_rules::caller::Caller;
use qferry_rules::error::{ApiError, Code, Result};
use qferry_rules::names::split_arn;
use std::sync::Arc;
use uuid::Uuid;

/// The queue that `arn` names, and the new message to store there for one of `source`.
pub async fn prepare(
    sqs: &Sqs,
    caller: &Caller,
    (source, arn): (&FullName, &str),
    message: &Message,
    now: Micros,
) -> Result<(Arc<LiveQueue>, Ingested)> {
    let gone = || ApiError::from(qferry_contract::Error::fenced());
    let (_, name) = split_arn(arn).ok_or_else(gone)?;
    // A redrive stays within its account and region, whatever an older ARN may say of those.
    let queue =
        sqs.catalog.cached(&source.sibling(name).ok_or_else(gone)?).await?.ok_or_else(gone)?;
    let policy = queue.attributes.policy.as_ref();
    sqs.access.load().authorize(caller, "SendMessage", &queue.account, name, policy)?;
    let envelope = sqs.keys.sealed_for(&queue, &message.envelope).await?;
    queue.require(Demand::EnvelopeBytes(envelope.len() as u64))?;
    if queue.attributes.fifo != source.short().ends_with(".fifo") {
        return Err(Code::InvalidParameter.because("The queues are of different types."));
    }
    // The new id is derived from the old, so that a FIFO queue recognises the message if a step is
    // repeated.
    let id = Uuid::new_v5(&message.id, &message.sent_at.to_be_bytes());
    let delay = seconds(queue.attributes.delay_seconds);
    let new = Ingested {
        message: Message::new(id, envelope, message.group.clone(), now),
        not_before: (delay > 0).then_some(now + delay),
    };
    Ok((queue, new))
}
