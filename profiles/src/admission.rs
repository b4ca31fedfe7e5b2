//! The one admission step: a demand either fits a card, or is refused before it has any effect.

use crate::card::{Card, DeadLetterMode, QueueType};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A difference from SQS that an operator accepts by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tolerance {
    /// Counts that the backend lacks are estimated from the gateways' own counters.
    EstimatedCounts,
    /// `ReceiveRequestAttemptId` is accepted, though a retry will not return the same messages.
    AttemptIdsWithoutReplay,
}

/// One thing that a call or a queue's attributes ask of a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    QueueType(QueueType),
    /// A message's size as SQS counts it.
    MessageBytes(u64),
    /// The size of a message's envelope, before the card's encoding.
    EnvelopeBytes(u64),
    QueueVisibility(u32),
    ReceiveVisibility(u32),
    VisibilityChange(u32),
    Delay(u32),
    Retention(u32),
    /// A `MessageGroupId` on a classic queue.
    FairGroup,
    QueueScopeDedup,
    GroupScopeDedup,
    AttemptId,
    VisibleCount,
    InFlightCount,
    DelayedCount,
    DeadLetterAfter(u32),
    Purge,
}

impl Demand {
    /// One of a few words, for a metric's label.
    pub fn name(self) -> &'static str {
        match self {
            Self::QueueType(_) => "queue_type",
            Self::MessageBytes(_) | Self::EnvelopeBytes(_) => "size",
            Self::QueueVisibility(_) | Self::ReceiveVisibility(_) => "visibility",
            Self::VisibilityChange(_) => "visibility_change",
            Self::Delay(_) => "delay",
            Self::Retention(_) => "retention",
            Self::FairGroup => "fair_queue",
            Self::QueueScopeDedup | Self::GroupScopeDedup => "deduplication_scope",
            Self::AttemptId => "attempt_id",
            Self::VisibleCount | Self::InFlightCount | Self::DelayedCount => "counts",
            Self::DeadLetterAfter(_) => "dead_letters",
            Self::Purge => "purge",
        }
    }
}

/// Why a demand does not fit: the profile, its limit and the requested value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("profile {profile} {reason}")]
pub struct Refusal {
    pub profile: String,
    pub demand: Demand,
    pub reason: String,
}

/// Checks one demand against a card and what the route tolerates.
pub fn admit(card: &Card, tolerated: &[Tolerance], demand: Demand) -> Result<(), Refusal> {
    check(card, tolerated, demand).map_err(|reason| Refusal {
        profile: card.name.clone(),
        demand,
        reason,
    })
}

fn check(card: &Card, tolerated: &[Tolerance], demand: Demand) -> Result<(), String> {
    let visibility = &card.visibility;
    let visible_for = |seconds| {
        within("a visibility timeout", seconds, visibility.min_seconds, visibility.max_seconds, "s")
    };
    let count = |known: bool, name: &str| {
        let estimated = tolerated.contains(&Tolerance::EstimatedCounts);
        offers(known || estimated, name).map_err(|reason| or_tolerate(reason, "estimated-counts"))
    };
    match demand {
        Demand::QueueType(wanted) if wanted == card.queue_type => Ok(()),
        Demand::QueueType(wanted) => {
            Err(format!("serves {} queues; requested a {wanted} queue", card.queue_type))
        }
        Demand::MessageBytes(bytes) => at_most("a message", bytes, card.size.max_message_bytes),
        Demand::EnvelopeBytes(bytes) => {
            let encoded = card.size.encoded(bytes + card.history_bytes());
            let limit = card.size.max_encoded_bytes.unwrap_or(u64::MAX);
            at_most("an encoded message", encoded, limit)
        }
        Demand::QueueVisibility(seconds) => visible_for(seconds),
        Demand::ReceiveVisibility(seconds) if visibility.per_receive => visible_for(seconds),
        Demand::ReceiveVisibility(seconds) => {
            Err(format!("does not support a visibility timeout per receive; requested {seconds} s"))
        }
        Demand::VisibilityChange(0) if visibility.release => Ok(()),
        Demand::VisibilityChange(seconds) if visibility.changes && seconds > 0 => {
            visible_for(seconds)
        }
        Demand::VisibilityChange(seconds) => {
            Err(format!("does not support this visibility change; requested {seconds} s"))
        }
        Demand::Delay(seconds) => within("a delay", seconds, 0, card.delay.max_seconds, "s"),
        Demand::Retention(seconds) => {
            let range = &card.retention;
            within("a retention period", seconds, range.min_seconds, range.max_seconds, "s")
        }
        Demand::FairGroup => offers(card.ordering.fair, "fair queues (MessageGroupId)"),
        Demand::QueueScopeDedup => offers(card.dedup.queue_scope, "DeduplicationScope=queue"),
        Demand::GroupScopeDedup => {
            offers(card.dedup.group_scope, "DeduplicationScope=messageGroup")
        }
        Demand::AttemptId => {
            let accepted = tolerated.contains(&Tolerance::AttemptIdsWithoutReplay);
            offers(card.replay.receive_attempts || accepted, "ReceiveRequestAttemptId")
                .map_err(|reason| or_tolerate(reason, "attempt-ids-without-replay"))
        }
        Demand::VisibleCount => count(card.counts.visible, "ApproximateNumberOfMessages"),
        Demand::InFlightCount => {
            count(card.counts.in_flight, "ApproximateNumberOfMessagesNotVisible")
        }
        Demand::DelayedCount => count(card.counts.delayed, "ApproximateNumberOfMessagesDelayed"),
        Demand::DeadLetterAfter(receives) => {
            let range = &card.dead_letters;
            offers(range.mode != DeadLetterMode::None, "RedrivePolicy")?;
            within(
                "a maxReceiveCount",
                receives,
                range.min_receives,
                range.max_receives,
                "receives",
            )
        }
        Demand::Purge => offers(card.purge.supported, "PurgeQueue"),
    }
}

fn within(what: &str, value: u32, min: u32, max: u32, unit: &str) -> Result<(), String> {
    if (min..=max).contains(&value) {
        return Ok(());
    }
    Err(format!("allows {what} of {min} to {max} {unit}; requested {value} {unit}"))
}

fn at_most(what: &str, bytes: u64, limit: u64) -> Result<(), String> {
    if bytes <= limit {
        return Ok(());
    }
    Err(format!("allows {what} of at most {limit} bytes; requested {bytes} bytes"))
}

pub(crate) fn offers(supported: bool, feature: &str) -> Result<(), String> {
    if supported { Ok(()) } else { Err(format!("does not support {feature}")) }
}

fn or_tolerate(reason: String, setting: &str) -> String {
    format!("{reason}; a route can accept less with tolerate = [\"{setting}\"]")
}
