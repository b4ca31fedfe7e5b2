//! The last minutes of this replica's traffic, for the console's charts.

use super::Metrics;
use parking_lot::Mutex;
use qferry_engine::metrics::gain;
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::FullName;
use serde::Serialize;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const STEP: Duration = Duration::from_secs(5);
const STEPS: usize = 180;

/// A chart takes 3 KiB.
const MAX_CHARTS: usize = 1000;

/// A queue has arrivals if it had any in this many steps, which cover the delay of the stored history.
const ARRIVAL_STEPS: usize = 24;

/// Messages added, received, deleted and dead-lettered. Senders, topics and other queues' dead
/// letters all add to a queue.
type Totals = [u64; 4];

/// What the totals gained in one step. The numbers are narrow to keep the charts small.
type Step = [u32; 4];

pub fn counters_of(queue: &LiveQueue) -> Totals {
    let counters = &queue.client.counters;
    let added = [&counters.sent, &counters.from_topics, &counters.dead_letters_added];
    let [received, deleted, dead_lettered] =
        [&counters.received, &counters.deleted, &counters.dead_lettered].map(|it| it.load(Relaxed));
    [added.iter().map(|it| it.load(Relaxed)).sum(), received, deleted, dead_lettered]
}

#[derive(Default)]
pub struct Rates(Mutex<History>);

#[derive(Default)]
struct History {
    /// The last reading of each queue that has had traffic.
    counters: HashMap<FullName, Totals>,
    /// The recent steps of each queue that has had traffic lately.
    charts: HashMap<FullName, VecDeque<Step>>,
    total: VecDeque<Step>,
}

/// Oldest first, and ending now.
#[derive(Serialize)]
pub struct Chart {
    pub step_seconds: u64,
    pub steps: Vec<Totals>,
}

fn push(chart: &mut VecDeque<Step>, step: Step) {
    if chart.len() == STEPS {
        chart.pop_front();
    }
    chart.push_back(step);
}

pub async fn keep_recording(metrics: Arc<Metrics>, stopping: CancellationToken) {
    let mut ticks = tokio::time::interval(STEP);
    while stopping.run_until_cancelled(ticks.tick()).await.is_some() {
        metrics.rates.record(&metrics.catalog.in_use());
    }
}

impl Rates {
    fn record(&self, queues: &[Arc<LiveQueue>]) {
        let history = &mut *self.0.lock();
        let (mut charts, mut total) = (std::mem::take(&mut history.charts), Step::default());
        let names: HashSet<_> = queues.iter().map(|queue| &queue.record.name).collect();
        history.counters.retain(|name, _| names.contains(name));
        let mut room = MAX_CHARTS.saturating_sub(charts.len());
        for queue in queues {
            let (name, now) = (&queue.record.name, counters_of(queue));
            if now == Totals::default() {
                history.counters.remove(name);
                continue;
            }
            let before = history.counters.insert(name.clone(), now);
            let step: Step = std::array::from_fn(|at| {
                gain(before.map(|it| it[at]), now[at]).try_into().unwrap_or(u32::MAX)
            });
            total = std::array::from_fn(|at| total[at].saturating_add(step[at]));
            let mut chart = charts.remove(name);
            if chart.is_none() && room > 0 && step != Step::default() {
                (chart, room) = (Some(VecDeque::with_capacity(STEPS)), room - 1);
            }
            let Some(mut chart) = chart else { continue };
            push(&mut chart, step);
            if chart.iter().any(|step| *step != Step::default()) {
                history.charts.insert(name.clone(), chart);
            }
        }
        push(&mut history.total, total);
    }

    pub fn total(&self) -> Chart {
        let steps = self.0.lock().total.iter().map(|step| step.map(u64::from)).collect();
        Chart { step_seconds: STEP.as_secs(), steps }
    }

    pub fn has_arrivals(&self, queue: &FullName) -> bool {
        let history = self.0.lock();
        let newest_first = history.charts.get(queue).into_iter().flatten().rev();
        newest_first.take(ARRIVAL_STEPS).any(|[added, ..]| *added > 0)
    }

    /// The last `most` steps. `None` if the queue may have had traffic that was not recorded
    /// because there were too many charts.
    pub fn of(&self, queue: &FullName, most: usize) -> Option<Chart> {
        let history = self.0.lock();
        let chart = history.charts.get(queue);
        let is_full = history.charts.len() >= MAX_CHARTS;
        if chart.is_none() && is_full && history.counters.contains_key(queue) {
            return None;
        }
        let newest_first = chart.into_iter().flatten().rev().map(|step| step.map(u64::from));
        let padded = newest_first.chain(std::iter::repeat(Totals::default()));
        let mut steps: Vec<_> = padded.take(most.min(history.total.len())).collect();
        steps.reverse();
        Some(Chart { step_seconds: STEP.as_secs(), steps })
    }
}
