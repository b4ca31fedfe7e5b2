//! Sends and ingests. On FIFO, duplicates and sequence numbers are decided under the group's lock.

use crate::markers::{decode_accepted, encode_accepted};
use crate::{Marker, MessageKey, Row, Scope, Tables, groups};
use bytes::Bytes;
use qferry_contract::dedup::{dedup_keys, ingest_key};
use qferry_contract::lease::{DEDUP_WINDOW, Lease};
use qferry_contract::{
    Accepted, Error, Ingested, Message, Micros, Outgoing, Queue, Result, Sequence, seconds,
};
use std::collections::{BTreeMap, BTreeSet};

/// A new message's times, counted from the store's `now`.
pub struct Arrival {
    pub sent: Micros,
    pub visible: Micros,
}

impl Arrival {
    /// Messages of one call are a microsecond apart, so a standard queue mostly keeps their order.
    pub fn of(message: &Outgoing, position: usize, count: usize) -> Self {
        let sent = position as Micros + 1 - count as Micros;
        let visible =
            if message.delay_seconds == 0 { sent } else { seconds(message.delay_seconds) };
        Self { sent, visible }
    }
}

#[derive(Clone)]
pub(crate) struct NewMessage {
    pub row: Row,
    envelope: Bytes,
    /// It is a duplicate if a marker has one of these keys. Otherwise a marker is stored under the
    /// first.
    pub known_by: Vec<String>,
    /// Whether the message is stored. If not, it is only deduplicated and numbered.
    pub kept: bool,
}

pub async fn send(
    tables: &mut impl Tables,
    queue: &Queue,
    messages: &[Outgoing],
) -> Result<Vec<Result<Accepted>>> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let new_messages = arriving(queue, scope, messages.iter());
    let accepted = store(tables, queue, scope, new_messages, DEDUP_WINDOW).await?;
    Ok(accepted.into_iter().map(|(accepted, _)| Ok(accepted)).collect())
}

pub(crate) fn arriving<'a>(
    queue: &Queue,
    scope: Scope,
    messages: impl ExactSizeIterator<Item = &'a Outgoing>,
) -> Vec<NewMessage> {
    let count = messages.len();
    let new_message = |(position, message): (usize, &Outgoing)| {
        let arrival = Arrival::of(message, position, count);
        let row = Row {
            key: MessageKey { sent_at: scope.now + arrival.sent, id: message.id },
            group: message.group.clone(),
            sequence: None,
            lease: unclaimed(scope.now + arrival.visible),
            dead_letter_source: None,
            envelope_bytes: message.envelope.len() as u32,
            envelope_row: 0,
        };
        let known_by = dedup_keys(queue, message);
        NewMessage { row, envelope: message.envelope.clone(), known_by, kept: true }
    };
    messages.enumerate().map(new_message).collect()
}

pub async fn ingest(tables: &mut impl Tables, queue: &Queue, messages: &[Ingested]) -> Result<()> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    ingest_into(tables, queue, scope, messages, ingest_key, until_confirmed(queue)).await
}

/// How long an ingest's marker is kept. A repeat can come as late as the end of an outage, so five
/// minutes would not do.
pub fn until_confirmed(queue: &Queue) -> Micros {
    seconds(queue.retention_seconds)
}

/// The source cannot send these messages again, so their markers are shortened to five minutes.
/// That still covers a repeat that is on its way.
pub async fn confirm_ingest(
    tables: &mut impl Tables,
    queue: &Queue,
    keys: &[String],
) -> Result<()> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    let (mut markers, soon) = (tables.markers(scope, &keys).await?, scope.now + DEDUP_WINDOW);
    markers.retain(|marker| marker.expires_at > soon);
    markers.iter_mut().for_each(|marker| marker.expires_at = soon);
    markers.sort_by(|a, b| a.key.cmp(&b.key));
    markers.dedup_by(|a, b| a.key == b.key);
    tables.replace_markers(scope, &markers).await
}

pub async fn ingest_into(
    tables: &mut impl Tables,
    queue: &Queue,
    scope: Scope,
    messages: &[Ingested],
    key_of: fn(&Message) -> String,
    remember_for: Micros,
) -> Result<()> {
    let mut new_messages = Vec::with_capacity(messages.len());
    for Ingested { message, not_before } in messages {
        let row = Row {
            key: MessageKey { sent_at: message.sent_at, id: message.id },
            group: message.group.clone(),
            sequence: message.sequence,
            lease: Lease {
                receives: message.receives,
                first_received_at: message.first_received_at,
                ..unclaimed(not_before.unwrap_or(scope.now))
            },
            dead_letter_source: message.dead_letter_source.clone(),
            envelope_bytes: message.envelope.len() as u32,
            envelope_row: 0,
        };
        let known_by = queue.fifo.map(|_| key_of(message)).into_iter().collect();
        new_messages.push(NewMessage {
            row,
            envelope: message.envelope.clone(),
            known_by,
            kept: true,
        });
    }
    store(tables, queue, scope, new_messages, remember_for).await.map(drop)
}

/// Every number that this placement gives is above it, and every copy's is below.
pub(crate) fn first_sequence(queue: &Queue) -> Sequence {
    Sequence::from(queue.epoch) << 64
}

fn unclaimed(visible_at: Micros) -> Lease {
    Lease { visible_at, claimed_at: 0, receives: 0, first_received_at: None }
}

/// Gives each its answer, and says whether it was new.
pub(crate) async fn store(
    tables: &mut impl Tables,
    queue: &Queue,
    scope: Scope,
    new_messages: Vec<NewMessage>,
    remember_for: Micros,
) -> Result<Vec<(Accepted, bool)>> {
    let names: Vec<&str> = new_messages.iter().filter_map(|new| new.row.group.as_deref()).collect();
    let held = groups::lock(tables, scope, &names).await?;
    let (mut known, mut counters) = (BTreeMap::new(), Vec::new().into_iter());
    if new_messages.iter().any(|new| !new.known_by.is_empty()) {
        known = remembered(tables, scope, &new_messages).await?;
    }
    if queue.fifo.is_some() && new_messages.iter().any(|new| new.row.sequence.is_none()) {
        counters = tables.next_counters(new_messages.len()).await?.into_iter();
    }

    let (mut answers, mut fresh, mut markers) = (Vec::new(), Vec::new(), Vec::new());
    for NewMessage { mut row, envelope, known_by, kept } in new_messages {
        if let Some(first) = known_by.iter().find_map(|key| known.get(key)) {
            answers.push((*first, false));
            continue;
        }
        let numbered = |counter| first_sequence(queue) | Sequence::from(counter);
        row.sequence = row.sequence.or_else(|| counters.next().map(numbered));
        let accepted = Accepted { id: row.key.id, sequence: row.sequence };
        if let Some(key) = known_by.into_iter().next() {
            let (value, expires_at) = (encode_accepted(accepted), scope.now + remember_for);
            known.insert(key.clone(), accepted);
            markers.push(Marker { key, value, expires_at });
        }
        answers.push((accepted, true));
        fresh.extend(kept.then_some((row, envelope)));
    }

    if !markers.is_empty() {
        markers.sort_by(|a, b| a.key.cmp(&b.key));
        tables.add_markers(scope, &markers).await?;
    }
    if !fresh.is_empty() {
        tables.insert(scope, &fresh).await?;
    }
    groups::refresh(tables, scope, &held, &BTreeSet::new()).await?;
    Ok(answers)
}

async fn remembered(
    tables: &mut impl Tables,
    scope: Scope,
    new_messages: &[NewMessage],
) -> Result<BTreeMap<String, Accepted>> {
    let keys: Vec<&str> =
        new_messages.iter().flat_map(|new| &new.known_by).map(String::as_str).collect();
    let markers = tables.markers(scope, &keys).await?.into_iter();
    Ok(markers.filter_map(|marker| Some((marker.key, decode_accepted(&marker.value)?))).collect())
}
