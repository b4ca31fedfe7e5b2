//! A SQL placement's part in a move, as its target and as its source.

use crate::markers::{copy_key, decode_accepted};
use crate::send::{first_sequence, ingest_into, until_confirmed};
use crate::{Group, MessageKey, Row, Scope, Tables, groups};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{DedupRecord, Error, Ingested, Micros, Queue, Result, Sequence, seconds};
use std::collections::BTreeMap;
use uuid::Uuid;

const MARKERS_PER_PAGE: usize = 2000;

pub async fn take_over(tables: &mut impl Tables, queue: &Queue, copies: &[Ingested]) -> Result<()> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let names = copies.iter().filter_map(|copy| copy.message.group.as_deref());
    let held: Vec<&str> = names.filter(|name| is_held(queue, name)).collect();
    let held = groups::lock(tables, scope, &held).await?;
    let first = first_sequence(queue);
    let mut last: BTreeMap<&str, Sequence> = BTreeMap::new();
    if !held.is_empty() {
        let found = tables.last_before(scope, &held, first).await?;
        last.extend(held.iter().map(|group| group.name.as_str()).zip(found));
    }
    let mut copies = copies.to_vec();
    for Ingested { message, .. } in &mut copies {
        // A group that is no longer held may have a message in flight, so a copy goes behind its
        // last message.
        let last = message.group.as_deref().and_then(|name| last.get_mut(name));
        message.sequence = last.map(|last| {
            // The source's number is kept unless it would break the order.
            let own = message.sequence.filter(|own| *own < first && own > last);
            *last = own.unwrap_or(*last + 1);
            *last
        });
    }
    ingest_into(tables, queue, scope, &copies, copy_key, until_confirmed(queue)).await
}

fn is_held(queue: &Queue, group: &str) -> bool {
    queue.hold.as_ref().is_some_and(|hold| hold.covers(group))
}

/// Leaves only the copies among each held group's ready messages. A group that has no copies is put
/// off for a while, so that claims do not keep finding it.
pub(crate) async fn keep_back(
    tables: &mut impl Tables,
    scope: Scope,
    queue: &Queue,
    groups: Vec<Group>,
    by_group: Vec<Vec<Row>>,
) -> Result<(Vec<Group>, Vec<Vec<Row>>)> {
    let (mut free, mut waiting) = ((Vec::new(), Vec::new()), Vec::new());
    for (group, mut of_group) in groups.into_iter().zip(by_group) {
        let head_sent_at = of_group.first().map(|head| head.key.sent_at);
        if is_held(queue, &group.name) {
            of_group.retain(|row| row.sequence < Some(first_sequence(queue)));
        }
        match head_sent_at.filter(|_| of_group.is_empty()) {
            Some(sent_at) => {
                // The longer it has waited, the less often it is looked at.
                let pause = ((scope.now - sent_at) / 8).clamp(seconds(1) / 2, seconds(10));
                waiting.push(Group { ready_at: scope.now + pause, ..group });
            }
            None => free.extend([(group, of_group)]),
        }
    }
    if !waiting.is_empty() {
        tables.save_groups(scope, &waiting, &[]).await?;
    }
    Ok(free)
}

pub async fn group_names(
    tables: &mut impl Tables,
    queue: &Queue,
    most: usize,
) -> Result<Vec<String>> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let groups = tables.groups_ready_after(scope, Micros::MIN, most).await?;
    Ok(groups.into_iter().map(|group| group.name).collect())
}

pub async fn dedup_records(
    tables: &mut impl Tables,
    queue: &Queue,
    after: &str,
) -> Result<(Vec<DedupRecord>, Option<String>)> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let page = tables.markers_after(scope, after, MARKERS_PER_PAGE).await?;
    let next = page.get(MARKERS_PER_PAGE - 1).map(|last| last.key.clone());
    let retention = scope.now - scope.cutoff;
    let recent = page.into_iter().filter_map(|marker| {
        let until = match marker.key.split_once(' ')?.0 {
            "q" | "g" => marker.expires_at,
            // An ingest's record lasts for the whole retention, so only those of the last five
            // minutes are exported.
            // One that has been confirmed cannot be repeated, and is left out.
            "i" => marker.expires_at - retention + DEDUP_WINDOW,
            _ => return None,
        };
        let accepted = decode_accepted(&marker.value)?;
        let left = until - scope.now;
        (left > 0).then_some(DedupRecord { key: marker.key, accepted, left })
    });
    Ok((recent.collect(), next))
}

/// Expired messages count until they are swept, so that the sweep accounts for them.
pub async fn is_empty(tables: &mut impl Tables, queue: &Queue) -> Result<bool> {
    let Some(scope) = tables.enter(queue).await? else { return Ok(true) };
    let start = MessageKey { sent_at: Micros::MIN, id: Uuid::nil() };
    Ok(tables.following(scope, start, 1).await?.is_empty())
}
