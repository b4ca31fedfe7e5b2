//! How the history is laid out among the control store's entries.
//!
//! An entry holds a quarter of an hour of one writer's values, and expires a day later. So the
//! history is bounded by what has had traffic within a day, and no two writers share an entry.

use qferry_contract::{KeyValueStore, Micros, Result, seconds};
use qferry_control::Store;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;
use uuid::Uuid;

/// Counted from the Unix epoch.
pub type Minute = i64;

pub const MINUTE: Micros = seconds(60);
pub const KEPT_MINUTES: Minute = 24 * 60;
const MINUTES_PER_ENTRY: Minute = 15;
const KEEP: Duration = Duration::from_secs((KEPT_MINUTES + 1) as u64 * 60);

/// Keeps one write short, since others wait behind it.
const ENTRIES_PER_WRITE: usize = 500;

fn key_start(series: &str, minute: Minute) -> String {
    format!("history/{series}/{:09}", minute.div_euclid(MINUTES_PER_ENTRY))
}

/// One replica's present entries for some series.
pub struct Writer<T> {
    replica: Uuid,
    /// By key.
    open: BTreeMap<String, Open<T>>,
}

struct Open<T> {
    values: Vec<(Minute, T)>,
    is_stored: bool,
}

impl<T: Serialize> Writer<T> {
    pub fn new(replica: Uuid) -> Self {
        Self { replica, open: BTreeMap::new() }
    }

    pub fn add(&mut self, series: &str, minute: Minute, value: T) {
        let key = format!("{}/{}", key_start(series, minute), self.replica.simple());
        let open = self.open.entry(key).or_insert(Open { values: Vec::new(), is_stored: false });
        open.values.push((minute, value));
        open.is_stored = false;
    }

    /// Stores what was added. What fails is tried again by the next call, for an hour at most.
    pub async fn store(&mut self, store: &Store, now: Minute) -> Result<()> {
        self.open.retain(|_, open| {
            let age = now - open.values.last().map_or(0, |(minute, _)| *minute);
            age <= if open.is_stored { MINUTES_PER_ENTRY } else { 60 }
        });
        let mut unstored: Vec<_> =
            self.open.iter_mut().filter(|(_, open)| !open.is_stored).collect();
        for some in unstored.chunks_mut(ENTRIES_PER_WRITE) {
            let entries: Vec<_> = some
                .iter()
                .map(|(key, open)| (key.to_string(), serde_json::json!(open.values).to_string()))
                .collect();
            store.write(&entries, KEEP).await?;
            some.iter_mut().for_each(|(_, open)| open.is_stored = true);
        }
        Ok(())
    }
}

/// All writers' values in these minutes, the earliest first.
pub async fn read<T: DeserializeOwned>(
    store: &Store,
    series: &str,
    minutes: Range<Minute>,
) -> Result<Vec<(Minute, T)>> {
    let entries = store
        .entries_between(
            &key_start(series, minutes.start),
            &format!("{}~", key_start(series, minutes.end)),
        )
        .await?;
    let values = entries
        .values()
        .filter_map(|text| serde_json::from_str::<Vec<(Minute, T)>>(text).ok())
        .flatten();
    let mut values: Vec<_> = values.filter(|(minute, _)| minutes.contains(minute)).collect();
    values.sort_by_key(|(minute, _)| *minute);
    Ok(values)
}

pub async fn write_all(store: &Store, entries: &[(String, String)], keep: Duration) -> Result<()> {
    for some in entries.chunks(ENTRIES_PER_WRITE) {
        store.write(some, keep).await?;
    }
    Ok(())
}
