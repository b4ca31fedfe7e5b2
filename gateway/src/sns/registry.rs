//! Every topic, ready for calls, and the one way to change one.

use super::topic_settings::{USUAL_MESSAGE_BYTES, check_topic_name};
use super::{SubscriptionSettings, TopicSettings};
use crate::backends::Backends;
use crate::catalog::{Catalog, Placement, Store, SubscriptionRecord, TopicRecord, read_record};
use crate::config::LOCAL_BACKEND;
use crate::sqs::Service;
use crate::sqs::error::{Code, Result, invalid};
use crate::sqs::names::Account;
use crate::traffic::{LeasedQueue, Traffic};
use async_trait::async_trait;
use parking_lot::Mutex;
use qferry_contract::timing::{Lease, Leased, LeasedCache, Source};
use qferry_contract::{DedupScope, Error, ErrorKind, Fifo, Queue};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use uuid::Uuid;

/// A publish writes a row for each subscription in one transaction.
const MAX_SUBSCRIPTIONS: usize = 1000;
const MAX_SUBSCRIPTIONS_OF_LARGE: usize = 100;
const MAX_FILTERS: usize = 200;

/// Longer than any retry policy, so that a courier and not the sweep has the last word.
const OUTBOX_DAYS: u32 = 60;
const DAY: u32 = 86_400;
const ATTEMPTS: usize = 200;

pub struct LiveTopic {
    pub record: TopicRecord,
    pub arn: String,
    pub settings: TopicSettings,
    pub native: LeasedQueue,
    /// This replica has told the backend how long this version keeps its archive.
    is_applied: AtomicBool,
    /// In the order of their ids.
    pub subscriptions: Vec<Arc<LiveSubscription>>,
    pub shared: Arc<Shared>,
}

/// What outlasts a change of the topic.
pub struct Shared {
    pub traffic: Arc<Traffic>,
    /// By protocol and event.
    pub tally: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
}

pub struct LiveSubscription {
    pub record: SubscriptionRecord,
    pub arn: String,
    pub settings: SubscriptionSettings,
    pub outbox: Arc<Queue>,
}

impl LiveTopic {
    pub fn subscription(&self, id: Uuid) -> Option<&Arc<LiveSubscription>> {
        self.subscriptions
            .get(self.subscriptions.binary_search_by_key(&id, |it| it.record.outbox.id).ok()?)
    }

    pub fn count(&self, protocol: &'static str, event: &'static str, count: usize) {
        if count > 0 {
            *self.shared.tally.lock().entry((protocol, event)).or_default() += count as u64;
        }
    }

    fn of(
        topics: &Topics,
        record: TopicRecord,
        earlier: Option<&Self>,
        lease: &Lease,
    ) -> Result<Self> {
        let settings = TopicSettings::parse(&record.name, &record.attributes)?;
        let arn = topics.account.arn_as("sns", &topics.account.id, &record.name);
        let earlier = earlier.filter(|earlier| earlier.record.placement.id == record.placement.id);
        let queue = |at: &Placement, days: u32, dedup_scope: Option<DedupScope>| Queue {
            resource: at.resource.clone(),
            epoch: at.epoch,
            revision: record.revision,
            retention_seconds: days * DAY,
            fifo: dedup_scope.map(|dedup_scope| Fifo {
                dedup_scope,
                group_batches: true,
                mixed_groups: true,
            }),
            ..Queue::default()
        };
        let subscription = |record: &SubscriptionRecord| {
            let known = earlier.and_then(|earlier| earlier.subscription(record.outbox.id));
            if let Some(unchanged) = known.filter(|known| known.record == *record) {
                return Ok(Arc::clone(unchanged));
            }
            Ok(Arc::new(LiveSubscription {
                arn: format!("{arn}:{}", record.outbox.id),
                settings: SubscriptionSettings::parse(&record.protocol, &record.attributes)?,
                outbox: queue(&record.outbox, OUTBOX_DAYS, settings.dedup_scope).into(),
                record: record.clone(),
            }))
        };
        let subscriptions = record.subscriptions.iter().map(subscription).collect::<Result<_>>()?;
        let shared = match earlier {
            Some(earlier) => Arc::clone(&earlier.shared),
            None => {
                let backend = topics.backends.get(&record.placement.backend)?;
                Arc::new(Shared {
                    traffic: Traffic::new(Arc::clone(&backend), backend.topic_batching(), None)
                        .into(),
                    tally: Mutex::default(),
                })
            }
        };
        // With no archive, the retention of nothing has the sweep remove what one left.
        let native =
            queue(&record.placement, settings.archive_days.unwrap_or(0), settings.dedup_scope);
        let (native, is_applied) = (Leased::new(native, lease), AtomicBool::new(false));
        Ok(Self { record, arn, settings, native, is_applied, subscriptions, shared })
    }

    /// Has the backend keep the archive for as long as the record says. Only a FIFO topic has one.
    ///
    /// It follows the record and never precedes it, since a shorter period deletes, and since the
    /// backend passes over a revision that it has had before.
    pub(super) async fn apply_archive_period(&self) -> Result<()> {
        if self.settings.is_fifo() && !self.is_applied.load(Relaxed) {
            self.shared.traffic.backend.call(true, |to| to.provision(&self.native)).await?;
            self.is_applied.store(true, Relaxed);
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<()> {
        let is_large = self.settings.max_message_bytes > USUAL_MESSAGE_BYTES;
        let most = if is_large { MAX_SUBSCRIPTIONS_OF_LARGE } else { MAX_SUBSCRIPTIONS };
        let all = || self.subscriptions.iter().map(|it| &it.settings);
        if all().len() > most {
            return Err(Code::SnsTooManySubscriptions
                .because(format!("This topic may have {most} subscriptions.")));
        }
        if all().filter(|it| it.filter.is_some()).count() > MAX_FILTERS {
            return Err(Code::SnsTooManyFilters
                .because(format!("A topic may have {MAX_FILTERS} filter policies.")));
        }
        if is_large && !all().all(|it| it.protocol.is_service()) {
            return Err(invalid(
                "A topic for messages over 256 KiB delivers to sqs, lambda and firehose only.",
            ));
        }
        Ok(())
    }
}

struct Topics {
    store: Arc<Store>,
    backends: Backends,
    account: Account,
}

#[async_trait]
impl Source for Topics {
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
        versions: &HashMap<&str, String>,
    ) -> qferry_contract::Result<HashMap<String, String>> {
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
        LiveTopic::of(self, record, earlier, lease).map(Some).map_err(|error| {
            tracing::error!(topic = name, %error, "the topic cannot be served");
            Error::new(ErrorKind::Unusable, format!("topic {name}: {error}"))
        })
    }
}

pub struct Registry {
    cache: Arc<LeasedCache<Topics>>,
    /// Until the gateway serves, its changes share one wait for the other replicas.
    is_starting: AtomicBool,
    owes_a_wait: AtomicBool,
}

impl Registry {
    pub fn start(catalog: &Catalog, account: Account) -> Self {
        let (store, backends) = (Arc::clone(&catalog.store), catalog.backends.clone());
        let cache = LeasedCache::start(Topics { store, backends, account }, &catalog.closing);
        Self { cache, is_starting: true.into(), owes_a_wait: false.into() }
    }

    pub fn in_memory(&self) -> Vec<Arc<LiveTopic>> {
        self.cache.all_known()
    }

    pub(super) fn known(&self, name: &str) -> Option<Arc<LiveTopic>> {
        self.cache.known(name)
    }

    pub(super) async fn changed(&self) {
        self.cache.changed.notified().await;
    }
}

impl Service {
    /// As they were at most a lease ago.
    pub async fn all_topics(&self) -> Result<Vec<Arc<LiveTopic>>> {
        self.renew_topics(false).await.map(|()| self.sns.topics.in_memory())
    }

    /// The topic, with every change to it whose call has returned.
    pub(super) async fn cached_topic(&self, name: &str) -> Result<Option<Arc<LiveTopic>>> {
        match self.catalog.replicas.are_waiting_for_us() && check_topic_name(name).is_ok() {
            true => Ok(self.sns.topics.cache.get(name).await?),
            false => Box::pin(self.fresh_topic(name)).await,
        }
    }

    /// Reads again the topics that have changed: always if `now`, or else once the lease has ended.
    pub(super) async fn renew_topics(&self, now: bool) -> Result<()> {
        let cache = &self.sns.topics.cache;
        Ok(if now { cache.renew().await } else { cache.hold_lease().await }?)
    }

    pub(crate) async fn fresh_topic(&self, name: &str) -> Result<Option<Arc<LiveTopic>>> {
        check_topic_name(name)?;
        Ok(self.sns.topics.cache.fresh(name).await?)
    }

    /// Returns once every replica publishes by the topics that this one has declared.
    pub async fn finish_declaring_topics(&self) {
        self.sns.topics.is_starting.store(false, Relaxed);
        if self.sns.topics.owes_a_wait.load(Relaxed) {
            self.catalog.replicas.until_all_have_heard().await;
        }
    }

    /// A place on the topic's backend, or on the backend for new topics.
    pub(super) async fn place_beside(&self, topic: Option<&LiveTopic>) -> Result<Placement> {
        let backend =
            topic.map_or(&self.config.sns.backend, |topic| &topic.record.placement.backend);
        if self.config.control.is_some() && backend == LOCAL_BACKEND {
            return Err(invalid(
                "Replicas cannot share a topic in SQLite: set [sns] backend to a postgres backend.",
            ));
        }
        let id = Uuid::new_v4();
        let resource =
            self.catalog.backends.get(backend)?.call(true, |to| to.allot("", id)).await?;
        let (profile, tolerate) = Default::default();
        let placement =
            Placement { id, backend: backend.clone(), profile, tolerate, resource, epoch: 1 };
        self.catalog.store.expect_record_of(&placement).await?;
        Ok(placement)
    }

    /// Gives `change` the latest record, or none, to edit. It may be called more than once.
    /// When this returns, every replica publishes by the result.
    pub(super) async fn change_topic<T>(
        &self,
        name: &str,
        change: impl Fn(Option<&LiveTopic>, &mut Option<TopicRecord>) -> Result<T>,
    ) -> Result<T> {
        for _ in 0..ATTEMPTS {
            let old = self.fresh_topic(name).await?;
            let old_record = old.as_ref().map(|old| &old.record);
            let mut record = old_record.cloned();
            let outcome = change(old.as_deref(), &mut record)?;
            let (registry, mut new) = (&self.sns.topics, None);
            if record.as_ref() == old_record {
                // It may be the repeat of a call that failed half way.
                if let Some(topic) = &old {
                    topic.apply_archive_period().await?;
                }
                return Ok(outcome);
            }
            if let Some(mut record) = record {
                (record.version, record.revision) = (Uuid::new_v4(), record.revision + 1);
                record.subscriptions.sort_by_key(|it| it.outbox.id);
                let (topics, lease) = (&registry.cache.source, Lease::default());
                let topic = new.insert(LiveTopic::of(topics, record, old.as_deref(), &lease)?);
                topic.check_limits()?;
                provision_new(topic, old.as_deref()).await?;
            }
            let new_record = new.as_ref().map(|new| &new.record);
            let replaced = self.catalog.store.replace_topic(old_record, new_record).await;
            registry.cache.mark_written(name);
            if !replaced? {
                continue;
            }
            if let Some(topic) = self.fresh_topic(name).await? {
                topic.apply_archive_period().await?;
            }
            // That a topic is missing is never cached, so nobody has to hear of a new one.
            if old.is_some() && registry.is_starting.load(Relaxed) {
                registry.owes_a_wait.store(true, Relaxed);
            } else if old.is_some() {
                self.catalog.replicas.until_all_have_heard().await;
            }
            return Ok(outcome);
        }
        Err(Code::Unavailable.because("Too many calls are changing this topic at once. Try again."))
    }
}

/// Resources come before the record that names them.
async fn provision_new(topic: &LiveTopic, old: Option<&LiveTopic>) -> Result<()> {
    let is_new = |it: &&Arc<LiveSubscription>| {
        old.is_none_or(|old| old.subscription(it.record.outbox.id).is_none())
    };
    let outboxes = topic.subscriptions.iter().filter(is_new).map(|it| Queue::clone(&it.outbox));
    let queues: Vec<_> =
        outboxes.chain(old.is_none().then(|| Queue::clone(&topic.native))).collect();
    for queue in &queues {
        topic.shared.traffic.backend.call(true, |to| to.provision(queue)).await?;
    }
    Ok(())
}
