//! A queue's description: its defaults, its order and its limits.

use crate::faults::Refusal;
use jiff::{Span, SpanRelativeTo, Unit};
use serde::Deserialize;
use std::collections::HashMap;

pub const SCHEMA: &str = "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect";
const NEVER: &str = "P10675199DT2H48M5.4775807S";
const SIZE_KEY: &str = "MaxMessageSizeInKilobytes";

/// In the order in which Microsoft's client writes them.
const DEFAULTS: [(&str, &str); 19] = [
    ("LockDuration", "PT1M"),
    ("MaxSizeInMegabytes", "1024"),
    ("RequiresDuplicateDetection", "false"),
    ("RequiresSession", "false"),
    ("DefaultMessageTimeToLive", NEVER),
    ("DeadLetteringOnMessageExpiration", "false"),
    ("DuplicateDetectionHistoryTimeWindow", "PT10M"),
    ("MaxDeliveryCount", "10"),
    ("EnableBatchedOperations", "true"),
    ("AuthorizationRules", ""),
    ("Status", "Active"),
    ("ForwardTo", ""),
    ("UserMetadata", ""),
    ("AutoDeleteOnIdle", NEVER),
    ("EnablePartitioning", "false"),
    ("ForwardDeadLetteredMessagesTo", ""),
    ("EntityAvailabilityStatus", "Available"),
    ("EnableExpress", "false"),
    (SIZE_KEY, ""),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Standard,
    Premium,
}

pub struct Settings {
    written: Vec<(&'static str, String)>,
    pub lock: i64,
    pub sessions: bool,
    pub partitioned: bool,
    pub dedup_window: Option<i64>,
    pub time_to_live: i64,
    pub max_deliveries: u32,
    pub max_message_bytes: usize,
}

#[derive(Deserialize)]
struct Entry {
    content: Content,
}

#[derive(Deserialize)]
struct Content {
    #[serde(rename = "QueueDescription")]
    values: HashMap<String, String>,
}

impl Settings {
    pub fn parse(xml: &str, tier: Tier) -> Result<Self, Refusal> {
        let entry = quick_xml::de::from_str::<Entry>(xml);
        let mut given = entry.map_err(|_| Refusal::invalid("No QueueDescription."))?.content.values;
        let places = DEFAULTS.iter().filter_map(|(name, _)| xml.find(&format!("<{name}>")));
        let in_schema = given.get("@xmlns").is_some_and(|it| it == SCHEMA) && places.is_sorted();
        let kilobytes = if tier == Tier::Premium { "1024" } else { "256" };
        given.entry(SIZE_KEY.into()).or_insert(kilobytes.into());
        let value = |(name, default): (&'static str, &str)| {
            (name, given.remove(name).unwrap_or_else(|| default.into()))
        };
        let written = DEFAULTS.map(value).to_vec();
        if !in_schema || given.keys().any(|name| !name.starts_with('@')) {
            return Err(Refusal::invalid("An element is unknown, or out of its order."));
        }
        Self::within_limits(written, tier).ok_or(Refusal::invalid("A setting is out of range."))
    }

    fn within_limits(written: Vec<(&'static str, String)>, tier: Tier) -> Option<Self> {
        let text =
            |name| written.iter().find(|(key, _)| *key == name).map(|(_, text)| text.as_str());
        let number = |name| text(name)?.parse::<i32>().ok().filter(|it| *it > 0);
        let (kilobytes, megabytes) = match tier {
            Tier::Standard => (256..=256, 5 << 10),
            Tier::Premium => (1024..=102_400, 80 << 10),
        };
        number("MaxSizeInMegabytes").filter(|it| *it <= megabytes)?;
        let window = millis(text("DuplicateDetectionHistoryTimeWindow")?)
            .filter(|it| (20_000..=7 * 86_400_000).contains(it))?;
        Some(Self {
            lock: millis(text("LockDuration")?).filter(|it| (5_000..=300_000).contains(it))?,
            sessions: text("RequiresSession")?.parse().ok()?,
            partitioned: text("EnablePartitioning")?.parse().ok()?,
            dedup_window: text("RequiresDuplicateDetection")?
                .parse::<bool>()
                .ok()?
                .then_some(window),
            time_to_live: millis(text("DefaultMessageTimeToLive")?)?,
            max_deliveries: number("MaxDeliveryCount")?.unsigned_abs(),
            max_message_bytes: number(SIZE_KEY).filter(|it| kilobytes.contains(it))? as usize
                * 1024,
            written,
        })
    }

    pub fn to_xml(&self) -> String {
        let set = self.written.iter().filter(|(_, text)| !text.is_empty());
        set.map(|(name, text)| format!("<{name}>{}</{name}>", quick_xml::escape::escape(text)))
            .collect()
    }
}

fn millis(text: &str) -> Option<i64> {
    if text == NEVER {
        return Some(i64::MAX / 2);
    }
    let unit = (Unit::Millisecond, SpanRelativeTo::days_are_24_hours());
    Some(text.parse::<Span>().ok()?.total(unit).ok()? as i64)
}
