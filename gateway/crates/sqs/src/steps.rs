//! Deleting a message or changing its visibility, on the replica that can use its receipt.

use bytes::Bytes;
use qferry_contract::{Change, Disposal, Receipt, Settlement, Verdict, VisibilityChange};
use qferry_engine::queue::LiveQueue;
use serde::{Deserialize, Serialize};

/// What to do with one receipt: change its visibility, or else delete its message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    pub receipt: Bytes,
    pub hide_for: Option<u32>,
}

/// The steps of one call are all of one kind.
pub(crate) async fn apply_locally(
    queue: &LiveQueue,
    steps: Vec<Step>,
) -> qferry_contract::Result<Vec<Verdict>> {
    // On SQS, any handle of a standard queue's message acts on it, and not only the newest.
    let older_too = !queue.attributes.fifo && queue.card.receipts.stale_detected;
    if steps.iter().all(|step| step.hide_for.is_none()) {
        let disposal = if older_too { Disposal::DeleteEvenIfSuperseded } else { Disposal::Delete };
        let delete = |step: Step| Settlement { receipt: Receipt(step.receipt), disposal };
        let (client, settlements) = (&queue.client, steps.into_iter().map(delete).collect());
        // At the source of a FIFO move, a message that is gone is taken to have been copied.
        let is_source =
            queue.record.placements.last().is_some_and(|it| it.id != queue.placement.id);
        return match queue.attributes.fifo && is_source {
            true => Box::pin(client.settle_once(&queue.native, settlements)).await,
            false => client.settle(&queue.native, settlements).await,
        };
    }
    let hide_for = if older_too { Change::HideEvenIfSuperseded } else { Change::HideFor };
    let change = |step: Step| VisibilityChange {
        receipt: Receipt(step.receipt),
        change: hide_for(step.hide_for.unwrap_or_default()),
    };
    queue.client.change_visibility(&queue.native, steps.into_iter().map(change).collect()).await
}
