//! Starting, cancelling and listing redrive tasks, which SQS calls message move tasks.
//! `redrive_runner` carries them out.

use crate::call::Call;
use base64::prelude::{BASE64_STANDARD, Engine};
use qferry_contract::random;
use qferry_control::records::{RedriveTask, TaskStatus};
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::FullName;
use qferry_rules::error::{Code, Result, invalid, required};
use qferry_rules::names::{queue_type, split_arn};
use qferry_rules::params::{Int, in_range};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use uuid::Uuid;

pub const MAX_PER_SECOND: u32 = 500;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct TaskRequest {
    source_arn: Option<String>,
    destination_arn: Option<String>,
    max_number_of_messages_per_second: Option<Int>,
    max_results: Option<Int>,
    task_handle: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handle {
    task_id: Uuid,
    source_arn: String,
}

fn source_arn(call: &Call, source: &FullName) -> String {
    call.sqs.catalog.accounts.of(source).arn(source.short())
}

fn handle_of(call: &Call, task: &RedriveTask) -> String {
    let handle = Handle { task_id: task.id, source_arn: source_arn(call, &task.source) };
    BASE64_STANDARD.encode(serde_json::to_vec(&handle).unwrap_or_default())
}

/// The queue that an ARN names, if the caller may do all of `actions` on it.
async fn find(
    call: &Call<'_>,
    parameter: &str,
    arn: &str,
    actions: &[&str],
) -> Result<Arc<LiveQueue>> {
    if split_arn(arn).is_none() {
        return Err(invalid(format!("{parameter} must be a queue's ARN; got {arn:?}.")));
    }
    let not_found = || Code::ResourceNotFound.because(format!("{parameter} {arn} does not exist."));
    let accounts = &call.sqs.catalog.accounts;
    let is_in_region =
        |name: &FullName| call.caller.region.as_ref().is_none_or(|it| accounts.of(name).is_in(it));
    let name = &accounts.queue_in_arn(arn).filter(is_in_region).ok_or_else(not_found)?;
    let queue = call.sqs.catalog.fresh(name).await?;
    actions.iter().try_for_each(|action| call.authorize(action, name, queue.as_deref()))?;
    queue.ok_or_else(not_found)
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Started {
    task_handle: String,
}

pub async fn start_message_move_task(call: &Call<'_>, request: TaskRequest) -> Result<Started> {
    let rate = request.max_number_of_messages_per_second;
    let max_per_second = in_range("MaxNumberOfMessagesPerSecond", rate, 1..=MAX_PER_SECOND)?;
    let needed = [call.permission, "ReceiveMessage", "DeleteMessage", "GetQueueAttributes"];
    let source =
        find(call, "SourceArn", &required("SourceArn", request.source_arn)?, &needed).await?;
    let (store, name) = (&call.sqs.catalog.store, &source.record.name);
    if store.source_names(name, "", 1).await?.is_empty() {
        return Err(invalid(format!("SourceArn must be a dead-letter queue, and {name} is not.")));
    }
    let destination_arn = request.destination_arn.filter(|arn| !arn.is_empty());
    if let Some(arn) = &destination_arn {
        let destination = &find(call, "DestinationArn", arn, &["SendMessage"]).await?.record.name;
        if destination == name || queue_type(destination.short()) != queue_type(name.short()) {
            return Err(invalid("DestinationArn must be another queue of the source's type."));
        }
        if destination.prefix() != name.prefix() {
            return Err(invalid("DestinationArn must be in the source's account and region."));
        }
    }
    let now = store.now().await?;
    let task = RedriveTask {
        id: random::id(),
        version: 1,
        source: name.clone(),
        source_incarnation: source.record.incarnation,
        destination_arn,
        max_per_second,
        caller: call.caller.clone(),
        started_at: store.timestamp(now),
        to_move: source.client.counts(&source.native).await?.visible,
        moved: 0,
        left_behind: 0,
        status: TaskStatus::Running,
        failure: None,
        runner: None,
        leased_until: now,
    };
    if !store.add_task(&task).await? {
        return Err(invalid(format!("{name} already has a move task running.")));
    }
    call.sqs.new_task.notify_one();
    Ok(Started { task_handle: handle_of(call, &task) })
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Cancelled {
    approximate_number_of_messages_moved: u64,
}

pub async fn cancel_message_move_task(call: &Call<'_>, request: TaskRequest) -> Result<Cancelled> {
    let bytes = BASE64_STANDARD.decode(required("TaskHandle", request.task_handle)?).ok();
    let handle: Handle = (bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
        .ok_or_else(|| invalid("TaskHandle is not one that StartMessageMoveTask gave."))?;
    let source = find(call, "The task's source", &handle.source_arn, &[call.permission]).await?;
    let store = &call.sqs.catalog.store;
    // The runner writes the task a few times a second, and may come between a read and a write.
    for _ in 0..10 {
        let found = store.task(handle.task_id).await?;
        let mut task = found
            .filter(|task| task.source_incarnation == source.record.incarnation)
            .filter(|task| task.status.is_active())
            .ok_or_else(|| Code::ResourceNotFound.because("No such move task is running."))?;
        task.status = TaskStatus::Cancelling;
        if store.save_task(&mut task).await? {
            return Ok(Cancelled { approximate_number_of_messages_moved: task.moved });
        }
    }
    Err(Code::Unavailable.because("The task is busy. Try again."))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Tasks {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<Listed>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    #[serde(skip_serializing_if = "Option::is_none")]
    task_handle: Option<String>,
    status: TaskStatus,
    source_arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_arn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_number_of_messages_per_second: Option<u32>,
    approximate_number_of_messages_moved: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    approximate_number_of_messages_to_move: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_reason: Option<String>,
    started_timestamp: i64,
}

pub async fn list_message_move_tasks(call: &Call<'_>, request: TaskRequest) -> Result<Tasks> {
    let limit = in_range("MaxResults", request.max_results, 1..=RedriveTask::KEPT)?.unwrap_or(1);
    let arn = required("SourceArn", request.source_arn)?;
    let source = find(call, "SourceArn", &arn, &[call.permission]).await?;
    let tasks = call.sqs.catalog.store.tasks_of(source.record.incarnation, limit).await?;
    let list = |task: RedriveTask| Listed {
        task_handle: (task.status == TaskStatus::Running).then(|| handle_of(call, &task)),
        status: task.status,
        source_arn: source_arn(call, &task.source),
        destination_arn: task.destination_arn,
        max_number_of_messages_per_second: task.max_per_second,
        approximate_number_of_messages_moved: task.moved,
        approximate_number_of_messages_to_move: task.to_move,
        failure_reason: task.failure,
        started_timestamp: task.started_at / 1000,
    };
    Ok(Tasks { results: tasks.into_iter().map(list).collect() })
}
