//! Taking a move through its stages. Every step can be repeated, so a run may die at any point.

use super::copier::{AtSource, at, handover_of};
use super::quiet::{self, MOST_HELD_GROUPS, Quiet};
use super::runner::{renew, share_departures};
use super::{is_draining, memory, source_of};
use crate::catalog::{GRACE, LiveQueue, Move, Progress, Relocation, Stage, State};
use crate::sqs::Service;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::timing::{LEASE, STALE_WRITES, micros};
use qferry_contract::{Error, ErrorKind, Hold, Micros, Queue};
use qferry_profiles::card::DeadLetterMode;
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long it copies before it looks at the source as a whole again.
pub const STINT: Duration = Duration::from_secs(1);

/// How often a source is counted while no decision depends on it. Some counts are billed scans.
pub const COUNT_PERIOD: Duration = Duration::from_secs(5);

pub struct Run<'a> {
    pub(super) service: &'a Service,
    pub(super) task: &'a Mutex<Move>,
    /// Steps take turns to save, so that they leave other replicas room to write to the move.
    pub(super) saving: tokio::sync::Mutex<()>,
    /// When this run first read the move's record, or once it has read that, the cut.
    known_at: Instant,
    counted_at: Option<Instant>,
    pub(super) claims: u64,
    /// Claims at the source, by this run or the one before, that are not accounted for.
    pub(super) open_claims: &'a AtomicU32,
    pub(super) may_claim: bool,
    /// The last stint found no message from before the cut.
    pub(super) caught_up: bool,
    /// It found none at all.
    pub(super) idle: bool,
    pub(super) quiet: Quiet,
    /// What the last review saw of other replicas' work at the source.
    seen: (Micros, usize),
}

impl<'a> Run<'a> {
    pub fn new(service: &'a Service, task: &'a Mutex<Move>, open_claims: &'a AtomicU32) -> Self {
        Self {
            service,
            task,
            saving: Default::default(),
            known_at: Instant::now(),
            counted_at: None,
            claims: 0,
            open_claims,
            may_claim: false,
            caught_up: false,
            idle: false,
            quiet: Quiet::default(),
            seen: (0, 0),
        }
    }

    /// True if the move has ended, and false if the gateway is stopping.
    pub async fn go_on(mut self) -> Result<bool> {
        let (catalog, Move { id, queue: name, .. }) = (&self.service.catalog, self.task());
        let mut was_cut = None;
        while !self.service.stopping.is_cancelled() {
            let Some(queue) = catalog.fresh(&name).await? else { return Ok(true) };
            let Some(relocation) = queue.record.moving.now.as_ref().filter(|it| it.id == id) else {
                return Ok(true);
            };
            let is_cut = relocation.stage != Stage::Preparing;
            if was_cut.replace(is_cut) != Some(is_cut) {
                (self.known_at, self.quiet) = (Instant::now(), Quiet::default());
            }
            let other = source_of(&queue)?;
            if queue.record.state == State::Updating {
                let provisioned = catalog.provision(&queue.record).await;
                provisioned.context("applying the queue's settings")?;
                continue;
            }
            let left = wait_after_cut(&queue, relocation).saturating_sub(self.known_at.elapsed());
            if !left.is_zero() {
                let why = || format!("the reversed move has {} s to stop", left.as_secs());
                self.note(|progress| progress.waiting = (left > LEASE).then(why));
                self.rest(left.min(STINT)).await;
                continue;
            }
            let waiting = match relocation.stage {
                Stage::Preparing => self.prepare(&queue, other, relocation).await?,
                Stage::Copying | Stage::Sweeping => self.empty(other, &queue, relocation).await?,
                Stage::Retiring => self.retire(other, &queue, relocation).await?,
            };
            self.note(|progress| (progress.waiting, progress.paused) = (waiting, None));
        }
        Ok(false)
    }

    fn task(&self) -> Move {
        self.task.lock().clone()
    }

    pub(super) fn note(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.task.lock().progress);
    }

    pub(super) async fn rest(&self, pause: Duration) {
        self.service.stopping.run_until_cancelled(sleep(pause)).await;
    }

    async fn prepare(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        relocation: &Relocation,
    ) -> Result<Option<String>> {
        let (catalog, fifo) = (&self.service.catalog, source.attributes.fifo);
        // Some backends make their resources only for a first revision.
        let first = Queue { revision: 1, ..Queue::clone(&target.native) };
        let provision = async || {
            let made = target.traffic.backend.call(true, |to| to.provision(&first)).await;
            made.with_context(|| format!("target {}", target.placement.backend))
        };
        let is_first_look = self.counted_at.is_none();
        self.count(source, false).await?;
        if is_first_look {
            provision().await?;
        }
        if fifo {
            let mut left = STALE_WRITES.saturating_sub(self.known_at.elapsed());
            if !source.card.capabilities.exports_dedup {
                // By the store's clock, so that a restart does not begin the five minutes again.
                let end = relocation.since + GRACE + micros(STALE_WRITES) + DEDUP_WINDOW;
                let recording = u64::try_from(end - catalog.store.now().await?).unwrap_or(0);
                left = left.max(Duration::from_micros(recording));
            }
            if !left.is_zero() {
                self.rest(left.min(STINT)).await;
                let left = left.as_secs();
                return Ok(Some(format!("recording deduplication ids for another {left} s")));
            }
            if source.card.capabilities.exports_dedup {
                memory::export(&catalog.store, source).await.with_context(|| at(source))?;
            }
            // Sends must not be cut over to a target that has gone down since.
            provision().await?;
        }
        catalog.cut(source).await?;
        self.counted_at = None;
        Ok(None)
    }

    async fn count(&mut self, source: &LiveQueue, urgent: bool) -> Result<Option<u64>> {
        if urgent || self.counted_at.is_none_or(|then| then.elapsed() > COUNT_PERIOD) {
            let asked_at = Instant::now();
            let counts = source.traffic.counts(&source.native).await.with_context(|| at(source))?;
            let stored = quiet::stored(&source.card, counts);
            self.note(|progress| progress.remaining = stored);
            self.quiet.looked(stored, asked_at, Instant::now());
            self.counted_at = Some(Instant::now());
        }
        Ok(self.task.lock().progress.remaining)
    }

    async fn empty(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        relocation: &Relocation,
    ) -> Result<Option<String>> {
        let (stage, hold, waiting) = self.review(source, target, relocation).await?;
        if (stage, &hold) != (relocation.stage, &relocation.hold) {
            // Whoever sees the next stage sees the figures that led to it.
            share_departures(self.service, &self.task()).await?;
            renew(self.service, self.task).await?;
            let advanced = self.service.catalog.advance_move(target, stage, hold).await?;
            if !advanced || stage != relocation.stage {
                return Ok(waiting);
            }
        }
        // Copies are placed by the hold, so they need the one that was just written.
        let current = self.service.catalog.fresh(&target.record.name).await?;
        let Some(target) = current.filter(|it| it.placement.id == target.placement.id) else {
            return Ok(waiting);
        };
        if is_draining(&target) {
            (self.caught_up, self.idle) = (true, true);
            self.rest(STINT).await;
        } else {
            self.copy(source, &target, relocation).await?;
        }
        Ok(waiting)
    }

    /// The stage and the hold that what is known of the source calls for, and what is awaited.
    async fn review(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        relocation: &Relocation,
    ) -> Result<(Stage, Option<Hold>, Option<String>)> {
        let store = &self.service.catalog.store;
        // Read before the source is, so that a send is seen in one or the other.
        let mut groups = match relocation.hold {
            Some(_) => memory::unanswered_groups(store, source).await?,
            None => Default::default(),
        };
        let unanswered = !groups.is_empty();
        share_departures(self.service, &self.task()).await?;
        let is_ending = source.card.capabilities.retires_if_empty || self.task().finishing;
        let decides = self.caught_up && (is_ending || relocation.stage == Stage::Copying);
        let stored = self.count(source, decides).await?;
        if stored.is_none() && decides {
            renew(self.service, self.task).await?;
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

        let hold = match &relocation.hold {
            None => None,
            Some(hold)
                if source.card.capabilities.lists_groups
                    && target.card.capabilities.holds_groups =>
            {
                let listed = source.traffic.backend.call(true, |to| async {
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
                _ => "new messages wait until the source has none of their group",
            };
            return Ok((Stage::Copying, hold, Some(waiting.into())));
        }
        if !progress.stuck.is_empty() {
            return Ok((Stage::Copying, None, Some("some messages cannot be copied".into())));
        }
        let sweeps = !source.card.capabilities.retires_if_empty
            && (self.caught_up || relocation.stage == Stage::Sweeping);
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
    async fn dependant_of(&self, source: &LiveQueue) -> Result<Option<String>> {
        let catalog = &self.service.catalog;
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

    fn left_to_retire(&self, source: &LiveQueue) -> Option<Duration> {
        self.quiet.left_to_retire(&source.card, &source.placement.resource, self.known_at)
    }

    fn may_retire(&self, source: &LiveQueue) -> bool {
        source.card.capabilities.retires_if_empty
            || self.left_to_retire(source).is_some_and(|left| left < 2 * LEASE)
    }

    /// A broker removes a queue whatever is in it, so it is watched up to the last moment.
    async fn look_again(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        relocation: &Relocation,
    ) -> Result<Option<Duration>> {
        self.copy(source, target, relocation).await?;
        self.count(source, true).await?;
        Ok(self.left_to_retire(source).filter(|_| self.idle))
    }

    async fn retire(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        relocation: &Relocation,
    ) -> Result<Option<String>> {
        if self.service.config.control.is_some() && self.may_retire(source) {
            // Time for the other replicas to add what was settled through them.
            self.rest(2 * LEASE).await;
        }
        if !source.card.capabilities.retires_if_empty {
            match self.look_again(source, target, relocation).await {
                Ok(Some(Duration::ZERO)) => {}
                Ok(left) => return Ok(Some(waiting_for_quiet(left))),
                // An earlier run removed it, or some of it.
                Err(error) if is_missing_source(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let (native, only_if_empty) = (&source.native, source.card.capabilities.retires_if_empty);
        let retired = source.traffic.backend.call(true, |to| async move {
            if only_if_empty && !handover_of(to)?.retire_if_empty(native).await? {
                return Ok(false);
            }
            to.retire(native).await.map(|()| true)
        });
        if !retired.await.with_context(|| at(source))? {
            self.count(source, true).await?;
            self.copy(source, target, relocation).await?;
            return Ok(Some("the source still has messages".into()));
        }
        self.note(|it| (it.remaining, it.waiting, it.paused) = (Some(0), None, None));
        share_departures(self.service, &self.task()).await?;
        renew(self.service, self.task).await?;
        self.service.catalog.end_move(target, &source.placement).await?;
        let Move { queue, from, to, progress, .. } = self.task();
        let (from, to, copied) = (from.backend, to.backend, progress.copied);
        tracing::info!(queue, from, to, copied, "a queue has moved");
        Ok(None)
    }
}

/// How long after reading the cut a run leaves the source alone.
fn wait_after_cut(target: &LiveQueue, relocation: &Relocation) -> Duration {
    // A backend that keys messages by id would merge one that is copied back with the original, and
    // a step of the reversed move that is still under way would then delete both.
    let keys_by_id = target.card.capabilities.keys_by_message_id;
    match relocation.stage {
        Stage::Copying if relocation.reverses && keys_by_id => STALE_WRITES,
        // Until every replica has heard of the cut.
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

fn is_missing_source(error: &anyhow::Error) -> bool {
    error.is::<AtSource>()
        && error.downcast_ref().is_some_and(|it: &Error| it.kind == ErrorKind::Fenced)
}
