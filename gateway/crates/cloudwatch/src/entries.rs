//! How the history is laid out among the control store's entries.
//!
//! An entry holds a quarter of an hour of one writer's values, a line of JSON for each, and expires
//! a day later. So the history is bounded by what has had traffic within a day, and no two writers
//! share an entry.

use qferry_contract::{Micros, Result, seconds};
use qferry_control::Store;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;
use uuid::Uuid;

/// Counted from the Unix epoch.
pub type Minute = i64;

pub const MINUTE: Micros = seconds(60);
pub const KEPT_MINUTES: Minute = 24 * 60;
const MINUTES_PER_ENTRY: Minute = 15;
const RETRIED_MINUTES: Minute = 60;
const KEEP: Duration = Duration::from_secs((KEPT_MINUTES + 1) as u64 * 60);

/// Keeps one write short, since others wait behind it. It is also how many queues are worked on at
/// a time, so that thousands of them take little memory.
pub const ENTRIES_PER_WRITE: usize = 500;

fn key_start(series: &str, minute: Minute) -> String {
    format!("history/{series}/{:09}", minute.div_euclid(MINUTES_PER_ENTRY))
}

/// Adds one replica's values to the history, and keeps them only until they are stored.
pub struct Writer {
    replica: Uuid,
    /// Each write's minute and lines, the oldest first.
    unstored: VecDeque<(Minute, Vec<(String, String)>)>,
}

impl Writer {
    pub fn new(replica: Uuid) -> Self {
        Self { replica, unstored: VecDeque::new() }
    }

    /// A series takes one value in each minute.
    pub fn add(&mut self, series: &str, minute: Minute, value: impl Serialize) {
        let key = format!("{}/{}", key_start(series, minute), self.replica.simple());
        let line = (key, format!("{}\n", serde_json::json!((minute, value))));
        match self.unstored.back_mut() {
            Some((of, lines)) if *of == minute && lines.len() < ENTRIES_PER_WRITE => {
                lines.push(line)
            }
            _ => self.unstored.push_back((minute, vec![line])),
        }
    }

    /// Stores what was added. What fails is tried again by the next call.
    pub async fn store(&mut self, store: &Store, now: Minute) -> Result<()> {
        self.unstored.retain(|(minute, _)| now - minute <= RETRIED_MINUTES);
        while let Some((_, lines)) = self.unstored.front() {
            store.append_entries(lines, KEEP).await?;
            self.unstored.pop_front();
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
        .flat_map(|text| text.lines())
        .filter_map(|line| serde_json::from_str::<(Minute, T)>(line).ok());
    let mut values: Vec<_> = values.filter(|(minute, _)| minutes.contains(minute)).collect();
    values.sort_by_key(|(minute, _)| *minute);
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_contract::clock::SystemClock;
    use qferry_control::Sqlite;
    use std::sync::Arc;

    #[tokio::test]
    async fn values_are_kept_only_in_the_store_and_one_that_is_written_again_counts_once() {
        let folder = tempfile::tempdir().unwrap();
        let database = Sqlite::open(&folder.path().join("control.db"), ()).unwrap();
        let store = Store::open(Box::new(database), Arc::new(SystemClock)).await.unwrap();
        let mut writer = Writer::new(Uuid::nil());
        // Minute 14 is written twice, as after a lost answer. Minute 15 starts a new entry.
        for minute in [13, 14, 14, 15] {
            for series in 0..=ENTRIES_PER_WRITE {
                writer.add(&format!("s{series}"), minute, [minute * 2]);
            }
            writer.store(&store, minute).await.unwrap();
            assert!(writer.unstored.is_empty());
        }
        for series in ["s0".into(), format!("s{ENTRIES_PER_WRITE}")] {
            let values = read::<[i64; 1]>(&store, &series, 0..60).await.unwrap();
            assert_eq!(values, [(13, [26]), (14, [28]), (15, [30])]);
        }
    }
}
