//! Which replicas share the control store, so that a change does not wait for other replicas when
//! there are none. Each replica keeps renewing an entry of its own.

use crate::store::{REPLICAS, Store};
use parking_lot::Mutex;
use qferry_contract::timing::LEASE;
use qferry_contract::{KeyValueStore, Result, random};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const ENTRY_LASTS: Duration = Duration::from_secs(15);

pub struct Replicas {
    /// `None` with an embedded control store, which only one process can use.
    shared: Option<Arc<Store>>,
    key: String,
    /// The period in which other replicas are sure to see this one's entry, and so to wait for it.
    known: Mutex<Range<Instant>>,
}

impl Replicas {
    pub fn new(store: &Arc<Store>) -> Self {
        let (key, now) = (format!("{REPLICAS}{}", random::id()), Instant::now());
        Self {
            shared: store.is_shared().then(|| Arc::clone(store)),
            key,
            known: Mutex::new(now..now),
        }
    }

    pub async fn keep_registered(&self) {
        let Some(store) = &self.shared else { return };
        loop {
            let asked_at = Instant::now();
            if store.write(&[(self.key.clone(), String::new())], ENTRY_LASTS).await.is_ok() {
                let (mut known, now) = (self.known.lock(), Instant::now());
                // A change that was made before our entry existed did not wait for us. It reaches
                // our cache within a lease, so the period starts then.
                let start = if known.end > now { known.start } else { now + LEASE };
                *known = start..asked_at + ENTRY_LASTS;
            }
            sleep(ENTRY_LASTS / 3).await;
        }
    }

    /// Whether [`Self::wait_for_other_caches`] on another replica waits for this one's cache.
    pub fn others_wait_for_this_cache(&self) -> bool {
        self.shared.is_none() || self.known.lock().contains(&Instant::now())
    }

    /// Returns once no other replica can be serving a record from before this call.
    pub async fn wait_for_other_caches(&self) {
        let lease = sleep(LEASE);
        if self.has_others().await.unwrap_or(true) {
            lease.await;
        }
    }

    /// Whether another replica is running, or was until a few seconds ago.
    pub async fn has_others(&self) -> Result<bool> {
        let Some(store) = &self.shared else { return Ok(false) };
        Ok(store.unexpired_keys(REPLICAS).await?.iter().any(|name| *name != self.key))
    }

    pub async fn leave(&self) -> Result<()> {
        let Some(store) = &self.shared else { return Ok(()) };
        self.known.lock().end = Instant::now();
        store.delete_entries_with_prefix(&self.key).await
    }
}
