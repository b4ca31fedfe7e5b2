//! What one attempt at a case works with: the card, its timeouts and queues of its own.

use super::Options;
use super::answer::{Answer, NO_SUCH_QUEUE, call};
use super::finding::needs;
use crate::fixture::{queue_name, visibility_near};
use anyhow::Result;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::operation::create_queue::builders::CreateQueueFluentBuilder;
use futures::TryFutureExt;
use futures::future::join_all;
use parking_lot::Mutex;
use qferry_profiles::{Card, QueueType};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

/// The longest that a case waits for a timer, so that a run stays near two minutes.
pub const LONGEST_WAIT_SECONDS: u32 = 60;
const CLEAN_UP_RETRIES: u32 = 4;
const TOPIC_DELETES_AT_ONCE: usize = 26;

pub type Clients = (Client, aws_sdk_sns::Client);

#[derive(Clone)]
pub struct Context {
    pub client: Client,
    pub sns: aws_sdk_sns::Client,
    pub options: Arc<Options>,
    /// Counted from 0. Each further attempt doubles the brief timeouts.
    pub(super) attempt: u32,
    /// Every name that was asked for: a create that failed may have had its effect.
    pub(super) names: Arc<Mutex<Vec<String>>>,
    /// Creates that met an overload. Their queues may appear later, unless they are finished first.
    pub(super) unfinished: Arc<Mutex<Vec<CreateQueueFluentBuilder>>>,
    pub(super) topic_arns: Arc<Mutex<Vec<String>>>,
}

impl Context {
    pub fn new((client, sns): Clients, options: Arc<Options>, attempt: u32) -> Self {
        let (names, unfinished, topic_arns) = Default::default();
        Self { client, sns, options, attempt, names, unfinished, topic_arns }
    }

    pub fn card(&self) -> &Card {
        &self.options.card
    }

    pub fn is_fifo(&self) -> bool {
        self.card().queue_type == QueueType::Fifo
    }

    /// Skips a case that waits for longer than a quick run allows.
    pub fn can_wait(&self, seconds: u32) -> Result<()> {
        let reason = format!("needs a wait of {seconds} s");
        needs(seconds <= 10 * LONGEST_WAIT_SECONDS, &reason)?;
        let allowed = self.options.thorough || seconds <= LONGEST_WAIT_SECONDS;
        needs(allowed, &format!("{reason}: run with --thorough"))
    }

    /// A few seconds that a case can wait out.
    pub fn brief(&self) -> u32 {
        4 << self.attempt
    }

    /// A visibility timeout that a case can wait out, twice if need be.
    pub fn brief_visibility(&self) -> Result<u32> {
        let seconds = visibility_near(self.card(), self.brief());
        self.can_wait(seconds.saturating_mul(2))?;
        Ok(seconds)
    }

    pub async fn find(&self, name: &str) -> Answer<String> {
        let found =
            call("GetQueueUrl", self.client.get_queue_url().queue_name(name).send()).await?;
        Ok(found.queue_url.unwrap_or_default())
    }

    pub fn fresh_name(&self) -> String {
        queue_name(&self.options.queue_prefix, self.card().queue_type)
    }

    /// Deletes the topics and queues that this attempt made, and returns the names that may remain.
    pub async fn clean_up(&self) -> Vec<String> {
        let unfinished = std::mem::take(&mut *self.unfinished.lock());
        let mut remaining = Vec::new();
        // A create that was cut off may end later by itself, and until then its queue is not found.
        for request in unfinished {
            let create = || call("CreateQueue", request.clone().send()).map_ok(drop);
            if despite_overload(create).await.is_err_and(|error| error.is_overload()) {
                remaining.extend(request.get_queue_name().clone());
            }
        }
        let mut names = std::mem::take(&mut *self.names.lock());
        names.dedup();
        let mut topic_arns = std::mem::take(&mut *self.topic_arns.lock());
        topic_arns.dedup();
        // Side by side, since each delete may wait for every replica to know of it.
        for arns in topic_arns.chunks(TOPIC_DELETES_AT_ONCE) {
            let mut deletes = Vec::new();
            for arn in arns {
                deletes.push(despite_overload(move || self.delete_topic(arn)));
            }
            let answers = arns.iter().zip(join_all(deletes).await);
            remaining.extend(answers.filter_map(|(arn, answer)| answer.err().map(|_| arn.clone())));
        }
        for name in names {
            let deleted = despite_overload(|| self.delete_named(&name)).await;
            if deleted.is_err_and(|error| error.code != NO_SUCH_QUEUE) {
                remaining.push(name);
            }
        }
        remaining
    }

    async fn delete_named(&self, name: &str) -> Answer<()> {
        let url = self.find(name).await?;
        call("DeleteQueue", self.client.delete_queue().queue_url(url).send()).await.map(drop)
    }
}

async fn despite_overload<F: Future<Output = Answer<()>>>(request: impl Fn() -> F) -> Answer<()> {
    for _ in 0..CLEAN_UP_RETRIES {
        match request().await {
            Err(error) if error.is_overload() => sleep(Duration::from_secs(1)).await,
            decided => return decided,
        }
    }
    request().await
}
