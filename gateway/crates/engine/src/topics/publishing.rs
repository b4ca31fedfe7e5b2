//! Storing publishes, and what a move of the topic changes about that.

use super::live::LiveTopic;
use super::moved_dedup::earlier_answers;
use qferry_contract::timing::Deadline;
use qferry_contract::{Accepted, Published, Result};
use qferry_control::Store;

impl LiveTopic {
    /// The `deadline` must have been taken before the messages got their timestamps.
    pub async fn publish(
        &self,
        store: &Store,
        deadline: Deadline,
        all: Vec<Published>,
    ) -> Result<Vec<Accepted>> {
        let client = &self.state.client;
        if self.record.remembers_until.is_none_or(|until| until <= store.known_time()) {
            return client.publish(&self.native, deadline, all).await;
        }
        let messages: Vec<_> = all.iter().map(|one| &one.message).collect();
        let earlier = Box::pin(earlier_answers(store, self, &messages)).await?;
        let new = all.into_iter().zip(&earlier).filter(|(_, answer)| answer.is_none());
        let new: Vec<_> = new.map(|(one, _)| one).collect();
        let mut stored = match new.is_empty() {
            true => Vec::new().into_iter(),
            false => client.publish(&self.native, deadline, new).await?.into_iter(),
        };
        Ok(earlier.into_iter().filter_map(|answer| answer.or_else(|| stored.next())).collect())
    }
}
