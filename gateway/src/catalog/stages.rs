//! The changes that a move makes to its queue's record.
//!
//! Each is written over the version that was read, and is false if that is no longer the latest.

use super::lifecycle::next;
use super::store::Statement;
use super::{
    Catalog, GRACE, LiveQueue, Move, Placement, QueueRecord, Relocation, Site, Stage, State,
};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::timing::{STALE_WRITES, micros};
use qferry_contract::{Hold, Micros, Result, seconds};
use uuid::Uuid;

const FORMER_PLACEMENTS: usize = 4;

impl Catalog {
    /// `target` is new, or is the source of the move that this one reverses.
    pub async fn begin_move(
        &self,
        queue: &LiveQueue,
        target: Placement,
        family: &[String],
    ) -> Result<bool> {
        let (id, now) = (Uuid::new_v4(), self.store.now().await?);
        let task =
            self.account_of(id, &queue.record.name, [&queue.placement, &target], family, now)?;
        let begin = |record: &mut QueueRecord| {
            let (stage, reverses) = (Stage::Preparing, record.moving.now.is_some());
            record.moving.now = Some(Relocation { id, stage, reverses, hold: None, since: now });
            record.placements = vec![target, queue.placement.clone()];
        };
        self.revise(queue, now, task, begin).await
    }

    /// Calls off a move that has not been cut. One that reversed another gives way to that again.
    pub async fn call_off_move(&self, queue: &LiveQueue, family: &[String]) -> Result<bool> {
        let (record, id, now) = (&queue.record, Uuid::new_v4(), self.store.now().await?);
        let (Some(called_off), [target, staying]) = (&record.moving.now, &record.placements[..])
        else {
            return Ok(false);
        };
        if called_off.reverses {
            let task = self.account_of(id, &record.name, [target, staying], family, now)?;
            let resumed = Relocation {
                id,
                stage: Stage::Copying,
                since: self.store.timestamp(now),
                ..called_off.clone()
            };
            return self.revise(queue, now, task, |record| record.moving.now = Some(resumed)).await;
        }
        // The runner may still be making the target.
        let retirement = self.store.retirement(target, now + micros(STALE_WRITES) + GRACE)?;
        let undo = |record: &mut QueueRecord| {
            (record.moving.now, record.placements) = (None, vec![staying.clone()]);
        };
        self.revise(queue, now, vec![retirement, self.store.forgetting_move(&record.name)], undo)
            .await
    }

    fn account_of(
        &self,
        id: Uuid,
        queue: &str,
        placements: [&Placement; 2],
        family: &[String],
        started_at: Micros,
    ) -> Result<Vec<Statement>> {
        let ([from, to], queue, family) = (placements.map(Site::from), queue.into(), family.into());
        let task = Move { id, version: id, queue, from, to, family, started_at, ..Move::default() };
        self.store.beginning_move(&task)
    }

    /// The target takes the sends from here on. Both placements then need their settings again.
    pub async fn cut(&self, queue: &LiveQueue) -> Result<bool> {
        let (now, fifo) = (self.store.now().await?, queue.attributes.fifo);
        let cut = |record: &mut QueueRecord| {
            record.placements.reverse();
            record.state = State::Updating;
            if fifo {
                // A send that was left unanswered may be repeated, and then be repeated again.
                record.moving.remembers_until = now + 2 * DEDUP_WINDOW;
            }
            if let Some(relocation) = &mut record.moving.now {
                // From here on it is compared with the times at which messages were sent.
                (relocation.stage, relocation.since) = (Stage::Copying, self.store.timestamp(now));
                relocation.hold = fifo.then_some(Hold::Everything);
                let retention = seconds(queue.attributes.retention_seconds);
                record.moving.own_claims_until =
                    if relocation.reverses { now + retention } else { 0 };
            }
        };
        self.revise(queue, now, Vec::new(), cut).await
    }

    pub async fn advance_move(
        &self,
        queue: &LiveQueue,
        stage: Stage,
        hold: Option<Hold>,
    ) -> Result<bool> {
        let advance = |record: &mut QueueRecord| {
            if let Some(relocation) = &mut record.moving.now {
                (relocation.stage, relocation.hold) = (stage, hold);
            }
        };
        self.revise(queue, self.store.now().await?, Vec::new(), advance).await
    }

    /// Forgets a source that has been retired.
    pub async fn end_move(&self, queue: &LiveQueue, source: &Placement) -> Result<bool> {
        let end = |record: &mut QueueRecord| {
            (record.moving.now, record.placements) = (None, vec![queue.placement.clone()]);
            record.moving.former.insert(0, source.id);
            record.moving.former.truncate(FORMER_PLACEMENTS);
        };
        let estimate = vec![self.store.forgetting_note(&source.estimate_key())];
        self.revise(queue, self.store.now().await?, estimate, end).await
    }

    async fn revise(
        &self,
        queue: &LiveQueue,
        now: Micros,
        also: Vec<Statement>,
        change: impl FnOnce(&mut QueueRecord),
    ) -> Result<bool> {
        let mut new = next(&queue.record, queue.record.state);
        change(&mut new);
        let replaced = self.replace_and(Some(&queue.record), &new, now, also).await?;
        // Reading it back tells this replica's long polls.
        self.fresh(&new.name).await.map(|_| replaced)
    }
}
