//! The faults that a test can ask for, and the count of what was served.

use std::time::Duration;

/// Apart from the quota, faults reach only requests for documents. A write is one batch.
#[derive(Debug, Default)]
pub struct Switches {
    /// Added to every request, whatever it is for.
    pub latency: Duration,
    /// The share of requests that get a 429.
    pub throttle_share: f64,
    /// The share of writes that are applied, and then lose their reply.
    pub lose_share: f64,
    /// Each query starts with an empty page that says that more is to come.
    pub empty_pages: bool,
    pub max_containers: Option<usize>,
    /// Partitions whose keys start with this take nothing but deletions.
    pub full_partitions: Option<String>,
    /// Every write is forbidden, as with a read-only key.
    pub read_only: bool,
    /// Every write fails with a 503.
    pub unavailable: bool,
    /// The stand-in for Resource Manager finishes no creation while this is set.
    pub slow_creation: bool,
    /// After this many more writes, the next one meets the mishap.
    pub after_writes: Option<(u32, Mishap)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// A 429 that asks for this pause.
    Throttle(Duration),
    /// A 503, with nothing applied.
    Fail,
    /// Applied, and answered with a 408.
    TimeOut,
    /// Applied, and the connection is cut.
    Cut,
    /// Kept back until it is released. If its client goes first, it is never applied.
    HoldRequest,
    /// Applied, with its reply kept back until it is released.
    HoldReply,
}

impl Switches {
    pub(crate) fn mishap(&mut self, is_write: bool) -> Option<Mishap> {
        if is_write && let Some((writes, mishap)) = self.after_writes.take() {
            let Some(fewer) = writes.checked_sub(1) else { return Some(mishap) };
            self.after_writes = Some((fewer, mishap));
        }
        if is_write && self.unavailable {
            return Some(Mishap::Fail);
        }
        if rand::random::<f64>() < self.throttle_share {
            return Some(Mishap::Throttle(Duration::from_millis(rand::random_range(1..=20))));
        }
        let loses = is_write && rand::random::<f64>() < self.lose_share;
        loses.then(|| if rand::random() { Mishap::TimeOut } else { Mishap::Cut })
    }
}

/// Requests for documents. A query over all partitions counts once for each physical one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub reads: u64,
    pub queries: u64,
    /// The rows that those queries returned.
    pub rows: u64,
    pub batches: u64,
    /// The operations in the batches that were applied.
    pub writes: u64,
    /// Those of them that replaced a document, which costs twice as much.
    pub replaces: u64,
    /// The batches that failed on a condition.
    pub lost_races: u64,
    pub mishaps: u64,
}

/// The regions of an account. The one listener answers for all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regions {
    One,
    /// The second is read from, and may lag.
    TwoWithSessionConsistency,
    TwoWithStrongConsistency,
}
