//! Counting expired messages by queue. A backend reports them only by resource.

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
    // A topic's archive expires messages all the time, and belongs to no queue.
    for topic in topics.in_memory() {
        expired.remove(&topic.record.placement.resource);
    }
    // The rest are looked up in the control store. A queue that nobody reads is the likeliest to
    // have messages expire, and may not be cached here.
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
