//! All that is known of one queue.

use super::{Console, TIMEOUT, by, connections, queues};
use crate::admin::{Answer, Json};
use axum::extract::{Path, State};
use qferry_contract::BlockedGroup;
use qferry_control::records::RedriveTask;
use qferry_engine::queue::LiveQueue;
use qferry_moves::report;
use qferry_profiles::{Demand, features};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

/// How many items a list shows. One more is read, to tell whether there are others.
const LISTED: usize = 20;

pub async fn show(State(console): State<Console>, Path(name): Path<String>) -> Answer<Value> {
    let (queue, store) = (console.queue(&name).await?, &console.replica.catalog.store);
    let (name, deadline) = (&queue.record.name, Instant::now() + TIMEOUT);
    let row = queues::row(&console, &queue, usize::MAX, deadline).await;
    let blocked = blocked_groups(&queue, deadline).await;
    let tasks = store.tasks_of(queue.record.incarnation, 1).await?;
    let connected = connections::of(&console, name).await?;
    let moves = report::reports(store, store.move_of(name).await?.into_iter().collect()).await?;
    let flaws = queue.attributes.policy.iter().flat_map(|policy| policy.flaws(queue.target()));
    let mut page = json!({
        "queue": row,
        "arn": queue.native.arn,
        "fifo": queue.attributes.fifo,
        "attributes": console.replica.secrets.keyring.attributes_of(&queue),
        "tags": queue.record.tags,
        "summary": queue.card.summary,
        "limits": features::describe(&queue.card),
        "tolerate": queue.tolerate,
        "can_purge": queue.admit(Demand::Purge).is_ok(),
        "can_look": queue.holders().any(|side| side.card.capabilities.inspect),
        "dead_letter_queue": queue.record.dead_letter_queue,
        "redrive": tasks.first().map(redrive),
        "move": moves.moves.first().filter(|_| queue.record.moving.now.is_some()),
        "inlet": moves.inlets.first(),
        "policy_flaws": flaws.map(|flaw| flaw.description).collect::<Vec<_>>(),
    });
    let sources = store.source_names(name, "", LISTED as u32 + 1).await?;
    add_list(&mut page, "dead_letter_sources", Some(sources));
    add_list(&mut page, "dead_letter_topics", Some(connected.dead_letter_topics));
    add_list(&mut page, "topics", Some(connected.topics));
    add_list(&mut page, "triggers", Some(connected.triggers));
    add_list(&mut page, "blocked_groups", blocked);
    Ok(Json(page))
}

/// Adds the first items of a list, and whether there are more. `None` is unknown.
fn add_list<T: Serialize>(page: &mut Value, name: &str, all: Option<Vec<T>>) {
    page[format!("more_{name}")] = all.as_ref().is_some_and(|all| all.len() > LISTED).into();
    page[name] = json!(all.as_deref().map(|all| all.get(..LISTED).unwrap_or(all)));
}

/// `None` unless every placement of a FIFO queue says which of its groups are blocked.
async fn blocked_groups(queue: &LiveQueue, deadline: Instant) -> Option<Vec<Value>> {
    queue.native.fifo?;
    let mut all = Vec::new();
    for side in queue.holders() {
        let read = side.client.backend.call(true, |to| to.blocked_groups(&side.native, LISTED + 1));
        all.extend(by(deadline, read).await.ok()?.iter().map(blocked_group));
    }
    Some(all)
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
        "left_behind": task.left_behind, "failure": task.failure, "started_ms": task.started_at / 1000,
    })
}
