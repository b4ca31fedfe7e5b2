//! Recording the history, at the start of each minute.

use crate::depths::{self, Sampler};
use crate::entries::{ENTRIES_PER_WRITE, MINUTE, Minute, Writer};
use crate::metric::Namespace;
use crate::traffic::{self, Meter};
use qferry_contract::{Micros, Result, random};
use qferry_engine::catalog::Catalog;
use qferry_engine::topics::TopicCatalog;
use qferry_rules::accounts::FullName;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::sleep;
use uuid::Uuid;

/// How long the replicas get to store their traffic, once a minute has ended.
pub(crate) const STORED_WITHIN: Duration = Duration::from_secs(3);

pub struct History {
    pub(crate) catalog: Arc<Catalog>,
    topics: Arc<TopicCatalog>,
    pub(crate) reads_billed: bool,
    replica: Uuid,
    traffic: Mutex<(Meter, Writer)>,
}

impl History {
    /// With `reads_billed`, it samples queues on backends that charge for that, even unasked.
    pub fn new(catalog: Arc<Catalog>, topics: Arc<TopicCatalog>, reads_billed: bool) -> Self {
        let replica = random::id();
        Self {
            catalog,
            topics,
            reads_billed,
            replica,
            traffic: Mutex::new((Meter::default(), Writer::new(replica))),
        }
    }

    /// The time that all replicas agree on.
    pub(crate) fn now(&self) -> Micros {
        self.catalog.store.timestamp(self.catalog.store.known_time())
    }

    /// The minute that is under way. Its points are not complete.
    pub fn present_minute(&self) -> Minute {
        self.now() / MINUTE
    }

    /// By how many visible messages each queue grew between two recent samples, if it grew.
    pub async fn growth(&self) -> Result<BTreeMap<FullName, u64>> {
        depths::growth(&self.catalog.store, self.present_minute()).await
    }

    /// The control store logs its own failures, and the next minute tries again.
    pub async fn keep_recording(&self) {
        let mut sampler = Sampler::new(self.replica, self.reads_billed);
        loop {
            let ending = self.present_minute();
            sleep(Duration::from_micros((MINUTE - self.now().rem_euclid(MINUTE)) as u64)).await;
            let _ = self.store_traffic(ending).await;
            // The round needs to know which queues the other replicas have served.
            sleep(STORED_WITHIN).await;
            let _ = sampler.round(&self.catalog, self.present_minute()).await;
        }
    }

    /// For a shutdown, which does not wait for the minute to end.
    pub async fn store_last_traffic(&self) {
        let _ = self.store_traffic(self.present_minute()).await;
    }

    async fn store_traffic(&self, minute: Minute) -> Result<()> {
        let (meter, writer) = &mut *self.traffic.lock().await;
        let (store, queues, mut active) = (&self.catalog.store, self.catalog.in_use(), Vec::new());
        // Once a write has failed, the rest is still taken, so that it counts for this minute.
        let mut stored = Ok(());
        for some in queues.chunks(ENTRIES_PER_WRITE) {
            for queue in some {
                let series = traffic::series_of(Namespace::Sqs, &queue.record.name);
                if let Some(traffic) = meter.take_of_queue(&series, queue) {
                    active.extend((traffic.sizes.count > 0).then_some(&queue.record.name));
                    writer.add(&series, minute, traffic);
                }
            }
            if stored.is_ok() {
                stored = writer.store(store, minute).await;
            }
        }
        for topic in self.topics.in_memory() {
            let series = traffic::series_of(Namespace::Sns, &topic.record.name);
            if let Some(traffic) = meter.take_of_topic(&series, &topic) {
                writer.add(&series, minute, traffic);
            }
        }
        meter.forget_the_rest();
        stored?;
        writer.store(store, minute).await?;
        depths::announce_active(store, self.replica, &active).await
    }
}
