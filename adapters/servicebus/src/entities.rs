//! The native settings that qferry gives a queue, and those that it cannot work with.

use crate::Tier;
use crate::client::{Description, Namespace, Span};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{Queue, Result, seconds};
use std::time::Duration;

/// The range of a queue's lock duration.
pub const MIN_LOCK: Duration = Duration::from_secs(5);
const MAX_LOCK: Duration = Duration::from_secs(300);
/// A lock is this much longer than the queue's visibility timeout, so that it needs no renewal.
const LOCK_SURPLUS: Duration = Duration::from_secs(2);

const DUPLICATE_HISTORY: Span = Span((DEDUP_WINDOW / seconds(1)) as u64);
/// The default of ten cannot be turned off (`service-bus-dead-letter-queues`), only put far away.
const MAX_DELIVERIES: u32 = i32::MAX as u32;
/// More deliveries than fit into the longest retention, 14 days, at the shortest timeout.
const ENOUGH_DELIVERIES: u32 = 1_000_000;
const LONGEST_RETENTION: Span = Span(14 * Span::DAY);
/// The service writes "never" as some 29,000 years.
const AS_GOOD_AS_NEVER: Span = Span(36_500 * Span::DAY);

/// If a gateway dies, the messages that it holds stay hidden for this long.
pub fn lock_duration(queue: &Queue) -> Duration {
    (Duration::from_secs(queue.visibility_seconds.into()) + LOCK_SURPLUS).clamp(MIN_LOCK, MAX_LOCK)
}

fn kind(fifo: bool) -> &'static str {
    if fifo { "fifo" } else { "classic" }
}

/// What qferry wrote on a queue that it made: whether it is FIFO, and its settings' revision.
pub fn label_of(found: &Description) -> Option<(bool, i64)> {
    let label = found.user_metadata.as_ref()?.strip_prefix("qferry ")?;
    let (written, revision) = label.split_once(" revision ")?;
    Some((written == kind(true), revision.parse().ok()?))
}

pub async fn provision(namespace: &Namespace, tier: Tier, queue: &Queue) -> Result<()> {
    let fifo = queue.fifo.is_some();
    let wanted = Description {
        lock_duration: Some(Span(lock_duration(queue).as_secs())),
        max_size_in_megabytes: Some(tier.max_queue_megabytes()),
        requires_duplicate_detection: fifo,
        requires_session: fifo,
        // One expired message takes its whole session with it (`message-sessions`).
        default_message_time_to_live: (!fifo).then_some(LONGEST_RETENTION),
        duplicate_detection_history_time_window: fifo.then_some(DUPLICATE_HISTORY),
        max_delivery_count: Some(MAX_DELIVERIES),
        user_metadata: Some(format!("qferry {} revision {}", kind(fifo), queue.revision)),
        max_message_size_in_kilobytes: (tier == Tier::Premium)
            .then(|| tier.max_message_bytes() >> 10),
        ..Description::default()
    };
    let Some(found) = namespace.ensure(&queue.resource, &wanted).await? else { return Ok(()) };
    // An update may drop locks, so it is made only for the one setting that follows the queue's.
    let is_older = label_of(&found).is_none_or(|(_, revision)| revision < queue.revision);
    if is_older && found.lock_duration != wanted.lock_duration {
        let max_size_in_megabytes = found.max_size_in_megabytes;
        namespace.update(&queue.resource, &Description { max_size_in_megabytes, ..wanted }).await?;
    }
    Ok(())
}

/// Each setting that would make a queue lose, repeat or withhold messages.
pub fn flaws(found: &Description, fifo: bool, tier: Tier) -> Vec<String> {
    let below = |span: Option<Span>, least| span.is_some_and(|span| span < least);
    let (lifetime, lifetime_rule) = match fifo {
        true => (AS_GOOD_AS_NEVER, "unlimited"),
        false => (LONGEST_RETENTION, "14 days or more"),
    };
    let (switch, kilobytes) = (fifo.to_string(), tier.max_message_bytes() >> 10);
    let window = found.duplicate_detection_history_time_window;
    let checks = [
        (found.requires_session != fifo, "RequiresSession", switch.as_str()),
        (found.requires_duplicate_detection != fifo, "RequiresDuplicateDetection", &switch),
        (
            fifo && window != Some(DUPLICATE_HISTORY),
            "DuplicateDetectionHistoryTimeWindow",
            "5 minutes",
        ),
        (
            found.max_delivery_count < Some(ENOUGH_DELIVERIES),
            "MaxDeliveryCount",
            &format!("{ENOUGH_DELIVERIES} or more"),
        ),
        (
            tier == Tier::Premium && found.max_message_size_in_kilobytes < Some(kilobytes),
            "MaxMessageSizeInKilobytes",
            &format!("{kilobytes} or more"),
        ),
        (
            below(found.default_message_time_to_live, lifetime),
            "DefaultMessageTimeToLive",
            lifetime_rule,
        ),
        (below(found.auto_delete_on_idle, AS_GOOD_AS_NEVER), "AutoDeleteOnIdle", "unlimited"),
        (found.status.as_ref().is_some_and(|it| it != "Active"), "Status", "Active"),
        (found.forward_to.as_ref().is_some_and(|it| !it.is_empty()), "ForwardTo", "unset"),
        // Duplicates are then detected within a partition only (`duplicate-detection`).
        (fifo && found.enable_partitioning, "EnablePartitioning", "false"),
        // An express queue acknowledges what it holds in memory alone.
        (found.enable_express, "EnableExpress", "false"),
    ];
    let flawed = checks.into_iter().filter(|(is_wrong, ..)| *is_wrong);
    flawed.map(|(_, setting, rule)| format!("{setting} must be {rule}")).collect()
}
