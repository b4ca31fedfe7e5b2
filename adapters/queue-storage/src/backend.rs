//! The contract, on a native queue for each placement.

use crate::account::{Account, OWNER, each};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use qferry_contract::lease::MAX_HIDDEN_SECONDS;
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, Error, ErrorKind, Host, Ingested, Maintained,
    Outgoing, Queue, Result, Settlement, Verdict, VisibilityChange, envelope, names, seconds,
};
use std::collections::HashMap;
use std::time::Duration;
use uuid::Uuid;

/// A lifetime is fixed by Put Message, and Update Message cannot hide a message beyond it. So each
/// gets the most that it could need, and claims apply the queue's retention.
const LIFETIME_SECONDS: u32 = 1_209_600 + MAX_HIDDEN_SECONDS;

pub struct QueueStorage {
    pub(crate) account: Account,
    pub(crate) prefix: String,
    pub(crate) host: Host,
}

impl QueueStorage {
    pub async fn open(account: Account, prefix: &str, host: Host) -> Result<Self> {
        let backend = Self { account, prefix: prefix.into(), host };
        backend.account.create(&names::stamp(prefix), backend.metadata()).await?;
        backend.ping().await?;
        Ok(backend)
    }

    pub(crate) fn metadata(&self) -> HashMap<String, String> {
        [(OWNER.into(), self.host.control_id.to_string())].into()
    }

    async fn put(&self, queue: &Queue, entry: &Ingested) -> Result<()> {
        let text = BASE64.encode(envelope::pack(&entry.message));
        let wait = entry.not_before.map_or(0, |time| time - self.host.clock.now()).max(0);
        let delay = (wait + seconds(1) - 1) / seconds(1);
        Ok(self.account.put(&queue.resource, text, delay as i32, LIFETIME_SECONDS as i32).await?)
    }
}

#[async_trait]
impl Backend for QueueStorage {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        Ok(names::for_placement(&self.prefix, name, placement))
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        let mut metadata = self.metadata();
        metadata.insert("queue".into(), queue.arn.clone());
        Ok(self.account.create(&queue.resource, metadata).await?)
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        match self.account.delete_queue(&queue.resource).await {
            Err(failure) if failure.error.kind != ErrorKind::Fenced => Err(failure.error),
            _ => Ok(()),
        }
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let now = self.host.clock.now();
        let put = |message: &Outgoing| {
            let (id, entry) = (message.id, message.sent_at(now));
            async move { self.put(queue, &entry).await.map(|()| Accepted { id, sequence: None }) }
        };
        let outcomes = each(messages.iter().map(put).collect()).await;
        let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        if errors.any(|error| error.kind == ErrorKind::Fenced) {
            return Err(Error::fenced());
        }
        Ok(outcomes)
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let puts = messages.iter().map(|entry| self.put(queue, entry));
        each(puts.collect()).await.into_iter().collect()
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        self.fetch_and_assign(queue, claim).await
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
        self.account.clear(&queue.resource).await.map_err(|failure| match failure.code.as_str() {
            // Clear Messages: a long queue takes several calls, and each keeps its progress.
            "OperationTimedOut" => Error::throttled(Duration::ZERO, "the purge has more to remove"),
            _ => failure.error,
        })
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        let visible = self.account.properties(&queue.resource).await?.messages;
        Ok(Counts { visible, ..Counts::default() })
    }

    async fn maintain(&self) -> Result<Maintained> {
        Ok(Maintained::default())
    }

    async fn ping(&self) -> Result<()> {
        let (stamp, ours) = (names::stamp(&self.prefix), self.host.control_id);
        let mut metadata = self.account.properties(&stamp).await?.metadata;
        let owner = metadata.remove(OWNER).unwrap_or_default();
        if owner == ours.to_string() {
            return Ok(());
        }
        Err(Error::foreign_owner(format!("prefix {}", self.prefix), &owner, ours, "another prefix"))
    }
}
