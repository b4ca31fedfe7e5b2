//! What one replica did with each queue and topic in a minute.

use crate::metric::{Count, Namespace};
use qferry_engine::catalog::Catalog;
use qferry_engine::metrics::gain;
use qferry_engine::summary::Summary;
use qferry_engine::topics::TopicCatalog;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

type Counts = BTreeMap<Count, u64>;

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// Of the messages that were sent or published.
    pub sizes: Summary,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Traffic {
    pub fn merge(&mut self, other: Self) {
        self.sizes.merge(other.sizes);
        other
            .counts
            .into_iter()
            .for_each(|(count, more)| *self.counts.entry(count).or_default() += more);
    }
}

pub fn series_of(namespace: Namespace, name: &FullName) -> String {
    format!("{}/{name}", namespace.service())
}

/// The counters as they were last read.
#[derive(Default)]
pub struct Meter(BTreeMap<(Namespace, FullName), Counts>);

impl Meter {
    /// The traffic since the last call, of whatever has had any.
    pub fn take(
        &mut self,
        catalog: &Catalog,
        topics: &TopicCatalog,
    ) -> Vec<(Namespace, FullName, Traffic)> {
        let queues = catalog.in_use().into_iter().map(|queue| {
            let of = &queue.client.counters;
            let counters = [
                (Count::Received, &of.received),
                (Count::Deleted, &of.deleted),
                (Count::EmptyReceives, &of.empty_receives),
                (Count::Deduplicated, &of.deduplicated),
                (Count::DeadLettered, &of.dead_lettered),
                (Count::DeadLettersAdded, &of.dead_letters_added),
            ];
            let counts = counters.map(|(count, counter)| (count, counter.load(Relaxed))).into();
            (
                Namespace::Sqs,
                queue.record.name.clone(),
                std::mem::take(&mut *of.sizes.lock()),
                counts,
            )
        });
        let topics = topics.in_memory().into_iter().map(|topic| {
            let mut counts = Counts::new();
            for ((_, event), counted) in topic.state.counters.lock().iter() {
                counts_of(event)
                    .iter()
                    .for_each(|count| *counts.entry(*count).or_default() += counted);
            }
            (
                Namespace::Sns,
                topic.record.name.clone(),
                std::mem::take(&mut *topic.state.sizes.lock()),
                counts,
            )
        });
        let (mut earlier, mut all) = (std::mem::take(&mut self.0), Vec::new());
        for (namespace, name, sizes, mut totals) in queues.chain(topics) {
            totals.retain(|_, total| *total > 0);
            let before = earlier.remove(&(namespace, name.clone())).unwrap_or_default();
            let gains = totals
                .iter()
                .map(|(count, total)| (*count, gain(before.get(count).copied(), *total)));
            let traffic =
                Traffic { sizes, counts: gains.filter(|(_, gained)| *gained > 0).collect() };
            all.extend((traffic != Traffic::default()).then(|| (namespace, name.clone(), traffic)));
            self.0.extend((!totals.is_empty()).then_some(((namespace, name), totals)));
        }
        all
    }
}

/// As on AWS, a notification has failed once it is tried no more.
fn counts_of(event: &str) -> &'static [Count] {
    match event {
        "delivered" => &[Count::Delivered],
        "filtered" => &[Count::FilteredOut],
        "dead_lettered" => &[Count::Failed, Count::DeadLettered],
        "dropped" => &[Count::Failed],
        _ => &[],
    }
}
