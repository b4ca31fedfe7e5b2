//! The cut: one write to a topic's record, after which its publishes go to the target.

use crate::state::Moves;
use qferry_contract::timing::STALE_WRITES;
use qferry_contract::{Micros, random};
use qferry_control::records::{Placement, TopicMove, TopicRecord, TopicStage};
use qferry_engine::backends::handover_of;
use qferry_engine::topics::{LiveTopic, moved_dedup};
use std::collections::BTreeMap;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

const CUT_ATTEMPTS: usize = 5;

/// New resources on the target, by the id of the placement that each replaces.
type Targets = BTreeMap<Uuid, Placement>;

/// Cuts a standard topic at once. A FIFO topic is paused first, since two replicas that disagreed on
/// its backend could reorder a group or miss a duplicate.
pub async fn begin(moves: &Moves, topic: &LiveTopic, to: &str) -> anyhow::Result<()> {
    let moving = TopicMove {
        id: random::id(),
        to: to.into(),
        stage: TopicStage::Pausing,
        sources: Vec::new(),
    };
    if !topic.settings.is_fifo() {
        return cut(moves, topic, &moving, Targets::new(), None).await;
    }
    // No pause begins while it is plain that it could not end with the cut.
    for backend in [&moves.catalog.backends.get(to)?, &topic.state.client.backend] {
        backend.call(false, |it| it.ping()).await?;
    }
    revise(moves, topic, |record| record.moving = Some(moving.clone())).await
}

/// Ends the pause with the cut. If that fails, publishes go on at the source until the next attempt.
pub async fn end_pause(moves: &Moves, topic: &LiveTopic, moving: &TopicMove) -> anyhow::Result<()> {
    let quiet_at = Instant::now() + STALE_WRITES;
    let attempt = async {
        let mut targets = Targets::new();
        allot_missing(moves, &topic.record, &moving.to, &mut targets).await?;
        sleep_until(quiet_at).await;
        let remembers_until = export_dedup_records(moves, topic).await?;
        cut(moves, topic, moving, targets, remembers_until).await
    };
    let outcome = attempt.await;
    if outcome.is_err() {
        revise(moves, topic, |record| record.moving = None).await?;
    }
    outcome
}

/// Changes the record, unless its move is no longer as `seen` has it.
pub async fn revise(
    moves: &Moves,
    seen: &LiveTopic,
    change: impl Fn(&mut TopicRecord),
) -> anyhow::Result<()> {
    let change = |_: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        record.as_mut().filter(|it| is_as_seen(it, seen)).into_iter().for_each(&change);
        Ok(())
    };
    Ok(moves.topics.change(&seen.record.name, |_| Ok(()), change).await?)
}

fn is_as_seen(record: &TopicRecord, seen: &LiveTopic) -> bool {
    record.placement == seen.record.placement && record.moving == seen.record.moving
}

/// Returns when the last of them ends, if there are any.
async fn export_dedup_records(moves: &Moves, topic: &LiveTopic) -> anyhow::Result<Option<Micros>> {
    let (source, native) = (&topic.state.client.backend, &topic.native);
    // This waits for a publish that its replica has given up, but that the database is still running.
    source.call(true, |it| it.provision(native)).await?;
    let (mut next, mut until) = (Some(String::new()), None);
    while let Some(after) = &next {
        let page = source
            .call(true, |it| async move { handover_of(it)?.dedup_records(native, after).await });
        let (mut records, following) = page.await?;
        // The records of archived copies, which an earlier move left, stand for no publish.
        records.retain(|it| it.key.starts_with(['q', 'g']));
        if !records.is_empty() {
            until =
                until.max(Some(moved_dedup::keep(&moves.catalog.store, topic, &records).await?));
        }
        next = following;
    }
    Ok(until)
}

async fn allot_missing(
    moves: &Moves,
    record: &TopicRecord,
    to: &str,
    targets: &mut Targets,
) -> anyhow::Result<()> {
    // A higher epoch makes every new sequence number higher than those of the source.
    let epoch = record.placement.epoch + 1;
    for Placement { id, .. } in record.placements() {
        if !targets.contains_key(id) {
            targets.insert(*id, Placement { id: *id, epoch, ..moves.topics.place_on(to).await? });
        }
    }
    Ok(())
}

/// It tries again if a subscription is added between the allotment and the write.
async fn cut(
    moves: &Moves,
    seen: &LiveTopic,
    moving: &TopicMove,
    mut targets: Targets,
    remembers_until: Option<Micros>,
) -> anyhow::Result<()> {
    for _ in 0..CUT_ATTEMPTS {
        let latest = moves.topics.fresh(&seen.record.name).await?;
        let Some(latest) = latest.filter(|it| is_as_seen(&it.record, seen)) else { return Ok(()) };
        allot_missing(moves, &latest.record, &moving.to, &mut targets).await?;
        let switch = |record: &mut TopicRecord| {
            if !record.placements().all(|it| targets.contains_key(&it.id)) {
                return;
            }
            let sources = record.placements().cloned().collect();
            let outboxes = record.subscriptions.iter_mut().map(|it| &mut it.outbox);
            for placement in outboxes.chain([&mut record.placement]) {
                targets.get(&placement.id).into_iter().for_each(|it| placement.clone_from(it));
            }
            record.moving =
                Some(TopicMove { stage: TopicStage::Notifications, sources, ..moving.clone() });
            record.remembers_until = record.remembers_until.max(remembers_until);
        };
        revise(moves, seen, switch).await?;
    }
    anyhow::bail!("its subscriptions keep changing")
}
