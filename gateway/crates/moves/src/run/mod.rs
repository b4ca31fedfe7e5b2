//! Taking a move through its stages. Every step can be repeated, so a run may die at any point.

mod copying;
mod emptying;
mod preparing;
mod retiring;

use crate::copier::at;
use crate::finish;
use crate::quiet::{self, Quiet};
use crate::state::Moves;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use qferry_contract::Micros;
use qferry_contract::timing::{LEASE, STALE_WRITES};
use qferry_control::records::{Finish, Move, MoveState, Progress, Stage, State};
use qferry_engine::moving::source_of;
use qferry_engine::queue::LiveQueue;
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use tokio::time::Instant;

/// How long a run copies before it reviews the source again.
const ROUND: Duration = Duration::from_secs(1);

/// How often a source is counted while no decision depends on it. Some counts are billed scans.
const COUNT_PERIOD: Duration = Duration::from_secs(5);

/// The same, while a sweep is waiting in long polls. Together they make 4,608 calls a day.
const IDLE_COUNT_PERIOD: Duration = Duration::from_secs(300);

pub struct Run<'a> {
    moves: &'a Moves,
    task: &'a Mutex<Move>,
    /// Steps save one at a time, so that other replicas also get a chance to write to the move's
    /// record.
    saving: tokio::sync::Mutex<()>,
    /// When this run first read the move's record, and later, when it first read the cut.
    known_at: Instant,
    counted_at: Option<Instant>,
    claims: u64,
    /// Claims at the source, by this run or the one before, that are not accounted for.
    open_claims: &'a AtomicU32,
    may_claim: bool,
    /// The last round found no message from before the cut.
    caught_up: bool,
    /// The last round found no message at all.
    idle: bool,
    /// The operator's request to finish, if it counted at the start of this round.
    finish: Option<Finish>,
    /// The source is being swept with long polls, since it is idle and nobody waits for the end.
    polls_long: bool,
    quiet: Quiet,
    /// The move's `touched_at`, and the number of groups with an unanswered send, at the last
    /// review.
    seen: (Micros, usize),
}

impl<'a> Run<'a> {
    pub fn new(moves: &'a Moves, task: &'a Mutex<Move>, open_claims: &'a AtomicU32) -> Self {
        Self {
            moves,
            task,
            saving: Default::default(),
            known_at: Instant::now(),
            counted_at: None,
            claims: 0,
            open_claims,
            may_claim: false,
            caught_up: false,
            idle: false,
            finish: None,
            polls_long: false,
            quiet: Quiet::default(),
            seen: (0, 0),
        }
    }

    /// True if the move has ended, and false if the gateway is stopping.
    pub async fn drive(mut self) -> Result<bool> {
        let (catalog, Move { id, queue: name, .. }) = (&self.moves.catalog, self.task());
        let mut was_cut = None;
        while !self.moves.stopping.is_cancelled() {
            let Some(queue) = catalog.fresh(&name).await? else { return Ok(true) };
            let Some(state) = queue.record.moving.now.as_ref().filter(|it| it.id == id) else {
                return Ok(true);
            };
            let is_cut = state.stage != Stage::Preparing;
            if was_cut.replace(is_cut) != Some(is_cut) {
                (self.known_at, self.quiet) = (Instant::now(), Quiet::default());
            }
            let other = source_of(&queue)?;
            if queue.record.state == State::Updating {
                let provisioned = catalog.provision(&queue.record).await;
                provisioned.context("applying the queue's settings")?;
                continue;
            }
            let left = wait_after_cut(&queue, state).saturating_sub(self.known_at.elapsed());
            if !left.is_zero() {
                let why = || format!("the reversed move has {} s to stop", left.as_secs());
                self.update_progress(|progress| progress.waiting = (left > LEASE).then(why));
                self.moves.pause(left.min(ROUND)).await;
                continue;
            }
            self.finish = finish::wanted(&catalog.store, &self.task()).await?;

            let is_resting = state.stage == Stage::Sweeping && self.finish.is_none();
            self.polls_long = is_resting && self.idle && other.long_poll().is_some();
            let waiting = match state.stage {
                Stage::Preparing => self.prepare(&queue, other, state).await?,
                Stage::Copying | Stage::Sweeping => self.empty(other, &queue, state).await?,
                Stage::Retiring => self.retire(other, &queue, state).await?,
            };
            self.update_progress(|progress| (progress.waiting, progress.paused) = (waiting, None));
        }
        Ok(false)
    }

    fn task(&self) -> Move {
        self.task.lock().clone()
    }

    fn update_progress(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.task.lock().progress);
    }

    async fn count(&mut self, source: &LiveQueue, urgent: bool) -> Result<Option<u64>> {
        let period = if self.polls_long { IDLE_COUNT_PERIOD } else { COUNT_PERIOD };
        if urgent || self.counted_at.is_none_or(|then| then.elapsed() > period) {
            let asked_at = Instant::now();
            let counts = source.client.counts(&source.native).await.with_context(|| at(source))?;
            let stored = quiet::stored(&source.card, counts);
            self.update_progress(|progress| progress.remaining = stored);
            self.quiet.looked(stored, asked_at, Instant::now());
            self.counted_at = Some(Instant::now());
        }
        Ok(self.task.lock().progress.remaining)
    }
}

/// How long after reading the cut a run leaves the source alone.
fn wait_after_cut(target: &LiveQueue, state: &MoveState) -> Duration {
    // A backend that keys messages by id would merge one that is copied back with the original, and
    // a step of the reversed move that is still under way would then delete both.
    let keys_by_id = target.card.capabilities.keys_by_message_id;
    match state.stage {
        Stage::Copying if state.reverses && keys_by_id => STALE_WRITES,
        // Wait until every replica has read the cut.
        Stage::Copying => LEASE,
        _ => Duration::ZERO,
    }
}

fn waiting_for_quiet(left: Option<Duration>) -> String {
    match left {
        None => "messages are in flight or delayed at the source".into(),
        Some(left) => format!("the source must stay quiet for {} s", left.as_secs() + 1),
    }
}
