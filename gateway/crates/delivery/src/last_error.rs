//! The last failure of a subscription or a trigger, which every replica can read.

use qferry_contract::{KeyValueStore, Micros, Result, seconds};
use qferry_control::Store;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use uuid::Uuid;

pub const KEEP_ERRORS: Duration = Duration::from_secs(7 * 86_400);

/// While a subscriber is down, its entry is written no more often than this.
const WRITE_PERIOD: Micros = seconds(10);

/// This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastError {
    pub error: String,
    pub at: Micros,
    /// Something has succeeded since.
    pub is_over: bool,
}

impl LastError {
    /// An error that is not repeated is taken for one bad message, since work in trouble is tried again.
    pub fn is_current(&self, now: Micros) -> bool {
        !self.is_over && now - self.at < seconds(300)
    }
}

fn key_of(subscription: Uuid) -> String {
    format!("delivery-error/{subscription}")
}

/// One for each subscription, in their order.
pub async fn of_subscriptions(store: &Store, ids: &[Uuid]) -> Result<Vec<Option<LastError>>> {
    let entries = store.read(&ids.iter().copied().map(key_of).collect::<Vec<_>>()).await?;
    Ok(entries.into_iter().map(|entry| serde_json::from_str(&entry?).ok()).collect())
}

/// What one replica last stored about a subscription.
#[derive(Default)]
pub(crate) struct Reporter(Option<LastError>);

impl Reporter {
    /// Takes the outcome of a batch: one of its failures, or `None` if it was delivered whole.
    pub async fn note(&mut self, store: &Store, id: Uuid, failure: Option<String>, now: Micros) {
        let latest = match (failure, &self.0) {
            (Some(_), Some(last)) if now - last.at < WRITE_PERIOD => return,
            (Some(error), _) => LastError { error, at: now, is_over: false },
            (None, Some(last)) if !last.is_over => LastError { is_over: true, ..last.clone() },
            (None, _) => return,
        };
        // The control store logs its own failures, and deliveries go on without this entry.
        let _ =
            store.write(&[(key_of(id), serde_json::json!(latest).to_string())], KEEP_ERRORS).await;
        self.0 = Some(latest);
    }
}
