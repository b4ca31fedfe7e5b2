//! The lease on one entry of the key-value store, which is read again only when a call needs it.

use super::LEASE;
use crate::Result;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

#[derive(Default)]
pub struct Renewal {
    /// Held while the entry is read, so that callers who come meanwhile share that read.
    leased_until: Mutex<Option<Instant>>,
}

impl Renewal {
    /// Runs `read`, unless it last began less than a lease ago.
    pub async fn hold<T>(&self, read: impl Future<Output = Result<T>>) -> Result<()> {
        let (mut until, asked_at) = (self.leased_until.lock().await, Instant::now());
        if until.is_none_or(|until| until <= asked_at) {
            read.await?;
            *until = Some(asked_at + LEASE);
        }
        Ok(())
    }

    /// Returns once every call that begins, on any replica, sees what was written before this one.
    pub async fn until_all_have_heard() {
        sleep(LEASE).await;
    }
}
