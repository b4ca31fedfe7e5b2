//! What the admin API says of moves.

use crate::inlets::{self, Inlet};
use crate::state::{AT_ONCE, MOST_MOVES};
use futures::{StreamExt, TryStreamExt, stream};
use qferry_contract::{Error, Micros, Result};
use qferry_control::Store;
use qferry_control::records::{Move, Progress, RemovedCounts, Stage, Stuck};
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// How many stuck messages a move keeps track of.
pub const MOST_STUCK: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub struct Reports {
    pub moves: Vec<Report>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inlets: Vec<InletReport>,
}

#[derive(Serialize, Deserialize)]
pub struct InletReport {
    pub queue: FullName,
    pub backend: String,
    pub copied: u64,
    pub last_copied_seconds_ago: Option<i64>,
    pub stuck: Vec<Stuck>,
    pub paused: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub queue: FullName,
    pub from: String,
    pub to: String,
    pub phase: Phase,
    /// Seconds since a message that was sent straight to the source was last copied.
    pub late_seconds_ago: Option<i64>,
    #[serde(flatten)]
    pub removed: RemovedCounts,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Preparing,
    Copying,
    Sweeping,
    Retiring,
    Done,
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The latest moves of these queues, and of those that were asked to move with them.
pub async fn family_moves(store: &Store, queues: &[FullName]) -> Result<Vec<Move>> {
    let [queue] = queues else {
        let (mut all, mut wanted) =
            (all_moves(store).await?, BTreeSet::from_iter(queues.iter().cloned()));
        let named = all.iter().filter(|task| wanted.contains(&task.queue));
        wanted.extend(named.flat_map(|task| task.family.clone()).collect::<Vec<_>>());
        all.retain(|task| wanted.contains(&task.queue));
        all.sort_by(|a, b| a.queue.cmp(&b.queue));
        return Ok(all);
    };
    let mut moves = Vec::new();
    for member in store.move_of(queue).await?.map(|task| task.family).unwrap_or_default() {
        moves.extend(store.move_of(&member).await?);
    }
    Ok(moves)
}

/// The store keeps one for each queue: its latest.
pub async fn all_moves(store: &Store) -> Result<Vec<Move>> {
    let (running, ended) = (store.moves(false, MOST_MOVES), store.moves(true, u32::MAX as usize));
    Ok([running.await?, ended.await?].concat())
}

pub async fn reports(store: &Store, moves: Vec<Move>) -> Result<Reports> {
    let now = store.timestamp(store.now().await?);
    let ago = |then: Micros| (now - then) / 1_000_000;
    let names: BTreeSet<_> = moves.iter().map(|task| task.queue.clone()).collect();
    let report = async |task: Move| {
        let queue = if task.ended { None } else { store.queue(&task.queue).await? };
        // The progress is read again after the stage, since it is written before the stage that it
        // leads to.
        let task = match task.ended {
            true => task,
            false => store.move_of(&task.queue).await?.unwrap_or(task),
        };
        let phase = match queue.and_then(|queue| queue.moving.now) {
            None => Phase::Done,
            // The queue's record names a newer move, which has only just begun.
            Some(state) if state.id != task.id => Phase::Preparing,
            Some(state) => match state.stage {
                Stage::Preparing => Phase::Preparing,
                Stage::Copying => Phase::Copying,
                Stage::Sweeping => Phase::Sweeping,
                Stage::Retiring => Phase::Retiring,
            },
        };
        Ok::<_, Error>(Report {
            queue: task.queue,
            from: task.from.backend,
            to: task.to.backend,
            phase,
            late_seconds_ago: task.progress.last_late_at.map(ago),
            removed: task.removed,
            progress: task.progress,
        })
    };
    let reports: Vec<_> = moves.into_iter().map(report).collect();
    let moves = stream::iter(reports).buffered(AT_ONCE).try_collect().await?;
    let inlets = inlets::all(store).await?.into_iter().filter(|inlet| names.contains(&inlet.queue));
    let inlets =
        inlets.map(|Inlet { queue, backend, copied, last_copied_at, stuck, paused, .. }| {
            InletReport {
                queue,
                backend,
                copied,
                last_copied_seconds_ago: last_copied_at.map(ago),
                stuck,
                paused,
            }
        });
    Ok(Reports { moves, notes: Vec::new(), inlets: inlets.collect() })
}
