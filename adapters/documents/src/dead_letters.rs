//! Moving messages to their dead-letter queue in one commit, on a store that can span the two.

use crate::batches::side_by_side;
use crate::claim_state::{ClaimState, Overdue};
use crate::fifo::{self, group};
use crate::home::if_there;
use crate::place::Place;
use crate::{Commit, Spanning, classic};
use qferry_contract::{Ingested, Result};
use uuid::Uuid;

/// Moves what the last round found. If the target has gone, the next round forwards it instead.
pub async fn move_overdue(state: &mut ClaimState<'_>) -> Result<()> {
    let (place, overdue) = (state.place, std::mem::take(&mut state.to_move));
    let (Some(store), Some((queue, arn))) = (place.documents.store.spanning(), state.local_target)
    else {
        return Ok(());
    };
    if overdue.is_empty() {
        return Ok(());
    }
    let target = if_there(Place::read(place.home, &queue.resource).await.map(Some))?;
    let Some(target) = target.filter(|it| it.control.data.epoch == queue.epoch) else {
        state.local_target = None;
        return Ok(());
    };
    let moves = overdue.into_iter().map(|some| move_some(store, [place, &target], arn, some));
    for outcome in side_by_side(moves).await {
        let moved = state.committed(outcome);
        state.note_dead_letters(moved);
    }
    Ok(())
}

/// Moves as many of the messages as one commit holds.
async fn move_some(
    store: &dyn Spanning,
    [source, target]: [&Place<'_>; 2],
    source_arn: &str,
    Overdue { head, messages }: Overdue,
) -> Result<Option<Vec<Uuid>>> {
    // A message, its body and the copies of both, and on FIFO a marker.
    let commits = source.limits().cut(messages, 5, |message| message.data.bytes);
    let messages = commits.into_iter().next().unwrap_or_default();
    let (is_fifo, now) = (head.is_some(), source.now());
    let letters = source.with_envelopes(&messages).await?.into_iter().map(|it| Ingested {
        message: it.data.into_message().into_dead_letter(source_arn, is_fifo, now),
        not_before: None,
    });
    let letters: Vec<Ingested> = letters.collect();

    let mut removal = source.deletions(&messages).await?;
    let arrival = match head {
        Some(mut head) => {
            let ids: Vec<&str> = messages.iter().map(|it| it.key.id.as_str()).collect();
            head.data.held.retain(|held| !ids.contains(&held.id.as_str()));
            removal.extend(group::save(source, head, &ids).await?);
            fifo::insertions(target, &letters).await?
        }
        None => classic::insertions(target, &letters.iter().collect::<Vec<_>>()),
    };
    // The check makes sure that the target has not been removed since it was read.
    let (control, name) = (&target.control, target.documents.name);
    let unchanged = (name, &control.key, control.version.as_deref().unwrap_or_default());
    let parts = [(source.documents.name, &removal[..]), (name, &arrival[..])];
    let applied = store.commit_across(&parts, unchanged).await? == Commit::Applied;
    Ok(applied.then(|| letters.iter().map(|it| it.message.id).collect()))
}
