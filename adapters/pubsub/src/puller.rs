//! One subscription's pulls, which outlive the claims that start them.
//!
//! Google may lease messages to a pull and take seconds to answer it. A pull that is cancelled then
//! hides those messages, and their delivery is counted. So a claim that runs out of time leaves its
//! pull open, and the next claim waits for the same one.

use crate::client::{Client, Pulled};
use crate::probe::{self, Probes, Step};
use crate::unclaimed;
use parking_lot::Mutex;
use qferry_contract::timing::CALL_LIMIT;
use qferry_contract::{Error, ErrorKind, Host, Result, tasks};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

/// The default of Google's own clients.
const PULL_LIMIT: Duration = Duration::from_secs(60);

/// Google advises against pulls that return at once: they can come back empty from a backlog.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// A pull that has been open for this long may be stuck, so one more is made beside it.
const STUCK_AFTER: Duration = Duration::from_secs(10);

/// The least time from one empty pull to the next.
const EMPTY_PULL_PERIOD: Duration = Duration::from_millis(100);

/// How long messages wait here for a claim. It is well within the subscription's ack deadline.
const KEEP_UNCLAIMED: Duration = Duration::from_secs(3);

/// The slowest pull that a short poll can wait for, within the time limit of its call.
const SLOWEST_AWAITED: Duration = Duration::from_secs(6);

pub struct Puller {
    client: Arc<Client>,
    host: Host,
    name: String,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    waiting_claims: usize,
    /// When each open pull began.
    pulls: Vec<Instant>,
    /// Messages that no claim has taken yet, each with the time of its arrival.
    ready: VecDeque<(Instant, Pulled)>,
    failure: Option<(Instant, Error)>,
    /// How long the last pull took, if its messages had to be given back.
    missed_after: Duration,
    probes: Probes,
}

impl State {
    fn needs_pull(&self, now: Instant) -> bool {
        let recent = self.pulls.iter().filter(|began| now - **began < STUCK_AFTER).count();
        recent < self.waiting_claims && self.pulls.len() <= self.waiting_claims
    }
}

/// Counts a claim as waiting until it ends or is dropped.
struct Waiting<'a>(&'a Mutex<State>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.lock().waiting_claims -= 1;
    }
}

impl Puller {
    pub fn new(client: &Arc<Client>, host: &Host, name: &str) -> Arc<Self> {
        let (client, host, name) = (Arc::clone(client), host.clone(), name.into());
        Arc::new(Self { client, host, name, state: Mutex::default(), changed: Notify::new() })
    }

    /// Waits for a first message for about `wait`. After a pull that came too late it waits longer,
    /// or short polls that are far apart would miss every slow answer.
    pub async fn take(self: &Arc<Self>, most: usize, wait: Duration) -> Result<Vec<Pulled>> {
        let began = Instant::now();
        let (_waiting, deadline) = {
            let mut state = self.state.lock();
            state.waiting_claims += 1;
            let least = SHORTEST_WAIT + std::mem::take(&mut state.missed_after);
            (Waiting(&self.state), began + wait.max(least))
        };
        loop {
            let changed = self.changed.notified();
            {
                let (mut state, now) = (self.state.lock(), Instant::now());
                if !state.ready.is_empty() {
                    let count = state.ready.len().min(most);
                    return Ok(state.ready.drain(..count).map(|(_, pulled)| pulled).collect());
                }
                if let Some((_, error)) = state.failure.as_ref().filter(|(at, _)| *at > began) {
                    return Err(error.clone());
                }
                if state.needs_pull(now) {
                    state.pulls.push(now);
                    tasks::spawn(Arc::clone(self).pull(most, now));
                }
            }
            if timeout_at(deadline, changed).await.is_err() {
                return Ok(Vec::new());
            }
        }
    }

    /// Follows an empty claim whose caller will conclude that the subscription is empty.
    pub async fn check_that_pulls_deliver(&self) -> Result<()> {
        let step = self.state.lock().probes.after_empty_claim(Instant::now());
        match step {
            Step::Wait => Ok(()),
            Step::Publish => self.client.publish(&self.name, vec![probe::message()]).await,
            Step::Fail => {
                let (name, seconds) = (&self.name, probe::LIMIT.as_secs());
                let message = format!(
                    "no pull on {name} has brought a probe for {seconds} s, so it may have a backlog"
                );
                // Not `Unavailable`, which the gateway would retry without telling the move.
                Err(Error::new(ErrorKind::Failed, message))
            }
        }
    }

    /// Drops the messages that wait here, once a purge has acknowledged them.
    pub fn forget_ready(&self) {
        self.state.lock().ready.clear();
    }

    async fn pull(self: Arc<Self>, most: usize, began: Instant) {
        let pulling = self.client.pull(&self.name, most, PULL_LIMIT);
        let late = |_| Err(Error::new(ErrorKind::Unavailable, "Pull: no answer in time"));
        let answer = timeout(PULL_LIMIT + CALL_LIMIT, pulling).await.unwrap_or_else(late);
        if answer.as_ref().is_ok_and(Vec::is_empty) {
            sleep_until(began + EMPTY_PULL_PERIOD).await;
        }
        let arrived_at = Instant::now();
        let probes = self.record(answer, began, arrived_at);
        // If one of these calls fails, its messages come back when their ack deadline ends.
        let _ = tokio::join!(
            timeout(CALL_LIMIT, self.client.acknowledge(&self.name, &probes)),
            timeout(CALL_LIMIT, self.give_back_unclaimed(arrived_at, arrived_at - began)),
        );
    }

    /// Passes a pull's answer to the waiting claims. Returns the ack ids of the probes in it.
    fn record(&self, answer: Result<Vec<Pulled>>, began: Instant, now: Instant) -> Vec<String> {
        let (mut state, mut probes) = (self.state.lock(), Vec::new());
        if let Some(position) = state.pulls.iter().position(|open| *open == began) {
            state.pulls.swap_remove(position);
        }
        state.failure = answer.as_ref().err().map(|error| (now, error.clone()));
        for pulled in answer.into_iter().flatten() {
            state.probes.delivered(now);
            match pulled.message.as_ref().is_some_and(probe::is_probe) {
                true => probes.push(pulled.ack_id),
                false => state.ready.push_back((now, pulled)),
            }
        }
        self.changed.notify_waiters();
        probes
    }

    async fn give_back_unclaimed(&self, arrived_at: Instant, took: Duration) -> Result<()> {
        if self.state.lock().ready.is_empty() {
            return Ok(());
        }
        sleep(KEEP_UNCLAIMED).await;
        let unclaimed: Vec<_> = {
            let mut state = self.state.lock();
            let count = state.ready.partition_point(|(at, _)| *at <= arrived_at);
            if count > 0 && took <= SLOWEST_AWAITED {
                state.missed_after = took;
            }
            state.ready.drain(..count).map(|(_, pulled)| pulled).collect()
        };
        unclaimed::give_back(&self.client, &self.host, &self.name, unclaimed).await
    }
}
