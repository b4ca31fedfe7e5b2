//! The optional trait of a backend that can be read without a claim.

use crate::lease::MessageState;
use crate::{BlockedGroup, Delivery, Message, Micros, Queue, Result};
use async_trait::async_trait;
use std::collections::BTreeSet;
use uuid::Uuid;

/// A message's send time and id. Messages are looked at in this order, and a move changes neither.
pub type Position = (Micros, Uuid);

/// Only `seize` changes anything.
#[async_trait]
pub trait Inspect: Send + Sync {
    /// The messages that follow a position, in that order.
    /// It may stop short of `most`, and is empty only at the end.
    async fn browse(&self, queue: &Queue, after: Position, most: usize) -> Result<Vec<Message>>;

    /// As `browse`, for an operator's search. It must not hold up the calls of clients.
    async fn look(&self, queue: &Queue, look: &Look) -> Result<Looked>;

    /// Claims one message that `look` has shown, whatever its state and its place in its group.
    /// `None` if it is no longer stored.
    ///
    /// This counts no receive, supersedes earlier receipts, and hides the message for at least
    /// `seconds`. No other message changes.
    async fn seize(&self, queue: &Queue, message: &Message, seconds: u32)
    -> Result<Option<Seized>>;

    /// When the oldest message was sent, if there is one.
    async fn oldest(&self, queue: &Queue) -> Result<Option<Micros>>;

    /// Some of the FIFO groups whose first message has come back, those received most often first.
    async fn blocked_groups(&self, queue: &Queue, most: usize) -> Result<Vec<BlockedGroup>>;
}

/// One step of a search.
#[derive(Clone, Debug, Default)]
pub struct Look {
    pub after: Position,
    /// How many messages to examine at most.
    pub most: usize,
    pub group: Option<String>,
    /// If it is empty, any id will do.
    pub ids: BTreeSet<Uuid>,
}

impl Look {
    /// Once a step has found this many bytes of envelopes, it examines no further message.
    pub const BYTE_BUDGET: u64 = 4 << 20;

    pub fn wants(&self, id: Uuid, group: Option<&str>) -> bool {
        (self.ids.is_empty() || self.ids.contains(&id))
            && self.group.as_deref().is_none_or(|wanted| group == Some(wanted))
    }
}

#[derive(Debug, Default)]
pub struct Looked {
    /// Every message that the step passed over, in order. It is empty only at the end.
    pub examined: Vec<Position>,
    /// Those of them that were wanted.
    pub found: Vec<Seen>,
    /// No message follows them.
    pub is_last: bool,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub message: Message,
    pub state: MessageState,
}

#[derive(Debug)]
pub struct Seized {
    pub delivery: Delivery,
    /// If the message was in flight: for how long it had been.
    pub was_in_flight_for: Option<Micros>,
}

impl Message {
    pub fn position(&self) -> Position {
        (self.sent_at, self.id)
    }
}
