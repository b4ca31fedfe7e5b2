//! A small SQS and SNS client for load: plain HTTP/1.1, one call at a time.
//!
//! It shares its cores with the server under test, where the SDK would cost more than the server.

mod admin;
mod connection;
mod protocol;
mod response;
mod signing;
mod sns;
mod target;

pub use admin::call_admin;
pub use connection::{Connection, Failure};
pub use protocol::{Request, append};
pub use sns::Form;
pub use target::Target;

use anyhow::{Result, anyhow};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;

/// The answer to a receive. `B` is `IgnoredAny` where the bodies are of no interest.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Received<B> {
    #[serde(default = "Vec::new")]
    pub messages: Vec<Message<B>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Message<B> {
    pub message_id: B,
    pub receipt_handle: String,
    pub body: B,
}

/// The answer to a batch. The answer to a single call reads as one with no failure.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct BatchAnswer {
    #[serde(default)]
    pub failed: Vec<FailedEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct FailedEntry {
    pub id: String,
    pub code: String,
    #[serde(default)]
    pub sender_fault: bool,
}

/// A batch call on receipt handles. Each entry's id is its position.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HandleBatch<'a> {
    queue_url: &'a str,
    entries: Vec<HandleEntry<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct HandleEntry<'a> {
    id: String,
    receipt_handle: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    visibility_timeout: Option<u32>,
}

impl<'a> HandleBatch<'a> {
    pub fn new(
        queue_url: &'a str,
        handles: impl Iterator<Item = &'a str>,
        visibility_timeout: Option<u32>,
    ) -> Self {
        let entry = |(position, receipt_handle): (usize, _)| HandleEntry {
            id: position.to_string(),
            receipt_handle,
            visibility_timeout,
        };
        Self { queue_url, entries: handles.enumerate().map(entry).collect() }
    }
}

impl Connection {
    /// Returns the new queue's URL.
    pub async fn create_queue(
        &mut self,
        name: &str,
        attributes: &BTreeMap<&str, String>,
    ) -> Result<String> {
        let request = json!({ "QueueName": name, "Attributes": attributes });
        let answer: serde_json::Value = self.call_with_retries("CreateQueue", &request).await?;
        let url = answer["QueueUrl"].as_str().map(String::from);
        url.ok_or_else(|| anyhow!("CreateQueue was answered without a QueueUrl"))
    }

    pub async fn delete_queue(&mut self, url: &str) -> Result<()> {
        self.call_with_retries::<IgnoredAny>("DeleteQueue", &json!({ "QueueUrl": url })).await?;
        Ok(())
    }
}
