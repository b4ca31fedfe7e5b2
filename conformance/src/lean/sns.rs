//! SNS's calls, which have only the Query protocol.

use super::Connection;
use super::protocol::{Protocol, Request};
use crate::fixture::{policy_for_topic, queue_name};
use anyhow::{Context, Result};
use qferry_profiles::QueueType;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::io::{self, Write};

/// A call's parameters, each with `&` before it.
#[derive(Default)]
pub struct Form(Vec<u8>);

impl Form {
    pub fn of_topic(arn: &str) -> Self {
        let mut form = Self::default();
        form.add("TopicArn", arn);
        form
    }

    pub fn add(&mut self, name: &str, value: &str) {
        self.0.extend([b"&", name.as_bytes(), b"="].concat());
        for byte in value.bytes() {
            if byte.is_ascii_alphanumeric() {
                self.0.push(byte);
            } else {
                self.0.extend(format!("%{byte:02X}").bytes());
            }
        }
    }

    /// Adds a field of the entry at this position of a `PublishBatch`.
    pub fn add_to_entry(&mut self, position: usize, name: &str, value: &str) {
        self.add(&format!("PublishBatchRequestEntries.member.{}.{name}", position + 1), value);
    }

    fn add_attributes(&mut self, attributes: &[(&str, &str)]) {
        for (number, (key, value)) in (1..).zip(attributes) {
            self.add(&format!("Attributes.entry.{number}.key"), key);
            self.add(&format!("Attributes.entry.{number}.value"), value);
        }
    }
}

impl Request for Form {
    fn protocol(&self) -> Protocol {
        Protocol::Sns
    }

    fn encode(&self, action: &str, body: &mut Vec<u8>) -> io::Result<()> {
        write!(body, "Action={action}&Version=2010-03-31")?;
        body.write_all(&self.0)
    }
}

impl Connection {
    /// Returns the new topic's ARN.
    pub async fn create_topic(
        &mut self,
        prefix: &str,
        kind: QueueType,
        attributes: &[(&str, &str)],
    ) -> Result<String> {
        let fifo: &[_] = if kind == QueueType::Fifo { &[("FifoTopic", "true")] } else { &[] };
        let mut form = Form::default();
        form.add("Name", &queue_name(prefix, kind));
        form.add_attributes(&[fifo, attributes].concat());
        let answer: Value = self.call_with_retries("CreateTopic", &form).await?;
        answer["TopicArn"].as_str().map(String::from).context("CreateTopic gave no TopicArn")
    }

    /// Lets the topic send to the queue, and subscribes the queue.
    pub async fn subscribe(
        &mut self,
        topic_arn: &str,
        queue_url: &str,
        attributes: &[(&str, &str)],
    ) -> Result<()> {
        let policy = json!({ "Policy": policy_for_topic(topic_arn) });
        let request = json!({ "QueueUrl": queue_url, "Attributes": policy });
        self.call_with_retries::<IgnoredAny>("SetQueueAttributes", &request).await?;
        let request = json!({ "QueueUrl": queue_url, "AttributeNames": ["QueueArn"] });
        let answer: Value = self.call_with_retries("GetQueueAttributes", &request).await?;
        let queue_arn =
            answer["Attributes"]["QueueArn"].as_str().context("there is no QueueArn")?;
        let mut form = Form::of_topic(topic_arn);
        form.add("Protocol", "sqs");
        form.add("Endpoint", queue_arn);
        form.add_attributes(attributes);
        self.call_with_retries::<IgnoredAny>("Subscribe", &form).await?;
        Ok(())
    }

    pub async fn delete_topic(&mut self, arn: &str) -> Result<()> {
        self.call_with_retries::<IgnoredAny>("DeleteTopic", &Form::of_topic(arn)).await?;
        Ok(())
    }
}
