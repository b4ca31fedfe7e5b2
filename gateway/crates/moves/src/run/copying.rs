//! Copying for one round: several steps side by side, and the progress that they make.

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
    /// Copies for about a second, or pauses if there is nothing to copy.
    pub(super) async fn copy(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        state: &MoveState,
    ) -> Result<()> {
        // Only on a backend that clients can reach directly can a message arrive late.
        let is_open = source.card.capabilities.shared_with_direct_clients;
        let late_after = if is_open { state.since + 2 * micros(LEASE) } else { Micros::MAX };
        if own_claims::are_counted_at(source) && !self.may_claim {
            self.before_first_claim(source, target).await?;
        }
        let copier = match self.task.lock().closes_inlet {
            true => Copier::for_inlet(self.moves, source, target, self.open_claims),
            false => Copier::new(self.moves, source, target, late_after, self.open_claims),
        };
        let copier = copier.idle(self.polls_long);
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
                if step.copied == 0 || this.polls_long || began.elapsed() > ROUND {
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
                // Nothing could be copied. A longer pause lets consumers receive the stuck
                // messages.
                _ => COUNT_PERIOD,
            };
            self.moves.pause(pause.saturating_sub(began.elapsed())).await;
        }
        Ok(())
    }

    /// Checks that the target answers before claiming from a source that counts claims as receives.
    /// Also records the claims that an interrupted run left unaccounted for.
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

    /// Copies are counted before they are removed from the source, so that a crash cannot leave any
    /// out of the report.
    async fn step(&self, copier: &Copier<'_>, source: &LiveQueue, serial: u64) -> Result<Step> {
        let (step, copied) = copier.bring(serial).await?;
        self.record(&step, source.now());
        if step.copied > 0 {
            let _turn = self.saving.lock().await;
            // If the control store does not answer, the lease runs out and ends the run.
            let _ = renew(self.moves, self.task).await;
        }
        let removed = copier.remove(copied).await;
        // A message that could not be removed will be copied again, and is counted then.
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
            // A stuck message that no claim has returned for a while has been consumed, or has
            // expired.
            let since = now - seconds(HIDDEN_SECONDS) - micros(COUNT_PERIOD);
            let is_met_again = |id| step.stuck.iter().any(|stuck| stuck.id == id);
            let is_empty = progress.remaining == Some(0);
            progress.stuck.retain(|it| it.seen_at > since && !is_empty && !is_met_again(it.id));
            progress.stuck.extend(step.stuck.iter().cloned());
            progress.stuck.truncate(MOST_STUCK);
        });
    }
}
