//! `ReceiveRequestAttemptId`: a repeated receive gets the same messages and receipts.
//! An attempt is committed with its groups' heads, so it needs a layout that joins groups.

use super::delivery::deliver;
use super::group::head_key;
use crate::batches::{contended, side_by_side};
use crate::claim_state::{ClaimState, Recipient};
use crate::place::escaped;
use crate::records::{Attempt, AttemptClaim, Head, Stored};
use crate::{Commit, Document, Key, Write};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{Result, Verdict};
use std::collections::{BTreeSet, HashSet};

fn attempt_key(state: &ClaimState<'_>, at: usize) -> Option<Key> {
    let id = state.claim.receives[at].attempt_id.as_deref()?;
    let id = format!("a-{}", escaped(id));
    state.place.layout().joins_groups().then(|| Key::new(state.place.partition(&id), id))
}

/// The write that remembers what a receive was given, if it has an attempt id.
pub fn record(
    state: &ClaimState<'_>,
    recipient: Recipient,
    messages: &[Document<Stored>],
) -> Option<Write> {
    let Recipient::Receive(at) = recipient else { return None };
    let key = attempt_key(state, at)?;
    let claim = |message: &Document<Stored>| AttemptClaim {
        lane: message.data.lane.clone().unwrap_or_default(),
        id: message.key.id.clone(),
        lease: message.data.lease,
    };
    let claims = messages.iter().map(claim).collect();
    let attempt = Attempt { claims, expires: state.place.now() + DEDUP_WINDOW };
    Some(Write::Overwrite(state.place.listed(&Document::new(key, attempt))))
}

/// Serves each receive whose earlier attempt's messages are all unchanged.
pub async fn replay(state: &mut ClaimState<'_>) -> Result<()> {
    let keys = (0..state.claim.receives.len()).filter_map(|at| Some((at, attempt_key(state, at)?)));
    let keys: Vec<(usize, Key)> = keys.collect();
    // Two receives with one id would race for the same heads, so the first does it for both.
    let mut seen = HashSet::new();
    let firsts: Vec<_> = keys.iter().filter(|(_, key)| seen.insert(key)).collect();
    let assignments = side_by_side(firsts.iter().map(|(at, key)| repeat(state, *at, key))).await;
    for ((_, key), assignment) in firsts.into_iter().zip(assignments) {
        let assignment = assignment?.unwrap_or_default();
        for (at, _) in keys.iter().filter(|(_, other)| other == key) {
            deliver(state, Recipient::Receive(*at), assignment.clone());
        }
    }
    Ok(())
}

async fn repeat(
    state: &ClaimState<'_>,
    at: usize,
    key: &Key,
) -> Result<Option<Vec<Document<Stored>>>> {
    let place = state.place;
    let attempt = place.documents.get::<Attempt>(key).await?;
    let Some(attempt) = attempt.filter(|it| it.data.expires > place.now()) else { return Ok(None) };
    let claims = attempt.data.claims;
    let lanes: BTreeSet<&str> = claims.iter().map(|claim| claim.lane.as_str()).collect();
    let head_keys: Vec<Key> = lanes.into_iter().map(|lane| head_key(place, lane)).collect();
    let message_keys = claims.iter().map(|it| Key::new(place.partition(&it.lane), &it.id));
    let keys: Vec<Key> = head_keys.iter().cloned().chain(message_keys).collect();
    let found = place.documents.read_keys(&keys).await?;
    if found.len() < keys.len() {
        return Ok(None);
    }
    let heads = head_keys.iter().filter_map(|key| found.get(&key.id)).map(Document::decode::<Head>);
    let mut heads = heads.collect::<Result<Vec<_>>>()?;
    let messages = claims.iter().filter_map(|claim| found.get(&claim.id));
    let messages = messages.map(|it| it.decode_message(place.now())).collect::<Result<Vec<_>>>()?;
    let mut messages = place.with_envelopes(&messages).await?;

    let (now, cutoff) = (place.now(), place.cutoff());
    let timeout = state.claim.receives[at].visibility_seconds;
    for (claim, message) in claims.iter().zip(&mut messages) {
        let mut leases = heads.iter_mut().flat_map(|head| &mut head.data.held);
        let same = leases.find(|it| it.id == claim.id && it.lease == claim.lease);
        let Some(held) = same.filter(|held| held.sent > cutoff) else { return Ok(None) };
        if held.lease.hide_for(now, timeout) != Verdict::Done {
            return Ok(None);
        }
        message.data.lease = held.lease;
    }
    heads.iter_mut().for_each(|head| head.data.requeue(now));
    let writes = heads.iter().map(|head| place.put(head));
    let writes = writes.chain(record(state, Recipient::Receive(at), &messages)).collect();
    match place.documents.commit(writes).await? {
        Commit::Applied => Ok(Some(messages)),
        Commit::Lost => Err(contended()),
    }
}
