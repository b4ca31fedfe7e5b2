//! When a queue's waiting callers go to the backend.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use qferry_contract::batching::BatchWait;
use qferry_profiles::Batching;
use std::time::Duration;
use tokio::sync::Notify;

/// A call that takes this long is probably waiting for a FIFO group that another replica has locked.
const SLOW_CALL: Duration = Duration::from_millis(100);

pub struct Pacing {
    /// How many calls of one kind a queue may have at its backend.
    most_out: usize,
    /// The same while they are slow, so that one locked group does not hold up the others.
    most_out_when_slow: usize,
    /// With this many callers, a call leaves without looking for more.
    enough: usize,
    linger: BatchWait,
}

impl Pacing {
    pub fn of(batching: Batching) -> Self {
        Self {
            most_out: batching.calls as usize,
            most_out_when_slow: batching.calls_when_slow as usize,
            enough: batching.enough_requests as usize,
            linger: BatchWait::up_to(batching.yields as usize),
        }
    }

    /// Whether the task that serves a line should hear that it has grown to this length.
    pub fn is_news(&self, waiting: usize) -> bool {
        waiting == 1 || waiting == self.enough
    }

    /// Drives the calls that are `out`, until it is time to look for another.
    pub async fn until_next_call(
        &self,
        out: &mut FuturesUnordered<impl Future<Output = ()>>,
        bell: &Notify,
        waiting: impl Fn() -> usize,
    ) {
        loop {
            let count = out.len();
            tokio::select! {
                biased;
                Some(()) = out.next() => {}
                () = self.gather(bell, count, &waiting) => return,
            }
        }
    }

    /// With as many calls out as may be, it never returns.
    async fn gather(&self, bell: &Notify, out: usize, waiting: impl Fn() -> usize) {
        if out >= self.most_out_when_slow {
            return std::future::pending().await;
        }
        if out >= self.most_out {
            return tokio::time::sleep(SLOW_CALL).await;
        }
        if out > 0 && waiting() == 0 {
            return;
        }
        // Where calls overlap, whoever comes next need not wait for this one.
        if out == 0 && self.most_out > 1 && !self.linger.has_other_callers(waiting()) {
            return;
        }
        let enough_came = async {
            while waiting() < self.enough {
                bell.notified().await;
            }
        };
        tokio::select! {
            biased;
            () = enough_came => {}
            () = self.linger.wait(&waiting) => {}
        }
        self.linger.record_batch(waiting());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::poll;
    use std::cell::Cell;
    use std::pin::pin;

    fn lingering(profile: &str, longest: Duration) -> Pacing {
        let mut pacing = Pacing::of(
            qferry_profiles::Library::built_in().get(profile).unwrap().capabilities.batching,
        );
        pacing.linger.longest = longest;
        pacing
    }

    fn patient(profile: &str) -> Pacing {
        lingering(profile, Duration::MAX)
    }

    /// The turns that a gathering gives while `waiting` callers wait, unless it goes on for good.
    async fn turns(pacing: &Pacing, out: usize, waiting: usize) -> Option<usize> {
        let bell = Notify::new();
        let mut gathering = pin!(pacing.gather(&bell, out, || waiting));
        for turns in 0..100 {
            if poll!(&mut gathering).is_ready() {
                return Some(turns);
            }
        }
        None
    }

    #[tokio::test]
    async fn only_a_busy_queue_lingers_and_only_sqlite_runs_ahead() {
        let (sqlite, remote) = (patient("sqlite-classic"), patient("postgres-classic"));
        assert_eq!(turns(&remote, 0, 1).await, Some(1));
        assert_eq!(turns(&remote, 0, 2).await, Some(16));
        assert_eq!(turns(&remote, 0, 1).await, Some(16));
        assert_eq!(turns(&remote, 0, 1).await, Some(1));
        assert_eq!(turns(&remote, 3, 100).await, None);
        let (bell, began) = (Notify::new(), std::time::Instant::now());
        remote.gather(&bell, 1, || 100).await;
        assert!(began.elapsed() >= SLOW_CALL, "a second call leaves only when the first is slow");
        assert_eq!(turns(&sqlite, 0, 1).await, Some(0));
        assert_eq!(turns(&sqlite, 1, 2).await, Some(4));
        assert_eq!(turns(&sqlite, 0, 1).await, Some(4));
        assert_eq!(turns(&sqlite, 3, 10).await, Some(0));
        assert_eq!(turns(&sqlite, 4, 10).await, None);
    }

    #[tokio::test]
    async fn enough_callers_or_a_slow_turn_end_a_gathering() {
        let hasty = lingering("sqlite-classic", Duration::ZERO);
        assert_eq!(turns(&hasty, 0, 2).await, Some(1));

        let (pacing, bell, waiting) = (patient("sqlite-classic"), Notify::new(), Cell::new(2));
        let mut filling = pin!(pacing.gather(&bell, 0, || waiting.get()));
        assert!(poll!(&mut filling).is_pending());
        waiting.set(10);
        assert!(pacing.is_news(waiting.get()));
        bell.notify_one();
        assert!(poll!(&mut filling).is_ready());
    }
}
