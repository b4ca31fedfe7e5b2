//! The limit on messages in flight, kept without counting them for each claim.

use super::QueueClient;
use super::plan::Plan;
use qferry_contract::{Claim, Result};
use std::sync::Arc;

/// Each replica counts again after delivering this share of the limit, so that replicas which
/// cannot see each other's deliveries overshoot by no more than that.
const RECOUNT_SHARE: u64 = 10;

/// Shortens the claim to what the queue has room for.
pub async fn keep_within_limit(
    client: &Arc<QueueClient>,
    plan: &Plan,
    allowance: &mut u64,
    claim: &mut Claim,
) -> Result<()> {
    let wanted = claim.wanted() as u64;
    let Some(limit) = plan.max_in_flight.filter(|_| *allowance < wanted) else { return Ok(()) };
    let in_flight = client.counts(&plan.queue).await?.in_flight.unwrap_or(0);
    *allowance = limit.saturating_sub(in_flight).min(wanted.max(limit / RECOUNT_SHARE));
    shorten(claim, *allowance as usize);
    Ok(())
}

/// Shortens the claim to `room` messages in all. Earlier receives come first, and those that get
/// none are dropped.
pub fn shorten(claim: &mut Claim, mut room: usize) {
    claim.receives.retain_mut(|receive| {
        receive.max_messages = receive.max_messages.min(room);
        room -= receive.max_messages;
        receive.max_messages > 0
    });
}
