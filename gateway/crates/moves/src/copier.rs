//! One step of copying: claim from the source, ingest into the target, settle the source.

use crate::state::Moves;
use anyhow::Context;
use qferry_contract::timing::Leased;
use qferry_contract::{
    Change, Claim, Delivery, Error, ErrorKind, Fifo, Ingested, Message, Micros, Queue, Receipt,
    Receive, Result,
};
use qferry_control::records::Stuck;
use qferry_engine::backends::handover_of;
use qferry_engine::moving::{self, own_claims};
use qferry_engine::queue::LiveQueue;
use qferry_engine::queue_client::LeasedQueue;
use qferry_profiles::Demand;
use qferry_profiles::card::Encoding;
use std::collections::HashSet;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use uuid::Uuid;

/// How long a step hides what it is copying, and so how long a crash delays those messages.
pub const HIDDEN_SECONDS: u32 = 15;

const SHORT_WAIT: Duration = Duration::from_secs(1);

/// Marks an error as one of the source's, and names that backend.
#[derive(Debug, thiserror::Error)]
#[error("source {0}")]
pub struct AtSource(String);

pub fn at(source: &LiveQueue) -> AtSource {
    AtSource(source.placement.backend.clone())
}

/// The id and the receipt of a message that is in the target, and still at the source.
pub type Copied = (Uuid, Receipt);

pub struct Copier<'a> {
    moves: &'a Moves,
    source: &'a LiveQueue,
    target: &'a LiveQueue,
    /// The source as the copier claims from it.
    from: LeasedQueue,
    /// A message that was sent after this did not come through a gateway.
    late_after: Micros,
    /// How many claims have messages that were neither removed nor recorded in `own_claims`.
    open_claims: &'a AtomicU32,
    /// How long a claim waits at the source for a first message.
    wait: Duration,
    /// The messages are new to the queue, so they go behind what it has, and not ahead.
    are_new: bool,
}

#[derive(Default)]
pub struct Step {
    pub claimed: usize,
    pub copied: u64,
    pub late: u64,
    pub stuck: Vec<Stuck>,
}

impl<'a> Copier<'a> {
    pub fn new(
        moves: &'a Moves,
        source: &'a LiveQueue,
        target: &'a LiveQueue,
        late_after: Micros,
        open_claims: &'a AtomicU32,
    ) -> Self {
        let mut from = Queue::clone(&source.native);
        if source.card.capabilities.bulk_calls {
            // A profile may give a consumer only one message or one group at a time. The copier has
            // no need of that limit.
            from.fifo = from.fifo.map(|it| Fifo { group_batches: true, mixed_groups: true, ..it });
        }
        let from = Leased::new(from, &source.native.lease);
        Self {
            moves,
            source,
            target,
            from,
            late_after,
            open_claims,
            wait: SHORT_WAIT,
            are_new: false,
        }
    }

    pub fn for_inlet(
        moves: &'a Moves,
        inlet: &'a LiveQueue,
        target: &'a LiveQueue,
        open_claims: &'a AtomicU32,
    ) -> Self {
        Self { are_new: true, ..Self::new(moves, inlet, target, Micros::MAX, open_claims) }
    }

    /// An idle source is asked with its longest poll, since each call is billed.
    pub fn idle(self, is_idle: bool) -> Self {
        Self { wait: self.source.long_poll().filter(|_| is_idle).unwrap_or(SHORT_WAIT), ..self }
    }

    /// How many steps run side by side, how many receives each claims, and of how many messages.
    pub fn shape(&self) -> (usize, usize, usize) {
        match (self.source.card.capabilities.bulk_calls, self.target.card.capabilities.bulk_calls) {
            (true, true) => (3, 32, 32),
            _ => (4, 4, 10),
        }
    }

    /// Claims messages and copies them. They stay hidden at the source until [`Self::remove`] is
    /// given them.
    pub async fn bring(&self, serial: u64) -> anyhow::Result<(Step, Vec<Copied>)> {
        let (_, receives, max_messages) = self.shape();
        let receive =
            Receive { max_messages, visibility_seconds: HIDDEN_SECONDS, attempt_id: None };
        let claim = Claim {
            receives: vec![receive; receives],
            serial,
            max_wait: self.wait,
            uncounted: true,
            ..Claim::default()
        };
        self.open_claims.fetch_add(1, SeqCst);
        let (claiming, is_long) =
            (self.source.client.claim_own(&self.from, claim), self.wait > SHORT_WAIT);
        let claimed = tokio::select! {
            biased;
            claimed = claiming => claimed,
            // The claim stays counted as open, so the next run allows for what it may have taken.
            () = self.moves.stopping.cancelled(), if is_long => return Ok(Default::default()),
        };
        if claimed.as_ref().is_err_and(|error| !error.may_have_happened) {
            self.open_claims.fetch_sub(1, SeqCst);
        }
        let mut deliveries = claimed.with_context(|| at(self.source))?.deliveries.concat();
        own_claims::discount(&self.moves.catalog.store, self.source, &mut deliveries).await?;
        let mut step = Step { claimed: deliveries.len(), ..Step::default() };
        // The queue may have changed during a long wait, and even have begun to move back.
        let is_stale = is_long && self.target.native.lease.is_outdated();
        let copied = self.copy(if is_stale { &[] } else { &deliveries }, &mut step).await;
        self.leave_the_rest(deliveries, copied.as_deref().unwrap_or_default()).await?;
        let copied = copied.with_context(|| format!("target {}", self.target.placement.backend))?;
        step.copied = copied.len() as u64;
        Ok((step, copied))
    }

    async fn leave_the_rest(&self, mut claimed: Vec<Delivery>, copied: &[Copied]) -> Result<()> {
        let copied: HashSet<_> = copied.iter().map(|(_, receipt)| &receipt.0[..]).collect();
        claimed.retain(|it| !copied.contains(&it.receipt.0[..]));
        let ids: Vec<_> = claimed.iter().map(|it| it.message.id).collect();
        own_claims::record(&self.moves.catalog.store, self.source, &ids).await?;
        if copied.is_empty() {
            self.open_claims.fetch_sub(1, SeqCst);
            // Release the messages at once, since consumers may be able to use what the target
            // cannot take.
            self.source.client.release(&self.from, claimed, Change::HideFor(0)).await;
        }
        Ok(())
    }

    /// Says how many it removed.
    pub async fn remove(&self, copied: Vec<Copied>) -> anyhow::Result<u64> {
        if copied.is_empty() {
            return Ok(0);
        }
        let (ids, receipts): (Vec<_>, Vec<_>) = copied.into_iter().unzip();
        let removed = self.source.client.remove_undelivered(&self.from, receipts.into_iter()).await;
        if !removed.as_ref().is_ok_and(|removed| *removed == ids.len()) {
            own_claims::record(&self.moves.catalog.store, self.source, &ids).await?;
        }
        self.open_claims.fetch_sub(1, SeqCst);
        Ok(removed.with_context(|| at(self.source))? as u64)
    }

    /// Returns those that are now in the target.
    async fn copy(&self, deliveries: &[Delivery], step: &mut Step) -> Result<Vec<Copied>> {
        match self.copy_in_batches(deliveries, usize::MAX, step).await {
            // The backend has a limit that its profile does not show. Only some of the messages may
            // be over it, so each is tried alone.
            Err(error) if error.kind == ErrorKind::Refused => {
                (step.stuck, step.late) = Default::default();
                self.copy_in_batches(deliveries, 1, step).await
            }
            outcome => outcome,
        }
    }

    async fn copy_in_batches(
        &self,
        deliveries: &[Delivery],
        size: usize,
        step: &mut Step,
    ) -> Result<Vec<Copied>> {
        let (mut copied, mut blocked) = (Vec::new(), HashSet::new());
        for batch in deliveries.chunks(size) {
            let mut copies = Vec::with_capacity(batch.len());
            for Delivery { message, receipt } in batch {
                if blocked.contains(&message.group) {
                    continue;
                }
                let mut outcome = self.adapted(message).await.map(|copy| copies.push(copy));
                if size == 1 && outcome.is_ok() {
                    outcome = self.store(&std::mem::take(&mut copies)).await;
                }
                match outcome {
                    Ok(()) => {
                        copied.push((message.id, receipt.clone()));
                        step.late += u64::from(message.sent_at > self.late_after);
                    }
                    Err(error) if error.kind == ErrorKind::Refused => {
                        let (id, group, why) = (message.id, message.group.clone(), error.message);
                        blocked.extend(self.from.fifo.map(|_| group.clone()));
                        step.stuck.push(Stuck { id, group, why, seen_at: self.source.now() });
                    }
                    Err(error) => return Err(error),
                }
            }
            self.store(&copies).await?;
        }
        Ok(copied)
    }

    /// The message in the form that the target stores. The error is `Refused` if the target cannot
    /// take it.
    async fn adapted(&self, message: &Message) -> Result<Ingested> {
        let (mut message, target) = (message.clone(), self.target);
        let refused = |why: &dyn std::fmt::Display| Error::new(ErrorKind::Refused, why);
        if own_claims::are_counted_at(self.source) {
            // The copier's own claim was counted as a receive.
            message.receives = message.receives.saturating_sub(1);
            message.first_received_at = message.first_received_at.filter(|_| message.receives > 0);
        }
        // With the source's sequence number, it would go ahead of the messages that its group has here.
        message.sequence = message.sequence.filter(|_| !self.are_new);
        let was_plain = self.source.card.size.encoding == Encoding::Native;
        if was_plain || message.envelope.len() as u64 > target.card.size.max_message_bytes {
            let keys = &self.moves.keys;
            let content = keys.open(&message.envelope).await.map_err(|why| refused(&why))?;
            let bytes = Demand::MessageBytes(content.counted_bytes() as u64);
            target.admit(bytes).map_err(|why| refused(&why))?;
            let sealer = self.moves.keys.sealer_for(target).await;
            let sealer = sealer.map_err(|error| Error::new(ErrorKind::Unavailable, error))?;
            message.envelope = sealer.seal(&content)?;
        }
        let bytes = Demand::EnvelopeBytes(message.envelope.len() as u64);
        target.admit(bytes).map_err(|why| refused(&why))?;
        // On a standard queue a group only asks for fairness, which not every profile has.
        message.group =
            message.group.filter(|_| target.attributes.fifo || target.card.ordering.fair);
        Ok(Ingested { message, not_before: None })
    }

    async fn store(&self, copies: &[Ingested]) -> Result<()> {
        let LiveQueue { client, native, card, record, .. } = self.target;
        if copies.is_empty() {
            return Ok(());
        }
        if self.are_new {
            let catalog = &self.moves.catalog;
            let queue = catalog
                .cached(&record.name)
                .await?
                .filter(|it| it.record.incarnation == record.incarnation);
            return moving::ingest(&catalog.store, &queue.ok_or_else(Error::fenced)?, copies).await;
        }
        if !card.capabilities.holds_groups {
            return client.ingest(native, copies).await;
        }
        let take_over = |to| async move { handover_of(to)?.take_over(native, copies).await };
        let deadline = native.lease.deadline();
        client.backend.call_by(deadline, true, take_over).await.inspect(|()| client.wake())
    }
}
