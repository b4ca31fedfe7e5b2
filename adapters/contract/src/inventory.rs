//! The rest of an AWS account: what `import` and `plan` read there, and access to its functions.

use crate::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A part of a listing, and the token of the next.
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// As SQS or SNS reads it back, with the attributes that cannot be set.
#[derive(Default)]
pub struct Described {
    pub attributes: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    /// Of a queue: this gateway's placement that has it, or was the last to have it.
    pub holder: Option<uuid::Uuid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscriber {
    /// `None` until the endpoint has confirmed.
    pub arn: Option<String>,
    pub protocol: String,
    pub endpoint: String,
}

/// A topic that is connected to a queue.
#[derive(Clone, Debug)]
pub struct Connection {
    pub queue_arn: String,
    /// The topic's.
    pub arn: String,
}

/// An event source mapping: a function that Lambda calls with a queue's messages.
#[derive(Clone, Debug, Default)]
pub struct QueueFunction {
    pub queue_arn: String,
    pub function_arn: String,
    pub batch_size: Option<u32>,
    pub batch_window_seconds: Option<u32>,
    pub max_concurrency: Option<u32>,
    pub reports_item_failures: bool,
    /// Each is a pattern, as JSON. `None` if Lambda would not show them.
    pub filters: Option<Vec<String>>,
}

/// Where to post an invocation, and the headers that sign it.
pub struct SignedCall {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
}

/// None of these changes anything.
#[async_trait]
pub trait Inventory: Send + Sync {
    async fn queue_names(&self, prefix: &str, token: Option<&str>) -> Result<Page<String>>;

    async fn queue(&self, name: &str) -> Result<Option<Described>>;

    /// A queue's attributes alone, which takes fewer calls and permissions.
    async fn queue_attributes(&self, name: &str) -> Result<Option<BTreeMap<String, String>>>;

    /// The account's subscriptions that deliver to a queue.
    async fn queue_subscriptions(&self, token: Option<&str>) -> Result<Page<Connection>>;

    /// The account's functions that poll a queue, and are not switched off.
    async fn queue_functions(&self, token: Option<&str>) -> Result<Page<QueueFunction>>;

    /// Signs a call of the function `arn` with the backend's credentials. The caller sends it.
    async fn sign_invocation(
        &self,
        arn: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<SignedCall>;

    async fn topic_arns(&self, token: Option<&str>) -> Result<Page<String>>;

    async fn topic(&self, arn: &str) -> Result<Described>;

    async fn subscribers(&self, topic: &str, token: Option<&str>) -> Result<Page<Subscriber>>;

    async fn subscription(&self, arn: &str) -> Result<Described>;
}
