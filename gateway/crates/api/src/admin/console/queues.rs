//! A page of queues.

use super::{AT_ONCE, Console, Paging, TIMEOUT, by, history, page_of};
use crate::admin::{Answer, Json, bad_request, parameter};
use crate::metrics::depths::Depth;
use crate::metrics::rates::Chart;
use axum::extract::State;
use futures::{StreamExt, stream};
use http::Uri;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::Tolerance;
use qferry_rules::accounts::{Account, FullName, Pattern};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::HashMap;
use tokio::time::Instant;

const ROW_STEPS: usize = 36;

#[derive(Default, Serialize)]
pub struct Row {
    name: FullName,
    account: String,
    region: String,
    backend: Option<String>,
    profile: Option<String>,
    is_moving: bool,
    #[serde(flatten)]
    depth: Depth,
    estimated: bool,
    /// Why the counts are missing, where the mapping has them.
    problem: Option<String>,
    rates: Option<Chart>,
}

#[derive(Serialize)]
pub struct Page {
    paging: Paging,
    queues: Vec<Row>,
    /// How many queues had no recent reading to be sorted by. They come last.
    unsorted: usize,
}

pub async fn row(console: &Console, queue: &LiveQueue, steps: usize, deadline: Instant) -> Row {
    let (depth, counts) = (by(deadline, Depth::of(queue)).await, &queue.card.counts);
    Row {
        name: queue.record.name.clone(),
        account: queue.account.id.clone(),
        region: queue.account.region.clone(),
        backend: Some(queue.placement.backend.clone()),
        profile: Some(queue.placement.profile.clone()),
        is_moving: queue.record.moving.now.is_some(),
        estimated: queue.tolerate.contains(&Tolerance::EstimatedCounts)
            && !(counts.visible && counts.in_flight && counts.delayed),
        problem: depth.clone().err(),
        depth: depth.unwrap_or_default(),
        rates: console.metrics.rates.of(&queue.record.name, steps),
    }
}

type Measure = fn(&Depth) -> Option<u64>;

fn measure_named(name: &str) -> Option<Measure> {
    match name {
        "visible" => Some(|it| it.visible),
        "in_flight" => Some(|it| it.in_flight),
        "delayed" => Some(|it| it.delayed),
        "oldest_seconds" => Some(|it| it.oldest_seconds),
        _ => None,
    }
}

pub async fn list(State(console): State<Console>, uri: Uri) -> Answer<Page> {
    let (console, catalog) = (&console, &console.replica.catalog);
    let unknown = || bad_request("sort must be visible, in_flight, delayed or oldest_seconds.");
    let measure =
        parameter(&uri, "sort").map(|it| measure_named(&it).ok_or_else(unknown)).transpose()?;
    let mut names = catalog.store.all_queue_names().await?;
    names.retain(console.is_in_account(&uri));
    if let Some(pattern) = parameter(&uri, "pattern").map(|it| Pattern::new(&it)) {
        names.retain(|name| pattern.matches(&catalog.accounts, "sqs", name));
    }
    let unsorted = match measure {
        Some(measure) => sort_by_readings(console, &mut names, measure).await,
        None => 0,
    };
    let (paging, names) = page_of(&uri, names, FullName::as_str)?;
    let deadline = Instant::now() + TIMEOUT;
    let rows = stream::iter(names).map(|name| row_named(console, name, deadline));
    let mut queues: Vec<Row> = rows.buffered(AT_ONCE).collect().await;
    if let Some(measure) = measure {
        // The rows' own counts are newer than the readings that chose them.
        queues.sort_by_key(|row| Reverse(measure(&row.depth)));
    }
    Ok(Json(Page { paging, queues, unsorted }))
}

/// Puts the largest first, and counts the queues that have no reading.
async fn sort_by_readings(console: &Console, names: &mut [FullName], measure: Measure) -> usize {
    console.metrics.depths.refresh().await;
    let samples = console.metrics.depths.latest();
    let known: HashMap<_, _> =
        samples.iter().filter_map(|it| Some((&it.name, measure(&it.depth)?))).collect();
    names.sort_by_key(|name| Reverse(known.get(name).copied()));
    names.iter().filter(|name| !known.contains_key(name)).count()
}

async fn row_named(console: &Console, name: FullName, deadline: Instant) -> Row {
    let mut row = match console.queue(name.as_str()).await {
        Ok(queue) => row(console, &queue, ROW_STEPS, deadline).await,
        Err(failure) => {
            let Account { id: account, region, .. } =
                Account::clone(&console.replica.catalog.accounts.of(&name));
            return Row { name, account, region, problem: Some(failure.1), ..Row::default() };
        }
    };
    // This replica's own traffic stands in until the history has some, which takes a minute. A lone
    // gateway needs the history only for a queue that it had no room to chart.
    if console.replica.catalog.store.is_shared() || row.rates.is_none() {
        let stored = by(deadline, history::recent_traffic(console, &name)).await;
        row.rates = stored.ok().and_then(|stored| stored.or(row.rates));
    }
    row
}
