//! What a request to move means for one queue, and whether that queue fits its target.

use crate::rejection::{Rejection, Result};
use crate::state::Moves;
use crate::{quiet, usage};
use qferry_control::records::{Placement, Stage};
use qferry_engine::moving::source_of;
use qferry_engine::queue::LiveQueue;
use qferry_engine::routes::Choice;
use qferry_profiles::Card;
use qferry_profiles::moving::Way;
use qferry_rules::error::ApiError;
use std::sync::Arc;

/// What a request means for one queue.
pub(crate) enum Action {
    /// The queue is at the target already, or is moving there.
    Nothing,
    Begin(Choice),
    /// Back to the source of a move that has not ended.
    Reverse(Placement),
    CallOff,
}

pub(crate) async fn decide(
    moves: &Moves,
    queue: &LiveQueue,
    to: &str,
    profile: Option<&str>,
) -> Result<Action> {
    let is_asked = |at: &Placement| at.backend == to && profile.is_none_or(|it| it == at.profile);
    let refuse = |why: String| Err(Rejection::Refused(why));
    let here = &queue.placement;
    let (Some(stage), [other, _]) = (queue.record.moving.stage(), &queue.record.placements[..])
    else {
        if is_asked(here) {
            return Ok(Action::Nothing);
        }
        let choice = moves.catalog.router().on_backend(&queue.record.name, to, profile);
        let choice = choice.map_err(Rejection::Refused)?;
        check(moves, queue, &choice).await?;
        return Ok(Action::Begin(choice));
    };
    let (origin, destination) =
        if stage == Stage::Preparing { (here, other) } else { (other, here) };
    match stage {
        _ if is_asked(destination) => Ok(Action::Nothing),
        _ if !is_asked(origin) => refuse(format!(
            "it is moving from {} to {}. Finish that move, or move it back, first",
            origin.backend, destination.backend
        )),
        Stage::Preparing => Ok(Action::CallOff),
        Stage::Retiring => refuse("its move is ending. Ask again when it is done".into()),
        Stage::Copying if queue.attributes.fifo => refuse(
            "its groups are split between two backends. Ask again when copying has ended".into(),
        ),
        Stage::Copying | Stage::Sweeping => {
            let source = source_of(queue)?;
            let (card, tolerate) = (Arc::clone(&source.card), source.tolerate.clone());
            check(moves, queue, &Choice { backend: to.into(), card, tolerate }).await?;
            Ok(Action::Reverse(origin.clone()))
        }
    }
}

async fn check(moves: &Moves, queue: &LiveQueue, target: &Choice) -> Result<()> {
    let mut reasons = usage::misfits(&moves.catalog, queue, target).await?;
    if reasons.is_empty() {
        let fit = queue.attributes.fit(&target.card, &target.tolerate);
        reasons.extend(fit.err().map(|refusal| ApiError::refused(&refusal).message));
    }
    if target.backend == queue.placement.backend
        && target.card.capabilities.shared_with_direct_clients
    {
        reasons.push("both placements would be the same SQS queue".into());
    }
    if queue.record.moving.inlet.as_ref().is_some_and(|inlet| inlet.backend == target.backend) {
        reasons.push("it has an inlet there. Close that first".into());
    }
    let catalog = &moves.catalog;
    if catalog.backends.get(&target.backend)?.is_embedded() && catalog.replicas.has_others().await?
    {
        reasons.push(format!(
            "{} is in one replica's data folder, which the other replicas cannot reach",
            target.backend
        ));
    }
    if Way::between(&queue.card, &target.card) == Way::Drain {
        let counts = queue.client.counts(&queue.native).await?;
        if quiet::stored(&queue.card, counts).is_none() {
            let why =
                "the target cannot hold a group back, and the source cannot say when it is empty";
            reasons.push(why.into());
        }
    }
    if !reasons.is_empty() {
        return Err(Rejection::Refused(format!("\n  {}", reasons.join("\n  "))));
    }
    Ok(())
}

pub(crate) fn describe(
    moves: &Moves,
    queue: &LiveQueue,
    action: &Action,
    to: &str,
    dry_run: bool,
) -> Vec<String> {
    let (is, stays) = if dry_run { ("would be", "would stay") } else { ("will be", "stays") };
    let (name, from) = (&queue.record.name, &queue.placement.backend);
    let way = |card: &Card| {
        let way = qferry_profiles::moving::describe(&queue.card, card);
        format!("{name}: from {from} ({}) to {to} ({}): {is} {way}.", queue.card.name, card.name)
    };
    let mut notes = vec![match (action, &queue.other) {
        (Action::Begin(choice), _) => way(&choice.card),
        (Action::Reverse(_), Some(source)) => way(&source.card),
        (Action::CallOff, _) => format!("{name}: {stays} on {to}, since it had not been cut."),
        (_, Some(_)) => format!("{name}: is on its way to {to} already."),
        (_, None) => format!("{name}: is on {to} already."),
    }];
    if let Action::Begin(target) = action
        && moves.keys.would_lose_encryption(queue, &target.card)
    {
        notes.push(format!(
            "{name}: {from} encrypts its messages at rest, and {to} does not. To keep them \
             encrypted, first set SqsManagedSseEnabled=true on the queue, or configure [encryption]."
        ));
    }
    if matches!(action, Action::Begin(_)) && queue.card.capabilities.shared_with_direct_clients {
        notes.push(format!(
            "{name}: what S3, EventBridge or a direct sender writes to the SQS queue is copied until the finish, or for as long as it is kept as an inlet."
        ));
    }
    if let Some(route) =
        moves.catalog.router().choose(name).ok().filter(|route| route.backend != to)
    {
        let routed = route.backend;
        notes
            .push(format!("{name}: if it is deleted and made again, its route leads to {routed}."));
    }
    notes
}

pub(crate) async fn check_answers(moves: &Moves, backend: &str) -> Result<()> {
    let answer = moves.catalog.backends.get(backend)?.call(true, |to| to.ping()).await;
    answer.map_err(|error| Rejection::Refused(format!("backend {backend} cannot be used: {error}")))
}
