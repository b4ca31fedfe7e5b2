//! Looking at a queue without claiming from it, on a store that can span partitions.

use crate::batches::{contended, side_by_side};
use crate::fifo::group;
use crate::place::Place;
use crate::records::{HEADS, Head, Layout, Stored};
use crate::{Document, Field, Key, Test};
use qferry_contract::{BlockedGroup, Look, Looked, Micros, Position, Result, Seen};

pub fn position(message: &Document<Stored>) -> Position {
    (message.data.sent, message.data.message)
}

pub async fn look(place: &Place<'_>, look: &Look) -> Result<Looked> {
    let (mut messages, is_last) = following(place, look.after, look.most).await?;
    let available = messages.len();
    messages.truncate(look.most);
    let mut examined: Vec<Position> = messages.iter().map(position).collect();
    messages.retain(|it| look.wants(it.data.message, it.data.group.as_deref()));
    // One commit's worth of bytes is also enough for one answer.
    let mut pages = place.limits().cut(messages, 1, |message| message.data.bytes).into_iter();
    let mut wanted = pages.next().unwrap_or_default();
    if let Some(last) = wanted.last().map(position).filter(|_| pages.len() > 0) {
        examined.retain(|position| *position <= last);
    }
    take_leases_from_heads(place, &mut wanted).await?;
    let seen = |message: Document<Stored>| Seen {
        state: message.data.lease.state(place.now()),
        message: message.data.into_message(),
    };
    let found = place.with_envelopes(&wanted).await?.into_iter().map(seen).collect();
    Ok(Looked { is_last: is_last && examined.len() == available, examined, found })
}

/// Some of the next messages in order, and whether they are the last.
async fn following(
    place: &Place<'_>,
    after: Position,
    least: usize,
) -> Result<(Vec<Document<Stored>>, bool)> {
    // The index does not order the messages of one moment by id, so the first page starts with all
    // of the cursor's moment. If those were all seen before, the second starts behind them.
    for above in [after.0.saturating_sub(1), after.0] {
        let above = above.max(place.cutoff());
        let (page, is_last) =
            place.page_and_end(place.messages(), Field::Sent, above, least).await?;
        let mut messages = place.as_messages(&page)?;
        messages.retain(|message| position(message) > after);
        if is_last || !messages.is_empty() {
            messages.sort_by_key(position);
            return Ok((messages, is_last));
        }
    }
    Err(contended())
}

async fn take_leases_from_heads(
    place: &Place<'_>,
    messages: &mut [Document<Stored>],
) -> Result<()> {
    let lanes = messages.iter().filter_map(|message| message.data.lane.as_deref());
    let keys: Vec<Key> = lanes.map(|lane| group::head_key(place, lane)).collect();
    for head in place.documents.read_keys(&keys).await?.values() {
        head.decode::<Head>()?.data.apply_to(messages);
    }
    Ok(())
}

pub async fn oldest(place: &Place<'_>) -> Result<Option<Micros>> {
    let first = place.find_messages(place.live_messages().in_order_of(Field::Sent).first(1));
    Ok(first.await?.first().map(|message| message.data.sent))
}

pub async fn blocked_groups(place: &Place<'_>, most: usize) -> Result<Vec<BlockedGroup>> {
    if place.layout() == Layout::Shards {
        return Ok(Vec::new());
    }
    let now = place.now();
    let holding = place.list(HEADS).and(Field::HeldUntil, Test::Above, place.cutoff());
    let mut heads =
        place.documents.find_as::<Head>(holding.first(BlockedGroup::CANDIDATES)).await?;
    let first_lease = |head: &Document<Head>| head.data.held.first().map(|held| held.lease);
    heads.retain(|head| first_lease(head).is_some_and(|lease| lease.has_come_back(now)));
    heads.sort_by_key(|head| std::cmp::Reverse(first_lease(head).map(|lease| lease.receives)));
    let limit = BlockedGroup::MOST_WAITING + 1;
    let reads = heads.iter().take(most).map(|head| group::first_messages(place, &head.data, limit));
    let by_group = side_by_side(reads).await.into_iter().collect::<Result<Vec<_>>>()?;
    let blocked = |messages: Vec<Document<Stored>>| {
        let Stored { message, lease, group, .. } = &messages.first()?.data;
        lease.has_come_back(now).then(|| BlockedGroup {
            group: group.clone().unwrap_or_default(),
            head: *message,
            receives: lease.receives,
            waiting: messages.len() as u64 - 1,
            until: lease.visible_at,
        })
    };
    Ok(by_group.into_iter().filter_map(blocked).collect())
}
