//! `Publish` and `PublishBatch`, and the messages that ask a subscriber to confirm.

use crate::call::Call;
use crate::state::Sns;
use aws_lc_rs::digest::{SHA256, digest};
use qferry_contract::envelope::{Attribute, Content, Notice};
use qferry_contract::{Accepted, Outgoing, Published, random};
use qferry_delivery::filtering::partition_by_filter;
use qferry_delivery::notification::{self, NOTIFICATION, Notification, Recipient};
use qferry_engine::audit;
use qferry_engine::keys::Sealer;
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use qferry_rules::accounts::FullName;
use qferry_rules::batch;
use qferry_rules::content::{self, AttributeValue, MAX_TRACE_HEADER_BYTES};
use qferry_rules::error::{ApiError, Code, Result, invalid, missing};
use qferry_rules::names::check_token;
use qferry_rules::params::{List, Map};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;
use uuid::Uuid;

/// AWS takes this many, though its reference says fewer.
const MAX_SUBJECT_CHARS: usize = 100;

/// A single publish, or an entry of a batch.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Publish {
    #[serde(alias = "TargetArn")]
    topic_arn: Option<String>,
    phone_number: Option<String>,
    id: String,
    message: String,
    subject: Option<String>,
    message_structure: Option<String>,
    message_attributes: Map<AttributeValue>,
    message_group_id: Option<String>,
    message_deduplication_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct PublishBatch {
    topic_arn: Option<String>,
    publish_batch_request_entries: List<Publish>,
}

impl Publish {
    fn counted_bytes(&self) -> usize {
        content::counted_bytes(&self.message, &self.message_attributes)
    }
}

async fn topic_at(call: &Call<'_>, arn: Option<&str>) -> Result<Arc<LiveTopic>> {
    let name = &call.topic_name(arn)?;
    call.admit_to(name, call.sns.context.topics.for_publishing(name).await?)
}

pub async fn publish(call: &Call<'_>, request: Publish) -> Result<Value> {
    if request.phone_number.is_some() {
        return Err(invalid("This gateway publishes to topics only: subscribe the number to one."));
    }
    let topic = topic_at(call, request.topic_arn.as_deref()).await?;
    batch::only(publish_all(call, &topic, &[request]).await?)
}

pub async fn publish_batch(call: &Call<'_>, request: PublishBatch) -> Result<Value> {
    let topic = topic_at(call, request.topic_arn.as_deref()).await?;
    let entries = request.publish_batch_request_entries.0;
    batch::check_ids(entries.iter().map(|entry| entry.id.as_str()))?;
    let (total, limit) = (
        entries.iter().map(Publish::counted_bytes).sum::<usize>(),
        topic.settings.max_message_bytes,
    );
    if total > limit as usize {
        return Err(
            Code::BatchTooLong.because(format!("A batch may hold {limit} bytes; got {total}."))
        );
    }
    let outcomes = publish_all(call, &topic, &entries).await?;
    let (mut successful, mut failed) = (Vec::new(), Vec::new());
    for (entry, outcome) in entries.iter().zip(outcomes) {
        match outcome.map_err(ApiError::in_sns) {
            Ok(mut result) => {
                result["Id"] = json!(entry.id);
                successful.push(result);
            }
            Err(ApiError { code, message, .. }) => failed.push(json!({
                "Id": entry.id, "Code": code.query_code(), "Message": message, "SenderFault": code.is_senders_fault(),
            })),
        }
    }
    Ok(json!({ "Successful": successful, "Failed": failed }))
}

/// As on AWS, one invalid message fails them all, before any is stored or counted.
async fn publish_all(
    call: &Call<'_>,
    topic: &LiveTopic,
    all: &[Publish],
) -> Result<Vec<Result<Value>>> {
    let deadline = topic.native.lease.deadline();
    let drafts = all.iter().map(|one| check(call, topic, one)).collect::<Result<Vec<_>>>()?;
    let (sealer, mut prepared) = (
        call.sns.context.keys.sealer_for_topic(&topic.settings).await?,
        Vec::with_capacity(all.len()),
    );
    for draft in drafts {
        let bytes = draft.content.counted_bytes();
        prepared.push(prepare(call.sns, topic, &sealer, draft).await.map(|it| (it, bytes)));
    }
    let publish = |all| topic.publish(&call.sns.context.catalog.store, deadline, all);
    let outcomes = batch::call_with_valid(prepared, publish).await?;
    audit::note_messages(outcomes.iter().flatten().map(|(accepted, _)| accepted.id));
    topic.count("", "published", outcomes.iter().flatten().count());
    topic.state.sizes.lock().extend(outcomes.iter().flatten().map(|(_, bytes)| *bytes));
    let answer = |(accepted, _): (Accepted, usize)| json!({ "MessageId": accepted.id, "SequenceNumber": accepted.sequence.map(|it| it.to_string()) });
    Ok(outcomes.into_iter().map(|outcome| outcome.map(answer)).collect())
}

/// A message that has passed every rule.
struct Draft {
    id: Uuid,
    content: Content,
    notice: Notice,
}

fn check(call: &Call<'_>, topic: &LiveTopic, given: &Publish) -> Result<Draft> {
    let (bytes, limit) = (given.counted_bytes(), topic.settings.max_message_bytes);
    if given.message.is_empty() || bytes > limit as usize {
        return Err(invalid(format!(
            "Message must have 1 to {limit} bytes, attributes included; got {bytes}."
        )));
    }
    let is_subject = |text: &String| {
        (1..=MAX_SUBJECT_CHARS).contains(&text.chars().count()) && !text.contains(char::is_control)
    };
    if !given.subject.as_ref().is_none_or(is_subject) {
        return Err(invalid(format!(
            "Subject must be one line of 1 to {MAX_SUBJECT_CHARS} characters."
        )));
    }
    let (id, dedup_id) = (random::id(), dedup_id(topic, given)?);
    let notice = Notice {
        subject: given.subject.clone(),
        per_protocol: is_per_protocol(given)?,
        group: given.message_group_id.clone(),
        ..new_notice(call.sns, topic, NOTIFICATION, id)
    };
    let content = Content {
        body: given.message.clone(),
        attributes: attributes(&given.message_attributes)?,
        dedup_id,
        trace_header: call
            .trace_header
            .filter(|it| it.len() <= MAX_TRACE_HEADER_BYTES)
            .map(str::to_owned),
        ..Content::default()
    };
    Ok(Draft { id, content, notice })
}

async fn prepare(sns: &Sns, topic: &LiveTopic, sealer: &Sealer, draft: Draft) -> Result<Published> {
    let Draft { id, mut content, notice } = draft;
    let takes_it = |it: &&Arc<LiveSubscription>| {
        it.record.confirmed && it.record.draining_since.is_none() && !it.settings.is_paused()
    };
    let (matched, filtered) = partition_by_filter(
        topic.subscriptions.iter().filter(takes_it).collect(),
        &content,
        &notice,
    )
    .await?;
    for kind in filtered.iter().filter_map(|it| sns.destinations.kind(&it.record.protocol).ok()) {
        topic.count(kind.protocol, "filtered", 1);
    }
    let (group, dedup_id) =
        (notice.group.clone().filter(|_| topic.settings.is_fifo()), content.dedup_id.clone());
    content.notice = Some(signed(sns, topic, &matched, &content, notice).await?.into());
    Ok(Published {
        message: Outgoing {
            id,
            envelope: sealer.seal(&content)?,
            group,
            dedup_id,
            delay_seconds: 0,
        },
        archived: topic.settings.archive_days.is_some(),
        outboxes: matched.iter().map(|it| Arc::clone(&it.outbox)).collect(),
    })
}

fn new_notice(sns: &Sns, topic: &LiveTopic, kind: &str, id: Uuid) -> Notice {
    Notice {
        kind: kind.into(),
        message_id: id.to_string(),
        published_at: sns.context.clock.now(),
        signature_version: topic.settings.signature_version,
        ..Notice::default()
    }
}

/// Signs each distinct text once, however many subscribers get it.
async fn signed(
    sns: &Sns,
    topic: &LiveTopic,
    to: &[&Arc<LiveSubscription>],
    content: &Content,
    mut notice: Notice,
) -> Result<Notice> {
    for subscription in to {
        let Ok(kind) = sns.destinations.kind(&subscription.record.protocol) else { continue };
        let to = Recipient { context: &sns.context, topic, subscription, kind };
        let notification = Notification { to, content, notice: &notice };
        let key = notification.text_key();
        if notification.is_signed() && !notice.signatures.contains_key(key) {
            let signature = Box::pin(notification.new_signature()).await?;
            notice.signatures.insert(key.into(), signature);
        }
    }
    Ok(notice)
}

fn is_per_protocol(given: &Publish) -> Result<bool> {
    let has_default =
        || serde_json::from_str(&given.message).is_ok_and(|it: Value| it["default"].is_string());
    match given.message_structure.as_deref() {
        None | Some("" | "string") => Ok(false),
        Some("json") if has_default() => Ok(true),
        Some("json") => Err(invalid(
            "With MessageStructure=json, Message is an object with a text at \"default\".",
        )),
        Some(other) => Err(invalid(format!("MessageStructure must be json; got {other:?}."))),
    }
}

fn dedup_id(topic: &LiveTopic, given: &Publish) -> Result<Option<String>> {
    let (settings, group) = (&topic.settings, given.message_group_id.as_deref());
    group.map_or(Ok(()), |group| check_token("MessageGroupId", group))?;
    match (settings.is_fifo(), &given.message_deduplication_id) {
        (false, None) => Ok(None),
        (false, Some(_)) => Err(invalid("MessageDeduplicationId is for FIFO topics only.")),
        (true, _) if group.is_none() => Err(missing("MessageGroupId")),
        (true, Some(id)) => check_token("MessageDeduplicationId", id).map(|()| Some(id.clone())),
        (true, None) if settings.content_based_dedup => {
            Ok(Some(hex::encode(digest(&SHA256, given.message.as_bytes()))))
        }
        (true, None) => Err(invalid(
            "MessageDeduplicationId is needed, since the topic has no ContentBasedDeduplication.",
        )),
    }
}

fn attributes(given: &Map<AttributeValue>) -> Result<Vec<Attribute>> {
    let read = |(name, value): (&String, &AttributeValue)| {
        // These carry options of SMS and push.
        content::check_name(
            name.strip_prefix("AWS.SNS.").or(name.strip_prefix("AWS.MM.")).unwrap_or(name),
        )?;
        let attribute =
            value.as_number_array(name).map_or_else(|| content::read_value(name, value), Ok)?;
        if attribute.data_type == "String.Array"
            && serde_json::from_slice::<Vec<Value>>(&attribute.value).is_err()
        {
            return Err(invalid(format!("Message attribute {name} must hold a JSON array.")));
        }
        Ok(attribute)
    };
    let all = given.0.iter().map(read).collect::<Result<_>>();
    all.map_err(|error| ApiError { code: Code::SnsInvalidAttribute, ..error })
}

/// Puts a confirmation of this kind in the subscription's outbox.
pub(crate) async fn ask_to_confirm(
    sns: &Sns,
    topic: &FullName,
    subscription: Uuid,
    kind: &str,
) -> Result<()> {
    let Some(topic) = sns.context.topics.fresh(topic).await? else { return Ok(()) };
    let Some(subscription) = topic.subscription(subscription) else { return Ok(()) };
    let (id, token) =
        (random::id(), subscription.record.confirmation.as_ref().map(|it| it.token.clone()));
    let notice = Notice { token, ..new_notice(sns, &topic, kind, id) };
    let mut content =
        Content { body: notification::invitation(&topic, kind), ..Content::default() };
    content.notice = Some(signed(sns, &topic, &[subscription], &content, notice).await?.into());
    let envelope = sns.context.keys.sealer_for_topic(&topic.settings).await?.seal(&content)?;
    let message = Outgoing { id, envelope, group: None, dedup_id: None, delay_seconds: 0 };
    let published =
        Published { message, archived: false, outboxes: vec![Arc::clone(&subscription.outbox)] };
    let deadline = topic.native.lease.deadline();
    Ok(topic.state.client.publish(&topic.native, deadline, vec![published]).await.map(drop)?)
}
