//! Looking at a queue without claiming from it, on a store that can span partitions.

use crate::batches::side_by_side;
use crate::fifo::group;
use crate::place::Place;
use crate::records::{HEADS, Head, Layout, Stored};
use crate::{Document, Field, Key, Test};
use qferry_contract::{BlockedGroup, Message, Micros, Result};
use uuid::Uuid;

/// The blocked groups are chosen from among this many that have messages in flight.
const CANDIDATES: usize = 1000;

pub async fn browse(place: &Place<'_>, after: (Micros, Uuid), most: usize) -> Result<Vec<Message>> {
    let position = |it: &Document<Stored>| (it.data.sent, it.data.message);
    let mut messages = Vec::new();
    // The index does not order the messages of one moment by id, so the first page starts with all
    // of the cursor's moment. If those were all seen before, the second starts behind them.
    for above in [after.0.saturating_sub(1), after.0] {
        let page =
            place.page(place.messages(), Field::Sent, above.max(place.cutoff()), most).await?;
        messages = place.as_messages(&page)?;
        messages.retain(|message| position(message) > after);
        if !messages.is_empty() {
            break;
        }
    }
    messages.sort_by_key(position);
    // One commit's worth of bytes is also enough for one answer.
    let pages = place.limits().cut(messages, 1, |message| message.data.bytes);
    let mut messages = pages.into_iter().next().unwrap_or_default();
    messages.truncate(most);
    take_leases_from_heads(place, &mut messages).await?;
    let filled = place.with_envelopes(&messages).await?;
    Ok(filled.into_iter().map(|message| message.data.into_message()).collect())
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
    let holding = place.list(HEADS).and(Field::HeldUntil, Test::Above, now);
    let mut heads = place.documents.find_as::<Head>(holding.first(CANDIDATES)).await?;
    heads.retain(|head| head.data.due > now);
    heads.sort_by_key(|head| std::cmp::Reverse(head.data.due));
    let limit = BlockedGroup::MOST_WAITING + 1;
    let reads = heads.iter().take(most).map(|head| group::first_messages(place, &head.data, limit));
    let by_group = side_by_side(reads).await.into_iter().collect::<Result<Vec<_>>>()?;
    let blocked = |messages: Vec<Document<Stored>>| {
        let Stored { message, lease, group, .. } = &messages.first()?.data;
        (lease.visible_at > now).then(|| BlockedGroup {
            group: group.clone().unwrap_or_default(),
            head: *message,
            receives: lease.receives,
            waiting: messages.len() as u64 - 1,
            until: lease.visible_at,
        })
    };
    Ok(by_group.into_iter().filter_map(blocked).collect())
}
