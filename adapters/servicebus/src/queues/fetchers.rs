//! What lets several claims on one queue be at the broker at once.
//!
//! A link serves one fetch at a time, so with a single one a receive would wait for the round trip
//! of the claim before it.

use crate::client::{Receiver, Reopening};
use tokio::sync::{Mutex, MutexGuard};

/// As many as the cards' `batching.calls`.
const FETCHERS: usize = 4;

/// One claim's link, and how much it asks for, going by the last claim that had it.
pub struct Fetcher {
    /// Only for a queue without sessions. It is opened on first use.
    pub receiver: Reopening<Receiver>,
    /// Its last fetch may have left messages on the link, whose locks are running.
    pub has_leftovers: bool,
    /// Only the first fetches again from sessions that are held, so that no two claims do at once.
    pub resumes_groups: bool,
    pub sessions: usize,
    pub message_bytes: usize,
}

pub struct Fetchers([Mutex<Fetcher>; FETCHERS]);

impl Default for Fetchers {
    fn default() -> Self {
        Self(std::array::from_fn(|position| {
            Mutex::new(Fetcher {
                receiver: Reopening::default(),
                has_leftovers: false,
                resumes_groups: position == 0,
                sessions: 1,
                message_bytes: 256 << 10,
            })
        }))
    }
}

impl Fetchers {
    /// A free one that has leftovers, or else the first that is free, so a quiet queue has one link.
    pub async fn take(&self) -> MutexGuard<'_, Fetcher> {
        let free = self.0.iter().filter_map(|fetcher| fetcher.try_lock().ok());
        match free.min_by_key(|fetcher| !fetcher.has_leftovers) {
            Some(fetcher) => fetcher,
            None => self.0[0].lock().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn leftovers_come_first_and_only_one_claim_at_a_time_resumes_groups() {
        let fetchers = Fetchers::default();
        let (first, mut second) = (fetchers.take().await, fetchers.take().await);
        assert_eq!([first.resumes_groups, second.resumes_groups], [true, false]);
        second.has_leftovers = true;
        drop((first, second));
        assert!(std::mem::take(&mut fetchers.take().await.has_leftovers));
        assert!(fetchers.take().await.resumes_groups);
    }

    #[test]
    fn each_claim_that_may_overlap_has_a_fetcher() {
        let library = qferry_profiles::Library::built_in();
        for profile in ["servicebus-classic", "servicebus-fifo-sessions"] {
            let calls = library.get(profile).unwrap().capabilities.batching.calls_when_slow;
            assert_eq!(calls as usize, FETCHERS, "{profile}");
        }
    }
}
