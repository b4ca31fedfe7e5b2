//! Purging. The broker has no purge that reaches locked or scheduled messages, or deduplication
//! records.
//!
//! So each message carries its queue's generation, which is also part of its dedup id. A purge
//! starts a new one in the key-value store, and messages of an older one are deleted where they are
//! met.

use qferry_contract::timing::Renewal;
use qferry_contract::{Error, ErrorKind, Host, Result};
use std::sync::atomic::{AtomicI64, Ordering};

/// The last generation of an inventory's entity, which stays at the broker.
const RETIRED: i64 = i64::MAX;

pub struct Generation {
    host: Host,
    key: String,
    last_seen: AtomicI64,
    renewal: Renewal,
}

impl Generation {
    pub fn new(host: &Host, namespace: &str, queue: &str) -> Self {
        Self {
            host: host.clone(),
            key: format!("servicebus-generation/{namespace}/{queue}"),
            last_seen: AtomicI64::new(0),
            renewal: Renewal::default(),
        }
    }

    pub fn last_seen(&self) -> i64 {
        self.last_seen.load(Ordering::SeqCst)
    }

    pub async fn current(&self) -> Result<i64> {
        self.renewal.hold(self.read()).await?;
        Ok(self.last_seen())
    }

    /// As `current`, for a call that a retired queue refuses.
    pub async fn live(&self) -> Result<i64> {
        Some(self.current().await?).filter(|number| *number != RETIRED).ok_or_else(Error::fenced)
    }

    /// Returns once no replica gives a new message an older generation.
    pub async fn start_next(&self) -> Result<()> {
        // The time, so that a control store restored from a backup still moves past every message.
        let now = self.host.clock.now();
        self.advance(|last| last.saturating_add(1).max(now)).await?;
        Renewal::until_all_have_heard().await;
        Ok(())
    }

    pub async fn retire(&self) -> Result<()> {
        self.advance(|_| RETIRED).await
    }

    async fn advance(&self, next: impl FnOnce(i64) -> i64) -> Result<()> {
        let old = self.read().await?;
        let new = next(self.last_seen());
        if !self.host.key_values.swap(&self.key, old.as_deref(), &new.to_string()).await? {
            return Err(Error::new(ErrorKind::Conflict, "another purge came between"));
        }
        self.last_seen.fetch_max(new, Ordering::SeqCst);
        Ok(())
    }

    async fn read(&self) -> Result<Option<String>> {
        let record =
            self.host.key_values.read(std::slice::from_ref(&self.key)).await?.pop().flatten();
        let number = record.as_ref().and_then(|text| text.parse().ok());
        self.last_seen.fetch_max(number.unwrap_or_default(), Ordering::SeqCst);
        Ok(record)
    }
}

/// A message without a generation is not ours, and is kept for the operator.
pub fn is_purged(message: Option<i64>, current: i64) -> bool {
    message.is_some_and(|number| number < current)
}
