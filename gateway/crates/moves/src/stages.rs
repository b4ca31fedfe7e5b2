//! The changes that a move makes to its queue's record.
//!
//! Each is written over the version that was read, and returns false if that is no longer the
//! latest.

use crate::inlets::Inlet;
use crate::job::Job;
use crate::state::Moves;
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::timing::{STALE_WRITES, micros};
use qferry_contract::{Hold, Micros, Result, random, seconds};
use qferry_control::records::{GRACE, Move, MoveState, Placement, QueueRecord, Site, Stage, State};
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::FullName;
use uuid::Uuid;

const FORMER_PLACEMENTS: usize = 4;

impl Moves {
    /// `target` is new, or is the source of the move that this one reverses.
    pub(crate) async fn begin_move(
        &self,
        queue: &LiveQueue,
        target: Placement,
        family: &[FullName],
    ) -> Result<bool> {
        let (id, now) = (random::id(), self.catalog.store.now().await?);
        let task = self.catalog.store.inserting_move(&new_move(
            id,
            queue,
            [&queue.placement, &target],
            family,
            now,
        ))?;
        let begin = |record: &mut QueueRecord| {
            let (stage, reverses) = (Stage::Preparing, record.moving.now.is_some());
            record.moving.now =
                Some(Box::new(MoveState { id, stage, reverses, hold: None, since: now }));
            record.placements = vec![target, queue.placement.clone()];
        };
        self.catalog.revise(queue, now, task, begin).await
    }

    /// Cancels a move that has not been cut. If it was reversing another move, that one resumes.
    pub(crate) async fn call_off_move(
        &self,
        queue: &LiveQueue,
        family: &[FullName],
    ) -> Result<bool> {
        let (record, id, now) = (&queue.record, random::id(), self.catalog.store.now().await?);
        let (Some(called_off), [target, staying]) = (&record.moving.now, &record.placements[..])
        else {
            return Ok(false);
        };
        if called_off.reverses {
            let task = self.catalog.store.inserting_move(&new_move(
                id,
                queue,
                [target, staying],
                family,
                now,
            ))?;
            let resumed = MoveState {
                id,
                stage: Stage::Copying,
                since: self.catalog.store.timestamp(now),
                ..MoveState::clone(called_off)
            };
            return self
                .catalog
                .revise(queue, now, task, |record| record.moving.now = Some(resumed.into()))
                .await;
        }
        // The target is removed only after a wait, since the runner may still be creating it.
        let retirement =
            self.catalog.store.retirement(target, now + micros(STALE_WRITES) + GRACE)?;
        let undo = |record: &mut QueueRecord| {
            (record.moving.now, record.placements) = (None, vec![staying.clone()]);
        };
        self.catalog
            .revise(
                queue,
                now,
                vec![retirement, self.catalog.store.deleting_move(&record.name)],
                undo,
            )
            .await
    }

    /// The target takes the sends from here on. Both placements then need their settings again.
    pub(crate) async fn cut(&self, queue: &LiveQueue) -> Result<bool> {
        let (now, fifo) = (self.catalog.store.now().await?, queue.attributes.fifo);
        let cut = |record: &mut QueueRecord| {
            record.placements.reverse();
            record.state = State::Updating;
            if fifo {
                // The entries are consulted for two windows: an unanswered send may be repeated at
                // the end of the first, and that repeat starts another.
                record.moving.remembers_until = now + 2 * DEDUP_WINDOW;
            }
            if let Some(state) = &mut record.moving.now {
                // `since` becomes a timestamp here, because it is now compared with the times at
                // which messages were sent.
                (state.stage, state.since) = (Stage::Copying, self.catalog.store.timestamp(now));
                state.hold = fifo.then_some(Hold::Everything);
                let retention = seconds(queue.attributes.retention_seconds);
                record.moving.own_claims_until = if state.reverses { now + retention } else { 0 };
            }
        };
        self.catalog.revise(queue, now, Vec::new(), cut).await
    }

    pub(crate) async fn advance_move(
        &self,
        queue: &LiveQueue,
        stage: Stage,
        hold: Option<Hold>,
    ) -> Result<bool> {
        let advance = |record: &mut QueueRecord| {
            if let Some(state) = &mut record.moving.now {
                (state.stage, state.hold) = (stage, hold);
            }
        };
        self.catalog.revise(queue, self.catalog.store.now().await?, Vec::new(), advance).await
    }

    /// Removes a source from the queue's record. It has been retired, or it is kept `as_inlet`.
    pub(crate) async fn end_move(
        &self,
        queue: &LiveQueue,
        source: &Placement,
        as_inlet: bool,
    ) -> Result<bool> {
        let end = |record: &mut QueueRecord| {
            (record.moving.now, record.placements) = (None, vec![queue.placement.clone()]);
            record.moving.former.insert(0, source.id);
            record.moving.former.truncate(FORMER_PLACEMENTS);
            record.moving.inlet =
                as_inlet.then(|| source.clone().into()).or(record.moving.inlet.take());
        };
        let store = &self.catalog.store;
        let mut also = vec![store.deleting_entry(&source.estimate_key())];
        if as_inlet {
            let (queue, backend) = (queue.record.name.clone(), source.backend.clone());
            let inlet = Inlet { queue, backend, placement: source.id, ..Inlet::default() };
            also.push(store.inserting_entry(&source.inlet_key(), &Job::entry(inlet)));
        }
        self.catalog.revise(queue, store.now().await?, also, end).await
    }

    /// Makes the queue's inlet the source of a move again, which can then be finished.
    pub(crate) async fn sweep_inlet(&self, queue: &LiveQueue, inlet: &Placement) -> Result<bool> {
        let (store, id) = (&self.catalog.store, random::id());
        let (now, family) = (store.now().await?, std::slice::from_ref(&queue.record.name));
        // A runner's name tells the first run that claims may be left over, here from the draining.
        let task = Move {
            closes_inlet: true,
            runner: Some(id),
            ..new_move(id, queue, [inlet, &queue.placement], family, now)
        };
        let mut also = store.inserting_move(&task)?;
        also.push(store.deleting_entry(&inlet.inlet_key()));
        let sweep = |record: &mut QueueRecord| {
            let (stage, since) = (Stage::Sweeping, store.timestamp(now));
            record.moving.now =
                Some(Box::new(MoveState { id, stage, reverses: false, hold: None, since }));
            (record.moving.inlet, record.placements) =
                (None, vec![inlet.clone(), queue.placement.clone()]);
        };
        self.catalog.revise(queue, now, also, sweep).await
    }
}

fn new_move(
    id: Uuid,
    queue: &LiveQueue,
    placements: [&Placement; 2],
    family: &[FullName],
    started_at: Micros,
) -> Move {
    let ([from, to], queue, family) =
        (placements.map(Site::from), queue.record.name.clone(), family.into());
    Move { id, version: id, queue, from, to, family, started_at, ..Move::default() }
}
