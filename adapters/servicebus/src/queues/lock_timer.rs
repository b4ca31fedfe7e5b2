//! Makes visibility timeouts out of locks.
//!
//! A queue has one lock duration, and a renewal takes none (`service-bus-amqp-request-response`).
//! So a lock is renewed until it outlasts the timeout, and given up when the timeout ends.

use super::OpenQueue;
use super::generation::is_purged;
use super::holds::Hold;
use super::lock::Lock;
use super::settle::is_final;
use crate::client::{Locked, Outcome};
use futures::future::join_all;
use qferry_contract::timing::LEASE;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

const TICK: Duration = Duration::from_millis(100);
/// The pause before a failed renewal or outcome is sent again, within the life of its lock.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct DueWork {
    outcomes: Vec<(Uuid, Hold, Outcome)>,
    renewals: Vec<(Uuid, Arc<Lock>)>,
}

impl OpenQueue {
    /// The timer's task runs only while something is held.
    pub(super) fn start_lock_timer(self: &Arc<Self>) {
        let mut holds = self.holds.lock();
        if holds.len() > 0 && !std::mem::replace(&mut holds.has_keeper, true) {
            tokio::spawn(keep(Arc::downgrade(self)));
        }
    }

    fn due_work(&self) -> Option<DueWork> {
        let (now, generation) = (Instant::now(), self.generation.last_seen());
        let (mut holds, mut due_work) = (self.holds.lock(), DueWork::default());
        let (mut lost, mut ending) = (Vec::new(), Vec::new());
        for (&key, hold) in holds.iter().filter(|(_, hold)| !hold.leaving) {
            let (lock, is_over) = (&hold.lock, hold.hidden_until <= now);
            let may_try = hold.failed_at.is_none_or(|at| at + PAUSE <= now);
            let is_hopeless = is_over && hold.failed_at.is_some() && lock.has_run_out(now);
            if is_hopeless || lock.has_ended_with_link() {
                lost.push(key);
            } else if may_try && is_purged(hold.generation, generation) {
                ending.push((key, Outcome::Complete));
            } else if is_over {
                ending.extend(may_try.then_some((key, Outcome::Abandon)));
            } else if !lock.covers(hold.hidden_until) && lock.take_renewal(now, now + PAUSE) {
                due_work.renewals.push((key, Arc::clone(lock)));
            }
        }
        for key in lost {
            holds.lost(key);
        }
        // Taken under the same lock, or an extension could be confirmed and then undone.
        let take = |(key, outcome)| Some((key, holds.take(key).ok()?, outcome));
        due_work.outcomes = ending.into_iter().filter_map(take).collect();
        holds.has_keeper = holds.len() > 0;
        holds.has_keeper.then_some(due_work)
    }

    async fn carry_out(self: Arc<Self>, due_work: DueWork) {
        let let_go = |(key, hold, outcome)| self.let_go(key, hold, outcome);
        let outcomes: Vec<_> = due_work.outcomes.into_iter().map(let_go).collect();
        let renewals = due_work.renewals.into_iter().map(|(key, lock)| self.keep_locked(key, lock));
        let (outcomes, _) = tokio::join!(join_all(outcomes), join_all(renewals));
        if !outcomes.is_empty() {
            self.shared.host.hints.wake(&self.name);
        }
    }

    async fn keep_locked(&self, key: Uuid, lock: Arc<Lock>) {
        let Err(fault) = self.renew(&lock).await else { return };
        tracing::warn!(queue = self.name, %fault, "a lock could not be renewed");
        if !is_final(&fault) {
            return;
        }
        match lock.on {
            Locked::Session(_) => lock.link.close(),
            // Its delivery stays open on the link until it has had an outcome.
            Locked::Message(_) => drop(self.dispose(key, Outcome::Release).await),
        }
    }
}

async fn keep(queue: Weak<OpenQueue>) {
    let mut look_for_purge = Instant::now() + LEASE;
    loop {
        sleep(TICK).await;
        let Some(queue) = queue.upgrade() else { return };
        let Some(due_work) = queue.due_work() else { return };
        if look_for_purge <= Instant::now() {
            look_for_purge = Instant::now() + LEASE / 2;
            let queue = Arc::clone(&queue);
            tokio::spawn(async move { timeout(LEASE, queue.generation.current()).await });
        }
        if !due_work.outcomes.is_empty() || !due_work.renewals.is_empty() {
            tokio::spawn(queue.carry_out(due_work));
        }
    }
}
