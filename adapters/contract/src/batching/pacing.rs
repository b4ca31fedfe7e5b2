//! When the next call of a batcher starts.

use super::wait::BatchWait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use qferry_profiles::Batching;
use std::time::Duration;
use tokio::sync::Notify;

/// A call that takes this long is probably waiting for a FIFO group that another replica has locked.
const SLOW_CALL: Duration = Duration::from_millis(100);

/// Batchers that share one also share what it has seen of how busy their callers are.
pub struct Pacing {
    limits: Batching,
    wait: BatchWait,
}

impl Pacing {
    pub fn of(limits: Batching) -> Self {
        Self { limits, wait: BatchWait::up_to(limits.yields as usize) }
    }

    /// Whether a call should start without waiting for more requests than these.
    pub fn is_enough(&self, waiting: usize) -> bool {
        waiting >= self.limits.enough_requests as usize
    }

    /// Records how many requests were served without the batcher's task.
    pub fn record_batch(&self, requests: usize) {
        self.wait.record_batch(requests);
    }

    /// Whether the batcher's task must hear that the number of waiting requests has risen to this.
    pub fn should_wake(&self, waiting: usize) -> bool {
        waiting == 1 || waiting == self.limits.enough_requests as usize
    }

    /// Drives the `calls` that are in progress, until it is time to look for the next one.
    pub async fn until_next_call(
        &self,
        calls: &mut FuturesUnordered<impl Future<Output = ()>>,
        wake: &Notify,
        waiting: impl Fn() -> usize,
    ) {
        loop {
            let in_progress = calls.len();
            tokio::select! {
                biased;
                Some(()) = calls.next() => {}
                () = self.gather(wake, in_progress, &waiting) => return,
            }
        }
    }

    /// Returns when another call may start beside those `in_progress`, which may be never.
    async fn gather(&self, wake: &Notify, in_progress: usize, waiting: impl Fn() -> usize) {
        let Batching { calls, calls_when_slow, .. } = self.limits;
        if in_progress >= calls_when_slow as usize {
            return std::future::pending().await;
        }
        if in_progress >= calls as usize {
            return tokio::time::sleep(SLOW_CALL).await;
        }
        if in_progress > 0 && waiting() == 0 {
            return;
        }
        // Where calls overlap, a request that comes next need not wait for this one to end.
        if in_progress == 0 && calls > 1 && !self.wait.has_other_callers(waiting()) {
            return;
        }
        let enough_came = async {
            while !self.is_enough(waiting()) {
                wake.notified().await;
            }
        };
        tokio::select! {
            biased;
            () = enough_came => {}
            () = self.wait.wait(&waiting) => {}
        }
        self.wait.record_batch(waiting());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::poll;
    use std::cell::Cell;
    use std::pin::pin;

    fn waiting_at_most(profile: &str, longest: Duration) -> Pacing {
        let mut pacing = Pacing::of(
            qferry_profiles::Library::built_in().get(profile).unwrap().capabilities.batching,
        );
        pacing.wait.longest = longest;
        pacing
    }

    fn unhurried(profile: &str) -> Pacing {
        waiting_at_most(profile, Duration::MAX)
    }

    /// How often it yields before the next call, or `None` if that call never starts.
    async fn yields(pacing: &Pacing, in_progress: usize, waiting: usize) -> Option<usize> {
        let wake = Notify::new();
        let mut gathering = pin!(pacing.gather(&wake, in_progress, || waiting));
        for yields in 0..100 {
            if poll!(&mut gathering).is_ready() {
                return Some(yields);
            }
        }
        None
    }

    #[tokio::test]
    async fn only_a_busy_queue_waits_and_only_sqlite_overlaps_its_calls() {
        let (sqlite, remote) = (unhurried("sqlite-classic"), unhurried("postgres-classic"));
        assert_eq!(yields(&remote, 0, 1).await, Some(1));
        assert_eq!(yields(&remote, 0, 2).await, Some(16));
        assert_eq!(yields(&remote, 0, 1).await, Some(16));
        assert_eq!(yields(&remote, 0, 1).await, Some(1));
        assert_eq!(yields(&remote, 3, 100).await, None);
        let (wake, began) = (Notify::new(), tokio::time::Instant::now());
        remote.gather(&wake, 1, || 100).await;
        assert!(began.elapsed() >= SLOW_CALL, "a second call starts only when the first is slow");
        assert_eq!(yields(&sqlite, 0, 1).await, Some(0));
        assert_eq!(yields(&sqlite, 1, 2).await, Some(4));
        assert_eq!(yields(&sqlite, 0, 1).await, Some(4));
        assert_eq!(yields(&sqlite, 3, 10).await, Some(0));
        assert_eq!(yields(&sqlite, 4, 10).await, None);
    }

    #[tokio::test]
    async fn enough_callers_or_a_slow_yield_end_the_wait() {
        let hurried = waiting_at_most("sqlite-classic", Duration::ZERO);
        assert_eq!(yields(&hurried, 0, 2).await, Some(1));

        let (pacing, wake, waiting) = (unhurried("sqlite-classic"), Notify::new(), Cell::new(2));
        let mut filling = pin!(pacing.gather(&wake, 0, || waiting.get()));
        assert!(poll!(&mut filling).is_pending());
        waiting.set(10);
        assert!(pacing.should_wake(waiting.get()));
        wake.notify_one();
        assert!(poll!(&mut filling).is_ready());
    }
}
