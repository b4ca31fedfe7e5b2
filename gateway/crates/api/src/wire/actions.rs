//! The table of actions.

use super::encode::Encoder;
use super::request::Input;
use axum::body::Body;
use futures::future::BoxFuture;
use http::Response;
use qferry_rules::error::Result;
use qferry_sqs::tags;
use qferry_sqs::{Call, permissions, queues, receipts, receive, redrive_tasks, send, settings};

type Run = for<'a> fn(&'a Call<'a>, Input, Encoder) -> BoxFuture<'a, Result<Response<Body>>>;

pub struct Action {
    pub name: &'static str,
    pub run: Run,
}

macro_rules! actions {
    ($($name:literal => $handler:path,)*) => {
        &[$(Action {
            name: $name,
            run: |call, input, encoder| Box::pin(async move {
                let request = input.decode()?;
                encoder.result($name, &$handler(call, request).await?)
            }),
        }),*]
    };
}

const ACTIONS: &[Action] = actions! {
    "SendMessage" => send::send_message,
    "ReceiveMessage" => receive::receive_message,
    "DeleteMessage" => receipts::delete_message,
    "SendMessageBatch" => send::send_message_batch,
    "DeleteMessageBatch" => receipts::delete_message_batch,
    "ChangeMessageVisibility" => receipts::change_message_visibility,
    "ChangeMessageVisibilityBatch" => receipts::change_message_visibility_batch,
    "CreateQueue" => queues::create_queue,
    "DeleteQueue" => queues::delete_queue,
    "GetQueueUrl" => queues::get_queue_url,
    "ListQueues" => queues::list_queues,
    "ListDeadLetterSourceQueues" => queues::list_dead_letter_source_queues,
    "GetQueueAttributes" => settings::get_queue_attributes,
    "SetQueueAttributes" => settings::set_queue_attributes,
    "PurgeQueue" => settings::purge_queue,
    "TagQueue" => tags::tag_queue,
    "UntagQueue" => tags::untag_queue,
    "ListQueueTags" => tags::list_queue_tags,
    "AddPermission" => permissions::add_permission,
    "RemovePermission" => permissions::remove_permission,
    "StartMessageMoveTask" => redrive_tasks::start_message_move_task,
    "CancelMessageMoveTask" => redrive_tasks::cancel_message_move_task,
    "ListMessageMoveTasks" => redrive_tasks::list_message_move_tasks,
};

impl Action {
    pub fn named(name: &str) -> Option<&'static Self> {
        ACTIONS.iter().find(|action| action.name == name)
    }

    pub fn permission(&self) -> &'static str {
        self.name.trim_end_matches("Batch")
    }
}
