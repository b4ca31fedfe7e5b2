//! Messages that a trigger has claimed: keeping them hidden, and letting go of them.

use futures::future::try_join_all;
use qferry_contract::{Delivery, Verdict};
use qferry_engine::audit::Service;
use qferry_engine::moving::own_claims;
use qferry_engine::queue::LiveQueue;
use qferry_rules::error::{Code, Result};
use qferry_rules::triggers::Hiding;
use qferry_sqs::Sqs;
use qferry_sqs::receipts::settle_own;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

/// Half of a claim's margin is for getting to the call, and half for the delete after it.
pub const MARGIN: Duration = Duration::from_secs(Hiding::MARGIN_SECONDS as u64 / 2);

const RECEIPTS_PER_CALL: usize = 500;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// They all come from one placement.
pub struct Held<'a> {
    pub sqs: &'a Sqs,
    pub queue: Arc<LiveQueue>,
    pub placement: Uuid,
    pub hiding: Hiding,
    pub deliveries: Vec<Delivery>,
    /// When the first of them can be received again.
    pub hidden_until: Instant,
}

impl Held<'_> {
    pub fn side(&self) -> &LiveQueue {
        self.queue.side_at(self.placement).unwrap_or(&self.queue)
    }

    fn period(&self) -> Duration {
        Duration::from_secs(self.hiding.seconds.into())
    }

    /// Fails unless the messages stay hidden for `time`, or for as long as one timeout can be.
    pub async fn hide_for(&mut self, time: Duration) -> Result<()> {
        let now = Instant::now();
        if now + (time + MARGIN).min(self.period().saturating_sub(MARGIN)) <= self.hidden_until {
            return Ok(());
        }
        self.extend().await
    }

    async fn extend(&mut self) -> Result<()> {
        let (asked_at, lost) = (Instant::now(), || {
            Code::MessageNotInflight.because("the batch's visibility timeout ran out")
        });
        // After the timeout another consumer may have the messages, and a receipt could still hide them.
        if !self.hiding.can_extend || self.hidden_until <= asked_at {
            return Err(lost());
        }
        let verdicts = self.settle(&self.deliveries, Some(self.hiding.seconds)).await?;
        // A handler may delete a message itself.
        if !verdicts.iter().all(|it| matches!(it, Verdict::Done | Verdict::Gone)) {
            return Err(lost());
        }
        self.hidden_until = asked_at + self.period();
        Ok(())
    }

    /// Extends the timeout whenever it is about to run out, for as long as `work` takes.
    pub async fn while_hidden<T>(&mut self, work: impl Future<Output = T>) -> T {
        let extending = async {
            loop {
                sleep_until(self.hidden_until - MARGIN.min(self.period() / 2)).await;
                if self.extend().await.is_err() {
                    sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            never = extending => never,
        }
    }

    pub async fn delete(&self, deliveries: &[Delivery]) -> Result<()> {
        let verdicts = self.settle(deliveries, None).await?;
        let deleted =
            deliveries.iter().zip(verdicts).filter(|(_, verdict)| *verdict == Verdict::Done);
        let ids = deleted.map(|(it, _)| it.message.id);
        self.sqs.catalog.backends.audit.record_own_messages(
            Service::Sqs,
            "DeleteMessage",
            &[&self.queue.native.arn],
            ids,
        );
        Ok(())
    }

    /// Lets messages whose call began at `called_at` come back when the queue's own timeout ends.
    ///
    /// If that is about when they would anyway, they are left alone, so a timeout that the handler
    /// has set stands.
    pub async fn retry_later(&self, deliveries: &[Delivery], called_at: Instant) -> Result<()> {
        let due = called_at + Duration::from_secs(self.queue.attributes.visibility_seconds.into());
        if self.hiding.can_extend && due + 2 * MARGIN < self.hidden_until {
            let left = due.saturating_duration_since(Instant::now()).as_secs_f64().ceil() as u32;
            let offered = &self.side().card.visibility;
            self.settle(deliveries, Some(left.max(offered.min_seconds))).await?;
        }
        Ok(())
    }

    /// Releases messages that no function has seen, and takes their receive back where the backend can.
    pub async fn give_back(&self, deliveries: Vec<Delivery>) {
        if !deliveries.is_empty() {
            own_claims::give_back(&self.sqs.catalog.store, self.side(), deliveries).await;
        }
    }

    async fn settle(&self, deliveries: &[Delivery], hide_for: Option<u32>) -> Result<Vec<Verdict>> {
        let settle = async |some: &[Delivery]| {
            let receipts: Vec<_> = some.iter().map(|it| it.receipt.clone()).collect();
            settle_own(self.sqs, &self.queue.record.name, self.placement, &receipts, hide_for).await
        };
        let calls: Vec<_> = deliveries.chunks(RECEIPTS_PER_CALL).map(settle).collect();
        Ok(try_join_all(calls).await?.concat())
    }
}
