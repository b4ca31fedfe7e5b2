//! Looking at a queue's placements as if they were one.

use qferry_contract::{ErrorKind, Look, Looked, Position, Result as BackendResult};
use qferry_engine::queue::LiveQueue;
use qferry_rules::error::{Code, Result};
use uuid::Uuid;

pub fn can_look(side: &&LiveQueue) -> bool {
    side.card.capabilities.inspect
}

fn cannot_look(side: &LiveQueue) -> String {
    let (name, at) = (&side.record.name, &side.placement);
    format!(
        "{name} is on {}, and {} cannot look at a message without claiming it",
        at.backend, at.profile
    )
}

/// Fails if no placement can be looked at. During a move it names the one that cannot, if any.
pub fn require_looking(queue: &LiveQueue) -> Result<Option<String>> {
    if !queue.holders().any(|side| can_look(&side)) {
        return Err(Code::Unsupported.because(format!("{}.", cannot_look(queue))));
    }
    let other = queue.holders().find(|side| !can_look(side));
    Ok(other.map(|side| format!("Part of {}. The messages there are left out.", cannot_look(side))))
}

/// A move's source that has just been retired had no messages left.
pub async fn look_at(queue: &LiveQueue, side: &LiveQueue, look: &Look) -> BackendResult<Looked> {
    match side.client.backend.call(true, |to| to.look(&side.native, look)).await {
        Err(error)
            if error.kind == ErrorKind::Fenced && side.placement.id != queue.placement.id =>
        {
            Ok(Looked { is_last: true, ..Looked::default() })
        }
        outcome => outcome,
    }
}

/// One step over all placements. A message that a move has copied and not yet removed is found once.
pub async fn look(queue: &LiveQueue, look: &Look) -> BackendResult<Looked> {
    let (mut all, mut ends) = (Looked::default(), Vec::new());
    for side in queue.holders().filter(can_look) {
        let Looked { examined, found, is_last } = look_at(queue, side, look).await?;
        ends.extend(examined.last().copied().filter(|_| !is_last));
        all.examined.extend(examined);
        all.found.extend(found);
    }
    // Beyond the earliest end, some placement has not been examined.
    let end = ends.into_iter().min();
    let is_covered = |position: &Position| end.is_none_or(|end| *position <= end);
    all.examined.retain(is_covered);
    all.examined.sort();
    all.examined.dedup();
    all.found.retain(|seen| is_covered(&seen.message.position()));
    all.found.sort_by_key(|seen| seen.message.position());
    all.found.dedup_by_key(|seen| seen.message.position());
    Ok(Looked { is_last: end.is_none(), ..all })
}

/// The step that finds just the message at this position.
pub fn exactly((sent_at, id): Position) -> Look {
    let after = match id.as_u128().checked_sub(1) {
        Some(before) => (sent_at, Uuid::from_u128(before)),
        None => (sent_at.saturating_sub(1), Uuid::max()),
    };
    Look { after, most: 1, group: None, ids: [id].into() }
}
