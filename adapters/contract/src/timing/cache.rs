//! Records of the control store, cached under one short lease.
//!
//! A task renews the lease by reading the store's count of changes, and when that has risen, it
//! asks which entries differ. A second task answers all waiting lookups with one query. So neither
//! a change nor a storm of lookups holds up the calls on other entries.

use super::{LEASE, Lease};
use crate::{Error, ErrorKind, Result, tasks};
use async_trait::async_trait;
use parking_lot::{Mutex, RwLock};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

/// The longest that a caller waits for a renewal or a lookup.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

const NAMES_PER_QUERY: usize = 2000;

#[async_trait]
pub trait Source: Send + Sync + 'static {
    type Entry: Send + Sync;

    /// Rises with every change to a record.
    async fn changes(&self) -> Result<i64>;

    /// The names that are cached whether or not anyone has asked for them.
    async fn always_cached(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The records whose version is not the one given for their name. A missing one is empty.
    async fn differing(
        &self,
        versions: &BTreeMap<&str, String>,
    ) -> Result<BTreeMap<String, String>>;

    fn version(entry: &Self::Entry) -> String;

    /// `None` if the record stands for nothing that can be called.
    fn build(
        &self,
        record: &str,
        earlier: Option<&Self::Entry>,
        lease: &Lease,
    ) -> Result<Option<Self::Entry>>;
}

type Found<S> = Result<Option<Arc<<S as Source>::Entry>>>;

pub struct LeasedCache<S: Source> {
    pub source: S,
    entries: RwLock<Entries<S::Entry>>,
    leased_until: Arc<Mutex<Instant>>,
    /// Held from a query until its answer is in `entries`, so that no older answer can follow it.
    reading: tokio::sync::Mutex<()>,
    lookups: Requests<(String, oneshot::Sender<Found<S>>)>,
    renewals: Requests<oneshot::Sender<Result<()>>>,
    /// Notified when an entry has come, gone or changed.
    pub changed: Notify,
}

struct Entries<T> {
    by_name: BTreeMap<Arc<str>, (Arc<T>, Lease)>,
    /// The same entries for each call's lookup, which is slow in a tree of thousands of like names.
    hashed: HashMap<Arc<str>, Arc<T>>,
    /// The names that this replica has written and not read back, each with its write's number.
    written: BTreeMap<String, u64>,
    writes: u64,
}

struct Requests<T> {
    waiting: Mutex<Vec<T>>,
    arrived: Notify,
}

impl<T> Requests<T> {
    fn new() -> Self {
        Self { waiting: Mutex::default(), arrived: Notify::new() }
    }

    async fn ask<A>(&self, request: impl FnOnce(oneshot::Sender<Result<A>>) -> T) -> Result<A> {
        let (reply, answer) = oneshot::channel();
        self.waiting.lock().push(request(reply));
        self.arrived.notify_one();
        let answer = timeout(LONGEST_WAIT, answer).await.ok().and_then(|answer| answer.ok());
        answer.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the control store is slow"))?
    }

    fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.waiting.lock())
    }
}

impl<S: Source> LeasedCache<S> {
    /// Its tasks run until `closing` is cancelled.
    pub fn start(source: S, closing: &CancellationToken) -> Arc<Self> {
        let (by_name, hashed, written) = Default::default();
        let entries = Entries { by_name, hashed, written, writes: 0 };
        let cache = Arc::new(Self {
            source,
            entries: entries.into(),
            leased_until: Arc::new(Instant::now().into()),
            reading: tokio::sync::Mutex::default(),
            lookups: Requests::new(),
            renewals: Requests::new(),
            changed: Notify::new(),
        });
        let own = Arc::clone(&cache);
        let both = async move { tokio::join!(own.keep_renewing(), own.keep_looking_up()) };
        let closing = closing.clone();
        tasks::spawn(async move {
            closing.run_until_cancelled(both).await;
        });
        cache
    }

    /// The entry as it was at most a lease ago. That it is missing is never cached.
    pub async fn get(&self, name: &str) -> Found<S> {
        self.hold_lease().await?;
        let is_read_back = !self.entries.read().written.contains_key(name);
        match self.known(name).filter(|_| is_read_back) {
            None => Box::pin(self.fresh(name)).await,
            known => Ok(known),
        }
    }

    /// The entry as the control store has it now.
    pub async fn fresh(&self, name: &str) -> Found<S> {
        self.hold_lease().await?;
        self.lookups.ask(|reply| (name.into(), reply)).await
    }

    /// Returns once all entries are as they were at most a lease ago.
    pub async fn hold_lease(&self) -> Result<()> {
        let is_held = *self.leased_until.lock() > Instant::now();
        if is_held { Ok(()) } else { Box::pin(self.renew()).await }
    }

    /// Returns once all entries are as they were when it was called, or newer.
    pub async fn renew(&self) -> Result<()> {
        self.renewals.ask(|reply| reply).await
    }

    /// The entry as it was last read, however long ago.
    pub fn known(&self, name: &str) -> Option<Arc<S::Entry>> {
        self.entries.read().hashed.get(name).cloned()
    }

    pub fn all_known(&self) -> Vec<Arc<S::Entry>> {
        self.entries.read().by_name.values().map(|(entry, _)| Arc::clone(entry)).collect()
    }

    /// Says that this replica may have changed the record, so that its next use reads it again.
    pub fn mark_written(&self, name: &str) {
        let entries = &mut *self.entries.write();
        entries.writes += 1;
        entries.written.insert(name.into(), entries.writes);
    }

    async fn keep_renewing(&self) {
        let mut changes_seen = None;
        loop {
            let (callers, asked_at) = (self.renewals.take(), Instant::now());
            let renewed = self.catch_up(&mut changes_seen).await;
            if renewed.is_ok() {
                *self.leased_until.lock() = asked_at + LEASE;
            }
            callers.into_iter().for_each(|caller| drop(caller.send(renewed.clone())));
            // Half way through, so that no call finds the lease ended.
            let next = asked_at + LEASE / 2;
            let _ = tokio::time::timeout_at(next, self.renewals.arrived.notified()).await;
        }
    }

    async fn catch_up(&self, changes_seen: &mut Option<i64>) -> Result<()> {
        let changes = Some(self.source.changes().await?);
        if *changes_seen != changes {
            let mut names = self.source.always_cached().await?;
            let _reading = self.reading.lock().await;
            {
                let entries = self.entries.read();
                names.extend(entries.by_name.keys().map(ToString::to_string));
                names.extend(entries.written.keys().cloned());
            }
            // An entry that cannot be built fails its own calls, and no other's.
            self.read(&names).await?;
            *changes_seen = changes;
        }
        Ok(())
    }

    async fn keep_looking_up(&self) {
        loop {
            self.lookups.arrived.notified().await;
            let _reading = self.reading.lock().await;
            let (names, callers): (Vec<_>, Vec<_>) = self.lookups.take().into_iter().unzip();
            let read = self.read(&names).await;
            for (name, caller) in names.iter().zip(callers) {
                let failure = read.as_ref().map_or_else(Some, |unusable| unusable.get(name));
                let _ = caller.send(failure.cloned().map_or_else(|| Ok(self.known(name)), Err));
            }
        }
    }

    /// Brings these entries up to date, and returns why some could not be built.
    async fn read(&self, names: &[String]) -> Result<BTreeMap<String, Error>> {
        let mut unusable = BTreeMap::new();
        for names in names.chunks(NAMES_PER_QUERY) {
            let writes = self.entries.read().writes;
            let version = |name| self.known(name).map(|it| S::version(&it)).unwrap_or_default();
            let versions = names.iter().map(|name| (name.as_str(), version(name))).collect();
            // In order, so that a simulation replays exactly.
            let differing = BTreeMap::from_iter(self.source.differing(&versions).await?);
            for (name, record) in differing {
                unusable.extend(self.replace(&name, &record).err().map(|error| (name, error)));
            }
            let is_read_back = |name: &str, write| write <= writes && versions.contains_key(name);
            self.entries.write().written.retain(|name, write| !is_read_back(name, *write));
        }
        Ok(unusable)
    }

    fn replace(&self, name: &str, record: &str) -> Result<()> {
        let lease = Lease::renewed_with(&self.leased_until);
        let built = match record {
            "" => Ok(None),
            _ => self.source.build(record, self.known(name).as_deref(), &lease),
        };
        let (new, outcome) = built.map_or_else(|error| (None, Err(error)), |new| (new, Ok(())));
        let (is_there, mut entries) = (new.is_some(), self.entries.write());
        let old = entries.by_name.remove(name);
        entries.hashed.remove(name);
        if let Some(entry) = new {
            let (name, entry) = (Arc::<str>::from(name), Arc::new(entry));
            entries.hashed.insert(Arc::clone(&name), Arc::clone(&entry));
            entries.by_name.insert(name, (entry, lease));
        }
        if is_there || old.is_some() {
            old.inspect(|(_, lease)| lease.stop_renewing());
            self.changed.notify_one();
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::future::join_all;

    /// Records that are their own versions.
    #[derive(Default)]
    struct Table {
        records: Mutex<BTreeMap<String, String>>,
        changes: Mutex<i64>,
        queries: Mutex<usize>,
    }

    impl Table {
        fn set(&self, name: &str, record: &str) {
            self.records.lock().insert(name.into(), record.into());
            *self.changes.lock() += 1;
        }
    }

    #[async_trait]
    impl Source for Table {
        type Entry = (String, Lease);

        async fn changes(&self) -> Result<i64> {
            Ok(*self.changes.lock())
        }

        async fn differing(
            &self,
            known: &BTreeMap<&str, String>,
        ) -> Result<BTreeMap<String, String>> {
            *self.queries.lock() += 1;
            let now = |name: &str| self.records.lock().get(name).cloned().unwrap_or_default();
            let changed = known.iter().filter(|(name, version)| now(name) != **version);
            Ok(changed.map(|(name, _)| (name.to_string(), now(name))).collect())
        }

        fn version((record, _): &Self::Entry) -> String {
            record.clone()
        }

        fn build(
            &self,
            record: &str,
            _: Option<&Self::Entry>,
            lease: &Lease,
        ) -> Result<Option<Self::Entry>> {
            match record {
                "broken" => Err(Error::new(ErrorKind::Unusable, record)),
                _ => Ok(Some((record.into(), lease.clone()))),
            }
        }
    }

    fn cache_of(records: &[(&str, &str)]) -> Arc<LeasedCache<Table>> {
        let table = Table::default();
        records.iter().for_each(|(name, record)| table.set(name, record));
        LeasedCache::start(table, &CancellationToken::new())
    }

    #[tokio::test]
    async fn a_change_outdates_its_own_entry_and_no_other() {
        let cache = cache_of(&[("a", "1"), ("b", "1"), ("c", "1")]);
        let found = join_all(["a", "b", "c"].map(|name| cache.get(name))).await;
        let found: Vec<_> = found.into_iter().map(|it| it.unwrap().unwrap()).collect();
        cache.source.set("a", "2");
        cache.source.set("c", "broken");
        found[0].1.outdated().await;
        assert_eq!(cache.get("a").await.unwrap().unwrap().0, "2");
        assert!(Arc::ptr_eq(&found[1], &cache.get("b").await.unwrap().unwrap()));
        assert!(!found[1].1.is_outdated() && found[2].1.is_outdated());
        assert!(cache.get("c").await.is_err_and(|error| error.kind == ErrorKind::Unusable));
    }

    #[tokio::test]
    async fn a_replica_reads_its_own_write_at_once() {
        let cache = cache_of(&[("a", "1")]);
        cache.get("a").await.unwrap();
        cache.source.set("a", "2");
        cache.mark_written("a");
        assert_eq!(cache.get("a").await.unwrap().unwrap().0, "2");
    }

    #[tokio::test]
    async fn lookups_that_wait_together_share_a_query() {
        let cache = cache_of(&[]);
        cache.hold_lease().await.unwrap();
        let names: Vec<_> = (0..20).map(|number| number.to_string()).collect();
        let found = join_all(names.iter().map(|name| cache.get(name))).await;
        assert!(found.iter().all(|it| matches!(it, Ok(None))));
        assert_eq!(*cache.source.queries.lock(), 1);
    }
}
