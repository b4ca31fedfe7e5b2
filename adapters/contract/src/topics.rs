//! The optional trait of a backend that can hold SNS topics.

use crate::{Accepted, Published, Queue, Result};
use async_trait::async_trait;

/// A topic is a resource like a queue's, and so is the outbox of each of its subscriptions.
#[async_trait]
pub trait Topics: Send + Sync {
    /// In one transaction: deduplicates and numbers as a send to `topic` would, and puts each new
    /// message in its outboxes, passing over one that is fenced.
    async fn publish(&self, topic: &Queue, messages: &[Published]) -> Result<Vec<Accepted>>;
}
