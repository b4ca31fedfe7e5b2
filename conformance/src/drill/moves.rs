//! Moves the drill's queue under load, with faults on every replica and relay in each phase.

use super::caller::Caller;
use super::consumer::Held;
use super::faults::Fault;
use super::injector::{Injector, all_alive};
use super::options::Hop;
use super::plan;
use super::shared::{SECOND, Shared, pause};
use super::{Options, Progress};
use crate::lean::{Failure, call_admin};
use anyhow::{Context, Result, bail, ensure};
use qferry_checker::history::{Id, Receive, Time};
use qferry_profiles::Card;
use rand::RngExt;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(20);

/// How long a move may show no change. Before a FIFO cut, five minutes of it are expected.
const LONGEST_STANDSTILL: Time = 480 * SECOND;

/// A move's messages come in this many parts: two before it starts, one for each phase, and a rest.
const PARTS: Id = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Preparing,
    Copying,
    Sweeping,
    Retiring,
    Done,
}

/// One queue's move, as the gateway tells it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueMove {
    pub queue: String,
    pub phase: Phase,
    pub copied: u64,
    pub settled_at_source: u64,
    pub expired: u64,
    pub stuck: Vec<Value>,
    pub paused: Option<String>,
}

#[derive(Deserialize)]
struct Answer {
    moves: Vec<QueueMove>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Move {
    pub from: String,
    pub to: String,
    pub seconds: u64,
    /// The phase that was last seen before each round of faults.
    pub killed_in: Vec<Phase>,
    /// Received before the move, and deleted after its cut and a restart.
    pub receipts_across_cut: u64,
    /// FIFO sends from before the cut that were made again after it.
    pub repeats_across_cut: u64,
    /// The drill's queue, and its dead-letter queue if it has one.
    pub queues: Vec<QueueMove>,
}

pub struct Mover<'a, 'b> {
    pub options: &'a Options,
    pub shared: &'a Shared,
    pub injector: &'a mut Injector<'b>,
    pub moves: &'a mut Vec<Move>,
    pub progress: Progress<'a>,
    pub caller: Caller,
    pub rng: StdRng,
    pub received: Vec<Receive>,
}

impl Mover<'_, '_> {
    /// Returns what the mover itself received.
    pub async fn run(mut self) -> Result<Vec<Receive>> {
        let (Options { card, moves, messages, dead_letters, .. }, shared) =
            (self.options, self.shared);
        let (part, mut source) = (messages / PARTS / moves.len().max(1) as Id, card);
        ensure!(part >= 20, "each move needs {} messages or more", 20 * PARTS);
        for (number, hop) in (1..).zip(moves) {
            shared.backlog.store(if *dead_letters { 0 } else { part.into() }, SeqCst);
            send(shared, part).await;
            if *dead_letters {
                empty_the_queue(shared, part).await;
            }
            send(shared, part).await;
            let (from, to) = (source.name.clone(), hop.card.name.clone());
            let mut done = Move { from, to, ..Move::default() };
            let began = shared.now();
            let stops_early = self.options.until_retiring && number == moves.len();
            let until = if stops_early { Phase::Retiring } else { Phase::Done };
            let ended = self.run_move(source, hop, part, until, &mut done).await;
            done.seconds = (shared.now() - began) / SECOND;
            done.repeats_across_cut = shared.repeats.swap(0, SeqCst);
            self.moves.push(done);
            ended.with_context(|| format!("the move to {}", hop.backend))?;
            source = &hop.card;
        }
        shared.backlog.store(0, SeqCst);
        shared.send_limit.store(*messages, SeqCst);
        Ok(self.received)
    }

    async fn run_move(
        &mut self,
        source: &Card,
        hop: &Hop,
        part: Id,
        until: Phase,
        done: &mut Move,
    ) -> Result<()> {
        let shared = self.shared;
        let path =
            format!("/api/moves/{}", shared.queue_url.rsplit('/').next().unwrap_or_default());
        let mut held = Held::take(&mut self.caller, shared, source).await?;
        let mut before_cut = shared.now();
        let start = json!({ "to": hop.backend, "profile": hop.card.name, "dry_run": false });
        done.queues = self.ask(&path, Some(&start)).await??;
        while let Some(phase) = phase_of(&done.queues).filter(|phase| *phase < until) {
            (self.progress)(&format!("{} to {}: {phase:?}", done.from, done.to).to_lowercase());
            let records = phase == Phase::Preparing && !source.capabilities.exports_dedup;
            let work = async {
                if phase > Phase::Preparing {
                    shared.before_cut.store(before_cut, SeqCst);
                }
                self.inject_all(phase, done).await?;
                if let Some(held) = held.take_if(|_| phase > Phase::Preparing) {
                    let receive = held.delete(&mut self.caller, shared).await?;
                    done.receipts_across_cut = receive.deliveries.len() as u64;
                    self.received.push(receive);
                }
                self.await_next_phase(phase, &path, done, &mut before_cut).await
            };
            tokio::select! {
                ended = work => ended?,
                () = trickle(shared, part, if records { 300 } else { 15 }) => {}
            }
        }
        ensure!(held.is_none(), "it ended while the source had messages in flight");
        let expected = 1 + usize::from(self.options.dead_letters);
        ensure!(done.queues.len() == expected, "it took {} queues", done.queues.len());
        Ok(())
    }

    /// Waits for the next phase, and injects more faults whenever more has been copied.
    async fn await_next_phase(
        &mut self,
        phase: Phase,
        path: &str,
        done: &mut Move,
        before_cut: &mut Time,
    ) -> Result<()> {
        let copied = |queues: &[QueueMove]| queues.iter().map(|it| it.copied).sum::<u64>();
        let (mut changed_at, mut rounds) = (self.shared.now(), 0);
        loop {
            sleep(if phase == Phase::Copying { POLL } else { 5 * POLL }).await;
            let mut refusal = None;
            if phase == Phase::Sweeping {
                // It is refused for as long as the source may have more.
                refusal = self.ask(&format!("{path}/finish"), Some(&json!({}))).await?.err();
            }
            let (asked, earlier) = (self.shared.now(), copied(&done.queues));
            done.queues = self.ask(path, None).await??;
            if done.queues.iter().all(|queue| queue.phase == Phase::Preparing) {
                *before_cut = asked;
            }
            if let Some(queue) = done.queues.iter().find(|queue| !queue.stuck.is_empty()) {
                bail!("{} has messages that are stuck: {:?}", queue.queue, queue.stuck);
            } else if phase_of(&done.queues) != Some(phase) {
                return Ok(());
            } else if copied(&done.queues) > earlier {
                (changed_at, rounds) = (asked, rounds + 1);
                if phase == Phase::Copying && rounds <= self.options.faults {
                    self.inject_all(phase, done).await?;
                }
            } else if asked > changed_at + LONGEST_STANDSTILL {
                let refusal = refusal.map(|why| format!("; {why}")).unwrap_or_default();
                bail!("it makes no progress: {:?}{refusal}", done.queues);
            }
        }
    }

    async fn inject_all(&mut self, phase: Phase, done: &mut Move) -> Result<()> {
        for kind in plan::round(self.options, &mut self.rng) {
            let after_messages = self.shared.acknowledged.load(SeqCst) as Id;
            self.injector.inject(Fault { after_messages, kind, recovery_ms: None }).await?;
        }
        done.killed_in.push(phase);
        Ok(())
    }

    /// The inner error is a refusal, and the outer one an outage that did not end.
    async fn ask(
        &mut self,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Result<Vec<QueueMove>, Failure>> {
        let give_up = self.shared.now() + LONGEST_STANDSTILL;
        loop {
            let replicas = &mut *self.injector.replicas;
            all_alive(replicas)?;
            let replica = replicas.get(self.rng.random_range(0..replicas.len().max(1)));
            let address = replica.context("there is no replica")?.admin_address();
            match call_admin::<Answer>(address, path, body).await {
                Err(Failure::Uncertain(..)) if self.shared.now() < give_up => {
                    sleep(10 * POLL).await
                }
                Err(outage @ Failure::Uncertain(..)) => return Err(outage.into()),
                answer => return Ok(answer.map(|answer| answer.moves)),
            }
        }
    }
}

async fn send(shared: &Shared, count: Id) {
    let send_limit = shared.send_limit.fetch_add(count, SeqCst) + count;
    while shared.acknowledged.load(SeqCst) < send_limit.into() {
        pause().await;
    }
}

/// A released message waits behind the backlog. So only a queue that has been emptied is sure to
/// have produced dead letters.
async fn empty_the_queue(shared: &Shared, next_backlog: Id) {
    let all_sent = shared.now();
    while shared.found_empty.load(SeqCst) < all_sent {
        pause().await;
    }
    shared.backlog.store(next_backlog.into(), SeqCst);
    // A long poll that is still waiting would take messages from the new backlog.
    while shared.receives_out.load(SeqCst) > 0 {
        pause().await;
    }
}

fn phase_of(queues: &[QueueMove]) -> Option<Phase> {
    queues.iter().map(|queue| queue.phase).min()
}

/// Lets half of `part` through in `half_seconds`, and the rest ever more slowly. So the load lasts
/// as long as the phase does. It never returns.
async fn trickle(shared: &Shared, part: Id, half_seconds: u64) {
    let (began, first) = (shared.now(), shared.send_limit.load(SeqCst));
    loop {
        let passed = shared.now() - began;
        let share = u64::from(part) * passed / (passed + half_seconds * SECOND);
        shared.send_limit.store((first + share as Id).min(shared.messages), SeqCst);
        sleep(POLL).await;
    }
}
