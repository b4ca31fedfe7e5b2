//! `AddPermission` and `RemovePermission`: shorthands for editing the queue's `Policy`.

use crate::call::Call;
use crate::settings;
use qferry_control::records::QueueRecord;
use qferry_engine::queue::LiveQueue;
use qferry_rules::error::{Code, Result, required};
use qferry_rules::params::{Done, List};
use qferry_rules::policy::{Edit, MAX_ACTIONS};
use serde::Deserialize;

/// AWS keeps the other actions to the queue's owner.
const GRANTABLE: [&str; 9] = [
    "*",
    "ChangeMessageVisibility",
    "DeleteMessage",
    "GetQueueAttributes",
    "GetQueueUrl",
    "ListDeadLetterSourceQueues",
    "PurgeQueue",
    "ReceiveMessage",
    "SendMessage",
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Permission {
    queue_url: Option<String>,
    label: Option<String>,
    #[serde(rename = "AWSAccountIds")]
    accounts: List<String>,
    actions: List<String>,
}

pub async fn add_permission(call: &Call<'_>, request: Permission) -> Result<Done> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    let (label, accounts, actions) =
        (required("Label", request.label)?, request.accounts.0, request.actions.0);
    if actions.len() > MAX_ACTIONS {
        let message = format!("A statement may have {MAX_ACTIONS} actions; got {}.", actions.len());
        return Err(Code::OverLimit.because(message));
    }
    let arn = &queue.native.arn;
    edit_policy(call, &queue, &Edit::grant(label, &accounts, &actions, ("SQS", &GRANTABLE), arn)?)
        .await
}

pub async fn remove_permission(call: &Call<'_>, request: Permission) -> Result<Done> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    edit_policy(call, &queue, &Edit::Revoke(required("Label", request.label)?)).await
}

async fn edit_policy(call: &Call<'_>, queue: &LiveQueue, edit: &Edit) -> Result<Done> {
    let id = format!("{}/SQSDefaultPolicy", queue.native.arn);
    let change = |current: &LiveQueue, record: &mut QueueRecord, _| {
        let text = edit.applied_to(record.attributes.get("Policy"), &id)?;
        settings::apply(current, record, &[("Policy".into(), text)].into())
    };
    call.sqs.catalog.update(queue, change).await.map(|()| Done {})
}
