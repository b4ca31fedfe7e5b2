//! What the gateway reports of itself, to Prometheus, a trace collector and the console.

mod backends;
mod configuration;
pub mod depths;

mod names;
mod queues;
pub mod rates;
mod settings;
mod topics;
pub mod traces;
mod triggers;

pub use settings::{MetricsSettings, TraceSettings};

use parking_lot::Mutex;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use qferry_engine::catalog::Catalog;
use qferry_engine::metrics::{Durations, durations};
use qferry_engine::topics::TopicCatalog;
use qferry_replica::Replica;
use qferry_replica::declared::Declarations;
use qferry_triggers::Triggers;
use std::sync::Arc;
use std::time::Duration;
use tracing_appender::non_blocking::ErrorCounter;

type FixedLabels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    catalog: Arc<Catalog>,
    topic_catalog: Arc<TopicCatalog>,
    triggers: Arc<Triggers>,
    settings: MetricsSettings,
    requests: Family<FixedLabels<2>, Counter>,
    durations: Durations<FixedLabels<1>>,
    pub connections: Gauge,
    pub reloads: configuration::Reloads,
    declarations: Arc<Declarations>,
    dropped_log_lines: Option<ErrorCounter>,
    queues: Mutex<names::Names<&'static str>>,
    topics: Mutex<names::Names<(&'static str, &'static str)>>,
    pub depths: Arc<depths::Depths>,
    pub rates: rates::Rates,
}

impl Metrics {
    pub fn new(
        replica: &Replica,
        settings: MetricsSettings,
        dropped_log_lines: Option<ErrorCounter>,
    ) -> Self {
        Self {
            depths: depths::Depths::new(replica, settings.clone()).into(),
            catalog: Arc::clone(&replica.catalog),
            topic_catalog: Arc::clone(&replica.topics),
            triggers: Arc::clone(&replica.triggers),
            reloads: Default::default(),
            declarations: Arc::clone(&replica.declarations),
            settings,
            dropped_log_lines,
            requests: Family::default(),
            durations: durations(),
            connections: Gauge::default(),
            queues: Mutex::default(),
            topics: Mutex::default(),
            rates: rates::Rates::default(),
        }
    }

    pub fn observe(&self, action: &'static str, code: &'static str, took: Duration) {
        self.requests.get_or_create(&[("action", action), ("code", code)]).inc();
        self.durations.get_or_create(&[("action", action)]).observe(took.as_secs_f64());
    }

    /// Queues' figures are read at each scrape, so a deleted queue leaves no series behind.
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("qferry");
        registry.register("requests", "Requests, by action and outcome", self.requests.clone());
        let help = "Time to answer, a long poll's wait included";
        registry.register("request_duration_seconds", help, self.durations.clone());
        registry.register("connections", "Open client connections", self.connections.clone());
        let refusals = self.catalog.backends.metrics.refusals.clone();
        registry.register("refusals", "What a profile does not offer", refusals);
        let dropped = self.dropped_log_lines.as_ref().map_or(0, ErrorCounter::dropped_lines);
        let help = "Log lines that were dropped since nobody read stderr";
        registry.register("log_lines_dropped", help, ConstCounter::new(dropped as u64));
        let dropped = ConstCounter::new(self.catalog.backends.audit.dropped_lines());
        registry.register("audit_lines_dropped", "Audit records that were not written", dropped);
        configuration::register(&mut registry, &self.reloads, &self.declarations);
        let passive = ConstGauge::new(i64::from(self.catalog.passive.is_on()));
        registry.register("passive", "1 until a restored copy is activated", passive);
        queues::register(&mut registry, self);
        topics::register(&mut registry, self);
        triggers::register(&mut registry, self);
        backends::register(&mut registry, &self.catalog.backends);

        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }
}
