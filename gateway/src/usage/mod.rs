//! What each queue's clients ask of it, for `qferry observe` and for the check before a move.
//!
//! Each replica gathers a summary, and adds it to the queue's note in the control store.

mod summary;
mod workload;

pub use summary::Usage;
pub use workload::Observation;

use crate::catalog::LiveQueue;
use crate::config::Backend;
use crate::config::routes::Choice;
use crate::sqs::Service;
use parking_lot::Mutex;
use qferry_contract::{Error, ErrorKind, KeyValueStore, Micros, Result, seconds};
use qferry_profiles::Tolerance;
use qferry_profiles::explain::{Need, Verdict, Workload, explain};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(5);

/// Each costs the control store a write, so with more in use they take turns.
const QUEUES_PER_ROUND: usize = 25;

/// How often a write starts again because another replica's came between its read and itself.
const ATTEMPTS: usize = 16;

/// What this replica has seen and not yet shared.
#[derive(Default)]
pub struct Watch(Mutex<Option<Box<Usage>>>);

impl Watch {
    pub fn note(&self, now: Micros, event: impl FnOnce(&mut Usage)) {
        let mut unshared = self.0.lock();
        let usage = unshared.get_or_insert_default();
        usage.reach(now / seconds(1));
        event(usage);
    }

    fn since(&self) -> Option<i64> {
        self.0.lock().as_ref().and_then(|usage| usage.since)
    }
}

pub async fn keep_sharing(service: Arc<Service>) {
    loop {
        tokio::time::sleep(PERIOD).await;
        share_some(&service).await;
    }
}

/// Those that have waited longest.
pub async fn share_some(service: &Service) {
    let waiting = |queue: Arc<LiveQueue>| Some((queue.usage.since()?, queue));
    let mut queues: Vec<_> = service.catalog.in_use().into_iter().filter_map(waiting).collect();
    queues.sort_by_key(|(since, _)| *since);
    for (_, queue) in queues.into_iter().take(QUEUES_PER_ROUND) {
        // What could not be shared is kept for the next round.
        if share(service, &queue).await.is_err() {
            return;
        }
    }
}

async fn share(service: &Service, queue: &LiveQueue) -> Result<Usage> {
    let unshared = queue.usage.0.lock().take();
    let shared = add(&*service.catalog.store, queue.record.usage_key(), unshared.as_deref()).await;
    if let (Err(_), Some(unshared)) = (&shared, unshared) {
        queue.usage.note(queue.now(), |usage| usage.merge(&unshared));
    }
    shared
}

async fn add(ledger: &impl KeyValueStore, key: String, more: Option<&Usage>) -> Result<Usage> {
    let keys = [key];
    for _ in 0..ATTEMPTS {
        let note = ledger.read(&keys).await?.pop().flatten();
        let read = note.as_deref().and_then(|note| serde_json::from_str(note).ok());
        let mut usage: Usage = read.unwrap_or_default();
        let Some(more) = more else { return Ok(usage) };
        usage.merge(more);
        if ledger.swap(&keys[0], note.as_deref(), &json!(usage).to_string()).await? {
            return Ok(usage);
        }
    }
    Err(Error::new(ErrorKind::Conflict, "too many replicas are adding to a queue's use at once"))
}

async fn hear_other_replicas(service: &Service) {
    if service.config.control.is_some() {
        tokio::time::sleep(PERIOD + PERIOD / 5).await;
    }
}

pub async fn observe(service: &Service, queue: &LiveQueue) -> Result<Observation> {
    let asked_at = queue.now() / seconds(1);
    hear_other_replicas(service).await;
    Ok(Observation::of(queue, &share(service, queue).await?, asked_at))
}

pub async fn reset(service: &Service, queue: &LiveQueue) -> Result<()> {
    hear_other_replicas(service).await;
    queue.usage.0.lock().take();
    service.catalog.store.forget_notes_starting_with(&queue.record.usage_key()).await
}

/// Why the queue's attributes, or calls that were seen on it, would be refused at `target`.
pub async fn misfits(service: &Service, queue: &LiveQueue, target: &Choice) -> Result<Vec<String>> {
    let seen = Observation::of(queue, &share(service, queue).await?, queue.now() / seconds(1));
    let mut workload = Workload {
        tolerate: target.tolerate.clone(),
        // A rate is advice on capacity, and no reason to refuse.
        peak_messages_per_second: None,
        busiest_group_messages_per_second: None,
        messages_per_month: None,
        ..seen.workload
    };
    if target.tolerate.contains(&Tolerance::AttemptIdsWithoutReplay) {
        workload.needs.iter_mut().for_each(|needs| needs.retain(|it| *it != Need::AttemptReplay));
    }
    let explanation = explain(&workload, &service.catalog.library, Backend::BUILT);
    let mut mappings = explanation.into_iter().flat_map(|explanation| explanation.mappings);
    let fit = mappings.find(|mapping| mapping.profile == target.card.name).map(|it| it.fit);
    Ok(fit.filter(|fit| fit.verdict == Verdict::No).map(|fit| fit.reasons).unwrap_or_default())
}
