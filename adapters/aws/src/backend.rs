//! The contract, on a native queue of the same name.

use crate::error;
use crate::lambda::Lambda;
use crate::recent_ingests::RecentIngests;
use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::types::QueueAttributeName;
use parking_lot::Mutex;
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, ErrorKind, Host, Ingested, Inventory, Maintained,
    Outgoing, Queue, Result, Settlement, Verdict, VisibilityChange,
};
use std::collections::{BTreeMap, HashMap};
use uuid::Uuid;

/// Of each batch action, and of ReceiveMessage.
pub const MOST_ENTRIES: usize = 10;

/// How many requests one call of the contract has out at a time.
pub const AT_ONCE: usize = 10;

pub type Attributes = BTreeMap<String, String>;

pub struct Aws {
    pub(crate) sqs: aws_sdk_sqs::Client,
    pub(crate) sns: aws_sdk_sns::Client,
    pub(crate) config: SdkConfig,
    pub(crate) lambda: Lambda,
    pub(crate) host: Host,
    pub(crate) ingested: Mutex<RecentIngests>,
    /// By resource.
    pub(crate) urls: Mutex<HashMap<String, String>>,
}

impl Aws {
    pub fn new(config: &SdkConfig, host: Host) -> Self {
        let (sqs, sns) = (aws_sdk_sqs::Client::new(config), aws_sdk_sns::Client::new(config));
        Self {
            sqs,
            sns,
            config: config.clone(),
            lambda: Lambda::new(config),
            host,
            ingested: Mutex::default(),
            urls: Mutex::default(),
        }
    }

    /// Counts a request, and classifies its failure.
    pub(crate) async fn call<T, E>(
        &self,
        action: &'static str,
        request: impl Future<Output = std::result::Result<T, SdkError<E>>>,
    ) -> Result<T>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        self.host.meter.count(action);
        Box::pin(request).await.map_err(|cause| error::of_call(action, &cause))
    }

    /// The queue's URL, if SQS has such a queue now.
    pub(crate) async fn find(&self, name: &str) -> Result<Option<String>> {
        let found = self.call("GetQueueUrl", self.sqs.get_queue_url().queue_name(name).send());
        let Some(answer) = unless_missing(found.await)? else { return Ok(None) };
        answer.queue_url.map(Some).ok_or_else(|| error::lacks("GetQueueUrl", "QueueUrl"))
    }

    pub(crate) async fn attributes(&self, url: &str) -> Result<Attributes> {
        let request = self.sqs.get_queue_attributes().queue_url(url);
        let request = request.attribute_names(QueueAttributeName::All);
        let all = self.call("GetQueueAttributes", request.send()).await?.attributes;
        Ok(all.into_iter().flatten().map(|(name, value)| (name.as_str().into(), value)).collect())
    }

    pub(crate) async fn tags(&self, url: &str) -> Result<BTreeMap<String, String>> {
        let answer = self.call("ListQueueTags", self.sqs.list_queue_tags().queue_url(url).send());
        Ok(answer.await?.tags.into_iter().flatten().collect())
    }
}

pub fn unless_missing<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::Fenced => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[async_trait]
impl Backend for Aws {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        self.adopt_or_own(name, placement).await
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        self.create_or_align(queue).await
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        self.delete_or_let_go(queue).await
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        self.send_all(queue, messages).await
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        self.ingest_all(queue, messages).await
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        self.receive_for(queue, claim).await
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        self.delete_all(queue, settlements).await
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        self.change_all(queue, changes).await
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        let request = self.sqs.purge_queue().queue_url(self.url_of(&queue.resource).await?);
        self.call("PurgeQueue", request.send()).await.map(drop)
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        let all = self.attributes(&self.url_of(&queue.resource).await?).await?;
        let count = |of: &str| all.get(&format!("ApproximateNumberOfMessages{of}"))?.parse().ok();
        Ok(Counts { visible: count(""), in_flight: count("NotVisible"), delayed: count("Delayed") })
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }

    async fn maintain(&self) -> Result<Maintained> {
        Ok(Maintained::default())
    }

    async fn ping(&self) -> Result<()> {
        self.call("ListQueues", self.sqs.list_queues().max_results(1).send()).await.map(drop)
    }
}
