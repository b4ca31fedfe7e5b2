//! The operator's part in a move: beginning it, perhaps disturbing it, and seeing it end.

use super::queues::{ask, remove_all, remove_redrive_policy};
use crate::cluster::{Action, url_of};
use crate::coverage::Event;
use crate::draw::{among, one_of, up_to};
use crate::scenario::{BackendPlan, Interruption, QueuePlan, Removal};
use crate::world::World;
use anyhow::{Context, Result, ensure};
use qferry_profiles::moving::Way;
use serde_json::{Value, json};
use std::ops::Range;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tracing::info;

/// Far more than the five minutes of recording sends, and five more for one that was not answered.
pub const MOVE_LIMIT: Duration = Duration::from_secs(1800);

/// When a FIFO queue whose sends are recorded first is likely to be cut. Faults stop after that,
/// since a cut needs 11 s without one.
const CUT_AFTER_RECORDING: Range<Duration> = Duration::from_secs(310)..Duration::from_secs(400);

/// How long sends and faults go on after a move has changed its phase.
pub const BUSY_AFTER_A_CHANGE: Duration = Duration::from_secs(12);

pub async fn move_queue(
    world: &World,
    queue: &QueuePlan,
    interruption: Option<Interruption>,
) -> Result<()> {
    let (from, began) = (backend_of(world, queue).await?, world.observer.now());
    let others: Vec<_> = world.scenario.backends.iter().filter(|it| it.name != from.name).collect();
    let to = *among(&others).context("there is no other backend")?;
    match begin(world, queue, to).await? {
        Some(_) => note_way(world, from, to),
        None => world.observer.note(Event::MoveRefused),
    }
    if let Some(interruption) = interruption {
        let pause = up_to(Duration::from_secs(one_of([1, 5, 20])));
        world.keep_busy_for(pause + BUSY_AFTER_A_CHANGE);
        sleep(pause).await;
        interrupt(world, queue, from, interruption).await?;
    }
    // A request that failed half way, or a deletion, can leave another queue moving on its own.
    for queue in &world.scenario.queues {
        wait_for_the_end(world, queue).await?;
    }
    world.records.borrow_mut().moves.push(began..world.observer.now());
    Ok(())
}

pub async fn backend_of<'a>(world: &'a World, queue: &QueuePlan) -> Result<&'a BackendPlan> {
    let request = json!({ "QueueUrl": url_of(&queue.name), "AttributeNames": ["QferryProfile"] });
    let answer = ask(world, Action::GetQueueAttributes, request).await??;
    let profile = answer["Attributes"]["QferryProfile"].as_str();
    profile.and_then(|name| world.scenario.backend(name)).context("the queue has no known profile")
}

/// The gateway's notes on the move, unless it was refused.
async fn begin(world: &World, queue: &QueuePlan, to: &BackendPlan) -> Result<Option<Value>> {
    info!("OPERATOR: move {} to {}", queue.name, to.name);
    let answer =
        ask(world, Action::BeginMove, json!({ "queue": queue.name, "to": to.name })).await?;
    info!(
        "OPERATOR: is answered: {}",
        answer.as_ref().map_or_else(ToString::to_string, ToString::to_string)
    );
    Ok(answer.ok())
}

fn note_way(world: &World, from: &BackendPlan, to: &BackendPlan) {
    let queue_type = world.scenario.queue_type;
    if let Some((from, to)) = from.card(queue_type).zip(to.card(queue_type)) {
        world.observer.note(match Way::between(&from, &to) {
            Way::Copy => Event::MoveOfStandardQueue,
            Way::CopyHoldingGroups => Event::MoveHoldingGroups,
            Way::CopyHoldingQueue => Event::MoveHoldingQueue,
            Way::Drain => Event::MoveByDraining,
        });
    }
}

async fn interrupt(
    world: &World,
    queue: &QueuePlan,
    origin: &BackendPlan,
    interruption: Interruption,
) -> Result<()> {
    let phase = unfinished(world, Action::ShowMove, queue).await?.map(|it| it["phase"].clone());
    let event = match interruption {
        Interruption::MoveBack => match begin(world, queue, origin).await? {
            None => Event::MoveRefused,
            Some(_) if phase == Some(json!("preparing")) => Event::MoveCalledOff,
            Some(_) => Event::MoveReversed,
        },
        Interruption::Clear(how) => {
            remove_all(world, how).await?;
            if how == Removal::Purge { Event::PurgeDuringMove } else { Event::RecreationDuringMove }
        }
    };
    world.observer.count(event, phase.is_some().into());
    Ok(())
}

/// The report on this queue's move, unless that is done.
async fn unfinished(world: &World, action: Action, queue: &QueuePlan) -> Result<Option<Value>> {
    let answer = ask(world, action, json!({ "queue": queue.name })).await??;
    let mut reports = answer["moves"].as_array().into_iter().flatten();
    Ok(reports.find(|it| it["queue"] == *queue.name && it["phase"] != "done").cloned())
}

pub async fn wait_for_the_end(world: &World, queue: &QueuePlan) -> Result<()> {
    let (began, mut phase, mut has_swept) = (Instant::now(), Value::Null, false);
    let mut action = Action::FinishMove;
    while let Some(report) = unfinished(world, action, queue).await? {
        ensure!(began.elapsed() < MOVE_LIMIT, "a move has not ended in {MOVE_LIMIT:?}: {report}");
        // The main queue has been created again on the backend that its dead letters are leaving.
        if report["waiting"].as_str().is_some_and(|it| it.ends_with("dead-letters into the source"))
        {
            remove_redrive_policy(world).await?;
        }
        let is_cut_near = phase == "preparing" && CUT_AFTER_RECORDING.contains(&began.elapsed());
        if report["phase"] != phase || is_cut_near {
            info!("OPERATOR: sees {report}");
            world.keep_busy_for(BUSY_AFTER_A_CHANGE);
        }
        (phase, action) = (report["phase"].clone(), Action::ShowMove);
        has_swept |= phase == "sweeping";
        sleep(Duration::from_secs(if world.is_busy() { 3 } else { 8 })).await;
    }
    if !phase.is_null() {
        info!("OPERATOR: the move of {} is done", queue.name);
        world.observer.note(if has_swept {
            Event::MoveEndedByFinish
        } else {
            Event::MoveEndedByItself
        });
    }
    Ok(())
}
