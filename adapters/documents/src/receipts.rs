//! Calls that come with a receipt: settling, and changing visibility.

use crate::batches::{ROUNDS, bundles, contended, side_by_side};
use crate::fifo::group;
use crate::place::{Place, body_id};
use crate::proof::Proof;
use crate::records::{Head, Held, INLINE_BYTES, Layout, Stored};
use crate::{Commit, Document, Key, Write};
use qferry_contract::{Change, Disposal, ErrorKind, Receipt, Result, Verdict};
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub enum Action {
    Remove(Disposal),
    Change(Change),
}

struct Entry {
    position: usize,
    proof: Proof,
    action: Action,
}

/// The result of applying the entries of one group or shard.
#[derive(Default)]
struct Applied {
    verdicts: Vec<Verdict>,
    changed: BTreeSet<String>,
    removed: Vec<(Held, Disposal)>,
}

pub async fn redeem(
    place: &Place<'_>,
    arn: &str,
    receipts: &[(&Receipt, Action)],
) -> Result<Vec<Verdict>> {
    let mut entries = Vec::new();
    for (position, &(receipt, action)) in receipts.iter().enumerate() {
        let proof = Proof::from_receipt(receipt).filter(|it| it.generation == place.generation());
        entries.extend(proof.map(|proof| Entry { position, proof, action }));
    }
    let lanes = bundles(entries, |entry| entry.proof.lane.clone()).into_iter();
    let commits: Vec<_> =
        lanes.flat_map(|it| place.limits().cut(it, 2, |_| INLINE_BYTES)).collect();
    let outcomes = side_by_side(commits.iter().map(|entries| in_lane(place, arn, entries))).await;

    let all_failed = outcomes.iter().all(Result::is_err);
    let mut verdicts = vec![Verdict::Gone; receipts.len()];
    for (entries, outcome) in commits.iter().zip(outcomes) {
        let own = match outcome {
            Err(error) if all_failed || error.kind == ErrorKind::Fenced => return Err(error),
            Err(_) => vec![Verdict::Unsettled; entries.len()],
            Ok(own) => own,
        };
        entries.iter().zip(own).for_each(|(entry, verdict)| verdicts[entry.position] = verdict);
    }
    Ok(verdicts)
}

async fn in_lane(place: &Place<'_>, arn: &str, entries: &[Entry]) -> Result<Vec<Verdict>> {
    let Some(lane) = entries.first().map(|entry| &entry.proof.lane) else { return Ok(Vec::new()) };
    for _ in 0..ROUNDS {
        let (applied, mut writes) = match place.layout() {
            Layout::Shards => in_shard(place, lane, entries).await?,
            _ => in_group(place, lane, entries).await?,
        };
        let partition = place.partition(lane);
        let mut with_bodies = Vec::new();
        for (message, disposal) in &applied.removed {
            with_bodies.extend(message.has_body.then_some(message.id.as_str()));
            if *disposal == Disposal::SetAside {
                copy_aside(place, arn, &partition, &message.id).await?;
            }
        }
        writes.extend(place.body_deletions(&partition, &with_bodies).await?);
        if place.documents.commit(writes).await? == Commit::Applied {
            return Ok(applied.verdicts);
        }
    }
    Err(contended())
}

async fn in_shard(
    place: &Place<'_>,
    shard: &str,
    entries: &[Entry],
) -> Result<(Applied, Vec<Write>)> {
    let ids: BTreeSet<&str> = entries.iter().map(|entry| entry.proof.id.as_str()).collect();
    let found = place.documents.read(&place.partition(shard), &Vec::from_iter(ids)).await?;
    let messages = found.values().map(|document| document.decode_message(place.now()));
    let messages = messages.collect::<Result<Vec<_>>>()?;
    let mut leases: Vec<Held> = messages.iter().map(Held::of).collect();
    let applied = apply(place, &mut leases, entries);
    let mut writes = Vec::new();
    for mut message in messages {
        match leases.iter().find(|held| held.id == message.key.id) {
            None => writes.push(message.deletion()),
            Some(held) if applied.changed.contains(&held.id) => {
                message.data.lease = held.lease;
                writes.push(place.put(&message));
            }
            Some(_) => {}
        }
    }
    Ok((applied, writes))
}

async fn in_group(
    place: &Place<'_>,
    lane: &str,
    entries: &[Entry],
) -> Result<(Applied, Vec<Write>)> {
    let Some(mut head) = place.documents.get::<Head>(&group::head_key(place, lane)).await? else {
        return Ok((apply(place, &mut Vec::new(), entries), Vec::new()));
    };
    let applied = apply(place, &mut head.data.held, entries);
    if applied.changed.is_empty() && applied.removed.is_empty() {
        return Ok((applied, Vec::new()));
    }
    let removed: Vec<&str> = applied.removed.iter().map(|(held, _)| held.id.as_str()).collect();
    let partition = head.key.partition.clone();
    let mut writes = group::save(place, head, &removed).await?;
    writes.extend(removed.into_iter().map(|id| Write::Delete(Key::new(&partition, id), None)));
    Ok((applied, writes))
}

/// Applies the entries, in order, to the leases that they name.
fn apply(place: &Place<'_>, leases: &mut Vec<Held>, entries: &[Entry]) -> Applied {
    let (now, cutoff, fifo) = (place.now(), place.cutoff(), place.layout() != Layout::Shards);
    let mut applied = Applied::default();
    for Entry { proof, action, .. } in entries {
        let Some(at) = leases.iter().position(|it| it.id == proof.id && it.sent > cutoff) else {
            applied.verdicts.push(Verdict::Gone);
            continue;
        };
        let lease = &mut leases[at].lease;
        let reach = match action {
            Action::Remove(disposal) => disposal.reach(),
            Action::Change(change) => change.reach(),
        };
        let verdict = match (lease.judge(proof.claimed_at, reach, fifo, now), action) {
            (Verdict::Done, Action::Change(Change::Undeliver)) => {
                lease.undeliver(now);
                Verdict::Done
            }
            (Verdict::Done, Action::Change(hide)) => lease.hide_for(now, hide.seconds()),
            (Verdict::Done, Action::Remove(disposal)) => {
                applied.removed.push((leases.remove(at), *disposal));
                Verdict::Done
            }
            (stale, _) => stale,
        };
        applied.changed.extend((verdict == Verdict::Done).then(|| proof.id.clone()));
        applied.verdicts.push(verdict);
    }
    applied
}

async fn copy_aside(place: &Place<'_>, arn: &str, partition: &str, id: &str) -> Result<()> {
    let found = place.documents.read(partition, &[id, &body_id(id)]).await?;
    if !found.contains_key(id) {
        return Ok(());
    }
    place.home.keep_aside(arn, id, found.into_values().map(|it| it.data).collect()).await
}

impl Held {
    pub fn of(message: &Document<Stored>) -> Self {
        let Stored { sent, lease, ref envelope, .. } = message.data;
        Self { id: message.key.id.clone(), sent, has_body: envelope.is_none(), lease }
    }
}
