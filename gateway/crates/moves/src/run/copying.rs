//! A run's copying: several steps side by side, and the account of what they did.

use super::{COUNT_PERIOD, ROUND, Run};
use crate::copier::{Copier, HIDDEN_SECONDS, Step};
use crate::progress::renew;
use crate::report::MOST_STUCK;
use anyhow::{Context, Result};
use qferry_contract::timing::{LEASE, micros};
use qferry_contract::{Micros, seconds};
use qferry_control::records::{MoveState, Stage};
use qferry_engine::moving::own_claims;
use qferry_engine::queue::LiveQueue;
use std::sync::atomic::Ordering::SeqCst;
use tokio::time::Instant;

impl Run<'_> {
    /// Copies for about a second, or rests if there is nothing to copy.
    pub(super) async fn copy(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        state: &MoveState,
    ) -> Result<()> {
        // Nobody but a gateway can reach the resources of the other backends.
        let is_open = source.card.capabilities.shared_with_direct_clients;
        let late_after = if is_open { state.since + 2 * micros(LEASE) } else { Micros::MAX };
        if own_claims::are_counted_at(source) && !self.may_claim {
            self.before_first_claim(source, target).await?;
        }
        let copier = Copier::new(self.moves, source, target, late_after, self.open_claims);
        let began = Instant::now();
        // An idle source is asked once, since each call may be billed.
        let workers = if self.idle { 1 } else { copier.shape().0 };
        let (this, serial) = (&*self, self.claims);
        let work = async || {
            let mut sum = Step::default();
            loop {
                let step = this.step(&copier, source, serial).await?;
                sum.claimed += step.claimed;
                sum.copied += step.copied;
                sum.late += step.late;
                if step.copied == 0 || began.elapsed() > ROUND {
                    return anyhow::Ok(sum);
                }
            }
        };
        let sums = futures::future::join_all((0..workers).map(|_| work())).await;
        let (mut claimed, mut copied, mut late) = (0, 0, 0);
        for sum in sums {
            let sum = sum?;
            (claimed, copied, late) =
                (claimed + sum.claimed as u64, copied + sum.copied, late + sum.late);
        }
        self.claims += 1;
        (self.idle, self.caught_up) = (claimed == 0, claimed <= late);
        if claimed > 0 {
            self.quiet.disturb();
        }
        if copied == 0 {
            let pause = match claimed {
                0 if state.stage == Stage::Copying => ROUND / 4,
                0 => ROUND,
                // Consumers get their chance at what is stuck.
                _ => COUNT_PERIOD,
            };
            self.pause(pause.saturating_sub(began.elapsed())).await;
        }
        Ok(())
    }

    /// A source that counts claims is left alone while the target is down.
    async fn before_first_claim(&mut self, source: &LiveQueue, target: &LiveQueue) -> Result<()> {
        let answer = target.client.backend.call(true, |to| to.ping()).await;
        answer.with_context(|| format!("target {}", target.placement.backend))?;
        if self.open_claims.load(SeqCst) > 0 {
            own_claims::record_unknown(&self.moves.catalog.store, source).await?;
            self.open_claims.store(0, SeqCst);
        }
        self.may_claim = true;
        Ok(())
    }

    /// Copies are counted before they leave the source, so that a kill leaves none unaccounted for.
    async fn step(&self, copier: &Copier<'_>, source: &LiveQueue, serial: u64) -> Result<Step> {
        let (step, copied) = copier.bring(serial).await?;
        self.record(&step, source.now());
        if step.copied > 0 {
            let _turn = self.saving.lock().await;
            // If the control store is away, the lease runs out and ends the run.
            let _ = renew(self.moves, self.task).await;
        }
        let removed = copier.remove(copied).await;
        // One that is not removed now is copied again, and counted then.
        let left = step.copied.saturating_sub(*removed.as_ref().unwrap_or(&0));
        self.update_progress(|progress| progress.copied -= left);
        Ok(Step { copied: removed?, ..step })
    }

    fn record(&self, step: &Step, now: Micros) {
        self.update_progress(|progress| {
            progress.copied += step.copied;
            progress.remaining = progress.remaining.map(|left| left.saturating_sub(step.copied));
            progress.late += step.late;
            progress.last_late_at = (step.late > 0).then_some(now).or(progress.last_late_at);
            // One that no claim has met for a while has been consumed, or has expired.
            let since = now - seconds(HIDDEN_SECONDS) - micros(COUNT_PERIOD);
            let is_met_again = |id| step.stuck.iter().any(|stuck| stuck.id == id);
            let is_empty = progress.remaining == Some(0);
            progress.stuck.retain(|it| it.seen_at > since && !is_empty && !is_met_again(it.id));
            progress.stuck.extend(step.stuck.iter().cloned());
            progress.stuck.truncate(MOST_STUCK);
        });
    }
}
