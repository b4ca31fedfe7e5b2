//! Writing a move's progress to the control store, which also renews its lease.

use crate::state::Moves;
use parking_lot::Mutex;
use qferry_contract::timing::{JOB_LEASE, micros};
use qferry_contract::{Micros, Result};
use qferry_control::records::Move;

/// Adds this replica's counts of what has left the source to the move's record. Looking the queue
/// up also makes this replica's long polls notice a cut.
pub(crate) async fn share_removed_counts(moves: &Moves, task: &Move) -> Result<()> {
    let queue = moves.catalog.cached(&task.queue).await?;
    let Some(source) = queue.as_ref().and_then(|queue| queue.source()) else { return Ok(()) };
    let Some(removed) = source.client.take_removed_counts() else { return Ok(()) };
    let add = |task: &mut Move| {
        task.removed += removed;
        task.touched_at = task.touched_at.max(source.now());
        true
    };
    let shared = moves.catalog.store.update_move(&task.queue, task.id, add).await;
    shared.map(drop).inspect_err(|_| source.client.add_removed_counts(removed))
}

/// Writes the runner's progress, and says whether the move is still its own.
pub(crate) async fn renew(moves: &Moves, task: &Mutex<Move>) -> Result<bool> {
    save(moves, task, micros(JOB_LEASE), |_| ()).await
}

/// Writes the progress and a new lease, and reads back what other replicas have added.
pub(crate) async fn save(
    moves: &Moves,
    task: &Mutex<Move>,
    lease: Micros,
    also: impl Fn(&mut Move),
) -> Result<bool> {
    let store = &moves.catalog.store;
    let now = store.now().await?;
    let ours = task.lock().clone();
    let write = |stored: &mut Move| {
        let is_ours = stored.runner == ours.runner;
        (stored.leased_until, stored.progress) = (now + lease, task.lock().progress.clone());
        also(stored);
        is_ours
    };
    let Some(saved) = store.update_move(&ours.queue, ours.id, write).await? else {
        return Ok(false);
    };
    let mut task = task.lock();
    (task.finish, task.touched_at) = (saved.finish, saved.touched_at);
    Ok(true)
}
