//! How much each queue holds. It is read only while a scraper or the console asks.

use super::names::eligible;
use super::rates::counters_of;
use super::settings::MetricsSettings;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use qferry_contract::{Result, tasks};
use qferry_engine::catalog::Catalog;
use qferry_engine::depth::Contents;
use qferry_engine::queue::LiveQueue;
use qferry_engine::topics::TopicCatalog;
use qferry_replica::Replica;
use qferry_rules::accounts::FullName;
use serde::Serialize;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// The least time from the end of one round of readings to the start of the next.
const PERIOD: Duration = Duration::from_secs(10);

/// How long the caller that starts a round waits for it. After that it uses the previous round's
/// readings.
const TIMEOUT: Duration = Duration::from_secs(2);

const ROUND_LIMIT: Duration = Duration::from_secs(60);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(300);

/// How many queues are read at once. It is low, so that clients keep most of a backend's
/// connections.
const AT_ONCE: usize = 2;

/// `None` is unknown.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Depth {
    pub visible: Option<u64>,
    pub in_flight: Option<u64>,
    pub delayed: Option<u64>,
    /// Zero on an empty queue.
    pub oldest_seconds: Option<u64>,
}

impl Depth {
    pub async fn of(queue: &LiveQueue) -> Result<Self> {
        let contents @ Contents { visible, in_flight, delayed, .. } = Contents::of(queue).await?;
        Ok(Self {
            visible,
            in_flight,
            delayed,
            oldest_seconds: contents.oldest_seconds(queue.now()),
        })
    }
}

#[derive(Clone, Serialize)]
pub struct Sample {
    pub name: FullName,
    pub holds_dead_letters: bool,
    #[serde(flatten)]
    pub depth: Depth,
}

pub struct Depths {
    catalog: Arc<Catalog>,
    topics: Arc<TopicCatalog>,
    settings: MetricsSettings,
    last: Mutex<Option<(Instant, Arc<[Sample]>)>>,
    reading: Arc<tokio::sync::Mutex<()>>,
}

impl Depths {
    pub fn new(replica: &Replica, settings: MetricsSettings) -> Self {
        let (catalog, topics) = (Arc::clone(&replica.catalog), Arc::clone(&replica.topics));
        Self { catalog, topics, settings, last: Mutex::default(), reading: Arc::default() }
    }

    pub fn latest(&self) -> Arc<[Sample]> {
        let last = self.last.lock().clone().filter(|(at, _)| at.elapsed() < FORGOTTEN_AFTER);
        last.map(|(_, samples)| samples).unwrap_or_default()
    }

    /// Starts a round of readings if one is due.
    pub async fn refresh(self: &Arc<Self>) {
        let Ok(alone) = Arc::clone(&self.reading).try_lock_owned() else { return };
        if self.last.lock().as_ref().is_some_and(|(at, _)| at.elapsed() < PERIOD) {
            return;
        }
        let depths = Arc::clone(self);
        let round = tasks::run_to_completion(async move {
            let samples = read_all(&depths).await.unwrap_or_default();
            *depths.last.lock() = Some((Instant::now(), samples.into()));
            drop(alone);
        });
        let _ = timeout(TIMEOUT, round).await;
    }
}

/// Idle queues are read too: one whose consumers have died has no traffic.
async fn read_all(Depths { catalog, topics, settings, .. }: &Depths) -> Result<Vec<Sample>> {
    let mut dead_letter_queues: HashSet<_> =
        catalog.store.dead_letter_queue_names().await?.into_iter().collect();
    for topic in topics.in_memory() {
        dead_letter_queues
            .extend(topic.subscriptions.iter().filter_map(|it| it.dead_letter_queue.clone()));
    }
    let in_use = catalog.in_use().into_iter();
    let busy: HashSet<_> = (in_use.filter(|queue| counters_of(queue) != [0; 4]))
        .map(|queue| queue.record.name.clone())
        .collect();
    let (mut names, is_eligible) = (catalog.store.all_queue_names().await?, eligible(settings));
    names.retain(|name| is_eligible(name));
    names.sort_by_key(|name| !busy.contains(name) && !dead_letter_queues.contains(name));
    names.truncate(settings.max_names as usize);

    let samples = stream::iter(names).map(|name| {
        let holds_dead_letters = dead_letter_queues.contains(&name);
        async move {
            let queue = catalog.cached(&name).await.ok()??;
            let is_free = queue.card.capabilities.free_calls;
            // A backend that is down would use up the round, and leave the others' queues unread.
            if !(is_free || settings.cloud_depths) || queue.client.backend.is_failing() {
                return None;
            }
            Some(Sample { name, holds_dead_letters, depth: Depth::of(&queue).await.ok()? })
        }
    });
    let in_time = samples.buffer_unordered(AT_ONCE).take_until(tokio::time::sleep(ROUND_LIMIT));
    Ok(in_time.collect::<Vec<_>>().await.into_iter().flatten().collect())
}
