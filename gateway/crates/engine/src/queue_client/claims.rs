//! The task that serves a placement's waiting receives. It runs only while there are some.

use super::counters::add;
use super::plan::Plan;

use super::waiting::{
    ClaimState, OVERTIME, RECEIVES_PER_CLAIM, Received, USUAL_BACKEND_WAIT, Waiter, oldest,
};
use super::{LeasedQueue, QueueClient, in_flight};
use crate::backends::Wake;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use qferry_contract::{
    Change, Claim, Claimed, Delivery, ErrorKind, Result, VisibilityChange, tasks,
};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// The pause after a claim that found nothing although a message is due. Another replica probably
/// has it locked.
const CONTENDED_PAUSE: Duration = Duration::from_millis(3);

/// How often a queue at its in-flight limit is counted again. Deletes through other replicas do not
/// wake this one.
const AT_LIMIT_PAUSE: Duration = Duration::from_millis(500);

enum Next {
    Claim(Arc<Plan>, ClaimState, Vec<Waiter>),
    Sleep(Option<Instant>),
    Stop,
}

pub(super) async fn serve(client: Arc<QueueClient>, resource: String) {
    let watcher: Arc<dyn Wake> = Arc::clone(&client) as _;
    client.backend.watchlist.add(&resource, &watcher);
    let (polls, pacing) = (&client.polls, &client.pacing);
    let untried = || polls.waiting.lock().untried.len();
    let mut out = FuturesUnordered::new();
    loop {
        pacing.until_next_call(&mut out, &polls.wake_signal, untried).await;
        match if out.is_empty() { client.next_step() } else { client.step_ahead() } {
            Next::Claim(plan, claim_state, waiters) => {
                out.push(client.serve_once(plan, claim_state, waiters))
            }
            Next::Sleep(None) => tokio::select! {
                biased;
                Some(()) = out.next() => {}
                () = polls.wake_signal.notified() => {}
            },
            Next::Sleep(Some(until)) => {
                let _ = tokio::time::timeout_at(until, polls.wake_signal.notified()).await;
            }
            Next::Stop => break,
        }
    }
    client.backend.watchlist.remove(&resource, &watcher);
}

fn wanted_by<'a>(waiters: impl IntoIterator<Item = &'a Waiter>) -> u64 {
    waiters.into_iter().map(|waiter| waiter.receive.max_messages as u64).sum()
}

impl QueueClient {
    fn next_step(self: &Arc<Self>) -> Next {
        let (mut waiting, now) = (self.polls.waiting.lock(), Instant::now());
        if let Some(copy) = waiting.start_long_poll(now) {
            let claim_state = waiting.claim_state.reserve(wanted_by([&copy]));
            tasks::spawn(Arc::clone(self).long_poll(claim_state, copy.deadline - now, copy));
        }
        let waiters = waiting.next_waiters(now);
        match waiting.plan.clone() {
            Some(plan) if !waiters.is_empty() => {
                Next::Claim(plan, waiting.claim_state.reserve(wanted_by(&waiters)), waiters)
            }
            Some(_) if !waiting.parked.is_empty() => Next::Sleep(waiting.retry_at),
            _ => {
                (waiting.plan, waiting.retry_at) = (None, None);
                // An emptied `BTreeMap` keeps one node allocated, which adds up over thousands of
                // queues.
                (waiting.untried, waiting.parked) = Default::default();
                Next::Stop
            }
        }
    }

    /// The next step while other claims are in progress. It starts a claim only if no receive is
    /// parked and the in-flight allowance covers it. It never touches `retry_at`, which the claims
    /// in progress may still need.
    fn step_ahead(&self) -> Next {
        let mut waiting = self.polls.waiting.lock();
        let wanted = wanted_by(waiting.untried.values().take(RECEIVES_PER_CLAIM));
        let is_plain = |plan: &Arc<Plan>| {
            let has_room = plan.max_in_flight.is_none() || wanted <= waiting.claim_state.allowance;
            wanted > 0 && has_room && waiting.parked.is_empty()
        };
        let Some(plan) = waiting.plan.clone().filter(is_plain) else { return Next::Sleep(None) };
        Next::Claim(
            plan,
            waiting.claim_state.reserve(wanted),
            oldest(&mut waiting.untried).collect(),
        )
    }

    async fn serve_once(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        mut claim_state: ClaimState,
        mut waiters: Vec<Waiter>,
    ) {
        let now = Instant::now();
        let waits = waiters.iter().map(|waiter| waiter.deadline.saturating_duration_since(now));
        let max_wait = waits.min().unwrap_or_default().min(USUAL_BACKEND_WAIT);
        let outcome = self.claim_for(&plan, &mut claim_state, &mut waiters, max_wait).await;
        let mut waiting = self.polls.waiting.lock();
        waiting.claim_state.merge(&claim_state);
        let now = Instant::now();
        let mut answers = Vec::new();
        match outcome {
            Err(error) => {
                waiting.retry_by(now);
                // If the backend is down, the new receives fail now too. Otherwise each claim would
                // wait for its own timeout in turn.
                let outage = error.kind == ErrorKind::Unavailable;
                let behind =
                    if outage { std::mem::take(&mut waiting.untried) } else { Default::default() };
                let failed = waiters.into_iter().chain(behind.into_values());
                answers.extend(failed.map(|waiter| (waiter, Err(error.clone()))));
            }
            Ok(Served { deliveries, retry_in, clearing }) => {
                if let Some(pause) = retry_in {
                    waiting.retry_by(now + pause);
                }
                let mut deliveries = deliveries.into_iter();
                for waiter in waiters {
                    let messages = deliveries.next();
                    let is_empty = messages.as_ref().is_none_or(Vec::is_empty);
                    let stays = is_empty && waiter.is_waiting();
                    if stays && now < waiter.deadline {
                        waiting.parked.insert(waiter.ticket, waiter);
                    } else if stays && clearing && now < waiter.deadline + OVERTIME {
                        waiting.untried.insert(waiter.ticket, waiter);
                    } else {
                        let received =
                            messages.map_or(Received::AtInFlightLimit, Received::Messages);
                        answers.push((waiter, Ok(received)));
                    }
                }
            }
        }
        drop(waiting);
        for (waiter, answer) in answers {
            if let Err(unwanted) = waiter.reply.send(answer)
                && waiter.receive.attempt_id.is_none()
            {
                self.take_back(&plan.queue, unwanted);
            }
        }
    }

    /// Releases messages that were claimed for a client that has gone. Callers skip this for a
    /// receive with an attempt id, since that client will ask again and must find them unchanged.
    pub(super) fn take_back(self: &Arc<Self>, queue: &LeasedQueue, answer: Result<Received>) {
        let Ok(Received::Messages(deliveries)) = answer else { return };
        let (client, queue) = (Arc::clone(self), Arc::clone(queue));
        tasks::spawn(async move { client.release(&queue, deliveries, Change::Undeliver).await });
    }

    /// If this fails, the messages come back when their visibility timeout ends.
    pub async fn release(
        self: &Arc<Self>,
        queue: &LeasedQueue,
        all: Vec<Delivery>,
        change: Change,
    ) {
        let changes = all.into_iter().map(|it| VisibilityChange { receipt: it.receipt, change });
        let _ = self.change_visibility(queue, changes.collect()).await;
    }

    /// Puts back receives for which there was no memory. Their tickets keep them ahead of newer
    /// ones.
    fn try_again(&self, waiters: impl Iterator<Item = Waiter>) {
        for waiter in waiters.filter(|waiter| !waiter.reply.is_closed()) {
            self.polls.waiting.lock().untried.insert(waiter.ticket, waiter);
        }
    }

    pub(super) async fn claim_for(
        self: &Arc<Self>,
        plan: &Plan,
        claim_state: &mut ClaimState,
        waiters: &mut Vec<Waiter>,
        max_wait: Duration,
    ) -> Result<Served> {
        let receives = waiters.iter().map(|waiter| waiter.receive.clone()).collect();
        let redrive = plan.dead_letters.as_ref().map(|it| Arc::clone(&it.redrive));

        let (serial, empty_claims) = (claim_state.claims, claim_state.empty_claims);
        let mut claim =
            Claim { receives, redrive, serial, empty_claims, max_wait, uncounted: false };
        let (portion, least) = &plan.memory;
        let reserved =
            self.sizes.reserve(portion, &mut claim, *least, plan.undoes_receives).await?;
        self.try_again(waiters.drain(claim.receives.len()..));
        in_flight::keep_within_limit(self, plan, &mut claim_state.allowance, &mut claim).await?;
        if claim.receives.is_empty() {
            return Ok(Served {
                deliveries: Vec::new(),
                retry_in: Some(AT_LIMIT_PAUSE),
                clearing: false,
            });
        }
        let mut claimed = self.claim(&plan.queue, &claim).await?;
        // A claim with an attempt id is never undone, since a repeat must find the same messages.
        let may_undo =
            plan.undoes_receives && claim.receives.iter().all(|it| it.attempt_id.is_none());
        if !self.sizes.keep(reserved, &mut claimed, may_undo) {
            let all = claimed.deliveries.drain(..).flatten().collect();
            Box::pin(self.release(&plan.queue, all, Change::Undeliver)).await;
            self.try_again(waiters.drain(..));
        }
        let Claimed { mut deliveries, overdue, expired, set_aside, dead_lettered, next_due } =
            claimed;
        let delivered = deliveries.iter().map(Vec::len).sum();
        add(&self.counters.received, delivered);
        claim_state.allowance = claim_state.allowance.saturating_sub(delivered as u64);

        let cleared = dead_lettered.len() + set_aside + overdue.len() + expired.len() > 0;
        if let Some(to) = &plan.dead_letters {
            if !dead_lettered.is_empty() {
                self.record_dead_letters(to, &dead_lettered);
                to.target.wake();
            }
            self.forward(&plan.queue, to, overdue).await;
        }
        let all_served = deliveries.iter().all(|messages| !messages.is_empty());
        // Receives that were cut from the claim are told of the in-flight limit only if all the
        // others got messages. Otherwise the queue is just empty.
        if !all_served {
            deliveries.resize(waiters.len(), Vec::new());
        }
        let progressed = delivered > 0 || cleared;
        claim_state.empty_claims =
            if progressed { 0 } else { claim_state.empty_claims.saturating_add(1) };
        let retry_in = match next_due {
            _ if all_served => Some(Duration::ZERO),
            Some(due) if !progressed => Some(due.max(CONTENDED_PAUSE)),
            due => due,
        };
        Ok(Served {
            deliveries,
            retry_in,
            clearing: progressed && next_due == Some(Duration::ZERO),
        })
    }
}

pub(super) struct Served {
    /// The messages for each receive, in order. Receives beyond the end found the queue at its
    /// in-flight limit.
    pub deliveries: Vec<Vec<Delivery>>,
    /// When the parked receives should be tried again, unless something wakes them first.
    pub retry_in: Option<Duration>,
    /// The claim made progress, and more messages are ready now.
    clearing: bool,
}
