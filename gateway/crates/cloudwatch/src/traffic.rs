//! What one replica did with each queue and topic in a minute.

use crate::metric::{Count, Namespace};
use qferry_engine::metrics::gain;
use qferry_engine::queue::LiveQueue;
use qferry_engine::summary::Summary;
use qferry_engine::topics::LiveTopic;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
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

/// The counters as they were last read, by series.
#[derive(Default)]
pub struct Meter(HashMap<Box<str>, Reading>);

#[derive(Default)]
struct Reading {
    totals: Box<[(Count, u64)]>,
    is_recent: bool,
}

impl Meter {
    /// The queue's traffic since it was last taken, if it has had any.
    pub fn take_of_queue(&mut self, series: &str, queue: &LiveQueue) -> Option<Traffic> {
        let of = &queue.client.counters;
        let counters = [
            (Count::Received, &of.received),
            (Count::Deleted, &of.deleted),
            (Count::EmptyReceives, &of.empty_receives),
            (Count::Deduplicated, &of.deduplicated),
            (Count::DeadLettered, &of.dead_lettered),
            (Count::DeadLettersAdded, &of.dead_letters_added),
        ];
        let totals = counters.map(|(count, counter)| (count, counter.load(Relaxed))).into();
        self.take(series, std::mem::take(&mut *of.sizes.lock()), totals)
    }

    pub fn take_of_topic(&mut self, series: &str, topic: &LiveTopic) -> Option<Traffic> {
        let mut totals = Counts::new();
        for ((_, event), counted) in topic.state.counters.lock().iter() {
            counts_of(event).iter().for_each(|count| *totals.entry(*count).or_default() += counted);
        }
        self.take(series, std::mem::take(&mut *topic.state.sizes.lock()), totals)
    }

    /// Forgets the series that have not been taken since the last call.
    pub fn forget_the_rest(&mut self) {
        self.0.retain(|_, reading| std::mem::take(&mut reading.is_recent));
    }

    fn take(&mut self, series: &str, sizes: Summary, mut counts: Counts) -> Option<Traffic> {
        counts.retain(|_, total| *total > 0);
        if !counts.is_empty() {
            let now = Reading { totals: counts.clone().into_iter().collect(), is_recent: true };
            let before = self.0.insert(series.into(), now).unwrap_or_default().totals;
            counts.retain(|count, total| {
                *total = gain(before.iter().find(|it| it.0 == *count).map(|it| it.1), *total);
                *total > 0
            });
        }
        Some(Traffic { sizes, counts }).filter(|traffic| *traffic != Traffic::default())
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
