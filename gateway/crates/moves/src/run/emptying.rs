//! The stages after the cut: copying the source's messages, and sweeping up late ones.

use super::{ROUND, Run, waiting_for_quiet};
use crate::copier::at;
use crate::progress::{renew, share_removed_counts};
use crate::quiet::{self, MOST_HELD_GROUPS};
use anyhow::{Context, Result};
use qferry_contract::Hold;
use qferry_control::records::{Move, MoveState, Stage};
use qferry_engine::backends::handover_of;
use qferry_engine::moving::{dedup, is_draining};
use qferry_engine::queue::LiveQueue;
use qferry_profiles::card::DeadLetterMode;
use qferry_rules::accounts::FullName;
use std::time::Duration;

impl Run<'_> {
    pub(super) async fn empty(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        state: &MoveState,
    ) -> Result<Option<String>> {
        if state.stage == Stage::Sweeping && self.finish.is_some_and(|it| it.keeps_inlet) {
            return self.end(source, target, true).await.map(|()| None);
        }
        let (stage, hold, waiting) = self.review(source, target, state).await?;
        if (stage, &hold) != (state.stage, &state.hold) {
            // The figures are saved first, so that whoever sees the next stage also sees the
            // figures that led to it.
            share_removed_counts(self.moves, &self.task()).await?;
            renew(self.moves, self.task).await?;
            let advanced = self.moves.advance_move(target, stage, hold).await?;
            if !advanced || stage != state.stage {
                return Ok(waiting);
            }
        }
        // The target orders copies by the hold, so they must be stored under the hold that was just
        // written.
        let current = self.moves.catalog.fresh(&target.record.name).await?;
        let Some(target) = current.filter(|it| it.placement.id == target.placement.id) else {
            return Ok(waiting);
        };
        if is_draining(&target) {
            (self.caught_up, self.idle) = (true, true);
            self.moves.pause(ROUND).await;
        } else {
            self.copy(source, &target, state).await?;
        }
        Ok(waiting)
    }

    /// Decides the next stage and hold from what is known of the source, and says what the move is
    /// waiting for.
    async fn review(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        state: &MoveState,
    ) -> Result<(Stage, Option<Hold>, Option<String>)> {
        let store = &self.moves.catalog.store;
        // These are read before the source is, so that a send in progress shows up in one or the
        // other.
        let mut groups = match state.hold {
            Some(_) => dedup::unanswered_groups(store, source).await?,
            None => Default::default(),
        };
        let unanswered = !groups.is_empty();
        share_removed_counts(self.moves, &self.task()).await?;
        let is_ending = source.card.capabilities.retires_if_empty
            || self.finish.is_some_and(|it| !it.keeps_inlet);
        let decides = self.caught_up && (is_ending || state.stage == Stage::Copying);
        let stored = self.count(source, decides).await?;
        if stored.is_none() && decides {
            renew(self.moves, self.task).await?;
        }
        let Move { touched_at, progress, .. } = self.task();
        let (touched_before, unanswered_before) =
            std::mem::replace(&mut self.seen, (touched_at, groups.len()));
        // Another replica has handled a message there, or a repeated send may have stored one.
        let is_touched = stored.is_none() && touched_at > touched_before;
        if is_touched
            || (groups.len() < unanswered_before && !source.card.capabilities.retires_if_empty)
        {
            self.quiet.disturb();
        }
        let left = self.quiet.left(&source.card, self.known_at).filter(|_| decides && self.idle);

        let hold = match &state.hold {
            None => None,
            Some(hold)
                if source.card.capabilities.lists_groups
                    && target.card.capabilities.holds_groups =>
            {
                let listed = source.client.backend.call(true, |to| async {
                    handover_of(to)?.groups(&source.native, MOST_HELD_GROUPS + 1).await
                });
                groups.extend(listed.await.with_context(|| at(source))?);
                quiet::narrowed(hold, groups)
            }
            Some(hold) if left != Some(Duration::ZERO) => Some(hold.clone()),
            Some(hold) => quiet::narrowed(hold, groups),
        };
        if hold.is_some() {
            let waiting = match stored {
                Some(0) if unanswered => "a send from before the cut may yet be repeated",
                _ if is_draining(target) => "consumers must empty the source; new messages wait",
                _ if !source.card.capabilities.lists_groups => {
                    "all new messages wait until the source has stayed empty for a minute or more"
                }
                _ => "new messages wait until the source has none of their group",
            };
            return Ok((Stage::Copying, hold, Some(waiting.into())));
        }
        if !progress.stuck.is_empty() {
            return Ok((Stage::Copying, None, Some("some messages cannot be copied".into())));
        }
        let sweeps = !source.card.capabilities.retires_if_empty
            && (self.caught_up || state.stage == Stage::Sweeping);
        let stay = if sweeps { Stage::Sweeping } else { Stage::Copying };
        if !is_ending {
            return Ok((stay, None, None));
        }
        let waiting = match left {
            Some(Duration::ZERO) => match self.dependant_of(source).await? {
                Some(name) => Some(format!("{name} still dead-letters into the source")),
                None => return Ok((Stage::Retiring, None, None)),
            },
            left => self.idle.then(|| waiting_for_quiet(left)),
        };
        Ok((stay, None, waiting))
    }

    /// A queue whose broker would go on dead-lettering into this placement.
    async fn dependant_of(&self, source: &LiveQueue) -> Result<Option<FullName>> {
        let catalog = &self.moves.catalog;
        if source.card.dead_letters.mode == DeadLetterMode::Native {
            for name in catalog.store.source_names(&source.record.name, "", u32::MAX).await? {
                let queue = catalog.fresh(&name).await?;
                if queue.is_some_and(|queue| queue.placement.backend == source.placement.backend) {
                    return Ok(Some(name));
                }
            }
        }
        Ok(None)
    }
}
