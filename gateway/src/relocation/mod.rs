//! Moving a live queue to another backend.
//!
//! `request` checks and begins a move, and `runner` takes it through its stages on whichever
//! replica holds its lease. This file has what calls on a moving queue do differently.

mod copier;
mod copying;
mod memory;
pub mod own_claims;
mod quiet;
pub mod report;
pub mod request;
mod runner;
mod steps;

pub use memory::{ingest, remembers_arrivals, send};
pub use runner::Movers;

use crate::catalog::{Catalog, LiveQueue, Stage, Store};
use qferry_contract::{Error, ErrorKind, Result};

/// Where a receive looks first, if anywhere, and where it waits.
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
fn is_draining(queue: &LiveQueue) -> bool {
    queue.native.hold.is_some() && !queue.card.capabilities.holds_groups
}

fn source_of(queue: &LiveQueue) -> Result<&LiveQueue> {
    let missing = "its other backend or profile is no longer in the configuration";
    queue.other.as_deref().ok_or_else(|| Error::new(ErrorKind::Unusable, missing))
}

/// A FIFO claim counts only if the queue was still at its placement afterwards. Copying starts a
/// lease after the cut, so such a claim cannot have passed a message that was copied.
pub async fn confirm_uncut(catalog: &Catalog, queue: &LiveQueue) -> Result<()> {
    match catalog.cached(&queue.record.name).await? {
        Some(current) if current.placement.id != queue.placement.id => Err(Error::fenced()),
        _ => Ok(()),
    }
}

/// The source goes first, so that no more than one step's copies can follow the purge.
pub async fn purge(store: &Store, queue: &LiveQueue) -> Result<()> {
    for side in queue.holder().into_iter().chain([queue]) {
        side.traffic.purge(&side.native).await?;
    }
    memory::forget(store, queue).await
}
