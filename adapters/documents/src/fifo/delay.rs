//! A new `DelaySeconds` also reaches the messages that a FIFO queue holds, as it does on SQS.
//!
//! The queue's control document says which messages are still to be changed. The call that set the
//! delay takes the first step, and the sweep takes the rest.

use super::group::head_key;
use crate::batches::{bundles, side_by_side};
use crate::place::Place;
use crate::records::{Control, DelayChange, Head, INLINE_BYTES, Stored};
use crate::{Commit, Document, Field, Test, Write};
use qferry_contract::{MAX_DELAY_SECONDS, Micros, Result, seconds};

const STEP_MESSAGES: usize = 500;

/// No older message can be delayed, under the old setting or the new one.
pub fn change_at(now: Micros) -> DelayChange {
    DelayChange { sent_after: now - seconds(MAX_DELAY_SECONDS), sent_until: now }
}

/// Says whether there is more to do.
pub async fn step(place: &Place<'_>) -> Result<bool> {
    let Some(change) = place.control.data.delay_change else { return Ok(false) };
    let older = place.messages().and(Field::Sent, Test::AtMost, change.sent_until);
    let page = place.page(older, Field::Sent, change.sent_after, STEP_MESSAGES).await?;
    let mut messages = place.as_messages(&page)?;
    let last = messages.last().filter(|_| page.len() >= STEP_MESSAGES).map(|it| it.data.sent);

    let (now, delay) = (place.now(), seconds(place.control.data.delay_seconds));
    messages.retain(|Document { data: Stored { lease, sent, .. }, .. }| {
        lease.receives == 0 && lease.visible_at.max(now) != (sent + delay).max(now)
    });
    messages.iter_mut().for_each(|it| it.data.lease.visible_at = it.data.sent + delay);
    let groups = bundles(messages, |message| message.data.lane.clone()).into_iter();
    for outcome in side_by_side(groups.map(|messages| store_group(place, messages))).await {
        if outcome? == Commit::Lost {
            return Ok(true);
        }
    }
    let delay_change = last.map(|sent_after| DelayChange { sent_after, ..change });
    let control = place.control.with(Control { delay_change, ..place.control.data });
    let commit = place.documents.commit(vec![Write::Put(control.encode())]).await?;
    Ok(delay_change.is_some() || commit == Commit::Lost)
}

/// The head is written too, so that a claim which read the old times loses its race.
async fn store_group(place: &Place<'_>, messages: Vec<Document<Stored>>) -> Result<Commit> {
    let Some(lane) = messages.first().and_then(|it| it.data.lane.clone()) else {
        return Ok(Commit::Applied);
    };
    for mut some in place.limits().cut(messages, 1, |_| INLINE_BYTES) {
        let Some(mut head) = place.documents.get::<Head>(&head_key(place, &lane)).await? else {
            break;
        };
        some.retain(|message| head.data.held.iter().all(|held| held.id != message.key.id));
        // If its first message is not ready after all, the next claim corrects this.
        head.data.requeue(place.now());
        let writes = some.iter().map(|message| place.put(message)).chain([place.put(&head)]);
        if place.documents.commit(writes.collect()).await? == Commit::Lost {
            return Ok(Commit::Lost);
        }
    }
    Ok(Commit::Applied)
}
