//! Latencies in constant space, to within one part in a hundred.

use hdrhistogram::{CreationError, Histogram};
use std::time::Duration;

/// Well over the limit on a call. A longer time is recorded as this.
const LONGEST_MICROS: u64 = 3_600_000_000;
const SIGNIFICANT_DIGITS: u8 = 2;

/// In microseconds.
#[derive(Clone)]
pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Result<Self, CreationError> {
        Histogram::new_with_max(LONGEST_MICROS, SIGNIFICANT_DIGITS).map(Self)
    }

    pub fn record(&mut self, took: Duration) {
        self.0.saturating_record(took.as_micros().try_into().unwrap_or(u64::MAX).max(1));
    }

    pub fn calls(&self) -> u64 {
        self.0.len()
    }

    /// The time within which `percent` of the calls ended, if there were any.
    pub fn percentile_ms(&self, percent: u8) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.value_at_percentile(percent.into()) as f64 / 1e3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_one_part_in_a_hundred() {
        let mut all = Latencies::new().unwrap();
        assert_eq!(all.percentile_ms(50), None);
        (1..=1_000).for_each(|ms| all.record(Duration::from_millis(ms)));
        for (percent, exact) in [(50, 500.0), (99, 990.0)] {
            let found = all.percentile_ms(percent).unwrap();
            assert!((found / exact - 1.0).abs() <= 0.01, "p{percent} is {found}");
        }
    }
}
