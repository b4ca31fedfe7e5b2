//! The topics and the triggers that a queue is connected to.

use super::{Console, triggers};
use crate::admin::Failure;
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use qferry_rules::accounts::FullName;
use serde_json::Value;

pub struct Connections {
    /// The topics that deliver to the queue.
    pub topics: Vec<FullName>,
    /// The topics of the subscriptions whose dead letters it holds.
    pub dead_letter_topics: Vec<FullName>,
    pub triggers: Vec<Value>,
}

pub async fn of(console: &Console, queue: &FullName) -> Result<Connections, Failure> {
    let mut all = console.replica.topics.all().await?;
    all.sort_by(|a, b| a.record.name.cmp(&b.record.name));
    let topics_with = |target: fn(&LiveSubscription) -> Option<&FullName>| {
        let leads_here =
            |topic: &LiveTopic| topic.subscriptions.iter().any(|it| target(it) == Some(queue));
        all.iter().filter(|it| leads_here(it)).map(|it| it.record.name.clone()).collect()
    };
    let known = console.replica.triggers.fresh().await?;
    let records =
        known.by_id.values().map(|it| &it.record).filter(|it| it.queue == *queue).collect();
    Ok(Connections {
        topics: topics_with(|it| it.queue.as_ref()),
        dead_letter_topics: topics_with(|it| it.dead_letter_queue.as_ref()),
        triggers: triggers::describe(&console.replica, records).await?,
    })
}
