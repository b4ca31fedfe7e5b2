//! Arithmetic on values that may not have been given: each quantity is a range, which may have no upper end.

use super::Workload;
use crate::card::{Card, Encoding, max_envelope_overhead};
use std::fmt;
use std::ops::Mul;

const SQS_MAX_ATTRIBUTES: u64 = 10;
pub const MINUTES_PER_MONTH: f64 = 730.0 * 60.0;

#[derive(Clone, Debug)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
    /// The workload's keys that would narrow the range.
    pub missing: Vec<&'static str>,
}

impl Bounds {
    pub fn exactly(value: f64) -> Self {
        Self { low: value, high: value, missing: Vec::new() }
    }

    /// A key's value, or anything at all.
    pub fn of(key: &'static str, value: Option<f64>) -> Self {
        value.map_or_else(
            || Self { low: 0.0, high: f64::INFINITY, missing: vec![key] },
            Self::exactly,
        )
    }

    pub fn of_count(key: &'static str, value: Option<u64>) -> Self {
        Self::of(key, value.map(|count| count as f64))
    }

    /// Narrows an unknown by what other keys imply.
    pub fn between(mut self, low: Option<f64>, high: Option<f64>) -> Self {
        if !self.missing.is_empty() {
            self.low = low.map_or(self.low, |low| low.max(self.low));
            self.high = high.map_or(self.high, |high| high.min(self.high)).max(self.low);
        }
        self
    }

    /// Applies a function that never falls.
    pub fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        Self { low: rising(self.low), high: rising(self.high), ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, |a, b| a + b)
    }

    fn combine(mut self, other: Self, rising: impl Fn(f64, f64) -> f64) -> Self {
        for key in other.missing {
            if !self.missing.contains(&key) {
                self.missing.push(key);
            }
        }
        Self { low: rising(self.low, other.low), high: rising(self.high, other.high), ..self }
    }
}

impl Mul for Bounds {
    type Output = Self;

    /// Zero times an unknown quantity is zero.
    fn mul(self, other: Self) -> Self {
        if self.high == 0.0 || other.high == 0.0 {
            return Self::exactly(0.0);
        }
        self.combine(other, |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b })
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (low, high) = (hundredths(self.low), hundredths(self.high));
        match (low, high) {
            _ if low == high => write!(f, "{low}"),
            (0.0, f64::INFINITY) => f.write_str("any number of"),
            (0.0, _) => write!(f, "at most {high}"),
            (_, f64::INFINITY) => write!(f, "at least {low}"),
            _ => write!(f, "{low} to {high}"),
        }
    }
}

pub fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

impl Workload {
    pub(super) fn largest_message(&self, card: &Card) -> Bounds {
        let mean = self.mean_message_bytes.unwrap_or(1) as f64;
        Bounds::of_count("max_message_bytes", self.max_message_bytes)
            .between(Some(mean), Some(card.size.max_message_bytes as f64))
    }

    pub(super) fn mean_message(&self, card: &Card) -> Bounds {
        Bounds::of_count("mean_message_bytes", self.mean_message_bytes)
            .between(Some(1.0), Some(self.largest_message(card).high))
    }

    pub(super) fn envelope_bytes(&self, card: &Card) -> u64 {
        match card.size.encoding {
            Encoding::Native => 0,
            _ => {
                let attributes = self.max_attributes.unwrap_or(SQS_MAX_ATTRIBUTES);
                max_envelope_overhead(attributes) + card.history_bytes()
            }
        }
    }

    /// A message as the backend holds it: from no envelope at all to the largest one.
    pub(super) fn encoded(&self, card: &Card, message: Bounds) -> Bounds {
        let envelope = self.envelope_bytes(card) as f64;
        let enveloped = Bounds { high: message.high + envelope, ..message };
        enveloped.map(|bytes| card.size.encoded(bytes as u64) as f64)
    }

    pub(super) fn peak_rate(&self) -> Bounds {
        let mean = self.messages_per_month.map(|sent| sent as f64 / MINUTES_PER_MONTH / 60.0);
        Bounds::of("peak_messages_per_second", self.peak_messages_per_second)
            .between(mean, None)
            .between(self.busiest_group_messages_per_second, None)
    }

    pub(super) fn group_rate(&self) -> Bounds {
        Bounds::of("busiest_group_messages_per_second", self.busiest_group_messages_per_second)
            .between(None, self.peak_messages_per_second)
    }

    pub(super) fn backlog(&self) -> Bounds {
        let parts = self.max_group_backlog_messages.max(self.mean_backlog_messages);
        Bounds::of_count("max_backlog_messages", self.max_backlog_messages)
            .between(parts.map(|messages| messages as f64), None)
    }

    pub(super) fn group_backlog(&self) -> Bounds {
        Bounds::of_count("max_group_backlog_messages", self.max_group_backlog_messages)
            .between(None, Some(self.backlog().high))
    }
}
