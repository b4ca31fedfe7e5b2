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
    let top = |of_dead_letters: bool, measure: fn(&Sample) -> Option<u64>| {
        let mut top: Vec<_> = (samples.iter())
            .filter(|it| it.holds_dead_letters == of_dead_letters && measure(it) > Some(0))
            .collect();
        top.sort_by_key(|it| (Reverse(measure(it)), &it.name));
        let unlisted = top.len().saturating_sub(LISTED);
        top.truncate(LISTED);
        (top, unlisted)
    };
    let (dead_letters, more_dead_letters) = top(true, |it| it.depth.visible);
    let (oldest, more_oldest) = top(false, |it| it.depth.oldest_seconds);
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
        "dead_letters": dead_letters,
        "more_dead_letters": more_dead_letters,
        "oldest": oldest,
        "more_oldest": more_oldest,
    })))
}
