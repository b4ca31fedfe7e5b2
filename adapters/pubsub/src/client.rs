//! Messages on a topic and its one subscription, which share a name.

use crate::proto::{self, PubsubMessage, seek_request};
use futures::future::try_join_all;
use qferry_contract::{Micros, Result, seconds};
use qferry_google::{Connection, classify, operation};
use std::time::Duration;
use tonic::Code;

pub use crate::proto::ReceivedMessage as Pulled;

/// Publish and Pull each take 1,000 messages.
const MOST_MESSAGES: usize = 1000;

/// Publish takes 10 MB. Each request stops well short, so one message of 1 MiB more still fits.
const PUBLISH_BYTES: usize = 3 << 20;

/// Acknowledge and ModifyAckDeadline take 512 KB, and an ack id has some 200 bytes.
const MOST_ACK_IDS: usize = 1000;

const PULL: &str = "/google.pubsub.v1.Subscriber/Pull";

pub struct Client {
    pub connection: Connection,
    pub(crate) project: String,
    pub prefix: String,
}

impl Client {
    pub(crate) fn new(connection: Connection, project: &str, prefix: &str) -> Self {
        Self { connection, project: format!("projects/{project}"), prefix: prefix.into() }
    }

    pub(crate) fn topic(&self, name: &str) -> String {
        format!("{}/topics/{name}", self.project)
    }

    pub(crate) fn subscription(&self, name: &str) -> String {
        format!("{}/subscriptions/{name}", self.project)
    }

    /// The messages must share their ordering key, if they have one.
    pub async fn publish(&self, name: &str, messages: Vec<PubsubMessage>) -> Result<()> {
        let topic = self.topic(name);
        let (mut messages, mut first) = (messages.into_iter().peekable(), true);
        while messages.peek().is_some() {
            let mut bytes = 0;
            let some = std::iter::from_fn(|| {
                let message = messages.next_if(|_| bytes < PUBLISH_BYTES)?;
                bytes += message.data.len();
                Some(message)
            });
            let request = proto::PublishRequest {
                topic: topic.clone(),
                messages: some.take(MOST_MESSAGES).collect(),
            };
            let (method, route) = ("/google.pubsub.v1.Publisher/Publish", format!("topic={topic}"));
            let answer: Result<proto::PublishResponse> =
                self.connection.call(method, &route, request).await;
            answer.map_err(|error| if first { error } else { error.with_unknown_effect() })?;
            first = false;
        }
        Ok(())
    }

    /// Waits up to `wait` for a first message. It may bring fewer than there are, or none.
    pub async fn pull(&self, name: &str, most: usize, wait: Duration) -> Result<Vec<Pulled>> {
        let subscription = self.subscription(name);
        let route = format!("subscription={subscription}");
        let max_messages = most.clamp(1, MOST_MESSAGES) as i32;
        let request = proto::PullRequest { subscription, max_messages, ..Default::default() };
        let mut request = self.connection.request(&route, request).await?;
        request.set_timeout(wait);
        let began = tokio::time::Instant::now();
        match self.connection.send::<_, proto::PullResponse>(PULL, request).await {
            Ok(answer) => Ok(answer.received_messages),
            // Either side may be the one that ends the wait.
            Err(status) if status.code() == Code::DeadlineExceeded => Ok(Vec::new()),
            Err(status) if status.code() == Code::Cancelled && began.elapsed() >= wait / 2 => {
                Ok(Vec::new())
            }
            Err(status) => Err(classify(operation(PULL), &status)),
        }
    }

    pub async fn acknowledge(&self, name: &str, ack_ids: &[String]) -> Result<()> {
        let request = |subscription, ack_ids| proto::AcknowledgeRequest { subscription, ack_ids };
        self.on_ack_ids("/google.pubsub.v1.Subscriber/Acknowledge", name, ack_ids, request).await
    }

    /// From now, for 0 to 600 seconds. Zero releases.
    pub async fn hide(&self, name: &str, ack_ids: &[String], seconds: u32) -> Result<()> {
        let request = |subscription, ack_ids| proto::ModifyAckDeadlineRequest {
            subscription,
            ack_ids,
            ack_deadline_seconds: seconds as i32,
        };
        self.on_ack_ids("/google.pubsub.v1.Subscriber/ModifyAckDeadline", name, ack_ids, request)
            .await
    }

    async fn on_ack_ids<In: prost::Message + 'static>(
        &self,
        method: &'static str,
        name: &str,
        ack_ids: &[String],
        request: impl Fn(String, Vec<String>) -> In,
    ) -> Result<()> {
        let subscription = self.subscription(name);
        let route = format!("subscription={subscription}");
        let mut calls = Vec::new();
        for some in ack_ids.chunks(MOST_ACK_IDS) {
            let request = request(subscription.clone(), some.to_vec());
            calls.push(self.connection.call::<_, ()>(method, &route, request));
        }
        try_join_all(calls).await.map(drop)
    }

    /// Acknowledges all that was published before `time`.
    pub async fn seek(&self, name: &str, time: Micros) -> Result<()> {
        let subscription = self.subscription(name);
        let route = format!("subscription={subscription}");
        let time = prost_types::Timestamp {
            seconds: time / seconds(1),
            nanos: (time % seconds(1)) as i32 * 1000,
        };
        let request =
            proto::SeekRequest { subscription, target: Some(seek_request::Target::Time(time)) };
        let answer =
            self.connection.call("/google.pubsub.v1.Subscriber/Seek", &route, request).await;
        answer.map(|proto::SeekResponse {}| ())
    }
}
