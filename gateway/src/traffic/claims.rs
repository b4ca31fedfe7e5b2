//! The task that serves a placement's waiting receives. It runs only while there are some.

use super::polls::{RECEIVES_PER_CLAIM, Received, Waiter, oldest};
use super::{DeadLetters, LeasedQueue, Traffic, add, in_flight};
use crate::budget::Portion;
use crate::catalog::LiveQueue;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use qferry_contract::{Change, Claim, Claimed, Delivery, ErrorKind, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// The pause after a claim that found nothing though something is due: another replica holds it.
const CONTENDED_PAUSE: Duration = Duration::from_millis(3);

/// Deletes through other replicas give no hint, so a queue at its limit is recounted this often.
const AT_LIMIT_PAUSE: Duration = Duration::from_millis(500);

/// How long past its wait a receive goes on while claims are only clearing its way.
const OVERTIME: Duration = Duration::from_secs(1);

/// New receives wait for the claim that is out, so one that waits at its backend is kept short.
const LONGEST_PATIENCE: Duration = Duration::from_secs(2);

/// What a claim needs to know about the queue.
pub struct Plan {
    pub queue: LeasedQueue,
    pub max_in_flight: Option<u64>,
    /// Each claim is a billed call, and the parked are tried again within a second in any case.
    pub frugal: bool,
    /// The backend can take a receive back, so a claim that was too large can be undone.
    pub undelivers: bool,
    /// Where claimed messages are counted, and how many must fit there before a claim is made.
    pub memory: (Portion, usize),
    pub dead_letters: Option<DeadLetters>,
}

impl Plan {
    pub fn for_consumers(queue: &LiveQueue, dead_letters: Option<DeadLetters>) -> Self {
        Self {
            queue: Arc::clone(&queue.native),
            max_in_flight: queue.card.ceilings.max_in_flight,
            frugal: !queue.card.capabilities.free_calls,
            undelivers: queue.card.capabilities.undoes_receives,
            // The first receive is not cut short.
            memory: (queue.traffic.backend.budget.answers.clone(), usize::MAX),
            dead_letters,
        }
    }

    /// Whether the queue or its dead-letter queue has changed since the plan was made.
    pub fn is_outdated(&self) -> bool {
        let of_target = |it: &DeadLetters| it.target.queue().native.lease.is_outdated();
        self.queue.lease.is_outdated() || self.dead_letters.as_ref().is_some_and(of_target)
    }

    pub(super) async fn outdated(&self) {
        let Some(DeadLetters { target, .. }) = &self.dead_letters else {
            return self.queue.lease.outdated().await;
        };
        tokio::select! {
            () = self.queue.lease.outdated() => {}
            () = target.queue().native.lease.outdated() => {}
        }
    }
}

/// What the serving task carries from one claim to the next. A claim takes a part with it.
#[derive(Clone, Default)]
pub(super) struct Pace {
    claims: u64,
    fruitless: u32,
    /// Messages that may be delivered before those in flight are counted again.
    pub allowance: u64,
}

impl Pace {
    fn lend(&mut self, wanted: u64) -> Self {
        let allowance = self.allowance.min(wanted);
        self.claims += 1;
        self.allowance -= allowance;
        Self { allowance, ..self.clone() }
    }

    fn take_back(&mut self, lent: &Self) {
        self.fruitless = lent.fruitless;
        self.allowance += lent.allowance;
    }
}

enum Next {
    Claim(Arc<Plan>, Pace, Vec<Waiter>),
    Sleep(Option<Instant>),
    Stop,
}

pub(super) async fn serve(traffic: Arc<Traffic>, resource: String) {
    traffic.backend.watchlist.add(&resource, &traffic);
    let (polls, pacing) = (&traffic.polls, &traffic.pacing);
    let untried = || polls.room.lock().untried.len();
    let mut out = FuturesUnordered::new();
    loop {
        pacing.until_next_call(&mut out, &polls.bell, untried).await;
        match if out.is_empty() { traffic.next_step() } else { traffic.step_ahead() } {
            Next::Claim(plan, pace, waiters) => out.push(traffic.serve_once(plan, pace, waiters)),
            Next::Sleep(None) => tokio::select! {
                biased;
                Some(()) = out.next() => {}
                () = polls.bell.notified() => {}
            },
            Next::Sleep(Some(until)) => {
                let _ = tokio::time::timeout_at(until, polls.bell.notified()).await;
            }
            Next::Stop => break,
        }
    }
    traffic.backend.watchlist.remove(&resource, &traffic);
}

fn wanted_by<'a>(waiters: impl IntoIterator<Item = &'a Waiter>) -> u64 {
    waiters.into_iter().map(|waiter| waiter.receive.max_messages as u64).sum()
}

impl Traffic {
    fn next_step(&self) -> Next {
        let mut room = self.polls.room.lock();
        let waiters = room.next_waiters(Instant::now());
        match room.plan.clone() {
            Some(plan) if !waiters.is_empty() => {
                Next::Claim(plan, room.pace.lend(wanted_by(&waiters)), waiters)
            }
            Some(_) if !room.parked.is_empty() => Next::Sleep(room.retry_at),
            _ => {
                (room.plan, room.retry_at) = (None, None);
                // An emptied map keeps a node, which adds up over thousands of queues.
                (room.untried, room.parked) = Default::default();
                Next::Stop
            }
        }
    }

    /// While claims are out, another goes only for the plain case. It leaves the time for a retry
    /// alone, which those that are out may need, and it never has to count what is in flight.
    fn step_ahead(&self) -> Next {
        let mut room = self.polls.room.lock();
        let wanted = wanted_by(room.untried.values().take(RECEIVES_PER_CLAIM));
        let is_plain = |plan: &Arc<Plan>| {
            let has_room = plan.max_in_flight.is_none() || wanted <= room.pace.allowance;
            wanted > 0 && has_room && room.parked.is_empty()
        };
        let Some(plan) = room.plan.clone().filter(is_plain) else { return Next::Sleep(None) };
        Next::Claim(plan, room.pace.lend(wanted), oldest(&mut room.untried).collect())
    }

    async fn serve_once(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        mut pace: Pace,
        mut waiters: Vec<Waiter>,
    ) {
        let outcome = self.claim_for(&plan, &mut pace, &mut waiters).await;
        let mut room = self.polls.room.lock();
        room.pace.take_back(&pace);
        let now = Instant::now();
        let mut answers = Vec::new();
        match outcome {
            Err(error) => {
                room.retry_by(now);
                // The untried would each wait out the same outage in turn.
                let outage = error.kind == ErrorKind::Unavailable;
                let behind =
                    if outage { std::mem::take(&mut room.untried) } else { Default::default() };
                let failed = waiters.into_iter().chain(behind.into_values());
                answers.extend(failed.map(|waiter| (waiter, Err(error.clone()))));
            }
            Ok(Served { hands, retry_in, clearing }) => {
                if let Some(pause) = retry_in {
                    room.retry_by(now + pause);
                }
                let mut hands = hands.into_iter();
                for waiter in waiters {
                    let hand = hands.next();
                    let is_empty = hand.as_ref().is_none_or(Vec::is_empty);
                    let stays = is_empty && waiter.is_waiting();
                    if stays && now < waiter.deadline {
                        room.parked.insert(waiter.ticket, waiter);
                    } else if stays && clearing && now < waiter.deadline + OVERTIME {
                        room.untried.insert(waiter.ticket, waiter);
                    } else {
                        let received = hand.map_or(Received::AtInFlightLimit, Received::Messages);
                        answers.push((waiter, Ok(received)));
                    }
                }
            }
        }
        drop(room);
        for (waiter, answer) in answers {
            if let Err(unwanted) = waiter.reply.send(answer)
                && waiter.receive.attempt_id.is_none()
            {
                self.take_back(&plan.queue, unwanted);
            }
        }
    }

    /// Puts receives for which there was no memory back at the front of the line.
    fn try_again(&self, waiters: impl Iterator<Item = Waiter>) {
        for waiter in waiters.filter(|waiter| !waiter.reply.is_closed()) {
            self.polls.room.lock().untried.insert(waiter.ticket, waiter);
        }
    }

    async fn claim_for(
        self: &Arc<Self>,
        plan: &Plan,
        pace: &mut Pace,
        waiters: &mut Vec<Waiter>,
    ) -> Result<Served> {
        let receives = waiters.iter().map(|waiter| waiter.receive.clone()).collect();
        let redrive = plan.dead_letters.as_ref().map(|it| Arc::clone(&it.redrive));
        let now = Instant::now();
        let waits = waiters.iter().map(|waiter| waiter.deadline.saturating_duration_since(now));
        let max_wait = waits.min().unwrap_or_default().min(LONGEST_PATIENCE);
        let (serial, fruitless) = (pace.claims, pace.fruitless);
        let mut claim = Claim {
            receives,
            redrive,
            serial,
            empty_claims: fruitless,
            max_wait,
            uncounted: false,
        };
        let (portion, least) = &plan.memory;
        let room = self.sizes.reserve(portion, &mut claim, *least, plan.undelivers).await?;
        self.try_again(waiters.drain(claim.receives.len()..));
        in_flight::keep_within_limit(self, plan, &mut pace.allowance, &mut claim).await?;
        if claim.receives.is_empty() {
            return Ok(Served {
                hands: Vec::new(),
                retry_in: Some(AT_LIMIT_PAUSE),
                clearing: false,
            });
        }
        let mut claimed = self.claim(&plan.queue, &claim).await?;
        // A repeated attempt must find its messages as they were.
        let may_undo = plan.undelivers && claim.receives.iter().all(|it| it.attempt_id.is_none());
        if !self.sizes.keep(room, &mut claimed, may_undo) {
            let all = claimed.deliveries.drain(..).flatten().collect();
            Box::pin(self.release(&plan.queue, all, Change::Undeliver)).await;
            self.try_again(waiters.drain(..));
        }
        let Claimed { deliveries: mut hands, overdue, expired, set_aside, dead_lettered, next_due } =
            claimed;
        let delivered = hands.iter().map(Vec::len).sum();
        add(&self.tally.received, delivered);
        pace.allowance = pace.allowance.saturating_sub(delivered as u64);

        let cleared = dead_lettered + set_aside + overdue.len() + expired.len() > 0;
        if let Some(to) = &plan.dead_letters {
            if dead_lettered > 0 {
                self.count_dead_letters(dead_lettered);
                to.target.queue().traffic.wake();
            }
            self.forward(&plan.queue, to, overdue).await;
        }
        let all_served = hands.iter().all(|hand| !hand.is_empty());
        // Receives that were cut from the claim are at the limit only if the rest reached it.
        if !all_served {
            hands.resize(waiters.len(), Vec::new());
        }
        let progressed = delivered > 0 || cleared;
        pace.fruitless = if progressed { 0 } else { pace.fruitless.saturating_add(1) };
        let retry_in = match next_due {
            _ if all_served => Some(Duration::ZERO),
            Some(due) if !progressed => Some(due.max(CONTENDED_PAUSE)),
            due => due,
        };
        Ok(Served { hands, retry_in, clearing: progressed && next_due == Some(Duration::ZERO) })
    }
}

struct Served {
    /// For each receive in turn. Those beyond the end found the queue at its in-flight limit.
    hands: Vec<Vec<Delivery>>,
    /// When the parked should be tried again, unless something wakes them first.
    retry_in: Option<Duration>,
    /// More is ready than this claim could hand out.
    clearing: bool,
}
