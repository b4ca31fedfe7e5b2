//! The parameters that the actions share, as each protocol spells them.

use qferry_rules::error::{Code, Result, invalid, missing};
use qferry_rules::params::{Int, in_range};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Dimension {
    pub name: String,
    pub value: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct MetricName {
    pub namespace: Option<String>,
    pub metric_name: Option<String>,
    pub dimensions: Option<Vec<Dimension>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a time, in ISO 8601 or in seconds since 1970")]
pub enum Time {
    Seconds(f64),
    Written(jiff::Timestamp),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "true or false")]
pub enum Flag {
    Plain(bool),
    Written(String),
}

impl Flag {
    pub fn is_set(&self) -> bool {
        match self {
            Self::Plain(flag) => *flag,
            Self::Written(text) => text.eq_ignore_ascii_case("true"),
        }
    }
}

/// The minutes from the one that `start` is in, up to `end`.
pub fn minutes(start: Option<Time>, end: Option<Time>) -> Result<std::ops::Range<i64>> {
    let seconds = |name, time: Option<Time>| match time.ok_or_else(|| missing(name))? {
        // The bounds are the years 1970 and 9999.
        Time::Seconds(seconds) => Result::Ok(seconds.clamp(0.0, 2.6e11)),
        Time::Written(time) => Ok(time.as_second().max(0) as f64),
    };
    let (start, end) = (seconds("StartTime", start)?, seconds("EndTime", end)?);
    if start >= end {
        return Err(invalid("StartTime must be before EndTime."));
    }
    Ok((start / 60.0).floor() as i64..(end / 60.0).ceil() as i64)
}

/// In minutes. The periods for high-resolution metrics give a point a minute, as on AWS.
pub fn period(given: Option<Int>) -> Result<i64> {
    match in_range("Period", given, 1..=u32::MAX)?.ok_or_else(|| missing("Period"))? {
        1 | 5 | 10 | 20 | 30 => Ok(1),
        seconds if seconds % 60 == 0 => Ok(i64::from(seconds / 60)),
        seconds => Err(invalid(format!("Period must be a multiple of 60; got {seconds}."))),
    }
}

pub fn bad_token() -> qferry_rules::error::ApiError {
    Code::InvalidNextToken.because("NextToken is not one that this gateway gave.")
}
