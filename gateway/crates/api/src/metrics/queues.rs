//! The series about queues.

use super::Metrics;
use super::names::Counters;
use super::names::{Labels, labels, other};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use qferry_engine::queue::LiveQueue;
use std::sync::atomic::Ordering::Relaxed;

/// Counted beside the events of messages, and shown in a series of its own.
const PURGES: &str = "purges";

fn counters_of(queue: &LiveQueue) -> Counters<&'static str> {
    let of = &queue.client.counters;
    let counters = [
        ("sent", &of.sent),
        ("received", &of.received),
        ("deleted", &of.deleted),
        ("expired", &of.expired),
        ("dead_lettered", &of.dead_lettered),
        ("set_aside", &of.set_aside),
        (PURGES, &of.purges),
    ];
    counters.map(|(event, count)| (event, count.load(Relaxed))).into()
}

pub fn register(registry: &mut Registry, metrics: &Metrics) {
    let label = |name: &_, more: &[_]| labels(&metrics.catalog.accounts, "queue", name, more);
    let mut names = metrics.queues.lock();
    let queues = metrics.catalog.in_use();
    let all = queues.iter().map(|queue| (queue.record.name.clone(), counters_of(queue)));
    let labelled = names.label(&metrics.settings, all.collect());

    let messages = Family::<Labels, Counter>::default();
    let purges = Family::<Labels, Counter>::default();
    for (name, counters) in &labelled {
        for (event, count) in counters {
            match *event {
                PURGES => purges.get_or_create(&label(name, &[])).inc_by(*count),
                _ => messages.get_or_create(&label(name, &[("event", event)])).inc_by(*count),
            };
        }
    }
    let waiting = Family::<Labels, Gauge>::default();
    for queue in &queues {
        let name = Some(queue.record.name.clone()).filter(|name| labelled.contains_key(name));
        waiting
            .get_or_create(&label(&name.unwrap_or_else(other), &[]))
            .inc_by(queue.client.parked_receives() as i64);
    }
    let unnamed: Gauge = Gauge::default();
    unnamed.set(names.unnamed() as i64);
    registry.register("messages", "Messages through this replica, by queue and event", messages);
    registry.register("purges", "Purges through this replica", purges);
    registry.register("waiting_receives", "Long polls parked on this replica", waiting);
    registry.register("unnamed_queues", "Queues that are counted under (other)", unnamed);
    register_depths(registry, metrics);
}

/// What is unknown has no series.
fn register_depths(registry: &mut Registry, metrics: &Metrics) {
    let stored = Family::<Labels, Gauge>::default();
    let [ages, dead_letters] = std::array::from_fn(|_| Family::<Labels, Gauge>::default());
    for sample in metrics.depths.latest().iter() {
        let label = |more: &[_]| labels(&metrics.catalog.accounts, "queue", &sample.name, more);
        let depth = &sample.depth;
        let states = [
            ("visible", depth.visible),
            ("in_flight", depth.in_flight),
            ("delayed", depth.delayed),
        ];
        for (state, count) in states {
            if let Some(count) = count {
                stored.get_or_create(&label(&[("state", state)])).set(count as i64);
            }
        }
        let alone = label(&[]);
        if let Some(age) = depth.oldest_seconds {
            ages.get_or_create(&alone).set(age as i64);
        }
        if let Some(count) = depth.visible.filter(|_| sample.holds_dead_letters) {
            dead_letters.get_or_create(&alone).set(count as i64);
        }
    }
    registry.register("queue_messages", "Messages in a queue, by state", stored);
    registry.register("oldest_message_age_seconds", "Zero on an empty queue", ages);
    registry.register("dead_letters", "Visible messages in a dead-letter queue", dead_letters);
}
