//! What a move from one mapping to another does with the backlog, and what it keeps.

use crate::card::{Card, QueueType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// A standard queue.
    Copy,
    /// FIFO: the target holds a group's new messages back until the source has none of it.
    CopyHoldingGroups,
    /// FIFO: the source cannot list its groups, so all new messages are held until it is empty.
    CopyHoldingQueue,
    /// FIFO: the target cannot put copies ahead of new messages, so consumers empty the source.
    Drain,
}

impl Way {
    pub fn between(source: &Card, target: &Card) -> Self {
        match (
            source.queue_type,
            source.capabilities.lists_groups,
            target.capabilities.holds_groups,
        ) {
            (QueueType::Classic, ..) => Self::Copy,
            (QueueType::Fifo, true, true) => Self::CopyHoldingGroups,
            (QueueType::Fifo, false, true) => Self::CopyHoldingQueue,
            (QueueType::Fifo, _, false) => Self::Drain,
        }
    }
}

/// In a few words. The command line and the docs both show these.
pub fn describe(source: &Card, target: &Card) -> String {
    let counted = [source, target].iter().all(|card| card.capabilities.counts_receives);
    match Way::between(source, target) {
        Way::Copy if !target.capabilities.keeps_ids => "copied as new messages",
        Way::Copy if !counted => "copied, without receive counts",
        Way::Copy => "copied",
        Way::CopyHoldingGroups => "copied, a group at a time",
        Way::CopyHoldingQueue => "copied ahead of all new messages",
        Way::Drain => "drained by consumers",
    }
    .into()
}
