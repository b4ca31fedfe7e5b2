//! Requests that arrive while a call is at the backend go out together in the next one.

use super::{LeasedQueue, QueueClient};
use qferry_contract::batching::Batcher;
use qferry_contract::timing::Deadline;
use qferry_contract::{Error, ErrorKind, Queue, Result};
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::sync::oneshot;

const MAX_WAITING_CALLS: usize = 8192;

/// A batch takes no further request once it has reached one of these sizes.
const BATCH_ENTRIES: usize = 500;
const BATCH_BYTES: usize = 4 << 20;

pub trait Operation: Sized + 'static {
    type Entry: Send + Sync;
    type Outcome: Send;

    fn batch_queue(client: &QueueClient) -> &BatchQueue<Self>;

    fn bytes(_: &Self::Entry) -> usize {
        0
    }

    fn call(
        on: &QueueClient,
        queue: &Queue,
        deadline: Deadline,
        entries: &[Self::Entry],
    ) -> impl Future<Output = Result<Vec<Self::Outcome>>> + Send;
}

type Reply<O> = oneshot::Sender<Result<Vec<<O as Operation>::Outcome>>>;

struct Waiting<O: Operation> {
    queue: LeasedQueue,
    deadline: Deadline,
    entries: Vec<O::Entry>,
    reply: Reply<O>,
}

pub struct BatchQueue<O: Operation>(Batcher<Waiting<O>>);

impl<O: Operation> Default for BatchQueue<O> {
    fn default() -> Self {
        Self(Batcher::new(MAX_WAITING_CALLS))
    }
}

struct Batch<O: Operation> {
    queue: LeasedQueue,
    /// The earliest deadline of its requests.
    deadline: Deadline,
    entries: Vec<O::Entry>,
    /// Each caller, with the number of its entries.
    callers: Vec<(Reply<O>, usize)>,
}

pub fn overloaded() -> Error {
    Error::new(ErrorKind::Unavailable, "too many calls are waiting")
}

impl<O: Operation> BatchQueue<O> {
    pub async fn call(
        &self,
        client: &Arc<QueueClient>,
        queue: &LeasedQueue,
        deadline: Deadline,
        entries: Vec<O::Entry>,
    ) -> Result<Vec<O::Outcome>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let (reply, answer) = oneshot::channel();
        let request = Waiting { queue: Arc::clone(queue), deadline, entries, reply };
        self.0
            .push(&client.pacing, request, || Self::work(Arc::clone(client)))
            .ok_or_else(overloaded)?;
        answer.await.unwrap_or_else(|_| Err(overloaded().with_unknown_effect()))
    }

    async fn work(client: Arc<QueueClient>) {
        let batch_queue = O::batch_queue(&client);
        batch_queue
            .0
            .run(&client.pacing, Self::take_batch, |batch| batch_queue.call_with(&client, batch))
            .await;
    }

    async fn call_with(&self, client: &QueueClient, batch: Batch<O>) {
        let Batch { queue, deadline, entries, callers } = batch;
        let mut outcomes = O::call(client, &queue, deadline, &entries).await.map(Vec::into_iter);
        for (reply, count) in callers {
            let own = outcomes.as_mut().map(|all| all.take(count).collect());
            let _ = reply.send(own.map_err(|error| error.clone()));
        }
        // The backend is down, so the waiting requests fail now. Otherwise each batch would wait
        // for its own timeout in turn.
        if outcomes.is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            self.0
                .take_waiting()
                .into_iter()
                .for_each(|call| drop(call.reply.send(Err(overloaded()))));
        }
    }

    /// Requests that have too little time left for a call are refused.
    fn take_batch(waiting: &mut VecDeque<Waiting<O>>) -> Option<Batch<O>> {
        let is_late = |call: &mut Waiting<O>| !call.deadline.leaves_time_for_a_call();
        while let Some(late) = waiting.pop_front_if(is_late) {
            let _ = late.reply.send(Err(overloaded()));
        }

        let (queue, deadline) = waiting.front().map(|it| (Arc::clone(&it.queue), it.deadline))?;
        let mut batch = Batch { queue, deadline, entries: Vec::new(), callers: Vec::new() };
        let mut bytes = 0;
        while batch.entries.len() < BATCH_ENTRIES && bytes < BATCH_BYTES {
            // Requests share a call only if they saw the same version of the queue's settings.
            let joins = |call: &mut Waiting<O>| Arc::ptr_eq(&call.queue, &batch.queue);
            let Some(call) = waiting.pop_front_if(joins) else { break };
            batch.deadline = batch.deadline.min(call.deadline);
            bytes += call.entries.iter().map(O::bytes).sum::<usize>();
            batch.callers.push((call.reply, call.entries.len()));
            batch.entries.extend(call.entries);
        }
        Some(batch)
    }
}
