//! The metrics that the engine records for all queues together. Exporters only read them.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use qferry_profiles::Refusal;
use qferry_rules::error::ApiError;

/// Labels whose values come from the configuration, or are names that have been checked.
pub type Named<const N: usize> = [(&'static str, String); N];

/// Histograms of durations, by their labels.
pub type Durations<L> = Family<L, Histogram, fn() -> Histogram>;

/// The buckets double from half a millisecond to half a minute.
pub fn durations<L: Clone + std::hash::Hash + Eq>() -> Durations<L> {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0005, 2.0, 17)))
}

pub struct EngineMetrics {
    /// By profile and reason.
    pub refusals: Family<Named<2>, Counter>,
    /// By backend, and by whether the call was a write.
    pub backend_durations: Durations<Named<2>>,
}

impl Default for EngineMetrics {
    fn default() -> Self {
        Self { refusals: Family::default(), backend_durations: durations() }
    }
}

impl EngineMetrics {
    /// Counts the refusal of a call, and gives the error for its caller.
    pub fn refuse(&self, refusal: &Refusal) -> ApiError {
        let labels =
            [("profile", refusal.profile.clone()), ("reason", refusal.demand.name().into())];
        self.refusals.get_or_create(&labels).inc();
        ApiError::refused(refusal)
    }
}

/// How much a counter has risen. One that has fallen was reset, as when its queue is created again.
pub fn gain(earlier: Option<u64>, now: u64) -> u64 {
    now.checked_sub(earlier.unwrap_or(0)).unwrap_or(now)
}
