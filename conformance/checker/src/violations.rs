//! The ways in which a queue can fail its messages, and which of them a card rules out.

use crate::history::Id;
use qferry_profiles::{Card, QueueType};
use serde::Serialize;
use std::collections::BTreeSet;

const EXAMPLES: usize = 20;

/// The messages that one kind of violation affected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Affected {
    pub count: u64,
    /// The first few of their ids.
    pub examples: Vec<Id>,
}

impl FromIterator<Id> for Affected {
    fn from_iter<I: IntoIterator<Item = Id>>(ids: I) -> Self {
        let ids: BTreeSet<Id> = ids.into_iter().collect();
        Self { count: ids.len() as u64, examples: ids.into_iter().take(EXAMPLES).collect() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Violations {
    /// Acknowledged, and gone though no consumer deleted it.
    pub lost: Affected,
    /// Delivered, and never sent.
    pub unexpected: Affected,
    /// Stored more often than it was sent, or delivered again after a timely delete.
    pub duplicated: Affected,
    /// Delivered while an earlier message of its group was still there.
    pub out_of_order: Affected,
    /// Delivered while another consumer held it, or held its group. On a standard queue, a hold
    /// ends when anyone changes the message's visibility with an older handle.
    pub held_twice: Affected,
    /// Its delete was rejected, though the consumer held it.
    pub receipts_rejected: Affected,
    /// Dead-lettered, though consumers cannot have received it `maxReceiveCount` times.
    pub dead_too_soon: Affected,
}

type RulesOut = fn(&Card) -> bool;

impl Violations {
    /// One line for each kind that occurred although the card rules it out.
    pub fn ruled_out_by(&self, card: &Card) -> Vec<String> {
        let found = self.kinds().into_iter();
        (found.filter(|(_, affected, rules_out)| affected.count > 0 && rules_out(card)))
            .map(|(kind, it, _)| format!("{} {kind}, such as {:?}", it.count, it.examples))
            .collect()
    }

    /// Each kind, and whether the card rules it out.
    pub fn kinds(&self) -> [(&'static str, &Affected, RulesOut); 7] {
        let always = |_: &Card| true;
        // A standard queue on a broker is at-least-once, as SQS's own is.
        let exact =
            |card: &Card| card.queue_type == QueueType::Fifo || card.receipts.stale_detected;
        let durable = |card: &Card| card.receipts.survive_restart;
        [
            ("lost", &self.lost, always),
            ("unexpected", &self.unexpected, always),
            ("duplicated", &self.duplicated, exact),
            ("out of order", &self.out_of_order, always),
            ("held twice", &self.held_twice, exact),
            ("with a rejected receipt", &self.receipts_rejected, durable),
            ("dead-lettered too soon", &self.dead_too_soon, always),
        ]
    }
}
