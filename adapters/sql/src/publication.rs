//! Messages that must pass through a broker before their first delivery.
//!
//! Such a message is stored with a delay that never ends. So one row is its body, its sequence
//! number and the intent to publish it, and holds its group back as any hidden message does. Its
//! `visible_at`, less that delay, is the time when it is next due to be published.

use crate::{Marker, MessageKey, Row, Scope, Tables, groups};
use qferry_contract::{Error, Message, Micros, Queue, Result, seconds};
use std::collections::{BTreeMap, BTreeSet};

/// The delay that a send gives such a message.
pub const UNTIL_PUBLISHED: u32 = u32::MAX;
pub const UNPUBLISHED: Micros = seconds(UNTIL_PUBLISHED);

/// A copy that has not come back by then is published again.
const REPEAT_AFTER: Micros = seconds(15);

/// Pub/Sub takes 1 MB a second for an ordering key. This rate and the burst add up to less.
const BYTES_PER_MILLISECOND: Micros = 900;
const BURST: Micros = 100_000;

/// What a copy has besides the envelope.
const COPY_OVERHEAD: Micros = 400;

const MOST_BYTES_TAKEN: u64 = 8 << 20;

async fn lock(
    tables: &mut impl Tables,
    queue: &Queue,
    wanted: &[(MessageKey, &str)],
) -> Result<(Scope, Vec<crate::Group>, Vec<Row>)> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let (keys, names): (Vec<_>, Vec<_>) = wanted.iter().copied().unzip();
    let held = groups::lock(tables, scope, &names).await?;
    let mut rows = tables.lock_messages(scope, &keys).await?;
    let is_held = |row: &Row| held.iter().any(|group| Some(&group.name) == row.group.as_ref());
    rows.retain(|row| row.lease.visible_at >= UNPUBLISHED && is_held(row));
    rows.sort_by_key(|row| row.sequence);
    Ok((scope, held, rows))
}

/// Those of the `due` messages that their groups' rates allow now, for the caller to publish.
/// The rate is kept in a marker, so it holds across replicas.
pub async fn take_unpublished(
    tables: &mut impl Tables,
    queue: &Queue,
    due: &[(MessageKey, &str)],
) -> Result<Vec<Message>> {
    let (scope, held, mut rows) = lock(tables, queue, due).await?;
    rows.retain(|row| row.lease.visible_at <= UNPUBLISHED + scope.now);
    let keys: Vec<String> = held.iter().map(|group| pace_key(&group.name)).collect();
    let paces = tables.markers(scope, &keys.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    // A group's marker expires when the bytes that it has published would have passed at the
    // allowed rate.
    let mut paid_at: BTreeMap<_, _> = paces.into_iter().map(|it| (it.key, it.expires_at)).collect();
    let (mut taken, mut markers, mut bytes) = (Vec::new(), BTreeMap::new(), 0);
    for row in &mut rows {
        let key = pace_key(row.group.as_deref().unwrap_or_default());
        let paid = paid_at.entry(key.clone()).or_insert(scope.now);
        let turn = *paid - BURST;
        *paid += (Micros::from(row.envelope_bytes) + COPY_OVERHEAD) * 1000 / BYTES_PER_MILLISECOND;
        bytes += u64::from(row.envelope_bytes);
        let goes = turn <= scope.now && bytes <= MOST_BYTES_TAKEN;
        row.lease.visible_at =
            UNPUBLISHED + if goes { scope.now + REPEAT_AFTER } else { turn.max(scope.now) };
        if goes {
            markers.insert(key, *paid);
            taken.push(row.clone());
        }
    }
    let marker = |(key, expires_at)| Marker { key, value: Vec::new(), expires_at };
    tables.replace_markers(scope, &markers.into_iter().map(marker).collect::<Vec<_>>()).await?;
    tables.save_leases(scope, &rows.iter().collect::<Vec<_>>()).await?;
    groups::refresh(tables, scope, &held, &BTreeSet::new()).await?;
    let envelopes = tables.envelopes(scope, &taken.iter().collect::<Vec<_>>()).await?;
    Ok(taken.into_iter().zip(envelopes).map(|(row, envelope)| row.into_message(envelope)).collect())
}

fn pace_key(group: &str) -> String {
    format!("p {group}")
}

/// Makes ready each unpublished message of which there is a true copy, and counts them.
/// Any other copy changes nothing: it is a repeat, late, altered or foreign.
pub async fn record_copies(
    tables: &mut impl Tables,
    queue: &Queue,
    copies: &[Message],
) -> Result<usize> {
    let key = |copy: &Message| MessageKey { sent_at: copy.sent_at, id: copy.id };
    let named = copies.iter().filter_map(|copy| Some((key(copy), copy.group.as_deref()?)));
    let (scope, held, rows) = lock(tables, queue, &named.collect::<Vec<_>>()).await?;
    let envelopes = tables.envelopes(scope, &rows.iter().collect::<Vec<_>>()).await?;
    let mut ready = Vec::new();
    for (mut row, envelope) in rows.into_iter().zip(envelopes) {
        let is_true = |copy: &Message| {
            key(copy) == row.key && copy.group == row.group && copy.envelope == envelope
        };
        if copies.iter().any(is_true) {
            row.lease.visible_at = row.key.sent_at + seconds(queue.delay_seconds);
            ready.push(row);
        }
    }
    tables.save_leases(scope, &ready.iter().collect::<Vec<_>>()).await?;
    groups::refresh(tables, scope, &held, &BTreeSet::new()).await?;
    Ok(ready.len())
}
