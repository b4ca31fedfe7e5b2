//! Sending, loading, deleting and redriving single messages.

use crate::admin::{Answer, Failure, Json, bad_request, queue_named, read, sqs_request};
use axum::extract::{Path, State};
use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use qferry_contract::tasks;
use qferry_engine::audit;
use qferry_engine::queue::LiveQueue;
use qferry_replica::Replica;
use qferry_rules::content::AttributeValue;
use qferry_sqs::Call;
use qferry_sqs::send::{self, Loaded};
use qferry_sqs::single::removal::{self, Action, Handled, MOST_MESSAGES, Outcome, Report};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use uuid::Uuid;

/// JSON can spell each byte of the largest message as six.
pub const MOST_REQUEST_BYTES: usize = 8 << 20;

type Shared = State<Arc<Replica>>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    pub body: String,
    pub group: Option<String>,
    pub dedup_id: Option<String>,
    #[serde(default)]
    pub attributes: BTreeMap<String, AttributeValue>,
    pub delay_seconds: Option<u32>,
    pub trace_header: Option<String>,
}

impl NewMessage {
    fn into_send(self, queue: &LiveQueue) -> Result<send::Send, Failure> {
        let trace = |it| json!({ "AWSTraceHeader": { "DataType": "String", "StringValue": it } });
        sqs_request(json!({
            "QueueUrl": queue.native.arn,
            "MessageBody": self.body,
            "MessageGroupId": self.group,
            "MessageDeduplicationId": self.dedup_id,
            "MessageAttributes": self.attributes,
            "MessageSystemAttributes": self.trace_header.map(trace),
            "DelaySeconds": self.delay_seconds,
        }))
    }
}

pub async fn send(State(replica): Shared, Path(name): Path<String>, body: Bytes) -> Answer<Value> {
    let (message, queue): (NewMessage, _) = (read(&body)?, queue_named(&replica, &name).await?);
    let call = Call::by_operator(&replica.sqs, "SendMessage");
    let sent = send::send_message(&call, message.into_send(&queue)?).await?;
    let mut answer = json!(sent);
    answer["duplicate"] = sent.is_duplicate.into();
    Ok(Json(answer))
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadRequest {
    pub messages: Vec<NewMessage>,
    /// Only checks them.
    #[serde(default)]
    pub dry_run: bool,
}

impl LoadRequest {
    pub const MOST_MESSAGES: usize = 500;
}

pub async fn load(State(replica): Shared, Path(name): Path<String>, body: Bytes) -> Answer<Loaded> {
    let (LoadRequest { messages, dry_run }, queue) =
        (read(&body)?, queue_named(&replica, &name).await?);
    require_at_most(LoadRequest::MOST_MESSAGES, &messages)?;
    // So a FIFO queue's export can be loaded into a standard queue, which refuses deduplication ids.
    let fit = |it: NewMessage| NewMessage {
        dedup_id: it.dedup_id.filter(|_| queue.attributes.fifo),
        ..it
    };
    let sends: Result<Vec<_>, _> =
        messages.into_iter().map(|it| fit(it).into_send(&queue)).collect();
    let call = Call::by_operator(&replica.sqs, "SendMessage");
    Ok(Json(send::load(&call, &queue, &sends?, dry_run).await?))
}

/// A listed message will do as one of these.
#[derive(Serialize, Deserialize)]
pub struct Named {
    pub id: Uuid,
    /// It spares the gateway a search.
    pub sent_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemovalRequest {
    pub messages: Vec<Named>,
    /// For a redrive. Default: the queue that each message came from.
    pub to: Option<String>,
}

pub async fn delete(
    State(replica): Shared,
    Path(name): Path<String>,
    body: Bytes,
) -> Answer<Report> {
    let RemovalRequest { messages, to: None } = read(&body)? else {
        return Err(bad_request("Only a redrive takes `to`."));
    };
    let queue = queue_named(&replica, &name).await?;
    remove(replica, queue, messages, Action::Delete).await
}

pub async fn redrive(
    State(replica): Shared,
    Path(name): Path<String>,
    body: Bytes,
) -> Answer<Report> {
    let (RemovalRequest { messages, to }, queue) =
        (read(&body)?, queue_named(&replica, &name).await?);
    let mut destination = None;
    if let Some(to) = to {
        let found = queue_named(&replica, &queue_beside(&queue, &to)).await?;
        if found.record.name.prefix() != queue.record.name.prefix() {
            return Err(bad_request("The destination must be in the queue's account and region."));
        }
        destination = Some(found);
    }
    remove(replica, queue, messages, Action::Redrive(destination)).await
}

/// The ARN of a redrive's destination. A plain name is in the account and region of the source.
pub fn queue_beside(source: &LiveQueue, name_or_arn: &str) -> String {
    if name_or_arn.contains(':') { name_or_arn.into() } else { source.account.arn(name_or_arn) }
}

async fn remove(
    replica: Arc<Replica>,
    queue: Arc<LiveQueue>,
    named: Vec<Named>,
    action: Action,
) -> Answer<Report> {
    require_at_most(MOST_MESSAGES, &named)?;
    let wanted: BTreeMap<_, _> =
        named.iter().map(|it| (it.id, it.sent_at.map(Timestamp::as_microsecond))).collect();
    audit::note_messages(wanted.keys().copied());
    let located = removal::locate(&replica.sqs, &queue, &wanted).await?;
    // This runs in its own task, so that a caller who hangs up leaves no message in two queues.
    let work = async move { removal::remove(&replica.sqs, &queue, located, &action).await };
    let stopping = || Failure(StatusCode::SERVICE_UNAVAILABLE, "The gateway is stopping.".into());
    let mut report = tasks::run_to_completion(work).await.ok_or_else(stopping)?;
    for id in wanted.into_keys() {
        match report.messages.iter().find(|it| it.id == id).map(|it| &it.outcome) {
            None => report.messages.push(Handled { id, outcome: Outcome::NotFound }),
            Some(Outcome::Redriven { to, .. }) => audit::note_queue(to),
            Some(_) => {}
        }
    }
    Ok(Json(report))
}

fn require_at_most<T>(most: usize, messages: &[T]) -> Result<(), Failure> {
    let refusal =
        || bad_request(format!("A request may have {most} messages; got {}.", messages.len()));
    (messages.len() <= most).then_some(()).ok_or_else(refusal)
}
