//! Live queues, cached under a short lease.

use super::store::DEADLINE;
use super::{LiveQueue, QueueRecord, Store};
use crate::backends::Backends;
use crate::config::Config;
use crate::config::routes::{self, Choice, Unroutable};
use crate::sqs::attributes::QueueAttributes;
use crate::sqs::names::{Account, check_queue_name, queue_type};
use crate::traffic::Traffic;
use parking_lot::{Mutex, RwLock};
use qferry_contract::{Error, ErrorKind, Fifo, Queue, Result};
use qferry_profiles::{Library, Tolerance};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How late a replica may see another's change.
pub const LEASE: Duration = Duration::from_secs(1);

pub struct Catalog {
    pub store: Arc<Store>,
    pub backends: Backends,
    pub(super) config: Arc<Config>,
    pub library: Library,
    /// Each queue with the era in which it was read. Only the present era's entries are served.
    cached: RwLock<HashMap<String, (u64, Arc<LiveQueue>)>>,
    era: AtomicU64,
    leased_until: Mutex<Instant>,
    /// The store's count of changes at the last renewal. Held while renewing.
    changes_seen: tokio::sync::Mutex<i64>,
}

impl Catalog {
    pub fn new(
        store: Arc<Store>,
        backends: Backends,
        config: Arc<Config>,
        library: Library,
    ) -> Self {
        Self {
            store,
            backends,
            config,
            library,
            cached: RwLock::default(),
            era: AtomicU64::default(),
            leased_until: Mutex::new(Instant::now()),
            changes_seen: tokio::sync::Mutex::default(),
        }
    }

    /// The queue as it was at most a lease ago. That a queue is missing is never cached.
    pub async fn cached(&self, name: &str) -> Result<Option<Arc<LiveQueue>>> {
        if *self.leased_until.lock() <= Instant::now() {
            let late = || Err(Error::new(ErrorKind::Unavailable, "the control store is slow"));
            tokio::time::timeout(DEADLINE, Box::pin(self.renew()))
                .await
                .unwrap_or_else(|_| late())?;
        }
        if let Some((era, queue)) = self.cached.read().get(name)
            && *era == self.era.load(Ordering::Acquire)
        {
            return Ok(Some(Arc::clone(queue)));
        }
        Box::pin(self.fresh(name)).await
    }

    async fn renew(&self) -> Result<()> {
        let mut seen = self.changes_seen.lock().await;
        let asked_at = Instant::now();
        if *self.leased_until.lock() <= asked_at {
            let changes = self.store.changes().await?;
            if std::mem::replace(&mut *seen, changes) != changes {
                self.end_era();
            }
            *self.leased_until.lock() = asked_at + LEASE;
        }
        Ok(())
    }

    pub(super) fn end_era(&self) {
        self.era.fetch_add(1, Ordering::AcqRel);
    }

    /// The queue as the control store has it now.
    pub async fn fresh(&self, name: &str) -> Result<Option<Arc<LiveQueue>>> {
        if check_queue_name(name).is_err() {
            return Ok(None);
        }
        let era = self.era.load(Ordering::Acquire);
        let record = self.store.queue(name).await?.filter(|record| record.state.is_live());
        let mut cached = self.cached.write();
        let known = cached.get(name).map(|(_, queue)| Arc::clone(queue));
        let Some(record) = record else {
            // An answer from an earlier era may be older than the entry.
            if era == self.era.load(Ordering::Acquire) {
                cached.remove(name);
            }
            known.inspect(|queue| queue.traffic.wake());
            return Ok(None);
        };
        let same = known.filter(|queue| queue.record.incarnation == record.incarnation);
        let queue = match same {
            Some(queue) if queue.record.version >= record.version => queue,
            earlier => {
                let queue = self.bring_to_life(record, earlier.as_deref())?;
                earlier.inspect(|earlier| hand_on(earlier, &queue));
                Arc::new(queue)
            }
        };
        cached.insert(name.into(), (era, Arc::clone(&queue)));
        Ok(Some(queue))
    }

    pub(super) fn bring_to_life(
        &self,
        record: QueueRecord,
        earlier: Option<&LiveQueue>,
    ) -> Result<LiveQueue> {
        let last = record.placements.len().saturating_sub(1);
        let mut queue = self.at_placement(record, last, earlier)?;
        if last > 0 {
            // If that one cannot be served, the move pauses and the queue goes on.
            let other = self.at_placement(queue.record.clone(), 0, earlier.or(Some(&queue)));
            queue.other = other.ok().map(Arc::new);
        }
        Ok(queue)
    }

    fn at_placement(
        &self,
        record: QueueRecord,
        index: usize,
        earlier: Option<&LiveQueue>,
    ) -> Result<LiveQueue> {
        let unusable = |why: &dyn std::fmt::Display| {
            tracing::error!(queue = record.name, %why, "the queue cannot be served");
            Error::new(ErrorKind::Unusable, format!("queue {}: {why}", record.name))
        };
        let mut attributes = QueueAttributes::parse(&record.name, &record.attributes)
            .map_err(|error| unusable(&error))?;
        // One copy is enough, where thousands of queues are cached.
        if attributes.values == record.attributes {
            attributes.values = Arc::clone(&record.attributes);
        }
        let placement =
            record.placements.get(index).ok_or_else(|| unusable(&"it has no placement"))?;
        let hold = record.moving.now.as_ref().filter(|_| index > 0).and_then(|it| it.hold.clone());
        let card = Arc::clone(self.library.find(&placement.profile).map_err(|why| unusable(&why))?);
        let backend = self.backends.get(&placement.backend).map_err(|why| unusable(&why))?;
        let native = Arc::new(Queue {
            resource: placement.resource.clone(),
            arn: Account::of(&self.config).arn(&record.name),
            mapping: card.mapping().into(),
            epoch: placement.epoch,
            revision: record.version,
            retention_seconds: attributes.retention_seconds,
            delay_seconds: attributes.delay_seconds,
            visibility_seconds: attributes.visibility_seconds,
            visibility_changes: card.visibility.changes,
            native_redrive: None,
            hold: hold.map(Arc::new),
            fifo: attributes.dedup_scope.map(|dedup_scope| Fifo {
                dedup_scope,
                group_batches: card.ordering.group_batches,
                mixed_groups: card.ordering.mixed_groups,
            }),
        });
        // A refusal tells the operator to change the route, so that must reach existing queues.
        let tolerate = match self.route_of(&record.name) {
            Ok(route) if route.backend == placement.backend => route.tolerate,
            _ => placement.tolerate.clone(),
        };
        let mut sides = earlier.into_iter().flat_map(LiveQueue::sides);
        let traffic = match sides.find(|side| side.placement.id == placement.id) {
            Some(earlier) => Arc::clone(&earlier.traffic),
            None => {
                let counts = &card.counts;
                let estimated = tolerate.contains(&Tolerance::EstimatedCounts)
                    && !(counts.visible && counts.in_flight && counts.delayed);
                let mut new = Traffic::new(backend, estimated.then(|| placement.estimate_key()));
                earlier.inspect(|earlier| new.tally = Arc::clone(&earlier.traffic.tally));
                Arc::new(new)
            }
        };
        Ok(LiveQueue {
            placement: placement.clone(),
            record,
            attributes,
            card,
            tolerate,
            native,
            traffic,
            other: None,
            outdated: CancellationToken::new(),
            usage: earlier.map(|earlier| Arc::clone(&earlier.usage)).unwrap_or_default(),
        })
    }

    pub fn route_of(&self, name: &str) -> std::result::Result<Choice, Unroutable> {
        routes::choose(&self.config, &self.library, name, queue_type(name))
    }

    /// The queues that this replica has served.
    pub fn in_use(&self) -> Vec<Arc<LiveQueue>> {
        self.cached.read().values().map(|(_, queue)| Arc::clone(queue)).collect()
    }

    /// Lets go of queues that other replicas have deleted.
    pub async fn prune(&self) -> Result<()> {
        for queue in self.in_use() {
            self.cached(&queue.record.name).await?;
        }
        Ok(())
    }
}

/// Tells what was waiting on `earlier` that a move has gone a step further.
fn hand_on(earlier: &LiveQueue, queue: &LiveQueue) {
    if earlier.record.moving.now.is_some() || earlier.record.moving != queue.record.moving {
        earlier.outdated.cancel();
    }
    if earlier.placement.id != queue.placement.id {
        // A move accounts for what leaves its source after the cut.
        earlier.traffic.take_departures();
    }
}
