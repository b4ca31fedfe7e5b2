//! Counts, from indexes and groups' ends. No waiting message is read.

use crate::batches::side_by_side;
use crate::place::{MAX_READ, Place, SHARDS};
use crate::records::{HEADS, Head, LIVE_TAILS, Layout, Tail};
use crate::{Field, Search, Test};
use qferry_contract::{Counts, Micros, Result};
use std::collections::HashMap;

pub async fn counts(place: &Place<'_>) -> Result<Counts> {
    match place.layout() {
        _ if place.documents.spans_partitions() => of_indexes(place).await,
        Layout::Shards => of_shards(place).await,
        _ => of_groups(place).await,
    }
}

/// One count covers all messages, so none is missed while it changes from one state to another.
async fn of_indexes(place: &Place<'_>) -> Result<Counts> {
    let (live, now) = (place.live_messages(), place.now());
    let hidden = live.clone().and(Field::Due, Test::Above, now);
    let in_flight = async {
        if place.layout() == Layout::Shards {
            return count(place, hidden.clone().and(Field::Claimed, Test::Above, 0)).await;
        }
        let holding = place.list(HEADS).and(Field::HeldUntil, Test::Above, now).first(MAX_READ);
        let heads = place.documents.find_as::<Head>(holding).await?;
        let held = heads.iter().map(|head| in_flight_of(&head.data, now, place.cutoff()));
        Ok((heads.len() < MAX_READ).then(|| held.sum()))
    };
    let delayed = count(place, hidden.clone().and(Field::Claimed, Test::AtMost, 0));
    let (all, in_flight, delayed) = futures::try_join!(count(place, live), in_flight, delayed)?;
    let hidden = in_flight.zip(delayed).map(|(in_flight, delayed)| in_flight + delayed);
    let visible = all.zip(hidden).map(|(all, hidden)| all.saturating_sub(hidden));
    Ok(Counts { visible, in_flight, delayed })
}

fn in_flight_of(head: &Head, now: Micros, cutoff: Micros) -> u64 {
    head.held.iter().filter(|it| it.lease.visible_at > now && it.sent > cutoff).count() as u64
}

async fn of_shards(place: &Place<'_>) -> Result<Counts> {
    let (live, now) = (place.live_messages(), place.now());
    let hidden = live.clone().and(Field::Due, Test::Above, now);
    let (visible, in_flight, delayed) = futures::try_join!(
        in_each_shard(place, live.and(Field::Due, Test::AtMost, now)),
        in_each_shard(place, hidden.clone().and(Field::Claimed, Test::Above, 0)),
        in_each_shard(place, hidden.and(Field::Claimed, Test::Is, 0)),
    )?;
    Ok(Counts { visible, in_flight, delayed })
}

async fn in_each_shard(place: &Place<'_>, search: Search) -> Result<Option<u64>> {
    let shards = (0..SHARDS).map(|shard| place.partition(&shard.to_string()));
    let counts = side_by_side(shards.map(|shard| count(place, search.clone().within(shard))));
    counts.await.into_iter().sum()
}

async fn of_groups(place: &Place<'_>) -> Result<Counts> {
    let (now, cutoff) = (place.now(), place.cutoff());
    let (heads, tails, expired, delayed) = futures::try_join!(
        place.documents.find_as::<Head>(place.list(HEADS).first(MAX_READ)),
        place.documents.find_as::<Tail>(place.list(LIVE_TAILS).first(MAX_READ)),
        count(place, place.expired_messages()),
        count(place, place.live_messages().and(Field::Due, Test::Above, now)),
    )?;
    if heads.len().max(tails.len()) >= MAX_READ {
        return Ok(Counts { delayed, ..Counts::default() });
    }
    let added: HashMap<&str, u64> = tails.iter().map(|it| (&*it.data.of, it.data.added)).collect();
    let (mut stored, mut in_flight) = (0, 0);
    for head @ Head { of, removed, .. } in heads.iter().map(|head| &head.data) {
        stored += added.get(of.as_str()).map_or(0, |added| added.saturating_sub(*removed));
        in_flight += in_flight_of(head, now, cutoff);
    }
    let others = expired.zip(delayed).map(|(expired, delayed)| expired + delayed + in_flight);
    let visible = others.map(|others| stored.saturating_sub(others));
    Ok(Counts { visible, in_flight: Some(in_flight), delayed })
}

/// Where a store counts only within a partition, the keys are fetched from all of them.
async fn count(place: &Place<'_>, search: Search) -> Result<Option<u64>> {
    if search.partition.is_some() || place.documents.spans_partitions() {
        return place.documents.store.count(place.documents.name, &search).await.map(Some);
    }
    let found = place.documents.find(search.first(MAX_READ).keys()).await?.len();
    Ok((found < MAX_READ).then_some(found as u64))
}
