//! Sampling what each queue holds. Only a change is stored, so an idle queue writes nothing.

use crate::entries::{ENTRIES_PER_WRITE, Minute, Writer};
use futures::{StreamExt, stream};
use qferry_contract::{KeyValueStore, Result};
use qferry_control::Store;
use qferry_engine::catalog::Catalog;
use qferry_engine::depth::Contents;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

/// The last minute that a replica has taken on.
const ROUND: &str = "history-round";

/// The series of the minutes whose rounds were finished.
pub const ROUNDS: &str = "rounds";

/// Each queue's contents since their last change.
const LATEST: &str = "history-latest/";
/// It is longer than any message stays.
const LATEST_LASTS: Duration = Duration::from_secs(30 * 86_400);

/// The queues that have more visible messages than in the round before, and how many more.
const GROWTH: &str = "history-growth";
const GROWTH_LASTS: Duration = Duration::from_secs(150);
const MOST_GROWING: usize = 1000;

/// Each replica's queues that have had traffic in the last minute.
const ACTIVE: &str = "history-active/";
const ACTIVE_LASTS: Duration = Duration::from_secs(150);

/// The queues on billed backends whose depth a client has asked for.
const ASKED: &str = "history-asked/";
const ASKED_LASTS: Duration = Duration::from_secs(86_400);

/// How many of the queues that were empty and have had no traffic are read in one round.
const QUIET_PER_ROUND: usize = 1000;

/// How many queues are read at once. It is low, so that clients keep most of a backend's connections.
const AT_ONCE: usize = 4;
const ROUND_LIMIT: Duration = Duration::from_secs(45);

/// This is a stored format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Change {
    /// A day's first change also tells what was there before it.
    pub before: Contents,
    pub after: Contents,
}

pub fn series_of(queue: &FullName) -> String {
    format!("depth/{queue}")
}

pub async fn latest(store: &Store, queue: &FullName) -> Result<Contents> {
    let entry = store.read(&[format!("{LATEST}{queue}")]).await?.pop().flatten();
    Ok(entry.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default())
}

/// It is empty unless a queue grew in this minute's round or in the one before.
pub async fn growth(store: &Store, now: Minute) -> Result<BTreeMap<FullName, u64>> {
    let entry = store.read(&[GROWTH.into()]).await?.pop().flatten();
    let stored = entry.and_then(|it| serde_json::from_str::<(Minute, Vec<_>)>(&it).ok());
    Ok(stored
        .filter(|(minute, _)| now - minute <= 1)
        .into_iter()
        .flat_map(|(_, all)| all)
        .collect())
}

async fn store_growth(
    store: &Store,
    minute: Minute,
    mut grown: Vec<(FullName, u64)>,
) -> Result<()> {
    if grown.is_empty() {
        return Ok(());
    }
    grown.sort_by_key(|(_, more)| std::cmp::Reverse(*more));
    grown.truncate(MOST_GROWING);
    let entry = (GROWTH.into(), serde_json::json!((minute, grown)).to_string());
    store.write(&[entry], GROWTH_LASTS).await
}

/// Has a queue on a billed backend sampled for the next day.
pub async fn ask_for(store: &Store, queue: &FullName) -> Result<()> {
    store.write(&[(format!("{ASKED}{queue}"), String::new())], ASKED_LASTS).await
}

pub async fn announce_active(store: &Store, replica: Uuid, queues: &[&FullName]) -> Result<()> {
    match queues {
        [] => Ok(()),
        _ => {
            store
                .write(
                    &[(format!("{ACTIVE}{replica}"), serde_json::json!(queues).to_string())],
                    ACTIVE_LASTS,
                )
                .await
        }
    }
}

pub struct Sampler {
    writer: Writer,
    /// Whether queues on billed backends are read even if nobody has asked for them.
    reads_billed: bool,
}

impl Sampler {
    pub fn new(replica: Uuid, reads_billed: bool) -> Self {
        Self { writer: Writer::new(replica), reads_billed }
    }

    /// Samples the queues, unless another replica has taken this minute on.
    pub async fn round(&mut self, catalog: &Catalog, minute: Minute) -> Result<()> {
        let store = &catalog.store;
        let last = store.read(&[ROUND.into()]).await?.pop().flatten();
        if last == Some(minute.to_string())
            || !store.swap(ROUND, last.as_deref(), &minute.to_string()).await?
        {
            return Ok(());
        }
        let latest = all_latest(store).await?;
        let (urgent, quiet) = choose(store, &latest, minute).await?;
        let asked = &store.unexpired_keys(ASKED).await?.into_iter().collect::<BTreeSet<_>>();
        let (reads_billed, end) = (self.reads_billed, Instant::now() + ROUND_LIMIT);
        let sample = |(name, is_urgent): (FullName, bool)| async move {
            let may_pay = reads_billed || asked.contains(&format!("{ASKED}{name}"));
            let contents = match Instant::now() < end {
                true => timeout_at(end, contents_of(catalog, &name, may_pay)).await.ok(),
                false => None,
            };
            // One that was likely to change, and that there is no time for, is unknown.
            (contents.is_some() || is_urgent)
                .then(|| (name, contents.flatten().unwrap_or_default()))
        };
        let urgent = urgent.into_iter().zip(repeat(true));
        let mut chosen = urgent.chain(quiet.into_iter().zip(repeat(false))).peekable();
        let mut grown = Vec::new();
        while chosen.peek().is_some() {
            let some: Vec<_> = chosen.by_ref().take(ENTRIES_PER_WRITE).collect();
            let mut samples = stream::iter(some).map(sample).buffer_unordered(AT_ONCE).boxed();
            let mut changed = Vec::new();
            while let Some(sampled) = samples.next().await {
                let Some((name, after)) = sampled else { continue };
                let before = latest.get(&name).copied().unwrap_or_default();
                if before != after {
                    self.writer.add(&series_of(&name), minute, Change { before, after });
                    changed.push((format!("{LATEST}{name}"), serde_json::json!(after).to_string()));
                }
                let more =
                    after.visible.zip(before.visible).map(|(now, then)| now.saturating_sub(then));
                grown.extend(more.filter(|more| *more > 0).map(|more| (name, more)));
            }
            if !changed.is_empty() {
                self.writer.store(store, minute).await?;
                store.write(&changed, LATEST_LASTS).await?;
            }
        }
        store_growth(store, minute, grown).await?;
        self.writer.add(ROUNDS, minute, ());
        self.writer.store(store, minute).await
    }
}

async fn all_latest(store: &Store) -> Result<BTreeMap<FullName, Contents>> {
    let read = |(key, value): (&String, Option<String>)| {
        let name = FullName::trusted(key.strip_prefix(LATEST)?.into());
        Some((name, serde_json::from_str(&value?).ok()?))
    };
    let mut all = BTreeMap::new();
    for keys in store.unexpired_keys(LATEST).await?.chunks(ENTRIES_PER_WRITE) {
        all.extend(keys.iter().zip(store.read(keys).await?).filter_map(read));
    }
    Ok(all)
}

/// The queues whose contents may well have changed, and this minute's share of the others.
async fn choose(
    store: &Store,
    latest: &BTreeMap<FullName, Contents>,
    minute: Minute,
) -> Result<(Vec<FullName>, Vec<FullName>)> {
    let lists = store.read(&store.unexpired_keys(ACTIVE).await?).await?.into_iter().flatten();
    let mut active: BTreeSet<FullName> =
        lists.filter_map(|it| serde_json::from_str::<Vec<_>>(&it).ok()).flatten().collect();
    active.extend(store.dead_letter_queue_names().await?);
    let is_quiet = |name: &FullName| {
        let is_empty = |it: &Contents| it.visible == Some(0) && it.oldest == Some(0);
        !active.contains(name) && latest.get(name).is_some_and(is_empty)
    };
    let names: BTreeSet<_> = store.all_queue_names().await?.into_iter().collect();
    // A queue that has been deleted is sampled once more, which ends its series.
    let deleted =
        latest.iter().filter(|(name, it)| **it != Contents::default() && !names.contains(*name));
    let deleted: Vec<_> = deleted.map(|(name, _)| name.clone()).collect();
    let (quiet, mut urgent): (Vec<_>, Vec<_>) = names.into_iter().partition(is_quiet);
    urgent.sort_by_key(|name| !active.contains(name));
    urgent.extend(deleted);
    let shares = quiet.len().div_ceil(QUIET_PER_ROUND).max(1);
    Ok((urgent, quiet.into_iter().skip(minute as usize % shares).step_by(shares).collect()))
}

async fn contents_of(catalog: &Catalog, name: &FullName, may_pay: bool) -> Option<Contents> {
    let queue = catalog.cached(name).await.ok()??;
    let backend = &queue.client.backend;
    // A backend that is down would use up the round, and leave the others' queues unread.
    if !(queue.card.capabilities.free_calls || may_pay) || backend.is_failing() {
        return None;
    }
    Contents::of(&queue).await.ok()
}
