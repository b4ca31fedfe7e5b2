//! Claiming one named message for an operator, on a store that can span partitions.

use crate::batches::{ROUNDS, contended};
use crate::fifo::group;
use crate::inspect::position;
use crate::place::{Place, escaped};
use crate::proof::Proof;
use crate::records::{Head, Held, Layout, Stored};
use crate::{Commit, Document, Field};
use qferry_contract::{Delivery, Message, Result, Seized};

pub async fn seize(place: &Place<'_>, wanted: &Message, seconds: u32) -> Result<Option<Seized>> {
    for _ in 0..ROUNDS {
        // The head is read first, so that a removal which the search misses changes its version.
        let head = head_of(place, wanted).await?;
        let Some(mut message) = find(place, wanted).await? else { return Ok(None) };
        if head.is_none() && place.layout() != Layout::Shards {
            continue;
        }
        head.iter().for_each(|head| head.data.apply_to(std::slice::from_mut(&mut message)));
        let was_in_flight_for = message.data.lease.seize(place.now(), seconds);
        let write = match head {
            Some(mut head) => {
                replace_or_add(&mut head.data.held, Held::of(&message));
                place.put(&head)
            }
            None => place.put(&message),
        };
        // The body is read first, so that a failure leaves nothing hidden.
        let filled = place.with_envelopes(&[message]).await?.pop().ok_or_else(contended)?;
        if place.documents.commit(vec![write]).await? == Commit::Applied {
            let receipt = Proof::of(place, &filled).to_receipt();
            let delivery = Delivery { message: filled.data.into_message(), receipt };
            return Ok(Some(Seized { delivery, was_in_flight_for }));
        }
    }
    Err(contended())
}

async fn head_of(place: &Place<'_>, message: &Message) -> Result<Option<Document<Head>>> {
    match message.group.as_deref().filter(|_| place.layout() != Layout::Shards) {
        Some(name) => place.documents.get(&group::head_key(place, &escaped(name))).await,
        None => Ok(None),
    }
}

async fn find(place: &Place<'_>, wanted: &Message) -> Result<Option<Document<Stored>>> {
    let above = wanted.sent_at.saturating_sub(1).max(place.cutoff());
    let of_that_moment = place.page(place.messages(), Field::Sent, above, 1).await?;
    let is_wanted =
        |it: &Document<Stored>| position(it) == wanted.position() && it.data.group == wanted.group;
    Ok(place.as_messages(&of_that_moment)?.into_iter().find(is_wanted))
}

/// The group keeps its turn. If this was its first message, the next claim finds that hidden, and
/// corrects when the group is due.
fn replace_or_add(held: &mut Vec<Held>, new: Held) {
    match held.iter_mut().find(|old| old.id == new.id) {
        Some(old) => *old = new,
        None => held.push(new),
    }
}
