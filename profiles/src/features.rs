//! A card in words, a line for each feature. The command line and the docs both show these.

use crate::card::{Card, DeadLetterMode, QueueType, ReceiptScope};

/// Each feature's name, and what the card says of it.
pub fn describe(card: &Card) -> Vec<(&'static str, String)> {
    let retention = &card.retention;
    let mut lines = vec![
        ("Size", size(card)),
        ("Visibility", visibility(card)),
        ("Delay", delay(card)),
        ("Retention", format!("{} to {} s", retention.min_seconds, retention.max_seconds)),
        ("Receipts", receipts(card)),
        ("Ordering", ordering(card)),
        ("Counts", counts(card)),
        ("Dead letters", dead_letters(card)),
        ("Purge", purge(card)),
        ("Ceilings", ceilings(card)),
    ];
    if card.queue_type == QueueType::Fifo {
        let dedup = listed(&[
            (card.dedup.queue_scope, "by queue"),
            (card.dedup.group_scope, "by group"),
            (card.dedup.repeats_first_ids, "repeats first ids"),
        ]);
        let replay = listed(&[(card.replay.receive_attempts, "yes")]);
        lines.splice(6..6, [("Dedup", dedup), ("Attempt replay", replay)]);
    }
    lines
}

fn listed(parts: &[(bool, &str)]) -> String {
    let present: Vec<_> = parts.iter().filter(|(on, _)| *on).map(|(_, words)| *words).collect();
    if present.is_empty() { "no".into() } else { present.join(", ") }
}

/// In the largest unit that is exact.
fn bytes(count: u64) -> String {
    let units = [(1 << 30, "GiB"), (1_000_000_000, "GB"), (1 << 20, "MiB"), (1_000_000, "MB")];
    let exact = |(size, _): &(u64, &str)| count > 0 && count.is_multiple_of(*size);
    let (size, unit) = units.into_iter().chain([(1 << 10, "KiB")]).find(exact).unwrap_or((1, "B"));
    format!("{} {unit}", count / size)
}

fn size(card: &Card) -> String {
    let size = &card.size;
    let mut words = bytes(size.max_message_bytes);
    if let Some(limit) = size.max_encoded_bytes {
        words += &format!(", {} encoded", bytes(limit));
    }
    for plan in &card.plans {
        if let Some(limit) = plan.max_encoded_bytes {
            words += &format!(", {} encoded on {}", bytes(limit), plan.name);
        }
    }
    words
}

fn visibility(card: &Card) -> String {
    let visibility = &card.visibility;
    listed(&[
        (true, &format!("{} to {} s", visibility.min_seconds, visibility.max_seconds)),
        (!visibility.per_receive, "not per receive"),
        (!visibility.changes, "no changes"),
        (!visibility.release, "no release"),
    ])
}

fn delay(card: &Card) -> String {
    listed(&[(card.delay.max_seconds > 0, &format!("to {} s", card.delay.max_seconds))])
}

fn receipts(card: &Card) -> String {
    let receipts = &card.receipts;
    listed(&[
        (receipts.receipt_scope == ReceiptScope::AnyReplica, "any replica"),
        (receipts.receipt_scope == ReceiptScope::Process, "one process"),
        (receipts.survive_restart, "durable"),
        (receipts.stale_detected, "stale ones as on SQS"),
    ])
}

fn ordering(card: &Card) -> String {
    let (ordering, fifo) = (&card.ordering, card.queue_type == QueueType::Fifo);
    listed(&[
        (!fifo, "best effort"),
        (ordering.fair, "fair queues"),
        (ordering.group_batches, "group batches"),
        (fifo && !ordering.group_batches, "one in flight per group"),
        (fifo && !ordering.mixed_groups, "one group per receive"),
        (fifo && !ordering.sequence_on_send, "no sequence on send"),
    ])
}

fn counts(card: &Card) -> String {
    let counts = &card.counts;
    listed(&[
        (counts.visible && !counts.visible_includes_hidden, "visible"),
        (counts.visible && counts.visible_includes_hidden, "visible with hidden"),
        (counts.in_flight, "in flight"),
        (counts.delayed, "delayed"),
    ])
}

fn dead_letters(card: &Card) -> String {
    let range = &card.dead_letters;
    let words =
        format!("{}, {} to {} receives", range.mode, range.min_receives, range.max_receives);
    listed(&[(range.mode != DeadLetterMode::None, &words)])
}

fn purge(card: &Card) -> String {
    match (card.purge.supported, card.purge.settle_seconds) {
        (false, _) => "no".into(),
        (true, 0) => "at once".into(),
        (true, seconds) => format!("within {seconds} s"),
    }
}

fn ceilings(card: &Card) -> String {
    let ceilings = &card.ceilings;
    let parts = [
        ceilings.max_in_flight.map(|limit| format!("{limit} in flight")),
        ceilings.max_queues.map(|limit| format!("{limit} queues")),
        ceilings.max_queue_creations.map(|limit| format!("{limit} queue creations")),
        ceilings.max_queue_bytes.map(|limit| format!("{} a queue", bytes(limit))),
        ceilings.max_group_bytes.map(|limit| format!("{} a group", bytes(limit))),
        ceilings.max_group_bytes_per_second.map(|limit| format!("{}/s a group", bytes(limit))),
        ceilings.max_messages_per_second.map(|limit| format!("{limit} messages/s")),
    ];
    let by_plan = card.plans.iter().any(|plan| card.on_plan(plan).ceilings != *ceilings);
    let parts = parts.into_iter().chain([by_plan.then(|| "less by plan".into())]);
    let parts: Vec<_> = parts.flatten().collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}
