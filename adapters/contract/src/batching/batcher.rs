//! A queue of waiting requests, and the task that turns them into calls.

use super::pacing::Pacing;
use crate::tasks;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use std::collections::VecDeque;
use tokio::sync::Notify;

/// It has a task only while it has work. Calls run in that task, so a caller that stops waiting
/// cannot cancel a call that it shares with others.
pub struct Batcher<R> {
    /// `None` while it has no task.
    waiting: Mutex<Option<VecDeque<R>>>,
    most_waiting: usize,
    wake: Notify,
}

impl<R> Batcher<R> {
    pub fn new(most_waiting: usize) -> Self {
        Self { waiting: Mutex::new(None), most_waiting, wake: Notify::new() }
    }

    /// Adds a request and says how many are waiting, or drops it and gives `None` if too many are.
    /// If the batcher has no task, it spawns `task`, which must await [`run`](Self::run).
    pub fn push<F>(&self, pacing: &Pacing, request: R, task: impl FnOnce() -> F) -> Option<usize>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (was_idle, length) = {
            let mut slot = self.waiting.lock();
            if slot.as_ref().map_or(0, VecDeque::len) >= self.most_waiting {
                return None;
            }
            let was_idle = slot.is_none();
            let waiting = slot.get_or_insert_default();
            waiting.push_back(request);
            (was_idle, waiting.len())
        };
        if was_idle {
            tasks::spawn(task());
        } else if pacing.should_wake(length) {
            self.wake.notify_one();
        }
        Some(length)
    }

    /// Removes the requests that no call has taken yet.
    pub fn take_waiting(&self) -> VecDeque<R> {
        self.waiting.lock().as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Makes calls until no request is waiting and no call is in progress.
    ///
    /// `take_batch` removes the next call's requests from the front of the queue, under its lock.
    /// It gives `None` only if it leaves the queue empty.
    pub async fn run<B, F: Future<Output = ()>>(
        &self,
        pacing: &Pacing,
        take_batch: impl Fn(&mut VecDeque<R>) -> Option<B>,
        call: impl Fn(B) -> F,
    ) {
        let waiting = || self.waiting.lock().as_ref().map_or(0, VecDeque::len);
        let mut calls = FuturesUnordered::new();
        loop {
            pacing.until_next_call(&mut calls, &self.wake, waiting).await;
            match self.next_batch(&take_batch, calls.is_empty()) {
                Some(batch) => calls.push(call(batch)),
                None if calls.is_empty() => return,
                None => tokio::select! {
                    biased;
                    _ = calls.next() => {}
                    () = self.wake.notified() => {}
                },
            }
        }
    }

    /// It becomes idle under the same lock that finds it empty, so that no request is stranded.
    fn next_batch<B>(
        &self,
        take_batch: impl Fn(&mut VecDeque<R>) -> Option<B>,
        no_calls: bool,
    ) -> Option<B> {
        let mut slot = self.waiting.lock();
        let batch = slot.as_mut().and_then(take_batch);
        slot.take_if(|_| no_calls && batch.is_none());
        batch
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_profiles::Batching;
    use std::sync::Arc;
    use tokio::sync::{mpsc, oneshot};

    /// The requests of a call, which ends when the sender is dropped.
    type Call = (Vec<u32>, oneshot::Sender<()>);

    /// Six requests may wait, and a call takes three.
    struct Rig {
        batcher: Batcher<u32>,
        pacing: Pacing,
        started: mpsc::UnboundedSender<Call>,
    }

    fn rig(calls: u32) -> (Arc<Rig>, mpsc::UnboundedReceiver<Call>) {
        let (started, seen) = mpsc::unbounded_channel();
        let pacing = Pacing::of(Batching { calls, calls_when_slow: calls, ..Batching::default() });
        (Arc::new(Rig { batcher: Batcher::new(6), pacing, started }), seen)
    }

    impl Rig {
        fn push(self: &Arc<Self>, request: u32) -> Option<usize> {
            self.batcher.push(&self.pacing, request, || Arc::clone(self).work())
        }

        async fn work(self: Arc<Self>) {
            let take = |waiting: &mut VecDeque<u32>| {
                let count = waiting.len().min(3);
                (count > 0).then(|| waiting.drain(..count).collect())
            };
            let call = |batch| {
                let (end, ended) = oneshot::channel();
                self.started.send((batch, end)).unwrap();
                async { drop(ended.await) }
            };
            self.batcher.run(&self.pacing, take, call).await;
        }
    }

    #[tokio::test]
    async fn requests_that_arrive_during_a_call_share_the_next_ones_in_order() {
        let (rig, mut seen) = rig(1);
        rig.push(0);
        let first = seen.recv().await.unwrap();
        assert_eq!(first.0, [0]);
        let lengths = [1, 2, 3, 4, 5, 6, 7].map(|request| rig.push(request));
        assert_eq!(lengths[5..], [Some(6), None]);
        tokio::task::yield_now().await;
        assert!(seen.is_empty(), "a second call started beside the first");
        drop(first);
        assert_eq!(seen.recv().await.unwrap().0, [1, 2, 3]);
        assert_eq!(seen.recv().await.unwrap().0, [4, 5, 6]);
    }

    #[tokio::test]
    async fn calls_overlap_where_the_limits_allow_and_waiting_requests_can_be_withdrawn() {
        let (rig, mut seen) = rig(2);
        rig.push(0);
        let first = seen.recv().await.unwrap();
        rig.push(1);
        let second = seen.recv().await.unwrap();
        rig.push(2);
        tokio::task::yield_now().await;
        assert_eq!(rig.batcher.take_waiting(), [2]);
        rig.push(3);
        drop(first);
        assert_eq!((second.0, seen.recv().await.unwrap().0), (vec![1], vec![3]));
    }

    #[tokio::test]
    async fn the_task_ends_with_its_work_and_the_next_request_starts_another() {
        let (rig, mut seen) = rig(1);
        for request in 0..2 {
            rig.push(request);
            assert_eq!(seen.recv().await.unwrap().0, [request]);
            while Arc::strong_count(&rig) > 1 {
                tokio::task::yield_now().await;
            }
        }
    }
}
