//! How many claims of a message reached no consumer, as the control store records them.

use qferry_contract::{KeyValueStore, Result};
use std::time::Duration;
use uuid::Uuid;

/// Longer than any queue keeps a message.
const KEEP: Duration = Duration::from_secs(15 * 86_400);

fn keys(placement: Uuid, messages: &[Uuid]) -> Vec<String> {
    messages.iter().map(|message| format!("own-claims/{placement}/{message}")).collect()
}

pub async fn read(
    store: &dyn KeyValueStore,
    placement: Uuid,
    messages: &[Uuid],
) -> Result<Vec<u32>> {
    let number = |entry: Option<String>| entry.and_then(|entry| entry.parse().ok()).unwrap_or(0);
    Ok(store.read(&keys(placement, messages)).await?.into_iter().map(number).collect())
}

/// Adds one to the count of each message. Only the holder of the claim may do so.
pub async fn raise(store: &dyn KeyValueStore, placement: Uuid, messages: &[Uuid]) -> Result<()> {
    let counts = read(store, placement, messages).await?.into_iter();
    let counts = counts.map(|count| count.saturating_add(1).to_string());
    store.write(&keys(placement, messages).into_iter().zip(counts).collect::<Vec<_>>(), KEEP).await
}
