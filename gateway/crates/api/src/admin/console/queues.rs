//! A page of queues, and all that is known of one.

use super::{Console, Paging, page_of};
use crate::admin::{Answer, Json};
use crate::metrics::depths::Depth;
use crate::metrics::rates::Chart;
use axum::extract::{Path, State};
use futures::{StreamExt, stream};
use http::Uri;
use qferry_contract::BlockedGroup;
use qferry_control::records::RedriveTask;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::{Demand, Tolerance, features};
use qferry_rules::accounts::{Account, FullName};
use qferry_rules::error::ApiError;
use serde::Serialize;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// A slow backend leaves its counts unknown, and the rest of the page is still shown.
const TIMEOUT: Duration = Duration::from_secs(3);

const AT_ONCE: usize = 8;
const ROW_STEPS: usize = 36;

/// How many items a list shows. One more is read, to tell whether there are others.
const LISTED: usize = 20;

#[derive(Default, Serialize)]
struct Row {
    name: FullName,
    account: String,
    region: String,
    backend: Option<String>,
    profile: Option<String>,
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
}

async fn by<T>(
    deadline: Instant,
    read: impl Future<Output = qferry_contract::Result<T>>,
) -> Result<T, String> {
    let answer = timeout_at(deadline, read).await.map_err(|_| "The backend is slow to answer.")?;
    answer.map_err(|error| ApiError::from(error).message)
}

async fn row(console: &Console, queue: &LiveQueue, steps: usize, deadline: Instant) -> Row {
    let (depth, counts) = (by(deadline, Depth::of(queue)).await, &queue.card.counts);
    Row {
        name: queue.record.name.clone(),
        account: queue.account.id.clone(),
        region: queue.account.region.clone(),
        backend: Some(queue.placement.backend.clone()),
        profile: Some(queue.placement.profile.clone()),
        estimated: queue.tolerate.contains(&Tolerance::EstimatedCounts)
            && !(counts.visible && counts.in_flight && counts.delayed),
        problem: depth.clone().err(),
        depth: depth.unwrap_or_default(),
        rates: console.metrics.rates.of(&queue.record.name, steps),
    }
}

pub async fn list(State(console): State<Console>, uri: Uri) -> Answer<Page> {
    let names = console.replica.catalog.store.all_queue_names().await?;
    let (paging, names) = page_of(&uri, names, FullName::as_str)?;
    let (console, deadline) = (&console, Instant::now() + TIMEOUT);
    let rows = stream::iter(names).map(|name| async move {
        match console.queue(name.as_str()).await {
            Ok(queue) => row(console, &queue, ROW_STEPS, deadline).await,
            Err(failure) => {
                let Account { id: account, region, .. } =
                    Account::clone(&console.replica.catalog.accounts.of(&name));
                Row { name, account, region, problem: Some(failure.1), ..Row::default() }
            }
        }
    });
    Ok(Json(Page { paging, queues: rows.buffered(AT_ONCE).collect().await }))
}

pub async fn show(State(console): State<Console>, Path(name): Path<String>) -> Answer<Value> {
    let (queue, store) = (console.queue(&name).await?, &console.replica.catalog.store);
    let deadline = Instant::now() + TIMEOUT;
    let row = row(&console, &queue, usize::MAX, deadline).await;
    let mut blocked = None;
    if queue.attributes.fifo {
        let backend = &queue.client.backend;
        let read = backend.call(true, |to| to.blocked_groups(&queue.native, LISTED + 1));
        let groups = by(deadline, read).await.ok();
        blocked = groups.map(|groups| groups.iter().map(blocked_group).collect::<Vec<_>>());
    }
    let tasks = store.tasks_of(queue.record.incarnation, 1).await?;
    let sources = store.source_names(&queue.record.name, "", LISTED as u32 + 1).await?;

    let flaws = queue.attributes.policy.iter().flat_map(|policy| policy.flaws(queue.target()));
    Ok(Json(json!({
        "queue": row,
        "arn": queue.native.arn,
        "fifo": queue.attributes.fifo,
        "attributes": console.replica.secrets.keyring.attributes_of(&queue),
        "tags": queue.record.tags,
        "summary": queue.card.summary,
        "limits": features::describe(&queue.card),
        "tolerate": queue.tolerate,
        "can_purge": queue.admit(Demand::Purge).is_ok(),
        "dead_letter_queue": queue.record.dead_letter_queue,
        "dead_letter_sources": listed(&sources),
        "more_dead_letter_sources": sources.len() > LISTED,
        "redrive": tasks.first().map(redrive),
        "blocked_groups": blocked.as_deref().map(listed),
        "more_blocked_groups": blocked.as_ref().is_some_and(|groups| groups.len() > LISTED),
        "policy_flaws": flaws.map(|flaw| flaw.description).collect::<Vec<_>>(),
    })))
}

fn listed<T>(all: &[T]) -> &[T] {
    all.get(..LISTED).unwrap_or(all)
}

fn blocked_group(BlockedGroup { group, head, receives, waiting, until }: &BlockedGroup) -> Value {
    json!({
        "group": group, "head": head, "receives": receives, "waiting": waiting,
        "more_waiting": *waiting >= BlockedGroup::MOST_WAITING as u64, "until_ms": until / 1000,
    })
}

fn redrive(task: &RedriveTask) -> Value {
    json!({
        "status": task.status, "moved": task.moved, "to_move": task.to_move,
        "failure": task.failure, "started_ms": task.started_at / 1000,
    })
}
