//! What a trigger may ask for. The limits are those of Lambda's event source mappings on SQS.

mod filters;
mod hiding;

pub use filters::EventFilters;
pub use hiding::Hiding;

use serde::{Deserialize, Serialize};

pub const USUAL_BATCH_SIZE: u32 = 10;
pub const USUAL_MAX_CONCURRENCY: u32 = 100;

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TriggerSettings {
    pub enabled: bool,
    pub batch_size: u32,
    pub batch_window_seconds: u32,
    pub max_concurrency: Option<u32>,
    pub report_batch_item_failures: bool,
    /// Each is a pattern, as JSON.
    pub filters: Vec<String>,
}

impl Default for TriggerSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            batch_size: USUAL_BATCH_SIZE,
            batch_window_seconds: 0,
            max_concurrency: None,
            report_batch_item_failures: false,
            filters: Vec::new(),
        }
    }
}

/// A setting that breaks a rule.
#[derive(Debug)]
pub struct Flaw {
    /// Its key in the configuration.
    pub key: &'static str,
    /// Its name in Lambda's API.
    pub parameter: &'static str,
    /// It continues a sentence that starts with either name.
    pub rule: String,
}

impl TriggerSettings {
    pub fn concurrency(&self) -> u32 {
        self.max_concurrency.unwrap_or(USUAL_MAX_CONCURRENCY)
    }

    pub fn flaws(&self, is_fifo: bool) -> Vec<Flaw> {
        let (size, window) = (self.batch_size, self.batch_window_seconds);
        let within = |value: u32, least: u32, most: u32, place: &str| {
            (!(least..=most).contains(&value))
                .then(|| format!("must be from {least} to {most}{place}; got {value}"))
        };
        let (size_rule, window_rule) = match is_fifo {
            true => (
                within(size, 1, 10, " on a FIFO queue"),
                (window > 0).then(|| format!("must be 0 on a FIFO queue; got {window}")),
            ),
            false if size > 10 => (
                within(size, 1, 10_000, ""),
                within(window, 1, 300, " with batches of more than 10"),
            ),
            false => (within(size, 1, 10_000, ""), within(window, 0, 300, "")),
        };
        let rules = [
            ("batch_size", "BatchSize", size_rule),
            ("batch_window_seconds", "MaximumBatchingWindowInSeconds", window_rule),
            ("max_concurrency", "MaximumConcurrency", within(self.concurrency(), 1, 1000, "")),
            ("filters", "FilterCriteria", EventFilters::parse(&self.filters).err()),
        ];
        rules
            .into_iter()
            .filter_map(|(key, parameter, rule)| Some(Flaw { key, parameter, rule: rule? }))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_are_lambdas() {
        let flawed = |batch_size, batch_window_seconds, is_fifo| {
            let settings =
                TriggerSettings { batch_size, batch_window_seconds, ..Default::default() };
            settings.flaws(is_fifo).iter().map(|it| it.key).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(flawed(10, 0, true) + &flawed(10, 0, false) + &flawed(10_000, 300, false), "");
        assert_eq!(flawed(11, 1, true), "batch_size batch_window_seconds");
        assert_eq!(flawed(11, 0, false), "batch_window_seconds");
        assert_eq!(flawed(10_001, 301, false), "batch_size batch_window_seconds");
        assert_eq!(flawed(0, 0, false), "batch_size");
    }
}
