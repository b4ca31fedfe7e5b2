//! Recording the history, at the start of each minute.

use crate::depths::{self, Sampler};
use crate::entries::{MINUTE, Minute, Writer};
use crate::metric::Namespace;
use crate::traffic::{self, Meter, Traffic};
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
    traffic: Mutex<(Meter, Writer<Traffic>)>,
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
        let all = meter.take(&self.catalog, &self.topics);
        for (namespace, name, traffic) in &all {
            writer.add(&traffic::series_of(*namespace, name), minute, traffic.clone());
        }
        writer.store(&self.catalog.store, minute).await?;
        let queues = all
            .iter()
            .filter(|(namespace, _, it)| *namespace == Namespace::Sqs && it.sizes.count > 0);
        depths::announce_active(
            &self.catalog.store,
            self.replica,
            &queues.map(|(_, name, _)| name).collect::<Vec<_>>(),
        )
        .await
    }
}
