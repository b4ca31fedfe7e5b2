//! Counting what a backend's sweep has expired, which it knows only by resource.

use qferry_contract::Result;
use qferry_engine::catalog::Catalog;
use qferry_engine::queue::LiveQueue;
use qferry_engine::topics::TopicCatalog;
use std::collections::BTreeMap;

pub async fn count(
    catalog: &Catalog,
    topics: &TopicCatalog,
    expired: Vec<(String, u64)>,
) -> Result<()> {
    let mut expired: BTreeMap<_, _> = expired.into_iter().collect();
    if expired.is_empty() {
        return Ok(());
    }

    catalog.in_use().iter().for_each(|queue| credit(queue, &mut expired));
    // Archives expire all the time, and are no queue's.
    for topic in topics.in_memory() {
        expired.remove(&topic.record.placement.resource);
    }
    // The queue that nobody reads is the likeliest to lose messages, and may not be in use.
    for resource in expired.keys().cloned().collect::<Vec<_>>() {
        for name in catalog.store.queue_names_mentioning(&resource).await? {
            catalog.cached(&name).await?.inspect(|queue| credit(queue, &mut expired));
        }
    }
    Ok(())
}

fn credit(queue: &LiveQueue, expired: &mut BTreeMap<String, u64>) {
    for side in queue.sides() {
        if let Some(count) = expired.remove(&side.placement.resource) {
            side.client.count_expired(count as usize);
        }
    }
}
