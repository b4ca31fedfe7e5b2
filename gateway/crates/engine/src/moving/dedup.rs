//! FIFO deduplication across a cut, by entries in the control store.
//!
//! Before the cut, each send is recorded as `sending`, then made, then recorded as `sent`. After
//! the cut, a repeat of a `sent` message is answered from its entry. A repeat of one that is still
//! `sending` goes to the source again, since only the source knows whether it arrived. Its group is
//! held back until then.

use crate::backends::handover_of;
use crate::queue::LiveQueue;
use qferry_contract::dedup::{dedup_keys, ingest_key};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::timing::{STALE_WRITES, micros};
use qferry_contract::{
    Accepted, Error, ErrorKind, Ingested, KeyValueStore, Micros, Outgoing, Queue, Result, Sequence,
    tasks,
};
use qferry_control::Store;
use qferry_control::records::Stage;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

const KEEP: Duration = Duration::from_micros((DEDUP_WINDOW + micros(STALE_WRITES)) as u64);

#[derive(Serialize, Deserialize)]
struct Sending {
    placement: Uuid,
    group: String,
    until: Micros,
}

#[derive(Serialize, Deserialize)]
struct Sent {
    id: Uuid,
    /// It is text, since a JSON number cannot hold 128 bits.
    sequence: Option<String>,
    until: Micros,
}

impl Sent {
    fn entry(queue: &LiveQueue, key: &str, accepted: Accepted, until: Micros) -> (String, String) {
        let sequence = accepted.sequence.map(|sequence| sequence.to_string());
        (sent_key(queue, key), json!(Self { id: accepted.id, sequence, until }).to_string())
    }

    fn accepted(self) -> Accepted {
        let sequence: Option<Sequence> = self.sequence.and_then(|text| text.parse().ok());
        Accepted { id: self.id, sequence }
    }
}

fn sending_key(queue: &LiveQueue, key: &str) -> String {
    format!("sending/{}/{key}", queue.record.incarnation)
}

fn sent_key(queue: &LiveQueue, key: &str) -> String {
    format!("sent/{}/{key}", queue.record.incarnation)
}

fn is_recording(queue: &LiveQueue) -> bool {
    queue.record.moving.stage() == Some(Stage::Preparing)
}

/// Whether a repeated send may be known only to the control store, and not to the backend.
pub fn deduplicates_in_control_store(store: &Store, queue: &LiveQueue) -> bool {
    let until = queue.record.moving.remembers_until;
    queue.attributes.fifo && (is_recording(queue) || (until > 0 && store.known_time() < until))
}

pub async fn send(
    store: &Arc<Store>,
    queue: &Arc<LiveQueue>,
    messages: Vec<Outgoing>,
) -> Result<Vec<Result<Accepted>>> {
    match deduplicates_in_control_store(store, queue) {
        false => queue.client.send(&queue.native, messages).await,
        true => store_with_records(store, queue, messages).await,
    }
}

pub async fn ingest(store: &Arc<Store>, queue: &Arc<LiveQueue>, all: &[Ingested]) -> Result<()> {
    match deduplicates_in_control_store(store, queue) {
        false => queue.client.ingest(&queue.native, all).await,
        true => store_with_records(store, queue, all.to_vec())
            .await?
            .into_iter()
            .try_for_each(|it| it.map(drop)),
    }
}

trait Arrival: Send + Sync + Sized + 'static {
    /// The keys that would mark it as a repeat. The first is the one that is recorded for it.
    fn keys(&self, queue: &Queue) -> Vec<String>;

    fn group(&self) -> Option<&String>;

    fn store(
        at: &LiveQueue,
        all: Vec<Self>,
    ) -> impl Future<Output = Result<Vec<Result<Accepted>>>> + Send;
}

impl Arrival for Outgoing {
    fn keys(&self, queue: &Queue) -> Vec<String> {
        dedup_keys(queue, self)
    }

    fn group(&self) -> Option<&String> {
        self.group.as_ref()
    }

    async fn store(at: &LiveQueue, all: Vec<Self>) -> Result<Vec<Result<Accepted>>> {
        at.client.send(&at.native, all).await
    }
}

impl Arrival for Ingested {
    fn keys(&self, _: &Queue) -> Vec<String> {
        vec![ingest_key(&self.message)]
    }

    fn group(&self) -> Option<&String> {
        self.message.group.as_ref()
    }

    async fn store(at: &LiveQueue, all: Vec<Self>) -> Result<Vec<Result<Accepted>>> {
        at.client.ingest(&at.native, &all).await?;
        Ok(all.iter().map(|one| Ok(Accepted { id: one.message.id, sequence: None })).collect())
    }
}

/// It runs in its own task, so that a client that hangs up does not leave a `sending` entry behind.
async fn store_with_records<A: Arrival>(
    store: &Arc<Store>,
    queue: &Arc<LiveQueue>,
    arrivals: Vec<A>,
) -> Result<Vec<Result<Accepted>>> {
    let (store, queue) = (Arc::clone(store), Arc::clone(queue));
    let work =
        tasks::run_to_completion(
            async move { store_unless_repeated(&store, &queue, arrivals).await },
        );
    work.await.ok_or_else(|| {
        Error::new(ErrorKind::Failed, "the gateway is stopping").with_unknown_effect()
    })?
}

/// An arrival with its position in the call, and the key that is recorded for it.
type Keyed<A> = (usize, String, A);

async fn store_unless_repeated<A: Arrival>(
    store: &Store,
    queue: &LiveQueue,
    arrivals: Vec<A>,
) -> Result<Vec<Result<Accepted>>> {
    let keys: Vec<_> = arrivals.iter().map(|arrival| arrival.keys(&queue.native)).collect();
    let both = |key: &String| [sent_key(queue, key), sending_key(queue, key)];
    let entries = store.read(&keys.iter().flatten().flat_map(both).collect::<Vec<_>>()).await?;
    let (mut entries, now) = (entries.chunks(2), store.known_time());
    let (mut outcomes, mut repeats, mut new) = (Vec::new(), Vec::new(), Vec::new());
    for (at, (arrival, keys)) in arrivals.into_iter().zip(keys).enumerate() {
        let (mut answer, mut unanswered) = (None, None);
        for (key, pair) in keys.iter().zip(entries.by_ref()) {
            let sent = parsed::<Sent>(pair.first()).filter(|sent| sent.until > now);
            answer = answer.or(sent.map(Sent::accepted));
            let sending = parsed::<Sending>(pair.last()).filter(|it| it.until > now);
            let at_source = sending.zip(queue.source());
            if at_source.is_some_and(|(it, source)| it.placement == source.placement.id) {
                unanswered = Some(key.clone());
            }
        }
        match (answer, unanswered) {
            (Some(accepted), _) => outcomes.push((at, Ok(accepted))),
            (None, Some(key)) => repeats.push((at, key, arrival)),
            (None, None) => new.push((at, keys.into_iter().next().unwrap_or_default(), arrival)),
        }
    }
    if let Some(source) = queue.source().filter(|_| !repeats.is_empty()) {
        outcomes.extend(store_at(source, repeats, Some(store)).await?);
    }
    if !new.is_empty() {
        let recorder = is_recording(queue).then_some(store);
        if recorder.is_some() {
            announce(store, queue, &new).await?;
        }
        outcomes.extend(store_at(queue, new, recorder).await?);
    }
    outcomes.sort_by_key(|(at, _)| *at);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}

fn parsed<T: serde::de::DeserializeOwned>(entry: Option<&Option<String>>) -> Option<T> {
    serde_json::from_str(entry?.as_ref()?).ok()
}

/// Records the arrivals as `sending`. This fails as `Fenced` once the queue has been cut, so no
/// such entry can appear after the cut.
async fn announce<A: Arrival>(store: &Store, queue: &LiveQueue, all: &[Keyed<A>]) -> Result<()> {
    let (placement, until) = (queue.placement.id, store.known_time() + DEDUP_WINDOW);
    let entry = |(_, key, arrival): &Keyed<A>| {
        let group = arrival.group().cloned().unwrap_or_default();
        (sending_key(queue, key), json!(Sending { placement, group, until }).to_string())
    };
    let entries: Vec<_> = all.iter().map(entry).collect();
    let written = store.write_entries_if_unchanged(&queue.record, &entries, KEEP).await?;
    written.then_some(()).ok_or_else(Error::fenced)
}

async fn store_at<A: Arrival>(
    side: &LiveQueue,
    keyed: Vec<Keyed<A>>,
    recorder: Option<&Store>,
) -> Result<Vec<(usize, Result<Accepted>)>> {
    let (positions, keys, arrivals): (Vec<_>, Vec<_>, Vec<_>) = keyed.into_iter().collect();
    let outcomes = A::store(side, arrivals).await?;
    if let Some(store) = recorder {
        let until = store.known_time() + DEDUP_WINDOW;
        let replace = |(key, outcome): (&String, &Result<Accepted>)| {
            Some((sending_key(side, key), Sent::entry(side, key, *outcome.as_ref().ok()?, until)))
        };
        let (old, new): (Vec<_>, Vec<_>) = keys.iter().zip(&outcomes).filter_map(replace).unzip();
        // If this fails, the entries stay `sending`, which only holds their groups back for longer.
        let _ = store.replace_entries(&old, &new, KEEP).await;
    }
    Ok(positions.into_iter().zip(outcomes).collect())
}

/// Copies the source's deduplication records to the control store. A move that can do this need not
/// record sends for five minutes first.
pub async fn export(store: &Store, source: &LiveQueue) -> Result<()> {
    let mut after = Some(String::new());
    while let Some(key) = after {
        let page = source
            .client
            .backend
            .call(true, |to| async { handover_of(to)?.dedup_records(&source.native, &key).await });
        let (page, next) = page.await?;
        let now = store.known_time();
        let entries =
            page.iter().map(|it| Sent::entry(source, &it.key, it.accepted, now + it.left));
        store.write(&entries.collect::<Vec<_>>(), KEEP).await?;
        after = next;
    }
    Ok(())
}

/// The groups that have a `sending` entry, whose send may yet be repeated at `source`.
pub async fn unanswered_groups(store: &Store, source: &LiveQueue) -> Result<BTreeSet<String>> {
    let (entries, now) =
        (store.entries_with_prefix(&sending_key(source, "")).await?, store.known_time());
    let all = entries.values().filter_map(|entry| serde_json::from_str::<Sending>(entry).ok());
    let open = all
        .filter(|it| it.placement == source.placement.id && it.until + micros(STALE_WRITES) > now);
    Ok(open.map(|sending| sending.group).collect())
}

pub async fn forget(store: &Store, queue: &LiveQueue) -> Result<()> {
    if deduplicates_in_control_store(store, queue) {
        store.delete_entries_with_prefix(&sent_key(queue, "")).await?;
        store.delete_entries_with_prefix(&sending_key(queue, "")).await?;
    }
    Ok(())
}
