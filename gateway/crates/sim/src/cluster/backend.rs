//! An in-memory backend as one replica reaches it: over a link that has faults.

use super::link::{Link, lost_reply};
use super::process::Process;
use super::watcher::{Watcher, ids};
use crate::coverage::Event;
use crate::draw::{between, percent};
use async_trait::async_trait;
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, DedupRecord, Handover, Host, Ingested, Inspect,
    Maintained, Outgoing, Published, Queue, Result, Settings, Settlement, Topics, Verdict,
    VisibilityChange,
};
use qferry_memory::Memory;
use std::sync::Arc;
use tracing::debug;
use uuid::Uuid;

#[derive(Clone)]
pub struct RemoteBackend {
    pub memory: Memory,
    pub watcher: Watcher,
    pub link: Arc<Link>,
    pub process: Process,
}

#[async_trait]
impl Settings for RemoteBackend {
    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        self.ping().await?;
        self.memory.listen(&host.hints);
        Ok(Box::new(self.clone()))
    }
}

impl RemoteBackend {
    /// `is_write` is asked of the outcome, since a claim that finds nothing writes nothing.
    async fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        queue: &Queue,
        is_write: fn(&T) -> bool,
        effect: impl FnOnce(Memory, Queue) -> F,
    ) -> Result<T> {
        let trip = self.link.trip(&self.process);
        let outcome = trip.deliver(effect(self.memory.clone(), queue.clone())).await;
        if let Err(error) = &outcome {
            debug!("{}: {} fails: {error}", self.watcher.backend, queue.resource);
        }
        let outcome = outcome?;
        trip.back(is_write(&outcome)).await.map(|()| outcome)
    }

    /// A write of several entries. Without `bulk_calls` that is several requests, and the
    /// connection can be cut between two of them.
    async fn batch<E: Clone, T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        queue: &Queue,
        entries: &[E],
        effect: impl FnOnce(Memory, Queue, Vec<E>) -> F,
    ) -> Result<T> {
        let is_cut = entries.len() > 1
            && !self.memory.switches().capabilities.bulk_calls
            && self.link.trip(&self.process).may_lose_the_reply()
            && percent(50);
        let count = if is_cut { between(1..entries.len()) } else { entries.len() };
        let entries = entries.iter().take(count).cloned().collect();
        let outcome = self.call(queue, |_| true, |to, queue| effect(to, queue, entries)).await?;
        if is_cut {
            self.watcher.observer.note(Event::BackendPartialBatch);
            return Err(lost_reply());
        }
        Ok(outcome)
    }
}

#[async_trait]
impl Backend for RemoteBackend {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        Ok(format!("{}/{}", self.watcher.backend, self.memory.allot(name, placement).await?))
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        let provision = async |to: Memory, queue: Queue| {
            debug!("{}: provision, revision {}", queue.resource, queue.revision);
            to.provision(&queue).await
        };
        self.call(queue, |()| true, provision).await
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        let retire = async |to: Memory, queue: Queue| {
            debug!("{}: retire", queue.resource);
            to.retire(&queue).await
        };
        self.call(queue, |()| true, retire).await
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let send = async |to: Memory, queue: Queue, all: Vec<Outgoing>| {
            debug!("{}: send {:?}", queue.resource, ids(all.iter().map(|it| &it.envelope)));
            to.send(&queue, &all).await
        };
        self.link.trip(&self.process).check_for_room()?;
        self.batch(queue, messages, send).await
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let watcher = self.watcher.clone();
        self.link.trip(&self.process).check_for_room()?;
        watcher.about_to_ingest(messages);
        let ingest = |to: Memory, queue: Queue, all: Vec<Ingested>| async move {
            watcher.ingesting("ingest", &queue, &all);
            to.ingest(&queue, &all).await
        };
        self.batch(queue, messages, ingest).await
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let (watcher, claim) = (self.watcher.clone(), claim.clone());
        let claim = |to: Memory, queue: Queue| async move {
            to.claim(&queue, &claim)
                .await
                .inspect(|claimed| watcher.claimed(&queue, &claim, claimed))
        };
        let found_any =
            |it: &Claimed| it.deliveries.iter().flatten().chain(&it.overdue).count() > 0;
        self.call(queue, found_any, claim).await
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let settle = async |to: Memory, queue: Queue, all: Vec<Settlement>| {
            to.settle(&queue, &all).await.inspect(|it| debug!("{}: settle {it:?}", queue.resource))
        };
        self.batch(queue, settlements, settle).await
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let change = async |to: Memory, queue: Queue, all: Vec<VisibilityChange>| {
            let verdicts = to.change_visibility(&queue, &all).await?;
            debug!("{}: {:?} {verdicts:?}", queue.resource, all.first().map(|it| it.change));
            Ok(verdicts)
        };
        self.batch(queue, changes, change).await
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        let purge = async |to: Memory, queue: Queue| {
            debug!("{}: purge", queue.resource);
            to.purge(&queue).await
        };
        self.call(queue, |()| true, purge).await
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        self.call(queue, |_| false, async |to, queue| to.counts(&queue).await).await
    }

    async fn maintain(&self) -> Result<Maintained> {
        self.call(&Queue::default(), |_| false, async |to, _| to.maintain().await).await
    }

    async fn ping(&self) -> Result<()> {
        self.call(&Queue::default(), |()| false, async |to, _| to.ping().await).await
    }

    fn topics(&self) -> Option<&dyn Topics> {
        self.memory.topics().and(Some(self))
    }

    /// No scenario inspects a queue, so these calls have no faults.
    fn inspect(&self) -> Option<&dyn Inspect> {
        self.memory.inspect()
    }

    fn handover(&self) -> Option<&dyn Handover> {
        self.memory.handover().and(Some(self))
    }
}

#[async_trait]
impl Topics for RemoteBackend {
    async fn publish(&self, topic: &Queue, messages: &[Published]) -> Result<Vec<Accepted>> {
        let all = messages.to_vec();
        let publish = |to: Memory, topic: Queue| async move {
            let envelopes = all.iter().map(|it| &it.message.envelope);
            debug!("{}: publish {:?}", topic.resource, ids(envelopes));
            Topics::publish(&to, &topic, &all).await
        };
        self.link.trip(&self.process).check_for_room()?;
        self.call(topic, |_| true, publish).await
    }
}

#[async_trait]
impl Handover for RemoteBackend {
    async fn take_over(&self, queue: &Queue, copies: &[Ingested]) -> Result<()> {
        let watcher = self.watcher.clone();
        let take_over = |to: Memory, queue: Queue, all: Vec<Ingested>| async move {
            watcher.ingesting("take over", &queue, &all);
            to.take_over(&queue, &all).await
        };
        self.link.trip(&self.process).check_for_room()?;
        self.batch(queue, copies, take_over).await
    }

    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<String>> {
        self.call(queue, |_| false, |to, queue| async move { to.groups(&queue, most).await }).await
    }

    async fn dedup_records(
        &self,
        queue: &Queue,
        after: &str,
    ) -> Result<(Vec<DedupRecord>, Option<String>)> {
        let after = after.to_owned();
        let export =
            |to: Memory, queue: Queue| async move { to.dedup_records(&queue, &after).await };
        self.call(queue, |_| false, export).await
    }

    async fn retire_if_empty(&self, queue: &Queue) -> Result<bool> {
        let retire = async |to: Memory, queue: Queue| {
            let retired = to.retire_if_empty(&queue).await;
            retired.inspect(|it| debug!("{}: retire if empty: {it}", queue.resource))
        };
        self.call(queue, |retired| *retired, retire).await
    }

    async fn confirm_ingest(&self, queue: &Queue, keys: &[String]) -> Result<()> {
        let confirm = async |to: Memory, queue: Queue, keys: Vec<String>| {
            Handover::confirm_ingest(&to, &queue, &keys).await
        };
        self.batch(queue, keys, confirm).await
    }
}
