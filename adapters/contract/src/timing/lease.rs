//! For how long a record that was read from the control store may be acted on.

use super::{CALL_LIMIT, Deadline};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// The lease on one version of a record. Its cache renews it for as long as that is the latest.
/// The default is for a record that is not cached, and puts no limit of its own on a call.
#[derive(Clone, Default)]
pub struct Lease(Arc<Version>);

#[derive(Default)]
struct Version {
    /// The end of the cache's lease, which all its entries share.
    renewed_until: Option<Arc<Mutex<Instant>>>,
    /// What that was when a newer version was read.
    ended_at: OnceLock<Instant>,
    outdated: CancellationToken,
}

impl Lease {
    pub(super) fn renewed_with(cache: &Arc<Mutex<Instant>>) -> Self {
        Self(Arc::new(Version { renewed_until: Some(Arc::clone(cache)), ..Version::default() }))
    }

    pub(super) fn stop_renewing(&self) {
        if let Some(until) = &self.0.renewed_until {
            self.0.ended_at.get_or_init(|| *until.lock());
        }
        self.0.outdated.cancel();
    }

    /// The deadline of a call that relies on this version, and begins now.
    pub fn deadline(&self) -> Deadline {
        // Read before `ended_at`: the cache ends an outdated version before it renews its lease,
        // so this version cannot get the benefit of a later renewal.
        let renewed = self.0.renewed_until.as_ref().map(|until| *until.lock());
        let (end, now) = (self.0.ended_at.get().copied().or(renewed), Instant::now());
        Deadline(end.map_or(now, |end| end.min(now)) + CALL_LIMIT)
    }

    pub fn is_outdated(&self) -> bool {
        self.0.ended_at.get().is_some()
    }

    /// Returns once this replica has read a newer version, or found the record gone.
    pub async fn outdated(&self) {
        self.0.outdated.cancelled().await;
    }
}

/// A value that follows from a record, with the lease on that record.
pub struct Leased<T> {
    value: T,
    pub lease: Lease,
}

impl<T> Leased<T> {
    pub fn new(value: T, lease: &Lease) -> Arc<Self> {
        Arc::new(Self { value, lease: lease.clone() })
    }
}

impl<T> std::ops::Deref for Leased<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timing::LEASE;

    #[test]
    fn an_outdated_version_keeps_the_deadline_that_it_had() {
        let lapsed = Instant::now() - LEASE;
        let cache = Arc::new(Mutex::new(lapsed));
        let (old, latest) = (Lease::renewed_with(&cache), Lease::renewed_with(&cache));
        old.stop_renewing();
        *cache.lock() = Instant::now() + LEASE;
        assert_eq!(old.deadline(), Deadline(lapsed + CALL_LIMIT));
        assert!(latest.deadline() > old.deadline() && latest.deadline() <= Deadline::from_now());
    }
}
