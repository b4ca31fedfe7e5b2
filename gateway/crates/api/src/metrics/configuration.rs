//! The series about reloads and declarations.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use qferry_replica::declared::Declarations;

#[derive(Default)]
pub struct Reloads {
    pub applied: Counter,
    /// 1 from a reload that was refused until one that is applied.
    pub failing: Gauge,
    pub keys_needing_restart: Gauge,
}

pub fn register(registry: &mut Registry, reloads: &Reloads, declarations: &Declarations) {
    registry.register("reloads", "Reloads that were applied", reloads.applied.clone());
    let help = "1 while the configuration's files have errors, and so are not in effect";
    registry.register("reload_failing", help, reloads.failing.clone());
    let help = "Changed keys that take effect at the next start";
    registry.register("keys_needing_restart", help, reloads.keys_needing_restart.clone());
    let waiting = ConstGauge::new(declarations.waiting() as i64);
    registry.register("declarations_waiting", "Declarations that are not applied yet", waiting);
}
