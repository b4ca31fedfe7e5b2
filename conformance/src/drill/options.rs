//! What a drill is asked to do, and which promises hold on every backend that its queue visits.

use super::faults::{Failover, Hazard};
use crate::fixture::DEFAULT_QUEUE_PREFIX;
use crate::process::GatewayCommand;
use crate::report::UNKNOWN_EVIDENCE;
use crate::sdk::Credentials;
use anyhow::{Result, ensure};
use qferry_profiles::card::ReceiptScope;
use qferry_profiles::{Card, QueueType};
use qferry_servers::Relay;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub const DEFAULT_MESSAGES: u32 = 100_000;
pub const DEFAULT_FAULTS: u32 = 20;

/// The target of one move.
#[derive(Clone)]
pub struct Hop {
    /// Its name in the gateways' configuration.
    pub backend: String,
    pub card: Card,
}

pub struct Options {
    /// Starts one replica. Its configuration must route `queue_prefix` to the card's profile.
    pub gateway: GatewayCommand,
    pub card: Card,
    pub seed: u64,
    pub replicas: usize,
    pub messages: u32,
    pub faults: u32,
    /// The kinds of fault, which take turns.
    pub hazards: Vec<Hazard>,
    /// The gateways' configuration leads through these to its stores.
    pub relays: Vec<Arc<Relay>>,
    pub failover: Option<Failover>,
    /// A shell command that disturbs the backend, and returns once it is coming back.
    pub backend_fault: Option<String>,
    /// Publishes to a topic with filtered subscribers, instead of sending to a queue.
    pub sns: bool,
    /// Moves the queue to each in turn. `faults` is then the most extra rounds of faults in a copy.
    pub moves: Vec<Hop>,
    /// The queue has a dead-letter queue, which must move with it if it moves.
    pub dead_letters: bool,
    /// The last move's source need not be gone by the end. On SQS that takes five minutes.
    pub until_retiring: bool,
    pub evidence: String,
    pub queue_prefix: String,
    /// With these, each call is signed.
    pub credentials: Option<Credentials>,
    /// Ends the drill early. Its queues are still removed.
    pub interrupt: CancellationToken,
}

impl Options {
    pub fn new(gateway: GatewayCommand, card: Card) -> Self {
        Self {
            gateway,
            card,
            seed: 0,
            replicas: 1,
            messages: DEFAULT_MESSAGES,
            faults: DEFAULT_FAULTS,
            hazards: vec![Hazard::Kill],
            relays: Vec::new(),
            failover: None,
            backend_fault: None,
            sns: false,
            moves: Vec::new(),
            dead_letters: false,
            until_retiring: false,
            evidence: UNKNOWN_EVIDENCE.into(),
            queue_prefix: DEFAULT_QUEUE_PREFIX.into(),
            credentials: None,
            interrupt: CancellationToken::new(),
        }
    }

    /// Refuses what no drill can do.
    pub fn check(&self) -> Result<()> {
        let Self { card, moves, dead_letters, sns, .. } = self;
        ensure!(!sns || moves.is_empty(), "a fan-out drill makes no move");
        ensure!(!sns || !dead_letters, "a fan-out drill has no dead-letter queue");
        ensure!(
            !dead_letters || card.queue_type == QueueType::Classic,
            "a dead letter leaves its group's order, so only a standard queue is drilled with one"
        );
        let other = moves.iter().find(|hop| hop.card.queue_type != card.queue_type);
        ensure!(other.is_none(), "each move needs a profile for {} queues", card.queue_type);
        self.check_faults()
    }

    fn check_faults(&self) -> Result<()> {
        let Self { hazards, relays, failover, backend_fault, moves, faults, .. } = self;
        let on_network = failover.is_some() || hazards.iter().any(|it| it.needs_a_relay());
        ensure!(!on_network || !relays.is_empty(), "a fault of the network needs a --relay");
        if failover.is_some() {
            ensure!(moves.is_empty(), "a move drill has no failover");
            ensure!(backend_fault.is_none(), "a backend fault would strike the former primary");
            ensure!(*faults > 0, "a failover is one of the faults, so --faults cannot be 0");
        }
        Ok(())
    }

    /// A card with only the features and promises that every profile of the drill has.
    pub(super) fn promises(&self) -> Card {
        let mut all = self.card.clone();
        // A topic or a move reaches a standard queue at least once, however exact the queue is.
        all.receipts.stale_detected &= !self.sns && self.moves.is_empty();
        for Hop { card, .. } in &self.moves {
            let (ours, theirs) = (&mut all.visibility, &card.visibility);
            ours.min_seconds = ours.min_seconds.max(theirs.min_seconds);
            ours.max_seconds = ours.max_seconds.min(theirs.max_seconds);
            ours.changes &= theirs.changes;
            ours.release &= theirs.release;
            all.retention.min_seconds = all.retention.min_seconds.max(card.retention.min_seconds);
            all.retention.max_seconds = all.retention.max_seconds.min(card.retention.max_seconds);
            let fewest = &mut all.dead_letters.min_receives;
            *fewest = card.dead_letters.min_receives.max(*fewest);
            all.dedup.queue_scope &= card.dedup.queue_scope;
            all.receipts.survive_restart &= card.receipts.survive_restart;
            if card.receipts.receipt_scope == ReceiptScope::Process {
                all.receipts.receipt_scope = ReceiptScope::Process;
            }
        }
        all
    }
}
