//! What an operator can do to a queue. Each is SQS's own action, under SQS's own rules.

use super::Console;
use crate::admin::messages::queue_beside;
use crate::admin::{Answer, Failure, Json, bad_request, read, sqs_request};
use axum::extract::{Path, State};
use bytes::Bytes;
use qferry_rules::params::Done;
use qferry_sqs::{Call, redrive_tasks, settings};
use serde::Deserialize;
use serde_json::json;

impl Console {
    /// The call, once its queue is known to exist.
    async fn call(&self, action: &'static str, name: &str) -> Result<Call<'_>, Failure> {
        self.queue(name).await?;
        tracing::info!(action, queue = name, "the console is used to act on a queue");
        Ok(Call::by_operator(&self.replica.sqs, action))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Purge {
    confirm: String,
}

pub async fn purge(
    State(console): State<Console>,
    Path(name): Path<String>,
    body: Bytes,
) -> Answer<Done> {
    if read::<Purge>(&body)?.confirm != name {
        return Err(bad_request("confirm must be the queue's name."));
    }
    let call = console.call("PurgeQueue", &name).await?;
    Ok(Json(settings::purge_queue(&call, sqs_request(json!({ "QueueUrl": name }))?).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Redrive {
    /// Default: where each message came from.
    destination: Option<String>,
    per_second: Option<u32>,
}

pub async fn redrive(
    State(console): State<Console>,
    Path(name): Path<String>,
    body: Bytes,
) -> Answer<redrive_tasks::Started> {
    let (Redrive { destination, per_second }, source) = (read(&body)?, console.queue(&name).await?);
    let task = sqs_request(json!({
        "SourceArn": source.native.arn,
        "DestinationArn": destination.map(|to| queue_beside(&source, &to)),
        "MaxNumberOfMessagesPerSecond": per_second,
    }))?;
    let call = console.call("StartMessageMoveTask", &name).await?;
    Ok(Json(redrive_tasks::start_message_move_task(&call, task).await?))
}

pub async fn cancel_redrive(
    State(console): State<Console>,
    Path(name): Path<String>,
) -> Answer<redrive_tasks::Cancelled> {
    let call = console.call("CancelMessageMoveTask", &name).await?;
    let source = sqs_request(json!({ "SourceArn": console.queue(&name).await?.native.arn }))?;
    let listed = json!(redrive_tasks::list_message_move_tasks(&call, source).await?);
    let handle = listed.pointer("/Results/0/TaskHandle");
    let handle = handle.ok_or_else(|| bad_request("No redrive is running."))?;
    let task = sqs_request(json!({ "TaskHandle": handle }))?;
    Ok(Json(redrive_tasks::cancel_message_move_task(&call, task).await?))
}
