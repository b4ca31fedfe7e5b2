//! The calls that cases make on a queue.

use super::answer::{Answer, call, first_failure};
use super::context::Context;
use super::finding::in_time;
use crate::fixture::unique;
use anyhow::{Context as _, Result, ensure};
use aws_sdk_sqs::operation::receive_message::builders::ReceiveMessageFluentBuilder;
use aws_sdk_sqs::operation::send_message::SendMessageOutput;
use aws_sdk_sqs::operation::send_message::builders::SendMessageFluentBuilder as Sending;
use aws_sdk_sqs::operation::send_message_batch::SendMessageBatchOutput;
use aws_sdk_sqs::types::builders::SendMessageBatchRequestEntryBuilder as Entry;
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName, SendMessageBatchRequestEntry};
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

pub type Receiving = ReceiveMessageFluentBuilder;

pub fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

/// A number as the SDK takes it. No SQS limit comes near the edge of the type.
pub fn parameter(value: impl Into<i64>) -> i32 {
    i32::try_from(value.into()).unwrap_or(i32::MAX)
}

/// One receipt of a message. The endpoint claimed it at some time between `asked` and `answered`.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub message: Message,
    pub asked: Instant,
    pub answered: Instant,
    pub visibility: Duration,
    /// The card says that a queue with no redrive policy counts receives.
    counted: bool,
}

impl Delivery {
    pub fn body(&self) -> &str {
        self.message.body().unwrap_or_default()
    }

    pub fn id(&self) -> &str {
        self.message.message_id().unwrap_or_default()
    }

    pub fn handle(&self) -> &str {
        self.message.receipt_handle().unwrap_or_default()
    }

    pub fn system(&self, name: &str) -> Option<&str> {
        self.message.attributes()?.get(&name.into()).map(String::as_str)
    }

    /// No earlier call, such as one that was refused, may have claimed the message.
    pub fn is_first(&self) -> Result<()> {
        self.is_number(1)
    }

    /// A count that the backend does not keep must be left out.
    pub fn is_number(&self, receive: u32) -> Result<()> {
        let (found, wanted) = (self.system("ApproximateReceiveCount"), receive.to_string());
        let wanted = self.counted.then_some(wanted.as_str());
        ensure!(found == wanted, "delivery {receive} has the receive count {found:?}");
        Ok(())
    }

    /// Until then, the message is certain to be hidden.
    pub fn hidden_until(&self) -> Instant {
        self.asked + self.visibility
    }

    pub fn still_held(&self) -> Result<()> {
        in_time(self.hidden_until())
    }
}

#[derive(Clone)]
pub struct Queue {
    pub cx: Context,
    pub name: String,
    pub url: String,
    pub visibility: u32,
}

impl Queue {
    /// A FIFO message has a group and a deduplication id of its own, unless it names others.
    fn own_id(&self) -> Option<String> {
        self.cx.is_fifo().then(unique)
    }

    pub async fn send(&self, body: &str) -> Answer<SendMessageOutput> {
        self.send_with(body, |send| send).await
    }

    pub async fn send_in(&self, group: &str, body: &str) -> Answer<SendMessageOutput> {
        self.send_with(body, |send| send.message_group_id(group)).await
    }

    pub async fn send_with(
        &self,
        body: &str,
        adjust: impl FnOnce(Sending) -> Sending,
    ) -> Answer<SendMessageOutput> {
        let request = self.cx.client.send_message().queue_url(&self.url).message_body(body);
        let request = request.set_message_group_id(self.own_id());
        let request = request.set_message_deduplication_id(self.own_id());
        call("SendMessage", adjust(request).send()).await
    }

    pub fn entry(&self, body: &str) -> Entry {
        let entry = SendMessageBatchRequestEntry::builder().message_body(body);
        entry.set_message_group_id(self.own_id()).set_message_deduplication_id(self.own_id())
    }

    /// Each entry's id is its position.
    pub async fn try_batch(&self, entries: Vec<Entry>) -> Result<Answer<SendMessageBatchOutput>> {
        let numbered = entries.into_iter().enumerate();
        let entries = numbered.map(|(position, entry)| entry.id(position.to_string()).build());
        let request = self.cx.client.send_message_batch().queue_url(&self.url);
        let request = request.set_entries(Some(entries.collect::<Result<_, _>>()?));
        Ok(call("SendMessageBatch", request.send()).await)
    }

    /// Sends in order, ten to a call. Every entry must succeed.
    pub async fn send_entries(&self, entries: Vec<Entry>) -> Result<()> {
        for batch in entries.chunks(10) {
            first_failure("SendMessageBatch", self.try_batch(batch.to_vec()).await??.failed())?;
        }
        Ok(())
    }

    pub async fn send_all(&self, bodies: &[impl AsRef<str>]) -> Result<()> {
        self.send_entries(bodies.iter().map(|body| self.entry(body.as_ref())).collect()).await
    }

    pub async fn send_all_in(&self, group: &str, bodies: &[impl AsRef<str>]) -> Result<()> {
        let entries = bodies.iter().map(|body| self.entry(body.as_ref()).message_group_id(group));
        self.send_entries(entries.collect()).await
    }

    /// One long poll of a second, for ten messages with all their attributes, unless adjusted.
    pub async fn receive_with(
        &self,
        adjust: impl FnOnce(Receiving) -> Receiving,
    ) -> Answer<Vec<Delivery>> {
        let request = self.cx.client.receive_message().queue_url(&self.url);
        let request = adjust(
            request
                .max_number_of_messages(10)
                .wait_time_seconds(1)
                .message_attribute_names("All")
                .message_system_attribute_names(MessageSystemAttributeName::All),
        );
        let overridden = request.get_visibility_timeout().map(i32::unsigned_abs);
        let visibility = seconds(overridden.unwrap_or(self.visibility));
        let asked = Instant::now();
        let messages = call("ReceiveMessage", request.send()).await?.messages.unwrap_or_default();
        let answered = Instant::now();
        let counted = self.cx.card().capabilities.counts_receives;
        let delivery = |message| Delivery { message, asked, answered, visibility, counted };
        Ok(messages.into_iter().map(delivery).collect())
    }

    pub async fn delete(&self, handle: &str) -> Answer<()> {
        let request = self.cx.client.delete_message().queue_url(&self.url).receipt_handle(handle);
        call("DeleteMessage", request.send()).await.map(drop)
    }

    /// Deletes a message that the case holds.
    pub async fn settle(&self, delivery: &Delivery) -> Result<()> {
        let answer = self.delete(delivery.handle()).await;
        delivery.still_held()?;
        Ok(answer?)
    }

    pub async fn change_visibility(&self, handle: &str, timeout: impl Into<i64>) -> Answer<()> {
        let request = self.cx.client.change_message_visibility().queue_url(&self.url);
        let request = request.receipt_handle(handle).visibility_timeout(parameter(timeout));
        call("ChangeMessageVisibility", request.send()).await.map(drop)
    }

    /// Gives a message that the case holds a new timeout.
    pub async fn extend(&self, delivery: &Delivery, timeout: u32) -> Result<Delivery> {
        let asked = Instant::now();
        let answer = self.change_visibility(delivery.handle(), timeout).await;
        delivery.still_held()?;
        answer?;
        let (answered, visibility) = (Instant::now(), seconds(timeout));
        Ok(Delivery { asked, answered, visibility, ..delivery.clone() })
    }

    pub async fn purge(&self) -> Answer<()> {
        call("PurgeQueue", self.cx.client.purge_queue().queue_url(&self.url).send()).await.map(drop)
    }

    pub async fn set(&self, name: &str, value: String) -> Answer<()> {
        let request = self.cx.client.set_queue_attributes().queue_url(&self.url);
        call("SetQueueAttributes", request.attributes(name.into(), value).send()).await.map(drop)
    }

    /// Asks for one attribute, or for `All`.
    pub async fn attributes(&self, name: &str) -> Answer<HashMap<String, String>> {
        let request = self.cx.client.get_queue_attributes().queue_url(&self.url);
        let found = call("GetQueueAttributes", request.attribute_names(name.into()).send()).await?;
        let found = found.attributes.into_iter().flatten();
        Ok(found.map(|(name, value)| (name.as_str().into(), value)).collect())
    }

    pub async fn attribute(&self, name: &str) -> Result<String> {
        self.attributes(name)
            .await?
            .remove(name)
            .with_context(|| format!("the queue has no {name}"))
    }
}
