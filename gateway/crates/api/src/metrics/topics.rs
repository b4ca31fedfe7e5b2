//! The series about topics.

use super::Metrics;
use super::names::{Labels, labels};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

pub fn register(registry: &mut Registry, metrics: &Metrics) {
    let mut names = metrics.topics.lock();
    let topics = metrics.topic_catalog.in_memory();
    let all = topics.iter().map(|it| (it.record.name.clone(), it.state.counters.lock().clone()));
    let notifications = Family::<Labels, Counter>::default();
    for (topic, counters) in names.label(&metrics.settings, all.collect()) {
        for ((protocol, event), count) in counters {
            let labels = labels(
                &metrics.catalog.accounts,
                "topic",
                &topic,
                &[("protocol", protocol), ("event", event)],
            );
            notifications.get_or_create(&labels).inc_by(count);
        }
    }
    let help = "SNS messages through this replica, by what became of them";
    registry.register("notifications", help, notifications);
}
