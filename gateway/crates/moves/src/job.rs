//! A background job that is an entry in the control store, and that one replica at a time holds.

use parking_lot::Mutex;
use qferry_contract::timing::{JOB_LEASE, micros, while_leased};
use qferry_contract::{Error, ErrorKind, KeyValueStore, Micros, Result, random};
use qferry_control::Store;
use qferry_control::records::read_record;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;
use uuid::Uuid;

/// What the keys of all jobs start with.
pub(crate) const PREFIX: &str = "job/";

/// A job as it is stored.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Job<T> {
    runner: Option<Uuid>,
    leased_until: Micros,
    pub state: T,
}

impl<T: Serialize> Job<T> {
    /// The entry of a job that nobody holds.
    pub fn entry(state: T) -> String {
        json!(Self { runner: None, leased_until: 0, state }).to_string()
    }
}

/// A job that this replica has taken.
pub(crate) struct Held<T> {
    key: String,
    runner: Uuid,
    asked_at: Instant,
    /// Saves take turns, since each writes over the entry that it read.
    saving: tokio::sync::Mutex<()>,
    /// It is stored with each renewal of the lease.
    pub state: Mutex<T>,
}

impl<T: Serialize + DeserializeOwned> Held<T> {
    /// Takes the job if it `has_work`, and if its lease had run out by `now`.
    pub async fn take(
        store: &Store,
        key: &str,
        entry: &str,
        now: Micros,
        has_work: fn(&T) -> bool,
    ) -> Result<Option<Self>> {
        let Job { leased_until, state, .. } = read_record(entry)?;
        if leased_until > now || !has_work(&state) {
            return Ok(None);
        }
        let (key, runner, asked_at) = (key.into(), random::id(), Instant::now());
        let held =
            Self { key, runner, asked_at, saving: Default::default(), state: Mutex::new(state) };
        Ok(held.write_over(store, entry, micros(JOB_LEASE)).await?.then_some(held))
    }

    /// Runs `work` for as long as the job is ours.
    pub async fn run<U>(&self, store: &Store, work: impl Future<Output = U>) -> Option<U> {
        while_leased(self.asked_at, || self.save(store, micros(JOB_LEASE)), work).await
    }

    /// Stores the state, and fails if the job is no longer ours.
    pub async fn checkpoint(&self, store: &Store) -> Result<()> {
        let is_ours = self.save(store, micros(JOB_LEASE)).await?;
        is_ours
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Conflict, "the job was stopped or taken over"))
    }

    /// Stores the state with a `lease` from now, and says whether the job is still ours.
    pub async fn save(&self, store: &Store, lease: Micros) -> Result<bool> {
        let _turn = self.saving.lock().await;
        let Some(entry) = store.read(std::slice::from_ref(&self.key)).await?.pop().flatten() else {
            return Ok(false);
        };
        let is_ours = read_record::<Job<T>>(&entry)?.runner == Some(self.runner);
        Ok(is_ours && self.write_over(store, &entry, lease).await?)
    }

    async fn write_over(&self, store: &Store, entry: &str, lease: Micros) -> Result<bool> {
        let leased_until = store.now().await? + lease;
        let new =
            json!(Job { runner: Some(self.runner), leased_until, state: &*self.state.lock() })
                .to_string();
        store.swap(&self.key, Some(entry), &new).await
    }
}
