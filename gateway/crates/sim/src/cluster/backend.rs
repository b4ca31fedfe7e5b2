//! An in-memory backend as one replica reaches it: over a link that has faults.

use super::link::{Link, lost_reply};
use super::process::Process;
use super::watcher::{Watcher, ids};
use crate::coverage::Event;
use crate::draw::{between, percent};
use async_trait::async_trait;
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, DedupRecord, Handover, Ingested, Inspect,
    Maintained, Outgoing, Published, Queue, Result, Settlement, Topics, Verdict, VisibilityChange,
};
use qferry_engine::backends::handover_of;
use std::sync::Arc;
use tracing::debug;
use uuid::Uuid;

type Inner = Arc<dyn Backend>;

pub struct RemoteBackend {
    pub inner: Inner,
    pub bulk_calls: bool,
    /// `inner` is an adapter, which stops with its replica in the middle of a call.
    pub is_in_replica: bool,
    pub watcher: Watcher,
    pub link: Arc<Link>,
    pub process: Process,
}

impl RemoteBackend {
    /// `is_write` is asked of the outcome, since a claim that finds nothing writes nothing.
    async fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        queue: &Queue,
        is_write: fn(&T) -> bool,
        effect: impl FnOnce(Inner, Queue) -> F,
    ) -> Result<T> {
        let trip = self.link.trip(&self.process);
        let outcome = trip.deliver(effect(self.inner.clone(), queue.clone())).await;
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
        effect: impl FnOnce(Inner, Queue, Vec<E>) -> F,
    ) -> Result<T> {
        let is_cut = entries.len() > 1
            && !self.bulk_calls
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
        let resource = self.inner.allot(name, placement).await?;
        // For the trace. An adapter has the backend's name as its prefix already.
        Ok(if self.is_in_replica {
            resource
        } else {
            format!("{}/{resource}", self.watcher.backend)
        })
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        let provision = async |to: Inner, queue: Queue| {
            debug!("{}: provision, revision {}", queue.resource, queue.revision);
            to.provision(&queue).await
        };
        self.call(queue, |()| true, provision).await
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        let retire = async |to: Inner, queue: Queue| {
            debug!("{}: retire", queue.resource);
            to.retire(&queue).await
        };
        self.call(queue, |()| true, retire).await
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let send = async |to: Inner, queue: Queue, all: Vec<Outgoing>| {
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
        let ingest = |to: Inner, queue: Queue, all: Vec<Ingested>| async move {
            watcher.ingesting("ingest", &queue, &all);
            to.ingest(&queue, &all).await
        };
        self.batch(queue, messages, ingest).await
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let (watcher, claim) = (self.watcher.clone(), claim.clone());
        let in_doubt = u32::from(self.is_in_replica);
        let claim = |to: Inner, queue: Queue| async move {
            watcher.observer.seen.lock().claims_in_doubt += in_doubt;
            let claimed = to.claim(&queue, &claim).await;
            watcher.observer.seen.lock().claims_in_doubt -= in_doubt;
            claimed.inspect(|claimed| watcher.claimed(&queue, &claim, claimed))
        };
        let found_any =
            |it: &Claimed| it.deliveries.iter().flatten().chain(&it.overdue).count() > 0;
        self.call(queue, found_any, claim).await
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let settle = async |to: Inner, queue: Queue, all: Vec<Settlement>| {
            to.settle(&queue, &all).await.inspect(|it| debug!("{}: settle {it:?}", queue.resource))
        };
        self.batch(queue, settlements, settle).await
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let change = async |to: Inner, queue: Queue, all: Vec<VisibilityChange>| {
            let verdicts = to.change_visibility(&queue, &all).await?;
            debug!("{}: {:?} {verdicts:?}", queue.resource, all.first().map(|it| it.change));
            Ok(verdicts)
        };
        self.batch(queue, changes, change).await
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        let purge = async |to: Inner, queue: Queue| {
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
        self.inner.topics().and(Some(self))
    }

    /// No scenario inspects a queue, so these calls have no faults.
    fn inspect(&self) -> Option<&dyn Inspect> {
        self.inner.inspect()
    }

    fn handover(&self) -> Option<&dyn Handover> {
        self.inner.handover().and(Some(self))
    }
}

#[async_trait]
impl Topics for RemoteBackend {
    async fn publish(&self, topic: &Queue, messages: &[Published]) -> Result<Vec<Accepted>> {
        let all = messages.to_vec();
        let publish = |to: Inner, topic: Queue| async move {
            let envelopes = all.iter().map(|it| &it.message.envelope);
            debug!("{}: publish {:?}", topic.resource, ids(envelopes));
            to.publish(&topic, &all).await
        };
        self.link.trip(&self.process).check_for_room()?;
        self.call(topic, |_| true, publish).await
    }
}

#[async_trait]
impl Handover for RemoteBackend {
    async fn take_over(&self, queue: &Queue, copies: &[Ingested]) -> Result<()> {
        let watcher = self.watcher.clone();
        let take_over = |to: Inner, queue: Queue, all: Vec<Ingested>| async move {
            watcher.ingesting("take over", &queue, &all);
            handover_of(&*to)?.take_over(&queue, &all).await
        };
        self.link.trip(&self.process).check_for_room()?;
        self.batch(queue, copies, take_over).await
    }

    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<String>> {
        self.call(
            queue,
            |_| false,
            |to, queue| async move { handover_of(&*to)?.groups(&queue, most).await },
        )
        .await
    }

    async fn dedup_records(
        &self,
        queue: &Queue,
        after: &str,
    ) -> Result<(Vec<DedupRecord>, Option<String>)> {
        let after = after.to_owned();
        let export = |to: Inner, queue: Queue| async move {
            handover_of(&*to)?.dedup_records(&queue, &after).await
        };
        self.call(queue, |_| false, export).await
    }

    async fn retire_if_empty(&self, queue: &Queue) -> Result<bool> {
        let retire = async |to: Inner, queue: Queue| {
            let retired = handover_of(&*to)?.retire_if_empty(&queue).await;
            retired.inspect(|it| debug!("{}: retire if empty: {it}", queue.resource))
        };
        self.call(queue, |retired| *retired, retire).await
    }

    async fn confirm_ingest(&self, queue: &Queue, keys: &[String]) -> Result<()> {
        let confirm = async |to: Inner, queue: Queue, keys: Vec<String>| {
            to.confirm_ingest(&queue, &keys).await
        };
        self.batch(queue, keys, confirm).await
    }
}
