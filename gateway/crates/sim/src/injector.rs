//! Injects the scenario's faults, for as long as the operator is at work.

use crate::cluster::{LONGEST_DELAY, Node, Trouble};
use crate::coverage::Event;
use crate::draw::{among, between, millis, one_of, percent, up_to};
use crate::scenario::{Fault, Role};
use crate::world::World;
use qferry_contract::{Micros, seconds};
use std::time::Duration;
use tracing::info;

/// Longer than the gateway's waits for a replica that has not heard of a change.
const LONGEST_PAUSE: Duration = Duration::from_secs(35);

/// A store's clock is what timeouts, leases and the five minutes of deduplication are measured by.
/// A jump of minutes ends them early, as the docs say, and would leave nothing to check.
const STORE_CLOCK_ERROR: Micros = seconds(2);

pub async fn keep_injecting(world: &World) {
    while world.next_turn(up_to(world.scenario.longest_between_faults)).await {
        inject_one(world);
    }
    info!("the faults end");
    for node in &world.cluster.nodes {
        node.to_backends.iter().chain([&node.to_control]).for_each(|link| link.heal());
    }
}

/// One of the scenario's faults, on any replica.
pub fn inject_one(world: &World) {
    if let Some((fault, node)) = among(&world.scenario.faults).zip(among(&world.cluster.nodes)) {
        inject(world, *fault, node);
    }
}

fn inject(world: &World, fault: Fault, node: &Node) {
    // The long ones are those that outlast the gateway's limits.
    let [longest, pause] = [LONGEST_DELAY, LONGEST_PAUSE].map(|it| up_to(it).max(up_to(it)));
    let trouble = match fault {
        Fault::Crash => return node.process().iter().for_each(|it| it.crash()),
        Fault::Pause => return node.process().iter().for_each(|it| it.pause(pause)),
        Fault::ReplicaClockStep => return step_replica_clock(world, node),
        Fault::StoreClockStep => return step_store_clock(world),
        Fault::CrashAfterAWrite => Trouble::CrashAfterAWrite,
        Fault::PauseAfterAWrite => Trouble::PauseAfterAWrite(pause),
        Fault::Outage => Trouble::Outage,
        Fault::FullStore => Trouble::Full,
        Fault::PauseInARequest => {
            return node.process().iter().for_each(|it| it.pause_in_next_request(pause));
        }
        Fault::SlowCalls => {
            Trouble::Slow { longest, percent_on_the_way_there: one_of([0, 50, 100]) }
        }
        Fault::LostReplies => Trouble::LostReplies(one_of([30, 60, 100])),
    };
    // Either one replica's link has the trouble, or the store itself.
    let (cluster, length) = (&world.cluster, millis(1_000..=20_000));
    let stops_the_replica = matches!(fault, Fault::CrashAfterAWrite | Fault::PauseAfterAWrite);
    let is_shared = matches!(fault, Fault::FullStore) || (!stops_the_replica && percent(50));
    let nodes = if is_shared { &cluster.nodes[..] } else { std::slice::from_ref(node) };
    // The main queue's first backend has most of the calls.
    let first = world.scenario.queue(Role::Main).map(|queue| queue.backend);
    let busiest = cluster.stores.backends.iter().position(|it| Some(it.name()) == first);
    let store = busiest.filter(|_| stops_the_replica && percent(60));
    let store = store.unwrap_or_else(|| between(0..=cluster.stores.backends.len()));
    let name = cluster.stores.backends.get(store).map_or("the control store", |it| it.name());
    for node in nodes {
        info!("FAULT: {trouble:?} between replica {} and {name}, for {length:?}", node.number);
        node.to_backends.get(store).unwrap_or(&node.to_control).disturb(trouble, length);
    }
}

fn step_replica_clock(world: &World, node: &Node) {
    let offset = one_of([-600, -20, -3, 0, 3, 20, 600]);
    info!("FAULT: the clock of replica {} is set {offset} s off", node.number);
    node.clock.set_off_by(offset * seconds(1));
    world.observer.note(Event::ReplicaClockStep);
}

fn step_store_clock(world: &World) {
    let (stores, observer) = (&world.cluster.stores, &world.observer);
    let offset = between(-STORE_CLOCK_ERROR..=STORE_CLOCK_ERROR);
    let Some(backend) = among(&stores.backends).filter(|_| percent(60)) else {
        let jump = stores.control.clock.set_off_by(offset);
        info!("FAULT: the control store's clock jumps by {} ms", jump / 1000);
        return observer.note(Event::ControlClockStep);
    };
    let jump = backend.clock.set_off_by(offset);
    info!("FAULT: the clock of {} jumps by {} ms", backend.name(), jump / 1000);
    observer.note(Event::BackendClockStep);
    observer.seen.lock().jumps_ahead.extend(jump.try_into().ok().map(|by| (observer.now(), by)));
}
