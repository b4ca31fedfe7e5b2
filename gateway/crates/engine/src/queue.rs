//! A queue that is ready for calls.

use crate::budget::Portion;
use crate::queue_client::{DeadLetters, LongPoll, Plan, QueueClient};
use crate::usage::{UnsharedUsage, Usage};
use qferry_contract::timing::Leased;
use qferry_contract::{Counts, Micros, Queue, Result};
use qferry_control::records::{Placement, QueueRecord, Stage};
use qferry_profiles::{Card, Demand, Refusal, Tolerance, admit};
use qferry_rules::accounts::Account;
use qferry_rules::attributes::QueueAttributes;
use qferry_rules::error::ApiError;
use qferry_rules::policy::Target;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

pub struct LiveQueue {
    pub record: QueueRecord,
    pub account: Arc<Account>,
    pub attributes: QueueAttributes,
    /// The placement that takes sends.
    pub placement: Placement,
    pub card: Arc<Card>,
    pub tolerate: Vec<Tolerance>,
    /// The settings that the backend is given with each call. The call takes its deadline from
    /// their lease.
    pub native: Arc<Leased<Queue>>,
    pub client: Arc<QueueClient>,
    /// During a move, the same queue at its other placement.
    pub other: Option<Arc<LiveQueue>>,
    /// The same queue at its inlet.
    pub inlet: Option<Arc<LiveQueue>>,
    pub usage: Arc<UnsharedUsage>,
}

impl LiveQueue {
    /// The queue as policies see it.
    pub fn target(&self) -> Target<'_> {
        Target::queue(&self.account, self.record.name.short())
    }

    pub fn admit(&self, demand: Demand) -> std::result::Result<(), Refusal> {
        admit(&self.card, &self.tolerate, demand)
    }

    /// As `admit`, for a call that fails if the profile refuses.
    pub fn require(&self, demand: Demand) -> std::result::Result<(), ApiError> {
        self.admit(demand).map_err(|refusal| self.refuse(&refusal))
    }

    /// Counts the refusal of a call, and gives the error for its caller.
    pub fn refuse(&self, refusal: &Refusal) -> ApiError {
        self.client.backend.metrics.refuse(refusal)
    }

    pub fn plan_for_consumers(
        &self,
        memory: (Portion, usize),
        dead_letters: Option<DeadLetters>,
    ) -> Plan {
        Plan {
            queue: Arc::clone(&self.native),
            max_in_flight: self.card.ceilings.max_in_flight,
            calls_are_billed: !self.card.capabilities.free_calls,
            long_poll: self.long_poll().map(|wait| LongPoll { wait, placement: self.placement.id }),
            undoes_receives: self.card.capabilities.undoes_receives,
            memory,
            dead_letters,
        }
    }

    /// How long a claim may wait at the backend while the queue is idle, where that saves money.
    pub fn long_poll(&self) -> Option<Duration> {
        let seconds = self.card.capabilities.long_poll_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()))
    }

    pub fn now(&self) -> Micros {
        self.client.backend.host.clock.now()
    }

    pub fn observe(&self, event: impl FnOnce(&mut Usage)) {
        self.usage.record(self.now(), event);
    }

    /// The queue at each of its placements, the one that takes sends first.
    pub fn sides(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.other.as_deref())
    }

    pub fn side_at(&self, placement: Uuid) -> Option<&Self> {
        self.sides().chain(self.inlet.as_deref()).find(|side| side.placement.id == placement)
    }

    /// The placement that a move is emptying.
    pub fn source(&self) -> Option<&Self> {
        self.other.as_deref().filter(|_| self.record.moving.stage() != Some(Stage::Preparing))
    }

    /// The queue's other placement, if that may have messages and is sure to exist.
    pub fn holder(&self) -> Option<&Self> {
        let state = self.record.moving.now.as_ref()?;
        self.other.as_deref().filter(|_| match state.stage {
            Stage::Preparing => state.reverses,
            Stage::Copying | Stage::Sweeping => true,
            Stage::Retiring => false,
        })
    }

    pub fn source_being_copied(&self) -> Option<&Self> {
        self.source().filter(|_| self.record.moving.stage() == Some(Stage::Copying))
    }

    /// The placements that may have messages. A move's source comes first, since a message is stored
    /// at the target before it leaves the source: whoever reads them in this order misses none.
    pub fn holders(&self) -> impl Iterator<Item = &Self> {
        self.holder().into_iter().chain([self])
    }

    /// While a move copies, these are the sums over both placements. A source that does not answer
    /// is left out.
    pub async fn counts(&self) -> Result<Counts> {
        let here = self.client.counts_or_estimates(&self.native).await?;
        let Some(source) = self.source_being_copied() else { return Ok(here) };
        let there = source.client.counts_or_estimates(&source.native).await.unwrap_or_default();
        let sum = |here: Option<u64>, there: Option<u64>| Some(here? + there.unwrap_or(0));
        Ok(Counts {
            visible: sum(here.visible, there.visible),
            in_flight: sum(here.in_flight, there.in_flight),
            delayed: sum(here.delayed, there.delayed),
        })
    }
}
