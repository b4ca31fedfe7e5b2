//! Takes the scenario's steps, one after the other.

use super::moves::move_queue;
use super::plans::run_plan;
use super::queues::remove_all;
pub use super::queues::set_up;
use crate::draw::{millis, percent, up_to};
use crate::injector::inject_one;
use crate::scenario::{Step, Theme};
use crate::world::World;
use anyhow::{Context, Result};
use std::time::Duration;
use tokio::time::sleep;

/// How long sends and faults go on after a step has begun.
const BUSY_AFTER_A_STEP: Duration = Duration::from_secs(20);

pub async fn take_steps(world: &World) -> Result<()> {
    for step in &world.scenario.steps {
        let longest = world.scenario.longest_before_a_step;
        let pause = longest / 4 + up_to(longest * 3 / 4);
        world.keep_busy_for(pause + BUSY_AFTER_A_STEP);
        sleep(pause).await;
        if world.scenario.theme == Theme::StalledReplica {
            stall_a_replica(world).await;
        } else if percent(40) {
            inject_one(world);
        }
        world.has_taken_a_step.set(true);
        match *step {
            Step::Clear(how) => remove_all(world, how).await?,
            Step::Plan => run_plan(world).await?,
            Step::Move { queue, interruption } => {
                let queue = world.scenario.queue(queue).context("there is no such queue")?;
                move_queue(world, queue, interruption).await?;
            }
        }
    }
    // What the last step has left behind shows only if there is traffic after it.
    let pause = millis(1_000..=5_000);
    world.keep_busy_for(pause);
    sleep(pause).await;
    world.steps_done.cancel();
    Ok(())
}

/// Injects faults until one has paused a replica. That waits for a call, so it may not happen.
async fn stall_a_replica(world: &World) {
    for _ in 0..8 {
        if world.cluster.has_a_paused_replica() {
            break;
        }
        inject_one(world);
        sleep(Duration::from_secs(1)).await;
    }
}
