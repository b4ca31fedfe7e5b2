//! What a trigger has done on this replica, and its last error, which all replicas can read.

use parking_lot::Mutex;
use qferry_contract::{Micros, Result, seconds};
use qferry_control::Store;
use qferry_delivery::last_error::LastError;
use std::collections::BTreeMap;
use uuid::Uuid;

const PREFIX: &str = "trigger-error/";

pub const CALL_OUTCOMES: [&str; 4] = ["succeeded", "failed", "throttled", "unreachable"];
pub const MESSAGE_EVENTS: [&str; 3] = ["succeeded", "failed", "filtered"];

#[derive(Default)]
pub struct Status(Mutex<Seen>);

#[derive(Clone, Default)]
pub struct Seen {
    /// By outcome.
    pub calls: BTreeMap<&'static str, u64>,
    /// By event.
    pub messages: BTreeMap<&'static str, u64>,
    pub last_error: Option<LastError>,
    is_unshared: bool,
}

impl Status {
    pub fn seen(&self) -> Seen {
        self.0.lock().clone()
    }

    pub(crate) fn count_call(&self, outcome: &'static str) {
        *self.0.lock().calls.entry(outcome).or_default() += 1;
    }

    pub(crate) fn count_messages(&self, event: &'static str, count: usize) {
        *self.0.lock().messages.entry(event).or_default() += count as u64;
    }

    /// Says whether it differs from the last one, and so is worth a line in the log.
    pub(crate) fn fail(&self, error: &str, at: Micros) -> bool {
        let mut seen = self.0.lock();
        seen.is_unshared = true;
        let earlier =
            seen.last_error.replace(LastError { error: error.into(), at, is_over: false });
        earlier.is_none_or(|it| it.error != error || at - it.at > seconds(60))
    }

    /// Marks the last error as past, if `is_over` says so of its text.
    pub(crate) fn recover(&self, is_over: impl FnOnce(&str) -> bool) {
        let seen = &mut *self.0.lock();
        if let Some(last) = seen.last_error.as_mut().filter(|it| !it.is_over && is_over(&it.error))
        {
            (last.is_over, seen.is_unshared) = (true, true);
        }
    }

    /// Takes over what the replica that ran the trigger before has stored.
    pub(crate) fn inherit(&self, stored: Option<LastError>) {
        let mut seen = self.0.lock();
        if !seen.is_unshared {
            seen.last_error = stored;
        }
    }

    /// The entry to store, if the last error has changed since this was last called.
    pub(crate) fn take_entry(&self, trigger: Uuid) -> Option<(String, String)> {
        let mut seen = self.0.lock();
        std::mem::take(&mut seen.is_unshared)
            .then(|| (format!("{PREFIX}{trigger}"), serde_json::json!(seen.last_error).to_string()))
    }
}

/// By trigger. They are a few seconds late.
pub async fn last_errors(store: &Store) -> Result<BTreeMap<Uuid, LastError>> {
    let read = |(key, value): (String, String)| {
        Some((key.strip_prefix(PREFIX)?.parse().ok()?, serde_json::from_str(&value).ok()?))
    };
    Ok(store.entries_with_prefix(PREFIX).await?.into_iter().filter_map(read).collect())
}
