//! A purge ends the queue's generation. The sweep then deletes that generation's documents.
//!
//! With a partition for each group it has three steps: mark the queue as purging, freeze every
//! group, and open the next generation. A frozen group fails each call that began before the
//! purge. The mark is durable, so the next call or sweep on any replica goes on from there.

use crate::batches::{ROUNDS, contended, side_by_side};
use crate::fifo::group;
use crate::place::Place;
use crate::records::{Control, LIVE_TAILS, Layout, Tail};
use crate::{Commit, Document, Write};
use qferry_contract::{Error, ErrorKind, Result};
use std::time::Duration;

/// The most groups that one step freezes.
const FREEZE_GROUPS: usize = 100;

/// The pause that a call is asked for, if its own step did not finish the purge.
const PURGING_PAUSE: Duration = Duration::from_millis(10);

pub async fn purge(mut place: Place<'_>) -> Result<()> {
    let doomed = place.generation();
    for _ in 0..ROUNDS {
        if place.generation() > doomed {
            break;
        }
        place = if place.layout() != Layout::PartitionPerGroup {
            open_next(place).await?
        } else if place.control.data.purging {
            step(place).await?
        } else {
            let marked = Control { purging: true, ..place.control.data };
            replace_control(place, marked).await?
        };
    }
    if place.generation() == doomed && !place.control.data.purging {
        return Err(contended());
    }
    // The purge stands whatever comes of this, which only brings the next sweep forward.
    let _ = place.home.schedule(place.documents.name, place.now()).await;
    Ok(())
}

/// Helps a purge that is under way, and fails unless that finishes it.
pub async fn wait_out(mut place: Place<'_>) -> Result<Place<'_>> {
    for _ in 0..2 {
        if place.control.data.purging {
            place = step(place).await?;
        }
    }
    if place.control.data.purging {
        return Err(Error::throttled(
            PURGING_PAUSE,
            "a purge is still freezing the queue's groups",
        ));
    }
    Ok(place)
}

/// Freezes some groups, or opens the next generation if none is left.
pub async fn step(place: Place<'_>) -> Result<Place<'_>> {
    let live = place.documents.find_as(place.list(LIVE_TAILS).first(FREEZE_GROUPS)).await?;
    if live.is_empty() {
        return open_next(place).await;
    }
    let outcomes = side_by_side(live.into_iter().map(|tail| freeze(&place, tail))).await;
    outcomes.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(place)
}

/// If it loses a race, the next step finds the group again.
async fn freeze(place: &Place<'_>, mut tail: Document<Tail>) -> Result<Commit> {
    let head =
        place.documents.get::<serde_json::Value>(&group::head_key(place, &tail.data.of)).await?;
    let behead = head.map(|head| Write::Delete(head.key, None));
    tail.data.frozen = true;
    let writes = |tail: Write| std::iter::once(tail).chain(behead.clone()).collect();
    match place.documents.commit(writes(place.put(&tail))).await {
        // A full partition still takes deletions, which fail a call in progress as well.
        Err(error) if error.kind == ErrorKind::Full => {
            place.documents.commit(writes(tail.deletion())).await
        }
        outcome => outcome,
    }
}

async fn open_next(place: Place<'_>) -> Result<Place<'_>> {
    let next = Control { current: place.generation() + 1, purging: false, ..place.control.data };
    replace_control(place, next).await
}

/// Whether or not its write wins the race, it returns the queue as it is afterwards.
async fn replace_control(place: Place<'_>, control: Control) -> Result<Place<'_>> {
    place.documents.commit(vec![Write::Put(place.control.with(control).encode())]).await?;
    Place::read(place.home, place.documents.name).await
}
