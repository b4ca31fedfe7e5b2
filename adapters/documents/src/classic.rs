//! Standard queues: each message carries its own lease, and is claimed by its own version.

use crate::batches::{bundles, contended, side_by_side};
use crate::claims::{Table, Taker};
use crate::place::{Place, SHARDS};
use crate::records::{INLINE_BYTES, Stored};
use crate::{Commit, Document};
use qferry_contract::assignment::assign_fairly;
use qferry_contract::{Accepted, Ingested, Result};

type Pick = (Taker, Document<Stored>);

/// Messages that come together share a shard, so that one commit stores them and one claims them.
pub async fn store(place: &Place<'_>, messages: &[Ingested]) -> Vec<Result<Accepted>> {
    let commits = place.limits().cut(messages.iter().collect(), 2, |it| it.message.envelope.len());
    let outcomes = side_by_side(commits.iter().map(|messages| insert(place, messages))).await;
    let mut answers = Vec::with_capacity(messages.len());
    for (messages, outcome) in commits.iter().zip(outcomes) {
        let accepted = messages.iter().map(|it| Accepted { id: it.message.id, sequence: None });
        answers.extend(accepted.map(|accepted| outcome.clone().map(|()| accepted)));
    }
    answers
}

async fn insert(place: &Place<'_>, messages: &[&Ingested]) -> Result<()> {
    let (shard, now) = (place.partition(&rand::random_range(0..SHARDS).to_string()), place.now());
    let mut writes = Vec::new();
    for (position, new) in messages.iter().enumerate() {
        // A microsecond apart, so that they mostly keep their order.
        let due = now - (messages.len() - position) as i64;
        writes.extend(place.insertion(&shard, Stored::new(new, due), &new.message.envelope));
    }
    match place.documents.commit(writes).await? {
        Commit::Applied => Ok(()),
        Commit::Lost => Err(contended().with_unknown_effect()),
    }
}

pub async fn claim_round(table: &mut Table<'_>) -> Result<()> {
    let place = table.place;
    let (positions, receives) = table.unserved();
    let wanted = receives.iter().map(|receive| receive.max_messages).sum();
    let found = place.find_messages(table.front_of(place.live_messages(), wanted)).await?;
    let line = table.line_up(found, wanted, |message| message.lease.visible_at);
    let (overdue, ready): (Vec<_>, Vec<_>) =
        line.into_iter().take(wanted).partition(|message| table.is_overdue(&message.data.lease));

    let mut picks: Vec<Pick> = Vec::new();
    for (at, hand) in positions.into_iter().zip(assign_fairly(vec![ready], &receives)) {
        if table.admits(hand.iter()) {
            picks.extend(hand.into_iter().map(|message| (Taker::Receive(at), message)));
        }
    }
    for message in overdue {
        if table.admits(std::iter::once(&message)) {
            table.cleared = true;
            picks.push((Taker::Forwarder, message));
        }
    }

    let shards = bundles(picks, |(_, message)| message.key.partition.clone()).into_iter();
    let commits = shards.flat_map(|picks| place.limits().cut(picks, 1, |_| INLINE_BYTES));
    let outcomes = side_by_side(commits.map(|picks| take(table, picks))).await;
    let mut won = Vec::new();
    for outcome in outcomes {
        won.extend(table.winnings(outcome));
    }
    won.sort_by_key(|(_, message)| message.data.sent);
    for (taker, message) in won {
        table.taken.insert(message.key.id.clone());
        table.hand_over(taker, message);
    }
    Ok(())
}

/// Bodies are read first, so that a failure leaves nothing hidden.
async fn take(table: &Table<'_>, picks: Vec<Pick>) -> Result<Option<Vec<Pick>>> {
    let place = table.place;
    let (takers, mut messages): (Vec<_>, Vec<_>) = picks.into_iter().unzip();
    let mut filled = place.with_envelopes(&messages).await?;
    let now = place.now();
    for ((taker, message), filled) in takers.iter().zip(&mut messages).zip(&mut filled) {
        table.lease_to(*taker, &mut message.data.lease, now);
        filled.data.lease = message.data.lease;
    }
    let writes = messages.iter().map(|message| place.put(message)).collect();
    let applied = place.documents.commit(writes).await? == Commit::Applied;
    Ok(applied.then(|| takers.into_iter().zip(filled).collect()))
}
