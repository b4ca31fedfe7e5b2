//! The moment by which a call must have ended.

use super::CALL_LIMIT;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(pub(super) Instant);

impl Deadline {
    /// For a call that relies on nothing cached, or that the backend itself would fence.
    pub fn from_now() -> Self {
        Self(Instant::now() + CALL_LIMIT)
    }

    /// For a claim that waits this long for a message. Its caller must check that the queue is
    /// unchanged before it acts on what comes back.
    pub fn extended_by(self, wait: Duration) -> Self {
        Self(self.0 + wait)
    }

    pub fn left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// A call that starts with less time is likely to be cut off, which leaves its effect unknown.
    pub fn leaves_time_for_a_call(self) -> bool {
        self.left() >= CALL_LIMIT / 4
    }

    /// Gives `None` at the deadline. Nothing of `work` runs after it, so a late success is never
    /// passed on.
    pub async fn bound<T>(self, work: impl Future<Output = T>) -> Option<T> {
        timeout_at(self.0, only_until(|| self.0, work)).await.ok().flatten()
    }
}

/// Looks at the clock before each step of `work`. A timer alone is not enough: a process that was
/// frozen takes one more step before it hears that its timer has fired.
pub(super) async fn only_until<T>(
    end: impl Fn() -> Instant,
    work: impl Future<Output = T>,
) -> Option<T> {
    let mut work = pin!(work);
    let step = |cx: &mut std::task::Context| match Instant::now() < end() {
        true => work.as_mut().poll(cx).map(Some),
        false => Poll::Ready(None),
    };
    std::future::poll_fn(step).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_is_ready_is_still_not_run_after_its_deadline() {
        assert_eq!(Deadline::from_now().bound(async { 1 }).await, Some(1));
        assert_eq!(Deadline(Instant::now()).bound(async { 1 }).await, None);
    }
}
