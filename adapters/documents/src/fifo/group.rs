//! When a group is next ready, and its removal when it runs empty.

use crate::place::Place;
use crate::records::{Head, Held, Stored, Tail};
use crate::{Commit, Document, Field, Key, Search, Test, Write};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{Micros, Result};

pub fn head_key(place: &Place<'_>, lane: &str) -> Key {
    Key::new(place.partition(lane), format!("h-{lane}"))
}

pub fn tail_key(place: &Place<'_>, lane: &str) -> Key {
    Key::new(place.partition(lane), format!("t-{lane}"))
}

fn in_order(place: &Place<'_>, lane: &str) -> Search {
    let partition = Search::default().within(place.partition(lane));
    partition.and(Field::Lane, Test::Is, lane).sorted_by(Field::Sequence)
}

/// The group's first messages, with the leases that the head has for them.
pub async fn first_messages(
    place: &Place<'_>,
    head: &Head,
    limit: usize,
) -> Result<Vec<Document<Stored>>> {
    let mut messages = place.find_messages(in_order(place, &head.of).first(limit)).await?;
    head.apply_to(&mut messages);
    Ok(messages)
}

impl Head {
    /// Gives each message that it holds its current lease.
    pub fn apply_to(&self, messages: &mut [Document<Stored>]) {
        for message in messages {
            let held = self.held.iter().find(|held| held.id == message.key.id);
            message.data.lease = held.map_or(message.data.lease, |held| held.lease);
        }
    }

    /// Takes on the new leases of the group's first messages.
    pub fn hold(&mut self, first: Vec<Held>, now: Micros) {
        self.held.retain(|old| first.iter().all(|new| new.id != old.id));
        self.held.splice(..0, first);
        self.requeue(now);
    }

    /// A group that is ready again goes behind those that are waiting.
    pub fn requeue(&mut self, now: Micros) {
        self.due = self.held.first().map_or(now, |first| first.lease.visible_at.max(now));
    }
}

/// The writes that store a changed head. The same commit must delete the `removed` messages.
pub async fn save(
    place: &Place<'_>,
    mut head: Document<Head>,
    removed: &[&str],
) -> Result<Vec<Write>> {
    if head.data.held.is_empty() {
        return look_and_save(place, head, removed).await;
    }
    head.data.removed += removed.len() as u64;
    head.data.requeue(place.now());
    Ok(vec![place.put(&head)])
}

/// As [`save`], going by the first message that will be left.
async fn look_and_save(
    place: &Place<'_>,
    mut head: Document<Head>,
    removed: &[&str],
) -> Result<Vec<Write>> {
    // The tail is read first, so that a send which the search misses changes its version.
    let tail = place.documents.get::<Tail>(&tail_key(place, &head.data.of)).await?;
    let messages = first_messages(place, &head.data, removed.len() + 1).await?;
    let now = place.now();
    if let Some(next) = messages.iter().find(|it| !removed.contains(&it.key.id.as_str())) {
        head.data.removed += removed.len() as u64;
        head.data.due = next.data.lease.visible_at.max(now);
        return Ok(vec![place.put(&head)]);
    }
    // The tail stays a while, so that sequence numbers rise even if replicas' clocks differ.
    let finished = tail.map(|tail| {
        place.put(&tail.with(Tail {
            added: 0,
            expires: Some(now + DEDUP_WINDOW),
            ..tail.data.clone()
        }))
    });
    Ok(finished.into_iter().chain([head.deletion()]).collect())
}

async fn expired_in(place: &Place<'_>, lane: &str) -> Result<Vec<Document<Stored>>> {
    let limit = place.limits().entries(2);
    if !place.documents.spans_partitions() {
        let expired = place.expired_messages().within(place.partition(lane));
        return place.find_messages(expired.and(Field::Lane, Test::Is, lane).first(limit)).await;
    }
    // Such a store has no index of a group by age. The oldest messages are at the front, and the
    // first says whether more are worth reading.
    let (mut found, cutoff) = (Vec::new(), place.cutoff());
    for limit in [1, limit] {
        found = place.find_messages(in_order(place, lane).first(limit)).await?;
        found.retain(|message| message.data.sent <= cutoff);
        if found.is_empty() {
            break;
        }
    }
    Ok(found)
}

/// Removes a group's expired messages, corrects when it is ready, and counts what it removed.
pub async fn tidy(place: &Place<'_>, lane: &str) -> Result<usize> {
    let Some(mut head) = place.documents.get::<Head>(&head_key(place, lane)).await? else {
        return Ok(0);
    };
    let expired = expired_in(place, lane).await?;
    let ids: Vec<&str> = expired.iter().map(|message| message.key.id.as_str()).collect();
    head.data.held.retain(|held| !ids.contains(&held.id.as_str()));
    let mut writes = look_and_save(place, head, &ids).await?;
    writes.extend(place.deletions(&expired).await?);
    Ok(if place.documents.commit(writes).await? == Commit::Applied { ids.len() } else { 0 })
}
