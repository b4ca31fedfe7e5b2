//! Receives wait here, holding no connection to the backend. `claims` serves them.

use super::batch_queue::overloaded;
use super::plan::Plan;
use super::waiting::{OVERTIME, Received, Waiter};
use super::{LeasedQueue, QueueClient, claims};
use qferry_contract::{Receive, Result, tasks};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const MAX_UNTRIED: usize = 16_384;

impl QueueClient {
    /// Says that a message may be ready, or due sooner than was known.
    pub fn wake(&self) {
        let mut waiting = self.polls.waiting.lock();
        if waiting.plan.is_some() {
            waiting.retry_by(Instant::now());
            self.polls.wake_signal.notify_one();
        }
    }

    pub fn parked_receives(&self) -> usize {
        self.polls.waiting.lock().parked.len()
    }

    /// Waits up to `wait` for messages, or until `stop`, or until the plan is outdated. Even with
    /// no wait, one claim is made.
    pub async fn receive(
        self: &Arc<Self>,
        plan: &Arc<Plan>,
        receive: Receive,
        wait: Duration,
        stop: &CancellationToken,
    ) -> Result<Received> {
        let deadline = Instant::now() + wait;
        let mut held = self.enqueue(plan, receive, deadline, stop)?;
        if !wait.is_zero() {
            tokio::select! {
                biased;
                answer = &mut held.answer => return answer.unwrap_or_else(|_| Err(overloaded())),
                () = self.end_of_wait(deadline) => {}
                () = stop.cancelled() => {}
                () = plan.outdated() => {}
            }
            if self.polls.waiting.lock().parked.contains_key(&held.ticket) {
                return Ok(Received::Messages(Vec::new()));
            }
        }
        (&mut held.answer).await.unwrap_or_else(|_| Err(overloaded()))
    }

    /// A receive stays for a long poll that is about to return, which might otherwise claim messages
    /// for nobody.
    async fn end_of_wait(&self, deadline: Instant) {
        let mut timer = pin!(tokio::time::sleep_until(deadline));
        timer.as_mut().await;
        let ends = self.polls.waiting.lock().long_poll_ends;
        if let Some(ends) = ends.filter(|ends| *ends < deadline + OVERTIME) {
            timer.as_mut().reset(ends + OVERTIME / 2);
            timer.await;
        }
    }

    fn enqueue(
        self: &Arc<Self>,
        plan: &Arc<Plan>,
        receive: Receive,
        deadline: Instant,
        stop: &CancellationToken,
    ) -> Result<Ticket<'_>> {
        let (reply, answer) = oneshot::channel();
        let (queue, repeatable) = (Arc::clone(&plan.queue), receive.attempt_id.is_some());
        let mut waiting = self.polls.waiting.lock();
        if waiting.untried.len() >= MAX_UNTRIED {
            return Err(overloaded());
        }
        waiting.tickets += 1;
        let ticket = waiting.tickets;
        // If other polls are already parked, the queue is empty, and a new long poll need not cause
        // a claim.
        let joins = plan.calls_are_billed && !repeatable && {
            let (now, is_first) = (Instant::now(), waiting.parked.is_empty());
            let starts_long_poll =
                is_first && waiting.suits_long_poll(plan, deadline.saturating_duration_since(now));
            if starts_long_poll {
                waiting.retry_by(now);
                self.polls.wake_signal.notify_one();
            }
            starts_long_poll || (!is_first && deadline > now)
        };
        let receives = if joins { &mut waiting.parked } else { &mut waiting.untried };
        let (stop, own) = (stop.clone(), Arc::clone(plan));
        receives.insert(ticket, Waiter { ticket, receive, deadline, stop, plan: own, reply });
        let newest = waiting.plan.as_ref().filter(|_| plan.is_outdated()).unwrap_or(plan);
        let newest = Arc::clone(newest);
        match waiting.plan.replace(newest) {
            Some(_) if self.pacing.should_wake(waiting.untried.len()) => {
                self.polls.wake_signal.notify_one()
            }
            Some(_) => {}
            None => tasks::spawn(claims::serve(Arc::clone(self), queue.resource.clone())),
        }
        Ok(Ticket { client: self, queue, ticket, repeatable, answer })
    }
}

/// A receive's place among the waiting. Dropping it removes the receive, and releases any messages
/// that it never read.
struct Ticket<'a> {
    client: &'a Arc<QueueClient>,
    queue: LeasedQueue,
    ticket: u64,
    repeatable: bool,
    answer: oneshot::Receiver<Result<Received>>,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.answer.close();
        if let Some(unread) = self.answer.try_recv().ok().filter(|_| !self.repeatable) {
            self.client.take_back(&self.queue, unread);
        }
        let mut waiting = self.client.polls.waiting.lock();
        waiting.untried.remove(&self.ticket);
        if waiting.parked.remove(&self.ticket).is_some() && waiting.parked.is_empty() {
            self.client.polls.wake_signal.notify_one();
        }
    }
}
