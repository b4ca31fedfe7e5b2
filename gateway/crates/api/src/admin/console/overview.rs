//! The gateway at a glance, with the queues that most need a look.

use super::Console;
use crate::admin::{Answer, Json};
use crate::metrics::depths::Sample;
use axum::extract::State;
use serde_json::{Value, json};
use std::cmp::Reverse;

const LISTED: usize = 5;

pub async fn show(State(Console { replica, metrics }): State<Console>) -> Answer<Value> {
    metrics.depths.refresh().await;
    let samples = metrics.depths.latest();
    let grown = replica.history.growth().await?;
    // This replica knows of arrivals at once. The history is a minute late, and covers all replicas.
    let growth = |it: &Sample| (metrics.rates.has_arrivals(&it.name), grown.get(&it.name).copied());
    let (of_dead_letters, others): (Vec<_>, Vec<_>) =
        samples.iter().partition(|it| it.holds_dead_letters);
    let (dead_letters, more_dead_letters) = top(of_dead_letters, |it| it.depth.visible, growth);
    let (oldest, more_oldest) = top(others, |it| it.depth.oldest_seconds, |_| ());
    let with_growth = |sample: &&Sample| {
        let mut row = json!(sample);
        row["is_growing"] = (growth(sample) != (false, None)).into();
        row
    };
    let in_use = replica.catalog.backends.iter().filter(|backend| backend.is_in_use());
    let backends: Vec<_> = in_use
        .map(|backend| json!({ "name": backend.name, "failing": backend.is_failing() }))
        .collect();
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "has_replicas": replica.catalog.store.is_shared(),
        "passive": replica.catalog.passive.is_on(),
        "backends": backends,
        "rates": metrics.rates.total(),
        "watched": samples.len(),
        "dead_letters": dead_letters.iter().map(with_growth).collect::<Vec<_>>(),
        "more_dead_letters": more_dead_letters,
        "oldest": oldest,
        "more_oldest": more_oldest,
    })))
}

/// The first few of those that measure more than zero, by their `urgency` and then by that measure.
/// It also counts the rest.
fn top<U: Ord>(
    mut all: Vec<&Sample>,
    measure: fn(&Sample) -> Option<u64>,
    urgency: impl Fn(&Sample) -> U,
) -> (Vec<&Sample>, usize) {
    all.retain(|it| measure(it) > Some(0));
    all.sort_by_cached_key(|it| (Reverse((urgency(it), measure(it))), &it.name));
    let unlisted = all.len().saturating_sub(LISTED);
    all.truncate(LISTED);
    (all, unlisted)
}
