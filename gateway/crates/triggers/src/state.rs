//! The triggers as this replica knows them, and the one way to change them.

use crate::pace::Pace;
use crate::status::Status;
use arc_swap::ArcSwap;
use qferry_access::Access;
use qferry_contract::Micros;
use qferry_contract::{Error, ErrorKind};
use qferry_control::records::TriggerRecord;
use qferry_delivery::functions::Functions;
use qferry_rules::error::{Result, invalid};
use qferry_rules::triggers::EventFilters;
use qferry_sqs::Sqs;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

/// Every replica has all of them in memory.
pub const MOST_TRIGGERS: usize = 10_000;

/// How often a change is made again because another came first.
const ATTEMPTS: usize = 16;

pub struct Triggers {
    pub(crate) sqs: Arc<Sqs>,
    pub functions: Arc<Functions>,
    pub(crate) access: Arc<ArcSwap<Access>>,
    known: ArcSwap<Known>,
    /// Held while the records are read, so that an older reading cannot replace a newer one.
    reading: tokio::sync::Mutex<()>,
    /// Held during a change, so that this replica's own changes do not make each other start again.
    changing: tokio::sync::Mutex<()>,
    /// Wakes the runner before its next round.
    pub(crate) wake_signal: Arc<Notify>,
    /// The runner's task, which a shutdown waits for.
    pub running: TaskTracker,
}

#[derive(Default)]
pub struct Known {
    version: Option<String>,
    pub by_id: BTreeMap<Uuid, Arc<Trigger>>,
}

/// One version of a trigger.
pub struct Trigger {
    pub record: TriggerRecord,
    /// An error if a later release stored a pattern that this one cannot read.
    pub(crate) filters: std::result::Result<EventFilters, String>,
    /// These two are kept from one version to the next.
    pub(crate) pace: Arc<Pace>,
    pub status: Arc<Status>,
    pub(crate) runs_here: AtomicBool,
}

impl Trigger {
    pub fn runs_here(&self) -> bool {
        self.runs_here.load(Relaxed)
    }

    pub fn open_calls(&self) -> u32 {
        self.pace.open_calls()
    }
}

/// The records to write, and those to remove.
#[derive(Default)]
pub(crate) struct Change {
    pub written: Vec<TriggerRecord>,
    pub removed: Vec<Uuid>,
}

impl Triggers {
    pub fn new(sqs: Arc<Sqs>, functions: Arc<Functions>, access: Arc<ArcSwap<Access>>) -> Self {
        let (known, reading, changing, wake_signal, running) = Default::default();
        Self { sqs, functions, access, known, reading, changing, wake_signal, running }
    }

    /// The time that all replicas agree on.
    pub fn now(&self) -> Micros {
        let store = &self.sqs.catalog.store;
        store.timestamp(store.known_time())
    }

    /// The triggers as they were last read.
    pub fn known(&self) -> Arc<Known> {
        self.known.load_full()
    }

    /// The triggers as the control store has them now.
    pub async fn fresh(&self) -> qferry_contract::Result<Arc<Known>> {
        let (store, _turn) = (&self.sqs.catalog.store, self.reading.lock().await);
        let (version, known) = (store.triggers_version().await?, self.known());
        if version != known.version {
            let live = |record: TriggerRecord| {
                (record.id, self.revise(known.by_id.get(&record.id), record))
            };
            let by_id = store.triggers().await?.into_iter().map(live).collect();
            self.known.store(Arc::new(Known { version, by_id }));
            self.wake_signal.notify_one();
        }
        Ok(self.known())
    }

    fn revise(&self, earlier: Option<&Arc<Trigger>>, record: TriggerRecord) -> Arc<Trigger> {
        let (pace, status) = match earlier {
            Some(unchanged) if unchanged.record == record => return Arc::clone(unchanged),
            Some(earlier) => (Arc::clone(&earlier.pace), Arc::clone(&earlier.status)),
            None => (Arc::new(Pace::new(Arc::clone(&self.wake_signal))), Arc::default()),
        };
        Arc::new(Trigger {
            filters: EventFilters::parse(&record.settings.filters),
            record,
            pace,
            status,
            runs_here: false.into(),
        })
    }

    /// Stores what `decide` makes of the latest records, and returns it.
    pub(crate) async fn change(&self, decide: impl Fn(&Known) -> Result<Change>) -> Result<Change> {
        let _turn = self.changing.lock().await;
        for _ in 0..ATTEMPTS {
            let known = self.fresh().await?;
            let change = decide(&known)?;
            let Change { written, removed } = &change;
            if written.is_empty() && removed.is_empty() {
                return Ok(change);
            }
            let added = written.iter().filter(|it| !known.by_id.contains_key(&it.id)).count();
            if known.by_id.len() + added > MOST_TRIGGERS + removed.len() {
                return Err(invalid(format!("There may be {MOST_TRIGGERS} triggers.")));
            }
            if self
                .sqs
                .catalog
                .store
                .change_triggers(known.version.as_deref(), written, removed)
                .await?
            {
                // If this fails, the runner's next round reads them.
                let _ = self.fresh().await;
                return Ok(change);
            }
        }
        Err(Error::new(ErrorKind::Conflict, "the triggers keep changing").into())
    }
}
