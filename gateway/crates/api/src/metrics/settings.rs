//! The `[metrics]` and `[traces]` tables.

use schemars::JsonSchema;
use serde::Deserialize;

/// What `/metrics` says about single queues and topics.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MetricsSettings {
    /// Patterns of the queues and topics that may have series of their own. Default: all.
    pub names: Vec<String>,
    /// How many queues, and how many topics, have series of their own. The rest share `(other)`.
    pub max_names: u32,
    /// Also reads the depth of queues on cloud services, which charge for each reading. Without it,
    /// CloudWatch's history has the depth of such a queue only while clients ask for that.
    pub cloud_depths: bool,
}

impl Default for MetricsSettings {
    fn default() -> Self {
        Self { names: vec!["*".into()], max_names: 1000, cloud_depths: false }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceSettings {
    /// Takes OTLP over HTTP, as `http://collector:4318/v1/traces` does.
    pub endpoint: String,
    /// The share of requests to trace, among those whose `traceparent` has not decided.
    #[serde(default = "default_sample_ratio")]
    #[schemars(range(min = 0, max = 1))]
    pub sample_ratio: f64,
}

fn default_sample_ratio() -> f64 {
    0.01
}
