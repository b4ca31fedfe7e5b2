//! The series about backends.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use qferry_engine::backends::Backends;
use qferry_engine::metrics::Named;
use std::sync::atomic::{AtomicU64, Ordering};

pub fn register(registry: &mut Registry, backends: &Backends) {
    let failures = Family::<Named<1>, Counter>::default();
    let calls = Family::<Named<2>, Counter>::default();
    let request_units = Family::<Named<1>, Counter<f64, AtomicU64>>::default();
    let levels = Family::<Named<2>, Gauge<f64, AtomicU64>>::default();

    let failing = Family::<Named<1>, Gauge>::default();
    for client in backends.iter().filter(|client| client.is_in_use()) {
        let (backend, reading) = (("backend", client.name.clone()), client.host.meter.read());
        let alone = [backend.clone()];
        failures.get_or_create(&alone).inc_by(client.failures.load(Ordering::Relaxed));
        failing.get_or_create(&alone).set(client.is_failing().into());
        for (operation, count) in reading.calls {
            calls.get_or_create(&[backend.clone(), ("operation", operation.into())]).inc_by(count);
        }
        for (level, value) in reading.levels {
            levels.get_or_create(&[backend.clone(), ("level", level.into())]).set(value);
        }
        if reading.request_units > 0.0 {
            request_units.get_or_create(&alone).inc_by(reading.request_units);
        }
    }
    registry.register("backend_failures", "Backend calls that failed after retries", failures);
    registry.register("backend_calls", "Requests to a cloud service, by its operation", calls);
    registry.register("backend_request_units", "What the service charged for them", request_units);
    registry.register("backend_level", "An adapter's own gauges", levels);
    let help = "Time that a backend took over a call, retries included";
    registry.register("backend_duration_seconds", help, backends.metrics.backend_durations.clone());
    registry.register("backend_failing", "1 if the last call failed", failing);
}
