//! A topic that is ready for calls.

use crate::backends::Backends;
use crate::queue_client::{LeasedQueue, QueueClient};
use crate::summary::Summary;
use parking_lot::Mutex;
use qferry_contract::timing::{Lease, Leased};
use qferry_contract::{DedupScope, Fifo, Queue};
use qferry_control::records::{Placement, SubscriptionRecord, TopicRecord};
use qferry_rules::accounts::{Account, Accounts, FullName};
use qferry_rules::error::Result;
use qferry_rules::policy::Target;
use qferry_rules::sns::subscription::SubscriptionSettings;
use qferry_rules::sns::topic::TopicSettings;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use uuid::Uuid;

/// An outbox's retention. It is longer than any retry policy, so that the worker decides what
/// becomes of a message before it can expire.
const OUTBOX_DAYS: u32 = 60;

const DAY: u32 = 86_400;

pub struct LiveTopic {
    pub record: TopicRecord,
    pub account: Arc<Account>,
    pub arn: String,
    pub settings: TopicSettings,
    pub native: LeasedQueue,
    /// This replica has told the backend how long this version keeps its archive.
    is_applied: AtomicBool,
    /// In the order of their ids.
    pub subscriptions: Vec<Arc<LiveSubscription>>,
    pub state: Arc<TopicState>,
}

/// The part of a topic that is kept from one version of its record to the next, unless it moves.
pub struct TopicState {
    pub client: Arc<QueueClient>,
    /// By protocol and event.
    pub counters: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
    /// The sizes of the messages that were published since the history last took them.
    pub sizes: Mutex<Summary>,
}

pub struct LiveSubscription {
    pub record: SubscriptionRecord,
    pub arn: String,
    pub settings: SubscriptionSettings,
    pub outbox: Arc<Queue>,
    /// The queue that its endpoint names, if it names one.
    pub queue: Option<FullName>,
    pub dead_letter_queue: Option<FullName>,
}

impl LiveTopic {
    /// The topic as policies see it.
    pub fn target(&self) -> Target<'_> {
        Target::topic(&self.account, self.record.name.short())
    }

    pub fn subscription(&self, id: Uuid) -> Option<&Arc<LiveSubscription>> {
        self.subscriptions
            .get(self.subscriptions.binary_search_by_key(&id, |it| it.record.outbox.id).ok()?)
    }

    pub fn count(&self, protocol: &'static str, event: &'static str, count: usize) {
        if count > 0 {
            *self.state.counters.lock().entry((protocol, event)).or_default() += count as u64;
        }
    }

    pub(super) fn of(
        accounts: &Accounts,
        backends: &Backends,
        record: TopicRecord,
        earlier: Option<&Self>,
        lease: &Lease,
    ) -> Result<Self> {
        let settings = TopicSettings::parse(record.name.short(), &record.attributes)?;
        let account = accounts.of(&record.name);
        let arn = account.topic_arn(record.name.short());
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
            let own = SubscriptionSettings::parse(&record.attributes)?;

            Ok(Arc::new(LiveSubscription {
                arn: format!("{arn}:{}", record.outbox.id),
                queue: record.target_queue(accounts),
                dead_letter_queue: (own.dead_letter_arn.as_deref())
                    .and_then(|arn| record.target_of_dead_letters(accounts, arn)),
                settings: own,
                outbox: queue(&record.outbox, OUTBOX_DAYS, settings.dedup_scope).into(),
                record: record.clone(),
            }))
        };
        let subscriptions = record.subscriptions.iter().map(subscription).collect::<Result<_>>()?;
        let state = match earlier {
            Some(earlier) if earlier.record.placement == record.placement => {
                Arc::clone(&earlier.state)
            }
            _ => {
                let backend = backends.get(&record.placement.backend)?;
                Arc::new(TopicState {
                    client: QueueClient::new(Arc::clone(&backend), backend.topic_batching(), None)
                        .into(),
                    counters: earlier
                        .map(|it| it.state.counters.lock().clone())
                        .unwrap_or_default()
                        .into(),
                    sizes: earlier
                        .map(|it| std::mem::take(&mut *it.state.sizes.lock()))
                        .unwrap_or_default()
                        .into(),
                })
            }
        };
        // A topic with no archive has a retention of zero, so that the sweep removes what an
        // earlier archive left.
        let native =
            queue(&record.placement, settings.archive_days.unwrap_or(0), settings.dedup_scope);
        let (native, is_applied) = (Leased::new(native, lease), AtomicBool::new(false));
        Ok(Self { record, account, arn, settings, native, is_applied, subscriptions, state })
    }

    /// Tells the backend how long to keep the archive. Only a FIFO topic has one.
    ///
    /// This comes after the record is written, never before: a shorter period deletes messages, and
    /// the backend ignores a revision that it has seen already.
    pub(super) async fn apply_archive_period(&self) -> Result<()> {
        if self.settings.is_fifo() && !self.is_applied.load(Relaxed) {
            self.state.client.backend.call(true, |to| to.provision(&self.native)).await?;
            self.is_applied.store(true, Relaxed);
        }
        Ok(())
    }
}

impl AsRef<LiveTopic> for LiveTopic {
    fn as_ref(&self) -> &Self {
        self
    }
}
