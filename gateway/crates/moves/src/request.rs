//! Beginning a move: which queues go together, and whether each fits its target.

use crate::state::{MOST_MOVES, Moves};
use crate::{quiet, usage};
use qferry_contract::{Error, random};
use qferry_control::records::{Move, Placement, Stage};
use qferry_engine::moving::source_of;
use qferry_engine::queue::LiveQueue;
use qferry_engine::routes::Choice;
use qferry_profiles::Card;
use qferry_profiles::card::DeadLetterMode;
use qferry_profiles::moving::Way;
use qferry_rules::accounts::FullName;
use qferry_rules::error::ApiError;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const PASSIVE: &str = "This gateway is passive, and moves nothing until `qferry activate`.";

const LARGEST_FAMILY: usize = 100;

/// How often a queue's move is planned again because the queue changed meanwhile.
const ATTEMPTS: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub to: String,
    pub profile: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
}

pub enum Rejection {
    /// Nothing was changed, and asking again will not help.
    Refused(String),
    Outage(String),
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Outage(error.message)
    }
}

type Result<T> = std::result::Result<T, Rejection>;

/// What a request means for one queue.
enum Action {
    /// The queue is at the target already, or is moving there.
    Nothing,
    Begin(Choice),
    /// Back to the source of a move that has not ended.
    Reverse(Placement),
    CallOff,
}

/// Checks every queue that is to move before it changes any. Returns what the operator should know.
pub async fn begin(moves: &Moves, name: &FullName, request: &Request) -> Result<Vec<String>> {
    if moves.catalog.passive.is_on() && !request.dry_run {
        return Err(Rejection::Refused(PASSIVE.into()));
    }
    let family = family_of(moves, name, &request.to).await?;
    let profile_of = |member: &FullName| request.profile.as_deref().filter(|_| member == name);
    let (mut notes, mut refusals, mut allotted) = (Vec::new(), Vec::new(), None);
    for member in &family {
        let queue = find(moves, member).await?;
        match plan(moves, &queue, &request.to, profile_of(member)).await {
            Ok(action) => notes.extend(describe(moves, &queue, &action, request)),
            Err(Rejection::Refused(why)) => refusals.push(format!("{member} cannot move: {why}")),
            Err(outage) => return Err(outage),
        }
    }
    if moves.catalog.store.moves(false, MOST_MOVES).await?.len() + family.len() > MOST_MOVES {
        refusals.push(format!("At most {MOST_MOVES} queues move at once: finish some first."));
    }
    if !refusals.is_empty() {
        return Err(Rejection::Refused(refusals.join("\n")));
    }
    // Dead-letter queues move first. One can take dead letters at both placements while its source
    // queues catch up.
    for member in family.iter().rev().filter(|_| !request.dry_run) {
        let mut attempts = 0..ATTEMPTS;
        loop {
            attempts.next().ok_or_else(|| Rejection::Outage(format!("{member} keeps changing")))?;
            let queue = find(moves, member).await?;
            let action = plan(moves, &queue, &request.to, profile_of(member)).await?;
            if carry_out(moves, &queue, action, &family, &mut allotted).await? {
                break;
            }
        }
        allotted = None;
    }
    moves.wake_signal.notify_one();
    Ok(notes)
}

/// Asks the sweeps of these moves to end, each once its source is empty.
pub async fn finish(moves: &Moves, all: &[Move]) -> qferry_contract::Result<()> {
    for task in all {
        let ask = |task: &mut Move| !std::mem::replace(&mut task.finishing, true);
        moves.catalog.store.update_move(&task.queue, task.id, ask).await?;
    }
    Ok(())
}

async fn find(moves: &Moves, name: &FullName) -> Result<Arc<LiveQueue>> {
    let found = moves.catalog.fresh(name).await?;
    found.ok_or_else(|| Rejection::Refused(format!("There is no queue {:?}.", name.as_str())))
}

/// The queue, its dead-letter queues, and the queues that a broker dead-letters into any of those.
async fn family_of(moves: &Moves, name: &FullName, to: &str) -> Result<Vec<FullName>> {
    let (catalog, mut family) = (&moves.catalog, vec![name.to_owned()]);
    let mut next = 0;
    while let Some(member) = family.get(next).cloned() {
        let queue = find(moves, &member).await?;
        let mut related = Vec::new();
        if let Some(target) = &queue.record.dead_letter_queue {
            related.extend(catalog.fresh(target).await?.map(|_| target.clone()));
        }
        for source in catalog.store.source_names(&member, "", u32::MAX).await? {
            let is_native =
                |side: &LiveQueue| side.card.dead_letters.mode == DeadLetterMode::Native;
            let found = catalog.fresh(&source).await?;
            let must_follow =
                found.is_some_and(|it| it.placement.backend != to && it.sides().any(is_native));
            related.extend(must_follow.then_some(source));
        }
        related.retain(|name| !family.contains(name));
        related.dedup();
        family.extend(related);
        if family.len() > LARGEST_FAMILY {
            return Err(Rejection::Refused(format!(
                "More than {LARGEST_FAMILY} queues share dead-letter queues with {name}, and would \
                 have to move with it."
            )));
        }
        next += 1;
    }
    Ok(family)
}

async fn plan(moves: &Moves, queue: &LiveQueue, to: &str, profile: Option<&str>) -> Result<Action> {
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
    let answer = moves.catalog.backends.get(&target.backend)?.call(true, |to| to.ping()).await;
    let unusable = |error| format!("backend {} cannot be used: {error}", target.backend);
    answer.map_err(|error| Rejection::Refused(unusable(error)))
}

fn describe(moves: &Moves, queue: &LiveQueue, action: &Action, request: &Request) -> Vec<String> {
    let to = request.to.as_str();
    let (is, stays) =
        if request.dry_run { ("would be", "would stay") } else { ("will be", "stays") };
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
            "{name}: a Lambda trigger on the SQS queue gets no message that is sent after the cut. \
             What S3, EventBridge or a direct sender writes there is copied only until the finish."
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

/// `allotted` keeps a new placement for the next attempt, since some backends have a fixed number
/// of resources to give out.
async fn carry_out(
    moves: &Moves,
    queue: &LiveQueue,
    action: Action,
    family: &[FullName],
    allotted: &mut Option<Placement>,
) -> qferry_contract::Result<bool> {
    let catalog = &moves.catalog;
    let target = match (action, &*allotted) {
        (Action::Nothing, _) => return Ok(true),
        (Action::CallOff, _) => return moves.call_off_move(queue, family).await,
        (Action::Reverse(source), _) => source,
        (Action::Begin(_), Some(placement)) => placement.clone(),
        (Action::Begin(Choice { backend, card, tolerate }), None) => {
            let (id, client) = (random::id(), catalog.backends.get(&backend)?);
            let resource = client.call(true, |to| to.allot(queue.record.name.short(), id)).await?;
            let (profile, epoch) = (card.name.clone(), queue.placement.epoch + 1);
            allotted.insert(Placement { id, backend, profile, tolerate, resource, epoch }).clone()
        }
    };
    moves.begin_move(queue, target, family).await
}
