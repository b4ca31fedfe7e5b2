//! Housekeeping: purged generations, expired messages, old markers and finished groups.

use crate::batches::{bundles, side_by_side};
use crate::collection::Collection;
use crate::fifo::{delay, group};
use crate::home::Entry;
use crate::place::Place;
use crate::records::{Layout, Stored};
use crate::{Commit, Document, Field, Home, Search, Test, Write, purge};
use qferry_contract::{ErrorKind, Micros, Result};
use std::collections::BTreeSet;

/// The most queues that one call looks after.
const QUEUES: usize = 4;

/// The most documents of one kind that it removes from each.
const DOCUMENTS: usize = 200;

/// The same where only keys are read, and a commit can hold those of any partitions.
const SPANNING_KEYS: usize = 1000;

pub async fn maintain(home: &Home, period: Micros) -> Result<bool> {
    let due = home.due(QUEUES).await?;
    let outcomes = side_by_side(due.iter().map(|entry| visit(home, entry, period))).await;
    outcomes.into_iter().try_fold(due.len() == QUEUES, |more, outcome| Ok(outcome? || more))
}

async fn visit(home: &Home, entry: &Document<Entry>, period: Micros) -> Result<bool> {
    let resource = &entry.key.id;
    if home.take_turn(entry, home.now() + period).await? == Commit::Lost {
        return Ok(false);
    }
    match sweep(home, resource).await {
        Ok(false) => Ok(false),
        Ok(true) => home.schedule(resource, home.now()).await.map(|()| true),
        Err(error) if error.kind == ErrorKind::Fenced => clear_retired(home, resource).await,
        // Without another turn soon, a busy queue would be swept least.
        Err(error) if error.retry_after.is_some() => {
            home.schedule(resource, home.now()).await.and(Err(error))
        }
        Err(error) => Err(error),
    }
}

/// Deletes some of what a retired queue has left, and takes it off the list once that is nothing.
/// Says whether there may be more.
pub async fn clear_retired(home: &Home, resource: &str) -> Result<bool> {
    let documents = Collection { store: home.store(), name: resource };
    if !documents.spans_partitions() {
        return home.forget(resource).await.map(|()| false);
    }
    // The entry is read first. A late send lists the queue again, which changes that version.
    let entry = home.entry(resource).await?;
    let all = Search::default().in_order_of(Field::Generation);
    let (found, deleted) = delete_some(documents, all).await?;
    if found == SPANNING_KEYS || deleted < found {
        return home.schedule(resource, home.now()).await.map(|()| true);
    }
    let forgotten = home.documents().commit(entry.iter().map(Document::deletion).collect());
    Ok(forgotten.await? == Commit::Lost)
}

/// Says whether there may be more to do.
async fn sweep(home: &Home, resource: &str) -> Result<bool> {
    let place = Place::read(home, resource).await?;
    if place.control.data.purging {
        return purge::step(place).await.map(|_| true);
    }
    let lapsed = place.search().and(Field::Expires, Test::AtMost, place.now());
    let mut more = delay::step(&place).await? | expire(&place).await?;
    if place.layout() != Layout::Shards {
        more |= delete_found(&place, lapsed).await?;
    }
    if let Some(last) = place.generation().checked_sub(1) {
        let purged = Search::default().and(Field::Generation, Test::AtMost, last);
        more |= delete_found(&place, purged).await?;
    }
    Ok(more)
}

/// Says whether there may be more.
async fn delete_found(place: &Place<'_>, search: Search) -> Result<bool> {
    let (found, deleted) = delete_some(place.documents, search).await?;
    Ok(deleted > 0 && found == most_keys(place.documents))
}

fn most_keys(documents: Collection<'_>) -> usize {
    if documents.spans_partitions() { SPANNING_KEYS } else { DOCUMENTS }
}

/// Counts the documents that it found, and those that it deleted. Each deletion is conditional, so
/// a marker or a group that has come back into use stays.
async fn delete_some(documents: Collection<'_>, search: Search) -> Result<(usize, usize)> {
    let found = documents.find(search.first(most_keys(documents)).keys()).await?;
    let apart = |it: &Write| (!documents.spans_partitions()).then(|| it.key().partition.clone());
    let limits = documents.store.limits();
    let partitions = bundles(found.iter().map(Document::deletion), apart).into_iter();
    let commits = partitions.flat_map(|writes| limits.cut(writes, 1, |_| 0));
    let outcomes = side_by_side(commits.map(|writes| count_if_applied(documents, writes))).await;
    Ok((found.len(), outcomes.into_iter().sum::<Result<_>>()?))
}

async fn count_if_applied(documents: Collection<'_>, writes: Vec<Write>) -> Result<usize> {
    let count = writes.len();
    Ok(if documents.commit(writes).await? == Commit::Applied { count } else { 0 })
}

async fn expire(place: &Place<'_>) -> Result<bool> {
    let found = place.find_messages(place.expired_messages().first(DOCUMENTS)).await?;
    let outcomes = if place.layout() == Layout::Shards {
        let shards = bundles(found, |message| message.key.partition.clone()).into_iter();
        let commits = shards.flat_map(|messages| place.limits().cut(messages, 2, |_| 0));
        side_by_side(commits.map(|messages| delete(place, messages))).await
    } else {
        let lanes: BTreeSet<&str> = found.iter().filter_map(|it| it.data.lane.as_deref()).collect();
        side_by_side(lanes.into_iter().map(|lane| group::tidy(place, lane))).await
    };
    Ok(outcomes.into_iter().sum::<Result<usize>>()? > 0)
}

async fn delete(place: &Place<'_>, messages: Vec<Document<Stored>>) -> Result<usize> {
    let commit = place.documents.commit(place.deletions(&messages).await?).await?;
    Ok(if commit == Commit::Applied { messages.len() } else { 0 })
}
