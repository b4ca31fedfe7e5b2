//! What the gateway provides to an adapter.

use crate::envelope::{self, Content, Unreadable};
use crate::{Clock, Meter, Result};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

#[derive(Clone)]
pub struct Host {
    /// The control store's id. An adapter writes it to its namespace, and refuses one with another id.
    pub control_id: Uuid,
    pub clock: Arc<dyn Clock>,
    pub hints: Arc<dyn Hints>,
    pub keys: Arc<dyn Opener>,
    pub key_values: Arc<dyn KeyValueStore>,
    pub meter: Arc<Meter>,
}

impl Host {
    /// A host with no gateway behind it, for using an adapter by itself.
    pub fn detached(control_id: Uuid, clock: Arc<dyn Clock>) -> Self {
        let (hints, key_values) = (Arc::new(NobodyWaits), Arc::new(MemoryKeyValueStore::default()));
        Self { control_id, clock, hints, keys: Arc::new(NoKeys), key_values, meter: Arc::default() }
    }
}

/// The gateway's keys, for an adapter that stores a message's content and not its envelope.
#[async_trait]
pub trait Opener: Send + Sync + 'static {
    async fn open(&self, envelope: &Bytes) -> std::result::Result<Content, Unreadable>;
}

struct NoKeys;

#[async_trait]
impl Opener for NoKeys {
    async fn open(&self, sealed: &Bytes) -> std::result::Result<Content, Unreadable> {
        envelope::open(sealed)
    }
}

/// The gateway's long polls, as an adapter sees them.
///
/// The gateway wakes its own polls after its own calls. An adapter that other processes write to
/// reports their work here: at once if it can, and in any case by scanning the watched resources.
pub trait Hints: Send + Sync + 'static {
    /// The resources on which a receive is waiting.
    fn watched(&self) -> Vec<String>;

    fn is_watched(&self, resource: &str) -> bool {
        self.watched().iter().any(|watched| watched == resource)
    }

    /// A message may be ready, or due sooner than the last claim said. A wrong hint costs a claim.
    fn wake(&self, resource: &str);
}

struct NobodyWaits;

impl Hints for NobodyWaits {
    fn watched(&self) -> Vec<String> {
        Vec::new()
    }

    fn wake(&self, _: &str) {}
}

/// Small durable entries in the control store, which all replicas see.
///
/// All backends share one such store, so a key starts with its purpose.
#[async_trait]
pub trait KeyValueStore: Send + Sync + 'static {
    /// A value for each key, in order.
    async fn read(&self, keys: &[String]) -> Result<Vec<Option<String>>>;

    /// Writes all the entries or none. They are removed some time after `keep` has passed.
    async fn write(&self, entries: &[(String, String)], keep: Duration) -> Result<()>;

    /// Writes an entry that is kept for good, if the key still has the value `old`.
    async fn swap(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool>;
}

/// A key-value store that lasts as long as its process.
#[derive(Default)]
pub struct MemoryKeyValueStore(Mutex<HashMap<String, String>>);

#[async_trait]
impl KeyValueStore for MemoryKeyValueStore {
    async fn read(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let entries = self.0.lock();
        Ok(keys.iter().map(|key| entries.get(key).cloned()).collect())
    }

    async fn write(&self, entries: &[(String, String)], _: Duration) -> Result<()> {
        self.0.lock().extend(entries.iter().cloned());
        Ok(())
    }

    async fn swap(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let mut entries = self.0.lock();
        let unchanged = entries.get(key).map(String::as_str) == old;
        entries.extend(unchanged.then(|| (key.into(), new.into())));
        Ok(unchanged)
    }
}
