//! The operator's part in a plan: starting it, and seeing every queue arrive.

use super::moves::{BUSY_AFTER_A_CHANGE, MOVE_LIMIT, backend_of, wait_for_the_end};
use super::queues::ask;
use crate::cluster::Action;
use crate::coverage::Event;
use crate::draw::among;
use crate::scenario::Role;
use crate::world::World;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tracing::info;

pub async fn run_plan(world: &World) -> Result<()> {
    let (scenario, began) = (&world.scenario, world.observer.now());
    let to = among(&scenario.backends).context("there is no backend")?.name;
    let (mut queues, mut entries) = (Vec::from_iter(&scenario.queues), Vec::new());
    queues.sort_by_key(|queue| queue.role != Role::DeadLetters);
    for queue in &queues {
        entries.push(json!({ "queue": queue.name, "from": backend_of(world, queue).await?.name }));
    }
    // A wave for each queue is refused where a broker's dead letters make the queues move together.
    let mut has_started = false;
    for size in [1, entries.len()] {
        let waves: Vec<_> = entries.chunks(size).map(|wave| json!({ "queues": wave })).collect();
        let plan = json!({ "format": 1, "to": to, "waves": waves });
        info!("OPERATOR: run {plan}");
        has_started = ask(world, Action::StartPlan, plan).await?.is_ok();
        if has_started {
            break;
        }
    }
    let last = wait_for_the_waves(world).await?;
    for queue in &queues {
        wait_for_the_end(world, queue).await?;
    }
    if has_started && last["stopped"].is_null() {
        for queue in &queues {
            ensure!(
                backend_of(world, queue).await?.name == to,
                "{} was left behind by {last}",
                queue.name
            );
        }
        world.observer.note(if last["waves"] == 1 {
            Event::PlanOfOneWave
        } else {
            Event::PlanOfSeveralWaves
        });
    }
    world.records.borrow_mut().moves.push(began..world.observer.now());
    Ok(())
}

/// Returns the latest plan's last status, which is null if there has been none.
async fn wait_for_the_waves(world: &World) -> Result<Value> {
    let (mut changed_at, mut status) = (Instant::now(), Value::Null);
    loop {
        let newer = ask(world, Action::ShowPlan, Value::Null).await??;
        if newer["waves_done"] != status["waves_done"] {
            changed_at = Instant::now();
            world.keep_busy_for(BUSY_AFTER_A_CHANGE);
        }
        status = newer;
        if status["waves_done"] == status["waves"] || !status["stopped"].is_null() {
            return Ok(status);
        }
        ensure!(
            changed_at.elapsed() < MOVE_LIMIT,
            "a wave has not ended in {MOVE_LIMIT:?}: {status}"
        );
        sleep(Duration::from_secs(5)).await;
    }
}
