//! What the broker keeps about one link.

use crate::entity::Subqueue;
use fe2o3_amqp::types::performatives::{Attach, Transfer};
use std::collections::VecDeque;

/// Named for what the client does.
#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    Sends,
    Requests,
    TakesReplies,
    Receives(Subqueue),
    /// Its attach has had no answer yet.
    AwaitsSession {
        from: i64,
        until: i64,
    },
}

pub struct Link {
    pub theirs: Attach,
    pub path: String,
    pub kind: Kind,
    pub delivery_count: u32,
    /// The delivery count at which credit runs out.
    pub limit: u32,
    pub drain: bool,
    /// When the drain that is under way may end.
    pub drained_at: Option<i64>,
    /// When the link last carried a message, or got credit.
    pub used_at: i64,
    pub partial: Option<(Transfer, Vec<u8>)>,
    pub replies: VecDeque<Vec<u8>>,
    pub is_answered: bool,
}

impl Link {
    pub fn credit(&self) -> u32 {
        self.limit.saturating_sub(self.delivery_count)
    }

    pub fn queue(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }
}
