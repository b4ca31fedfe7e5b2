//! What one in-memory backend can do, and the cards that say so.

use qferry_profiles::card::{Counts, DeadLetterMode, Encoding};
use qferry_profiles::{BackendKind, Capabilities, Card, Library, QueueType};

const KIND: BackendKind = BackendKind::named("memory");

#[derive(Clone, Debug)]
pub struct Switches {
    /// `inventory` must be off, since nobody else makes queues here.
    pub capabilities: Capabilities,
    pub counts: Counts,
    /// An older receipt of a standard queue's message still acts on it.
    pub stale_detected: bool,
    pub dead_letters: DeadLetterMode,
}

impl Switches {
    /// Everything that a SQL backend can do.
    pub fn all() -> Self {
        let capabilities = Capabilities {
            topics: true,
            inspect: true,
            holds_groups: true,
            lists_groups: true,
            exports_dedup: true,
            retires_if_empty: true,
            uncounted_claims: true,
            undoes_receives: true,
            bulk_calls: true,
            counts_receives: true,
            keeps_ids: true,
            keys_by_message_id: true,
            rejects_stale_writes: true,
            free_calls: true,
            ..Capabilities::default()
        };
        let counts = Counts { visible: true, in_flight: true, delayed: true, ..Counts::default() };
        Self { capabilities, counts, stale_detected: true, dead_letters: DeadLetterMode::Atomic }
    }

    /// A card with SQS's limits and these switches. `Library::add` says whether they go together.
    pub fn card(&self, name: &str, queue_type: QueueType) -> Option<Card> {
        let mut card = Card::clone(Library::built_in().sqs_reference(queue_type)?);
        (card.name, card.backend, card.rank) = (name.into(), KIND, None);
        card.summary = "Queues in memory.".into();
        (card.caveats, card.plans, card.ceilings) = Default::default();
        (card.size.encoding, card.purge.settle_seconds) = (Encoding::Binary, 0);
        (card.capabilities, card.counts) = (self.capabilities, self.counts.clone());
        card.receipts.stale_detected = self.stale_detected;
        card.dead_letters.mode = self.dead_letters;
        Some(card)
    }
}
