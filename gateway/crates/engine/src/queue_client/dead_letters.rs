//! Dead-lettering across backends: ingest, then delete. It may duplicate, and never loses.

use super::plan::DeadLetters;
use super::{LeasedQueue, QueueClient};
use crate::audit::Service;
use qferry_contract::{Delivery, Ingested, Result, tasks};
use qferry_profiles::Demand;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

/// How long a claim waits for a free slot. Earlier batches may be stuck on a backend that is down.
const TIMEOUT: Duration = Duration::from_millis(500);

impl QueueClient {
    /// Forwards in the background. What is not forwarded stays hidden, and a later claim finds it.
    pub async fn forward(
        self: &Arc<Self>,
        source: &LeasedQueue,
        to: &DeadLetters,
        overdue: Vec<Delivery>,
    ) {
        if overdue.is_empty() {
            return;
        }
        let slot = Arc::clone(&self.forwarding).acquire_owned();
        let Ok(Ok(slot)) = tokio::time::timeout(TIMEOUT, slot).await else {
            return;
        };
        let (client, source, to) = (Arc::clone(self), Arc::clone(source), to.clone());
        tasks::spawn(async move {
            if let Err(error) = client.hand_over(&source, &to, overdue).await {
                tracing::warn!(queue = to.redrive.source_arn, %error, "dead letters must wait");
            }
            drop(slot);
        });
    }

    pub(super) fn record_dead_letters(&self, to: &DeadLetters, ids: &[Uuid]) {
        self.count_dead_letters(ids.len());
        to.target.count_arrivals(ids.len());
        let queues = [&*to.redrive.source_arn, to.target.arn()];
        self.backend.audit.record_dead_letters(Service::Sqs, &queues, ids);
    }

    async fn hand_over(
        self: &Arc<Self>,
        source: &LeasedQueue,
        to @ DeadLetters { redrive, target }: &DeadLetters,
        overdue: Vec<Delivery>,
    ) -> Result<()> {
        let now = self.backend.host.clock.now();
        let fits = |letter: &Delivery| {
            let bytes = Demand::EnvelopeBytes(letter.message.envelope.len() as u64);
            let fit = target.admit(bytes);
            let (queue, id) = (&redrive.source_arn, letter.message.id);
            fit.inspect_err(|why| tracing::warn!(queue, %id, %why, "a dead letter must stay"))
                .is_ok()
        };
        let split = |Delivery { mut message, receipt }| {
            // A FIFO queue knows a repeated dead letter by its id and its receive count. A broker
            // raises that count with each attempt to forward, so those attempts are left out. A
            // message that is going round a cycle of queues needs its higher count to look new.
            if source.fifo.is_some() && message.dead_letter_source.is_none() {
                message.receives = message.receives.min(redrive.max_receives);
            }
            let message = message.into_dead_letter(&redrive.source_arn, source.fifo.is_some(), now);
            (Ingested { message, not_before: None }, receipt)
        };
        let (letters, receipts): (Vec<_>, Vec<_>) =
            overdue.into_iter().filter(fits).map(split).unzip();
        target.ingest(&letters).await?;
        self.remove_undelivered(source, receipts.into_iter()).await?;
        let ids: Vec<_> = letters.iter().map(|letter| letter.message.id).collect();
        self.record_dead_letters(to, &ids);
        self.wake();
        Ok(())
    }
}
