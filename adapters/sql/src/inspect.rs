//! What an operator asks about a queue. Nothing here locks or changes a message.

use crate::{Group, MessageKey, Row, Tables};
use qferry_contract::{
    BlockedGroup, Error, Look, Looked, Message, Micros, Position, Queue, Result, Seen,
};
use std::cmp::Reverse;
use uuid::Uuid;

pub async fn oldest(tables: &mut impl Tables, queue: &Queue) -> Result<Option<Micros>> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let unexpired = MessageKey { sent_at: scope.cutoff, id: Uuid::max() };
    Ok(tables.following(scope, unexpired, 1).await?.first().map(|row| row.key.sent_at))
}

pub async fn browse(
    tables: &mut impl Tables,
    queue: &Queue,
    after: Position,
    most: usize,
) -> Result<Vec<Message>> {
    let mut step = Look { after, most, ..Look::default() };
    loop {
        let Looked { examined, found, is_last } = look(tables, queue, &step).await?;
        // An empty answer would stand for the end.
        match examined.last().filter(|_| found.is_empty() && !is_last) {
            Some(last) => step.after = *last,
            None => return Ok(found.into_iter().map(|seen| seen.message).collect()),
        }
    }
}

/// Only the envelopes of the wanted messages are read.
pub async fn look(tables: &mut impl Tables, queue: &Queue, look: &Look) -> Result<Looked> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let (sent_at, id) = look.after.max((scope.cutoff, Uuid::max()));
    let rows = tables.following(scope, MessageKey { sent_at, id }, look.most).await?;
    let mut looked = Looked { is_last: rows.len() < look.most, ..Looked::default() };
    let (mut wanted, mut bytes) = (Vec::new(), 0);
    for row in rows {
        if bytes >= Look::BYTE_BUDGET {
            looked.is_last = false;
            break;
        }
        looked.examined.push((row.key.sent_at, row.key.id));
        if look.wants(row.key.id, row.group.as_deref()) {
            bytes += u64::from(row.envelope_bytes);
            wanted.push(row);
        }
    }
    if !wanted.is_empty() {
        let envelopes = tables.envelopes(scope, &wanted.iter().collect::<Vec<_>>()).await?;
        let seen = |(row, envelope): (Row, _)| Seen {
            state: row.lease.state(scope.now),
            message: row.into_message(envelope),
        };
        // The others were deleted after their rows had been read.
        let stored = wanted.into_iter().zip(envelopes).filter(|(_, envelope)| !envelope.is_empty());
        looked.found = stored.map(seen).collect();
    }
    Ok(looked)
}

/// The candidates are the groups that were served last, since a message that keeps coming back keeps
/// its group among those.
pub async fn blocked_groups(
    tables: &mut impl Tables,
    queue: &Queue,
    most: usize,
) -> Result<Vec<BlockedGroup>> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let groups = tables.groups_ready_after(scope, Micros::MIN, BlockedGroup::CANDIDATES).await?;
    let heads = tables.heads(scope, &groups, 1).await?;
    let with_head = |(group, mut head): (Group, Vec<Row>)| {
        Some((group, head.pop().filter(|head| head.lease.has_come_back(scope.now))?))
    };
    let mut blocked: Vec<_> = groups.into_iter().zip(heads).filter_map(with_head).collect();
    blocked.sort_by_key(|(_, head)| (Reverse(head.lease.receives), head.key));
    let (groups, heads): (Vec<_>, Vec<_>) = blocked.into_iter().take(most).unzip();
    let by_group = tables.heads(scope, &groups, BlockedGroup::MOST_WAITING + 1).await?;
    let describe = |((group, head), of_group): ((Group, Row), Vec<Row>)| BlockedGroup {
        group: group.name,
        head: head.key.id,
        receives: head.lease.receives,
        waiting: of_group.len().saturating_sub(1) as u64,
        until: head.lease.visible_at,
    };
    Ok(groups.into_iter().zip(heads).zip(by_group).map(describe).collect())
}
