//! The series about triggers.

use super::Metrics;
use super::names::{Labels, eligible, labels, other};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use qferry_triggers::status::{CALL_OUTCOMES, MESSAGE_EVENTS};

pub fn register(registry: &mut Registry, metrics: &Metrics) {
    let [calls, messages] = std::array::from_fn(|_| Family::<Labels, Counter>::default());
    let [open, failing] = std::array::from_fn(|_| Family::<Labels, Gauge>::default());
    let (is_eligible, mut room, rest) =
        (eligible(&metrics.settings), metrics.settings.max_names, other());
    for trigger in metrics.triggers.known().by_id.values() {
        let (record, seen) = (&trigger.record, trigger.status.seen());
        let is_named = room > 0 && is_eligible(&record.queue);
        room -= u32::from(is_named);
        let (queue, function) = if is_named {
            (&record.queue, record.function.as_str())
        } else {
            (&rest, rest.as_str())
        };
        let label = |more: &[_]| {
            labels(
                &metrics.catalog.accounts,
                "queue",
                queue,
                &[&[("function", function)], more].concat(),
            )
        };
        for outcome in CALL_OUTCOMES {
            calls
                .get_or_create(&label(&[("outcome", outcome)]))
                .inc_by(seen.calls.get(outcome).copied().unwrap_or(0));
        }
        for event in MESSAGE_EVENTS {
            messages
                .get_or_create(&label(&[("event", event)]))
                .inc_by(seen.messages.get(event).copied().unwrap_or(0));
        }
        open.get_or_create(&label(&[])).inc_by(trigger.open_calls().into());
        let is_failing = trigger.runs_here()
            && seen.last_error.is_some_and(|it| it.is_current(metrics.triggers.now()));
        failing.get_or_create(&label(&[])).inc_by(is_failing.into());
    }
    registry.register("trigger_calls", "Calls of functions from this replica, by outcome", calls);
    registry.register(
        "trigger_messages",
        "Messages that triggers took, by what became of them",
        messages,
    );
    registry.register("trigger_open_calls", "Calls of functions that this replica has open", open);
    registry.register(
        "trigger_failing",
        "1 from a trigger's error until its next success, or for five minutes",
        failing,
    );
}
