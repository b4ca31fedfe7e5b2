//! Every topic, ready for calls, and the one way to change one.

mod live;
pub mod moved_dedup;
mod publishing;

pub use live::{LiveSubscription, LiveTopic};

use crate::backends::Backends;
use crate::catalog::Catalog;
use crate::routes::LOCAL_BACKEND;
use async_trait::async_trait;
use qferry_contract::timing::{LEASE, Lease, LeasedCache, Source};
use qferry_contract::{Error, ErrorKind, Queue, random};
use qferry_control::Store;
use qferry_control::records::{Placement, TopicRecord, TopicStage, read_record};
use qferry_rules::accounts::{Accounts, FullName};
use qferry_rules::error::{ApiError, Code, Result, invalid};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

const ATTEMPTS: usize = 200;

/// How long a publish waits for a moving FIFO topic. It is longer than a pause that goes well.
const PAUSE_LIMIT: Duration = Duration::from_secs(20);

struct TopicRecords {
    store: Arc<Store>,
    backends: Backends,
    accounts: Accounts,
}

#[async_trait]
impl Source for TopicRecords {
    type Entry = LiveTopic;

    async fn changes(&self) -> qferry_contract::Result<i64> {
        self.store.changes().await
    }

    /// Every replica delivers for every topic.
    async fn always_cached(&self) -> qferry_contract::Result<Vec<String>> {
        self.store.topic_names().await
    }

    async fn differing(
        &self,
        versions: &BTreeMap<&str, String>,
    ) -> qferry_contract::Result<BTreeMap<String, String>> {
        self.store.topics_differing_from(versions).await
    }

    fn version(topic: &LiveTopic) -> String {
        topic.record.version.to_string()
    }

    fn build(
        &self,
        record: &str,
        earlier: Option<&LiveTopic>,
        lease: &Lease,
    ) -> qferry_contract::Result<Option<LiveTopic>> {
        let record: TopicRecord = read_record(record)?;
        let name = record.name.clone();
        LiveTopic::of(&self.accounts, &self.backends, record, earlier, lease).map(Some).map_err(
            |error| {
                tracing::error!(topic = %name, %error, "the topic cannot be served");
                Error::new(ErrorKind::Unusable, format!("topic {name}: {error}"))
            },
        )
    }
}

pub struct TopicCatalog {
    catalog: Arc<Catalog>,
    /// The backend that gets new topics.
    backend: String,
    cache: Arc<LeasedCache<TopicRecords>>,
    /// During start-up, changes do not each wait for the other replicas. `finish_declaring` waits
    /// once for all of them.
    is_starting: AtomicBool,
    owes_a_wait: AtomicBool,
}

impl TopicCatalog {
    pub fn start(catalog: Arc<Catalog>, backend: String) -> Self {
        let (store, backends, accounts) =
            (Arc::clone(&catalog.store), catalog.backends.clone(), catalog.accounts.clone());
        let cache =
            LeasedCache::start(TopicRecords { store, backends, accounts }, &catalog.closing);
        Self { catalog, backend, cache, is_starting: true.into(), owes_a_wait: false.into() }
    }

    pub fn in_memory(&self) -> Vec<Arc<LiveTopic>> {
        self.cache.all_known()
    }

    pub fn known(&self, name: &FullName) -> Option<Arc<LiveTopic>> {
        self.cache.known(name.as_str())
    }

    pub async fn changed(&self) {
        self.cache.changed.notified().await;
    }

    /// Finishes what a crash or an outage left undone between a topic's record and its backend.
    pub async fn keep_archives_as_recorded(&self) {
        loop {
            for topic in self.in_memory() {
                // The backend's failures are logged, and the next round tries again.
                let _ = topic.apply_archive_period().await;
            }
            sleep(LEASE).await;
        }
    }

    /// As they were at most a lease ago.
    pub async fn all(&self) -> Result<Vec<Arc<LiveTopic>>> {
        self.renew(false).await.map(|()| self.in_memory())
    }

    /// The topic, including every change whose call has returned on any replica.
    pub async fn cached(&self, name: &FullName) -> Result<Option<Arc<LiveTopic>>> {
        match self.catalog.replicas.others_wait_for_this_cache() {
            true => Ok(self.cache.get(name.as_str()).await?),
            false => Box::pin(self.fresh(name)).await,
        }
    }

    /// As `cached`, but it waits while a move has paused the topic's publishes.
    pub async fn for_publishing(&self, name: &FullName) -> Result<Option<Arc<LiveTopic>>> {
        let give_up = Instant::now() + PAUSE_LIMIT;
        loop {
            let topic = self.cached(name).await?;
            let paused = topic.as_ref().filter(|it| it.record.stage() == Some(TopicStage::Pausing));
            let Some(paused) = paused else { return Ok(topic) };
            let changed = Box::pin(timeout_at(give_up, paused.native.lease.outdated())).await;
            changed.map_err(|_| is_moving())?;
        }
    }

    pub fn backend_for_new(&self) -> &str {
        &self.backend
    }

    /// Rereads the topics that have changed. Unless `now` is set, it does so only if the lease has
    /// ended.
    pub async fn renew(&self, now: bool) -> Result<()> {
        let cache = &self.cache;
        Ok(if now { cache.renew().await } else { cache.hold_lease().await }?)
    }

    pub async fn fresh(&self, name: &FullName) -> Result<Option<Arc<LiveTopic>>> {
        Ok(self.cache.fresh(name.as_str()).await?)
    }

    /// Returns once every replica's cache has the topics that this one has declared.
    pub async fn finish_declaring(&self) {
        self.is_starting.store(false, Relaxed);
        if self.owes_a_wait.load(Relaxed) {
            self.catalog.replicas.wait_for_other_caches().await;
        }
    }

    /// A new placement on the topic's backend, or with no topic, on the backend for new topics.
    pub async fn place_beside(&self, topic: Option<&LiveTopic>) -> Result<Placement> {
        let backend = topic.map_or(&self.backend, |topic| &topic.record.placement.backend);
        self.place_on(backend).await
    }

    /// It is removed again unless a topic's record names it soon.
    pub async fn place_on(&self, backend: &str) -> Result<Placement> {
        if self.catalog.store.is_shared() && backend == LOCAL_BACKEND {
            return Err(invalid(
                "Replicas cannot share a topic in SQLite: set [sns] backend to a postgres backend.",
            ));
        }
        let id = random::id();
        let resource =
            self.catalog.backends.get(backend)?.call(true, |to| to.allot("", id)).await?;
        let (profile, tolerate) = Default::default();
        let placement =
            Placement { id, backend: backend.into(), profile, tolerate, resource, epoch: 1 };
        self.catalog.store.expect_record_of(&placement).await?;
        Ok(placement)
    }

    /// Gives `change` the latest record, or none, to edit. It may be called more than once, and
    /// `check` may refuse the result. When this returns, every replica uses the result.
    pub async fn change<T>(
        &self,
        name: &FullName,
        check: impl Fn(&LiveTopic) -> Result<()>,
        change: impl Fn(Option<&LiveTopic>, &mut Option<TopicRecord>) -> Result<T>,
    ) -> Result<T> {
        for _ in 0..ATTEMPTS {
            let old = self.fresh(name).await?;
            let old_record = old.as_ref().map(|old| &old.record);
            let mut record = old_record.cloned();
            let outcome = change(old.as_deref(), &mut record)?;
            let mut new = None;
            if record.as_ref() == old_record {
                // Nothing changed, but this may be the repeat of a call that failed before it
                // reached the backend.
                if let Some(topic) = &old {
                    topic.apply_archive_period().await?;
                }
                return Ok(outcome);
            }
            if let Some(mut record) = record {
                // The topic has moved since the outbox of a new subscription was placed.
                if record
                    .subscriptions
                    .iter()
                    .any(|it| it.outbox.backend != record.placement.backend)
                {
                    return Err(is_moving());
                }
                (record.version, record.revision) = (random::id(), record.revision + 1);
                record.subscriptions.sort_by_key(|it| it.outbox.id);
                let Catalog { accounts, backends, .. } = &*self.catalog;
                let topic = new.insert(LiveTopic::of(
                    accounts,
                    backends,
                    record,
                    old.as_deref(),
                    &Lease::default(),
                )?);
                check(topic)?;
                provision_new(topic, old.as_deref()).await?;
            }
            let new_record = new.as_ref().map(|new| &new.record);
            let replaced = self.catalog.store.replace_topic(old_record, new_record).await;
            self.cache.mark_written(name.as_str());
            if !replaced? {
                continue;
            }
            if let Some(topic) = self.fresh(name).await? {
                topic.apply_archive_period().await?;
            }
            // A new topic needs no wait, since no replica caches the fact that a topic is missing.
            if old.is_some() && self.is_starting.load(Relaxed) {
                self.owes_a_wait.store(true, Relaxed);
            } else if old.is_some() {
                self.catalog.replicas.wait_for_other_caches().await;
            }
            return Ok(outcome);
        }
        Err(Code::Unavailable.because("Too many calls are changing this topic at once. Try again."))
    }
}

fn is_moving() -> ApiError {
    Code::Unavailable.because("This topic is moving to another backend. Try again.")
}

/// Creates the topic's new resources. They must exist before the record that names them.
async fn provision_new(topic: &LiveTopic, old: Option<&LiveTopic>) -> Result<()> {
    let existing: BTreeSet<_> =
        old.iter().flat_map(|old| old.record.placements()).map(|it| &it.resource).collect();
    let outboxes = topic.subscriptions.iter().map(|it| &*it.outbox);
    let queues: Vec<&Queue> =
        outboxes.chain([&**topic.native]).filter(|it| !existing.contains(&it.resource)).collect();
    for queue in queues {
        topic.state.client.backend.call(true, |to| to.provision(queue)).await?;
    }
    Ok(())
}
