//! Claims that reached no consumer, at a backend that counts every claim as a receive.
//!
//! A broker's receive count cannot be lowered. So each such claim is recorded in the control store,
//! and subtracted wherever the message is claimed next. When a copier dies, nobody knows which
//! messages it had, so one claim is subtracted from all of them. A count that is too low costs one
//! more attempt, while one that is too high would dead-letter a message that nobody has seen.

use crate::claim_counts;
use crate::queue::LiveQueue;
use qferry_contract::{Change, Delivery, Result};
use qferry_control::Store;
use uuid::Uuid;

/// Stands for every message of a placement.
const ALL: Uuid = Uuid::nil();

pub fn are_counted_at(side: &LiveQueue) -> bool {
    !side.card.capabilities.uncounted_claims
}

/// Whether the receive counts that `side` gives may include such claims.
pub fn may_be_at(store: &Store, queue: &LiveQueue, side: &LiveQueue) -> bool {
    let until = queue.record.moving.own_claims_until;
    are_counted_at(side)
        && (side.placement.id != queue.placement.id
            || queue.holder().is_some()
            || (until > 0 && store.known_time() < until))
}

/// Records one more claim of each of these messages. Only the holder of the claim may do so.
pub async fn record(store: &Store, side: &LiveQueue, messages: &[Uuid]) -> Result<()> {
    if messages.is_empty() || !are_counted_at(side) {
        return Ok(());
    }
    claim_counts::raise(store, side.placement.id, messages).await
}

/// Records a claim whose messages are not known.
pub async fn record_unknown(store: &Store, side: &LiveQueue) -> Result<()> {
    record(store, side, &[ALL]).await
}

/// Subtracts the recorded claims from each receive count. The present claim stays in the count.
pub async fn discount(store: &Store, side: &LiveQueue, all: &mut [Delivery]) -> Result<()> {
    if all.iter().all(|it| it.message.receives <= 1) || !are_counted_at(side) {
        return Ok(());
    }
    let ids: Vec<_> = all.iter().map(|it| it.message.id).chain([ALL]).collect();
    let mut counts = claim_counts::read(store, side.placement.id, &ids).await?;
    let unknown = counts.pop().unwrap_or(0);
    for (Delivery { message, .. }, own) in all.iter_mut().zip(counts) {
        if message.receives > 1 {
            message.receives = message.receives.saturating_sub(own.saturating_add(unknown)).max(1);
            if message.receives == 1 {
                message.first_received_at = Some(side.now());
            }
        }
    }
    Ok(())
}

/// Releases messages that were claimed for a consumer and not given to it.
pub async fn give_back(store: &Store, side: &LiveQueue, all: Vec<Delivery>) {
    let ids: Vec<_> = all.iter().map(|it| it.message.id).collect();
    // If the claim cannot be recorded, the messages stay hidden. That limits how many unrecorded
    // claims an outage can add to their counts.
    if record(store, side, &ids).await.is_ok() {
        let change = if are_counted_at(side) { Change::HideFor(0) } else { Change::Undeliver };
        side.client.release(&side.native, all, change).await;
    }
}
