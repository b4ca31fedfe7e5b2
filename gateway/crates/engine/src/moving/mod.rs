//! What calls on a queue do differently while it moves. The `moves` crate runs the move itself.

pub mod dedup;
pub mod own_claims;

pub use dedup::{deduplicates_in_control_store, ingest, send};

use crate::catalog::Catalog;
use crate::queue::LiveQueue;
use qferry_contract::{Error, ErrorKind, Result};
use qferry_control::Store;
use qferry_control::records::Stage;

/// The placement that a receive tries first without waiting, if any, and the one that it waits at.
pub fn receiving_sides(queue: &LiveQueue) -> Result<(Option<&LiveQueue>, &LiveQueue)> {
    if queue.record.moving.stage() != Some(Stage::Copying) {
        return Ok((None, queue));
    }
    if !queue.attributes.fifo {
        return Ok((queue.source(), queue));
    }
    Ok((None, if is_draining(queue) { source_of(queue)? } else { queue }))
}

/// A FIFO target that cannot hold groups back gets no copies: consumers empty the source first.
pub fn is_draining(queue: &LiveQueue) -> bool {
    queue.native.hold.is_some() && !queue.card.capabilities.holds_groups
}

pub fn source_of(queue: &LiveQueue) -> Result<&LiveQueue> {
    let missing = "its other backend or profile is no longer in the configuration";
    queue.other.as_deref().ok_or_else(|| Error::new(ErrorKind::Unusable, missing))
}

/// Fails if the queue was cut over during a FIFO claim. Copying starts a lease after the cut, so a
/// claim that passes this check cannot have overtaken a message that was being copied.
pub async fn confirm_uncut(catalog: &Catalog, queue: &LiveQueue) -> Result<()> {
    match catalog.cached(&queue.record.name).await? {
        Some(current) if current.placement.id != queue.placement.id => Err(Error::fenced()),
        _ => Ok(()),
    }
}

/// Purges the source first, so that at most one step's copies can reach the target after the purge.
pub async fn purge(store: &Store, queue: &LiveQueue) -> Result<()> {
    for side in queue.holders() {
        side.client.purge(&side.native).await?;
    }
    dedup::forget(store, queue).await
}
