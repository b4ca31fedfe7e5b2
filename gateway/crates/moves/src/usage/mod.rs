//! What each queue's clients ask of it, for `qferry observe` and for the check before a move.
//!
//! Each replica gathers a summary, and adds it to the queue's entry in the control store.

mod workload;

pub use workload::Observation;

use qferry_contract::{Error, ErrorKind, KeyValueStore, Result, seconds};
use qferry_engine::catalog::Catalog;
use qferry_engine::queue::LiveQueue;
use qferry_engine::routes::Choice;
use qferry_engine::usage::Usage;
use qferry_profiles::Tolerance;
use qferry_profiles::explain::{Need, Verdict, Workload, fit_on};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(5);

/// Sharing a queue's summary costs the control store a write, so any further queues wait for the
/// next round.
const QUEUES_PER_ROUND: usize = 25;

/// How often a write is tried again because another replica wrote after our read.
const ATTEMPTS: usize = 16;

pub async fn keep_sharing(catalog: Arc<Catalog>) {
    loop {
        tokio::time::sleep(PERIOD).await;
        share_some(&catalog).await;
    }
}

/// Shares the summaries that have waited longest.
pub async fn share_some(catalog: &Catalog) {
    let waiting = |queue: Arc<LiveQueue>| Some((queue.usage.since()?, queue));
    let mut queues: Vec<_> = catalog.in_use().into_iter().filter_map(waiting).collect();
    queues.sort_by_key(|(since, _)| *since);
    for (_, queue) in queues.into_iter().take(QUEUES_PER_ROUND) {
        // What could not be shared is kept for the next round.
        if share(catalog, &queue).await.is_err() {
            return;
        }
    }
}

async fn share(catalog: &Catalog, queue: &LiveQueue) -> Result<Usage> {
    let unshared = queue.usage.take();
    let shared = add(&*catalog.store, queue.record.usage_key(), unshared.as_deref()).await;
    if let (Err(_), Some(unshared)) = (&shared, unshared) {
        queue.usage.record(queue.now(), |usage| usage.merge(&unshared));
    }
    shared
}

async fn add(key_values: &impl KeyValueStore, key: String, more: Option<&Usage>) -> Result<Usage> {
    let keys = [key];
    for _ in 0..ATTEMPTS {
        let entry = key_values.read(&keys).await?.pop().flatten();
        let read = entry.as_deref().and_then(|entry| serde_json::from_str(entry).ok());
        let mut usage: Usage = read.unwrap_or_default();
        let Some(more) = more else { return Ok(usage) };
        usage.merge(more);
        if key_values.swap(&keys[0], entry.as_deref(), &json!(usage).to_string()).await? {
            return Ok(usage);
        }
    }
    Err(Error::new(ErrorKind::Conflict, "too many replicas are adding to a queue's use at once"))
}

pub(crate) async fn wait_for_other_replicas(catalog: &Catalog) {
    if catalog.store.is_shared() {
        tokio::time::sleep(PERIOD + PERIOD / 5).await;
    }
}

pub async fn observe(catalog: &Catalog, queue: &LiveQueue) -> Result<Observation> {
    let asked_at = queue.now() / seconds(1);
    wait_for_other_replicas(catalog).await;
    Ok(Observation::of(queue, &share(catalog, queue).await?, asked_at))
}

pub async fn reset(catalog: &Catalog, queue: &LiveQueue) -> Result<()> {
    wait_for_other_replicas(catalog).await;
    queue.usage.take();
    catalog.store.delete_entries_with_prefix(&queue.record.usage_key()).await
}

/// Why the queue's attributes, or calls that were seen on it, would be refused at `target`.
pub(crate) async fn misfits(
    catalog: &Catalog,
    queue: &LiveQueue,
    target: &Choice,
) -> Result<Vec<String>> {
    let workload = Workload {
        // Rates are left out: they are advice on capacity, and no reason to refuse a move.
        peak_messages_per_second: None,
        busiest_group_messages_per_second: None,
        messages_per_month: None,
        ..as_tolerated(seen_so_far(catalog, queue).await?.workload, target)
    };
    let fit = fit_on(&workload, &target.card, &catalog.router().library);
    Ok(if fit.verdict == Verdict::No { fit.reasons } else { Vec::new() })
}

/// What has been seen of the queue so far, with no wait for the other replicas.
pub(crate) async fn seen_so_far(catalog: &Catalog, queue: &LiveQueue) -> Result<Observation> {
    Ok(Observation::of(queue, &share(catalog, queue).await?, queue.now() / seconds(1)))
}

/// The workload, less what the route to `target` tolerates the lack of.
pub(crate) fn as_tolerated(workload: Workload, target: &Choice) -> Workload {
    let mut workload = Workload { tolerate: target.tolerate.clone(), ..workload };
    if target.tolerate.contains(&Tolerance::AttemptIdsWithoutReplay) {
        workload.needs.iter_mut().for_each(|needs| needs.retain(|it| *it != Need::AttemptReplay));
    }
    workload
}
