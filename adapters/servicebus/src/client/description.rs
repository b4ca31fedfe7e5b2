//! A queue's settings and counts, as the REST API writes them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The fields are in the order of the service's schema: it passes over one that is out of place.
/// A setting that is left out takes the service's default, in an update too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Description {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock_duration: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_size_in_megabytes: Option<u64>,
    pub requires_duplicate_detection: bool,
    pub requires_session: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_message_time_to_live: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate_detection_history_time_window: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_delivery_count: Option<u32>,
    #[serde(skip_serializing, deserialize_with = "count")]
    pub message_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forward_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_metadata: Option<String>,
    #[serde(skip_serializing)]
    pub count_details: Option<CountDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_delete_on_idle: Option<Span>,
    pub enable_partitioning: bool,
    pub enable_express: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_message_size_in_kilobytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct CountDetails {
    #[serde(deserialize_with = "count")]
    pub active_message_count: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub scheduled_message_count: Option<u64>,
}

/// The service's counts can drift below zero, and such a count says nothing about the queue.
fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<i64>::deserialize(deserializer)?.and_then(|count| count.try_into().ok()))
}

/// Whole seconds, written as an ISO 8601 duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u64);

impl Span {
    pub const DAY: u64 = 86_400;

    /// The service's "never" has more days than a calendar library takes.
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().strip_prefix('P')?;
        let (days, time) = text.split_once('T').unwrap_or((text, ""));
        let mut seconds = 0.0;
        for (part, units) in [(days, "D"), (time, "HMS")] {
            for term in part.split_inclusive(char::is_alphabetic) {
                let count: f64 = term.strip_suffix(|unit| units.contains(unit))?.parse().ok()?;
                let unit = [('D', 86_400.0), ('H', 3600.0), ('M', 60.0), ('S', 1.0)];
                seconds += count * unit.iter().find(|(native, _)| term.ends_with(*native))?.1;
            }
        }
        Some(Self(seconds as u64))
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("P{}DT{}S", self.0 / Self::DAY, self.0 % Self::DAY))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let span = Self::parse(&String::deserialize(deserializer)?);
        span.ok_or_else(|| serde::de::Error::custom("not a duration"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_the_service_writes_them() {
        assert_eq!(Span::parse("PT1M30S"), Some(Span(90)));
        assert_eq!(Span::parse("P14D"), Some(Span(14 * Span::DAY)));
        assert_eq!(Span::parse("P10675199DT2H48M5.4775807S"), Some(Span(922_337_203_685)));
        assert_eq!((Span::parse("P1M"), Span::parse("90")), (None, None));
    }
}
