//! Choices that follow from the seed. The gateway draws its ids from the same generator.

use qferry_contract::random;
use rand::RngExt;
use rand::distr::uniform::{SampleRange, SampleUniform};
use std::ops::RangeInclusive;
use std::time::Duration;

pub fn percent(chance: u32) -> bool {
    between(0..100) < chance
}

pub fn between<T: SampleUniform>(range: impl SampleRange<T>) -> T {
    random::with(|rng| rng.random_range(range))
}

pub fn millis(range: RangeInclusive<u64>) -> Duration {
    Duration::from_millis(between(range))
}

/// Anything from no time at all to `longest`.
pub fn up_to(longest: Duration) -> Duration {
    millis(0..=longest.as_millis() as u64)
}

pub fn one_of<T: Copy, const N: usize>(choices: [T; N]) -> T {
    choices[between(0..N)]
}

/// `None` if there is nothing to choose from.
pub fn among<T>(choices: &[T]) -> Option<&T> {
    choices.get(between(0..choices.len().max(1)))
}
