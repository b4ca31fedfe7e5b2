//! The last stage: removing the source once it is known to be empty.

use super::{Run, waiting_for_quiet};
use crate::copier::{AtSource, at};
use crate::finish;
use crate::progress::{renew, share_removed_counts};
use anyhow::{Context, Result};
use qferry_contract::timing::LEASE;
use qferry_contract::{Error, ErrorKind};
use qferry_control::records::{Move, MoveState, Stage};
use qferry_engine::backends::handover_of;
use qferry_engine::queue::LiveQueue;
use std::time::Duration;

impl Run<'_> {
    pub(super) async fn retire(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        state: &MoveState,
    ) -> Result<Option<String>> {
        if self.moves.catalog.store.is_shared() && self.may_retire(source) {
            // Give the other replicas time to report the messages that were deleted through them.
            self.moves.pause(2 * LEASE).await;
        }
        if !source.card.capabilities.retires_if_empty {
            let looked = self.look_again(source, target, state).await;
            renew(self.moves, self.task).await?;
            let finish = finish::wanted(&self.moves.catalog.store, &self.task()).await?;
            match looked {
                // The source is still there, and the operator no longer waits for its removal.
                Ok(_) if finish.is_none_or(|it| it.keeps_inlet) => {
                    self.moves.advance_move(target, Stage::Sweeping, None).await?;
                    return Ok(None);
                }
                Ok(Some(Duration::ZERO)) => {}
                Ok(left) => return Ok(Some(waiting_for_quiet(left))),
                // An earlier run has removed the source, or part of it.
                Err(error) if is_missing_source(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let (native, only_if_empty) = (&source.native, source.card.capabilities.retires_if_empty);
        let retired = source.client.backend.call(true, |to| async move {
            if only_if_empty && !handover_of(to)?.retire_if_empty(native).await? {
                return Ok(false);
            }
            to.retire(native).await.map(|()| true)
        });
        if !retired.await.with_context(|| at(source))? {
            self.count(source, true).await?;
            self.copy(source, target, state).await?;
            return Ok(Some("the source still has messages".into()));
        }
        self.update_progress(|progress| progress.remaining = Some(0));
        self.end(source, target, false).await.map(|()| None)
    }

    /// Saves the last figures, and takes the source out of the move.
    pub(super) async fn end(
        &self,
        source: &LiveQueue,
        target: &LiveQueue,
        as_inlet: bool,
    ) -> Result<()> {
        self.update_progress(|progress| (progress.waiting, progress.paused) = (None, None));
        share_removed_counts(self.moves, &self.task()).await?;
        renew(self.moves, self.task).await?;
        if self.moves.end_move(target, &source.placement, as_inlet).await? {
            let Move { queue, from, to, progress, .. } = self.task();
            let (from, to, copied) = (from.backend, to.backend, progress.copied);
            tracing::info!(%queue, from, to, copied, as_inlet, "a queue has moved");
        }
        Ok(())
    }

    fn left_to_retire(&self, source: &LiveQueue) -> Option<Duration> {
        self.quiet.left_to_retire(&source.card, &source.placement.resource, self.known_at)
    }

    fn may_retire(&self, source: &LiveQueue) -> bool {
        source.card.capabilities.retires_if_empty
            || self.left_to_retire(source).is_some_and(|left| left < 2 * LEASE)
    }

    /// Copies and counts once more. This backend removes a queue even if it has messages, so it is
    /// watched until the last moment.
    async fn look_again(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        state: &MoveState,
    ) -> Result<Option<Duration>> {
        self.copy(source, target, state).await?;
        self.count(source, true).await?;
        Ok(self.left_to_retire(source).filter(|_| self.idle))
    }
}

fn is_missing_source(error: &anyhow::Error) -> bool {
    error.is::<AtSource>()
        && error.downcast_ref().is_some_and(|it: &Error| it.kind == ErrorKind::Fenced)
}
