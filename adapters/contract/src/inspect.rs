//! The optional trait of a backend that can be read without a claim.

use crate::{BlockedGroup, Message, Micros, Queue, Result};
use async_trait::async_trait;
use uuid::Uuid;

/// None of these changes anything.
#[async_trait]
pub trait Inspect: Send + Sync {
    /// The messages that follow a send time and id, in that order.
    /// It may stop short of `most`, and is empty only at the end.
    async fn browse(
        &self,
        queue: &Queue,
        after: (Micros, Uuid),
        most: usize,
    ) -> Result<Vec<Message>>;

    /// When the oldest message was sent, if there is one.
    async fn oldest(&self, queue: &Queue) -> Result<Option<Micros>>;

    /// Some of the FIFO groups that wait for a message in flight, those hidden longest first.
    async fn blocked_groups(&self, queue: &Queue, most: usize) -> Result<Vec<BlockedGroup>>;
}
