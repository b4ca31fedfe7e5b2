//! Sends and ingests. One commit holds a group's messages, their markers and its tail.

use super::group::{head_key, tail_key};
use super::markers;
use crate::batches::{ROUNDS, bundles, contended, side_by_side};
use crate::place::{Place, escaped};
use crate::records::{Head, Marker, Number, Stored, Tail};
use crate::{Commit, Document, Key, Write};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{Accepted, Ingested, Micros, Outgoing, Queue, Result, Sequence, seconds};
use std::collections::{BTreeMap, HashMap};

struct NewMessage {
    arrival: Ingested,
    lane: String,
    /// The document that would make it a duplicate.
    marker: Key,
    /// The one that would, if the queue had the other deduplication scope.
    other_marker: Option<Key>,
}

impl NewMessage {
    fn new(arrival: Ingested, (marker, other_marker): (Key, Option<Key>)) -> Self {
        let lane = escaped(arrival.message.group.as_deref().unwrap_or_default());
        Self { arrival, lane, marker, other_marker }
    }

    fn ingested(place: &Place<'_>, arrivals: &[Ingested]) -> Vec<Self> {
        let new =
            |it: &Ingested| Self::new(it.clone(), (markers::of_ingest(place, &it.message), None));
        arrivals.iter().map(new).collect()
    }
}

pub async fn send(
    place: &Place<'_>,
    queue: &Queue,
    messages: &[Outgoing],
) -> Vec<Result<Accepted>> {
    let now = place.now();
    let new = |it: &Outgoing| NewMessage::new(it.sent_at(now), markers::of_send(place, queue, it));
    store(place, messages.iter().map(new).collect(), DEDUP_WINDOW).await
}

pub async fn ingest(place: &Place<'_>, messages: &[Ingested]) -> Vec<Result<Accepted>> {
    // A repeat can come as late as the end of an outage, so five minutes would not do.
    let keep_for = seconds(place.control.data.retention_seconds);
    store(place, NewMessage::ingested(place, messages), keep_for).await
}

/// The writes that ingest messages of one group, for a commit that also removes their originals.
pub async fn insertions(place: &Place<'_>, messages: &[Ingested]) -> Result<Vec<Write>> {
    let all = NewMessage::ingested(place, messages);
    let planned = read_and_plan(place, &all.iter().collect::<Vec<_>>(), DEDUP_WINDOW).await?;
    Ok(planned.1)
}

async fn store(place: &Place<'_>, all: Vec<NewMessage>, memory: Micros) -> Vec<Result<Accepted>> {
    let mut seen = std::collections::HashSet::new();
    let firsts = all.iter().filter(|new_message| seen.insert(&new_message.marker));
    let groups = bundles(firsts, |new_message| new_message.lane.clone()).into_iter();
    let outcomes = side_by_side(groups.map(|group| store_group(place, group, memory))).await;
    let answers: HashMap<&Key, Result<Accepted>> = outcomes.into_iter().flatten().collect();
    let answer = |new: &NewMessage| answers.get(&new.marker).cloned();
    all.iter().map(|new_message| answer(new_message).unwrap_or_else(|| Err(contended()))).collect()
}

/// After a commit fails, the rest of the group fails with it, so that none overtakes another.
async fn store_group<'a>(
    place: &Place<'_>,
    group: Vec<&'a NewMessage>,
    memory: Micros,
) -> Vec<(&'a Key, Result<Accepted>)> {
    let (mut answers, mut outcome) = (Vec::new(), Ok(Vec::new()));
    let writes_each = 3 + usize::from(group.iter().any(|new| new.other_marker.is_some()));
    for part in place.limits().cut(group, writes_each, |new| new.arrival.message.envelope.len()) {
        if outcome.is_ok() {
            outcome = append(place, &part, memory).await;
        }
        for (at, new_message) in part.into_iter().enumerate() {
            answers.push((
                &new_message.marker,
                outcome.as_ref().map(|all| all[at]).map_err(Clone::clone),
            ));
        }
    }
    answers
}

async fn append(place: &Place<'_>, part: &[&NewMessage], memory: Micros) -> Result<Vec<Accepted>> {
    for _ in 0..ROUNDS {
        let (answers, writes) = read_and_plan(place, part, memory).await?;
        if place.documents.commit(writes).await? == Commit::Applied {
            return Ok(answers);
        }
    }
    Err(contended())
}

async fn read_and_plan(
    place: &Place<'_>,
    part: &[&NewMessage],
    memory: Micros,
) -> Result<(Vec<Accepted>, Vec<Write>)> {
    let Some(first) = part.first() else { return Ok(Default::default()) };
    let key = tail_key(place, &first.lane);
    let keys: Vec<Key> = part.iter().map(|new| new.marker.clone()).chain([key.clone()]).collect();
    let found = place.documents.read_keys(&keys).await?;
    let tail = found.get(&key.id).map(Document::decode::<Tail>).transpose()?;
    let tail = tail.unwrap_or_else(|| {
        let of = first.lane.clone();
        Document::new(key, Tail { of, next: 0, added: 0, frozen: false, expires: Some(0) })
    });
    if tail.data.frozen {
        return Err(contended());
    }
    plan(place, part, tail, &found, memory)
}

fn plan(
    place: &Place<'_>,
    part: &[&NewMessage],
    mut tail: Document<Tail>,
    markers: &BTreeMap<String, Document>,
    memory: Micros,
) -> Result<(Vec<Accepted>, Vec<Write>)> {
    let (now, epoch) = (place.now(), Sequence::from(place.control.data.epoch));
    let (mut answers, mut writes, mut earliest) = (Vec::new(), Vec::new(), None);
    for NewMessage { arrival, lane, marker, other_marker } in part {
        let old = markers.get(&marker.id).map(Document::decode::<Marker>).transpose()?;
        if let Some(old) = old.as_ref().map(|old| &old.data).filter(|old| old.expires > now) {
            answers.push(Accepted { id: old.message, sequence: Some(old.number.0) });
            continue;
        }
        // Counting from the clock keeps numbers rising after a finished group's tail is gone.
        let counter = tail.data.next.max(now);
        let number = Number(arrival.message.sequence.unwrap_or(epoch << 64 | counter as Sequence));
        (tail.data.next, tail.data.added) = (counter + 1, tail.data.added + 1);

        let (lane, sequence) = (Some(lane.clone()), Some(number));
        let stored = Stored { lane, sequence, ..Stored::new(arrival, now) };
        earliest.get_or_insert(stored.lease.visible_at);
        let data = Marker { message: stored.message, number, expires: now + memory };
        answers.push(Accepted { id: stored.message, sequence: Some(number.0) });
        // The marker comes first, since it outlives the message as proof of this commit.
        let version = old.and_then(|old| old.version);
        writes.push(place.put(&Document { key: marker.clone(), version, data }));
        let other = other_marker.clone().map(|key| place.listed(&Document::new(key, data)));
        writes.extend(other.map(Write::Overwrite));
        writes.extend(place.insertion(&tail.key.partition, stored, &arrival.message.envelope));
    }
    let Some(due) = earliest else { return Ok((answers, writes)) };
    if tail.data.expires.take().is_some() {
        let head = Head { of: tail.data.of.clone(), due, removed: 0, held: Vec::new() };
        writes.push(place.put(&Document::new(head_key(place, &tail.data.of), head)));
    }
    writes.push(place.put(&tail));
    Ok((answers, writes))
}
