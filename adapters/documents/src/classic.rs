//! Standard queues: each message carries its own lease, and is claimed by its own version.

use crate::batches::{bundles, contended, side_by_side};
use crate::claim_state::{ClaimState, Overdue, Recipient};
use crate::place::{Place, SHARDS};
use crate::records::{INLINE_BYTES, Stored};
use crate::{Commit, Document, Write};
use qferry_contract::assignment::assign_fairly;
use qferry_contract::{Accepted, Ingested, Result, random};
use rand::RngExt;

type Pick = (Recipient, Document<Stored>);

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

/// The writes that store messages which fit one commit.
pub fn insertions(place: &Place<'_>, messages: &[&Ingested]) -> Vec<Write> {
    let shard = random::with(|it| it.random_range(0..SHARDS));
    let (shard, now) = (place.partition(&shard.to_string()), place.now());
    let mut writes = Vec::new();
    for (position, new) in messages.iter().enumerate() {
        // A microsecond apart, so that they mostly keep their order.
        let due = now - (messages.len() - position) as i64;
        writes.extend(place.insertion(&shard, Stored::new(new, due), &new.message.envelope));
    }
    writes
}

async fn insert(place: &Place<'_>, messages: &[&Ingested]) -> Result<()> {
    match place.documents.commit(insertions(place, messages)).await? {
        Commit::Applied => Ok(()),
        Commit::Lost => Err(contended().with_unknown_effect()),
    }
}

pub async fn claim_round(state: &mut ClaimState<'_>) -> Result<()> {
    let place = state.place;
    let (positions, receives) = state.unserved();
    let wanted = receives.iter().map(|receive| receive.max_messages).sum();
    let found = place.as_messages(&state.front_of(place.live_messages(), wanted).await?)?;
    let line = state.ready_candidates(found, wanted, |message| message.lease.visible_at);
    let (overdue, ready): (Vec<_>, Vec<_>) =
        line.into_iter().take(wanted).partition(|message| state.is_overdue(&message.data.lease));

    let mut picks: Vec<Pick> = Vec::new();
    for (at, assignment) in positions.into_iter().zip(assign_fairly(vec![ready], &receives)) {
        if state.admits(assignment.iter()) {
            picks.extend(assignment.into_iter().map(|message| (Recipient::Receive(at), message)));
        }
    }
    if state.local_target.is_some() {
        state.cleared = !overdue.is_empty();
        let shards = bundles(overdue, |message| message.key.partition.clone()).into_iter();
        state.to_move.extend(shards.map(|messages| Overdue { head: None, messages }));
    } else {
        for message in overdue {
            if state.admits(std::iter::once(&message)) {
                state.cleared = true;
                picks.push((Recipient::Forwarder, message));
            }
        }
    }

    let shards = bundles(picks, |(_, message)| message.key.partition.clone()).into_iter();
    let commits = shards.flat_map(|picks| place.limits().cut(picks, 1, |_| INLINE_BYTES));
    let outcomes = side_by_side(commits.map(|picks| take(state, picks))).await;
    let mut won = Vec::new();
    for outcome in outcomes {
        won.extend(state.committed(outcome));
    }
    won.sort_by_key(|(_, message)| message.data.sent);
    for (recipient, message) in won {
        state.taken.insert(message.key.id.clone());
        state.deliver(recipient, message);
    }
    Ok(())
}

/// Bodies are read first, so that a failure leaves nothing hidden.
async fn take(state: &ClaimState<'_>, picks: Vec<Pick>) -> Result<Option<Vec<Pick>>> {
    let place = state.place;
    let (recipients, mut messages): (Vec<_>, Vec<_>) = picks.into_iter().unzip();
    let mut filled = place.with_envelopes(&messages).await?;
    let now = place.now();
    for ((recipient, message), filled) in recipients.iter().zip(&mut messages).zip(&mut filled) {
        state.lease_to(*recipient, &mut message.data.lease, now);
        filled.data.lease = message.data.lease;
    }
    let writes = messages.iter().map(|message| place.put(message)).collect();
    let applied = place.documents.commit(writes).await? == Commit::Applied;
    Ok(applied.then(|| recipients.into_iter().zip(filled).collect()))
}
