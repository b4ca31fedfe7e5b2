//! What a card must satisfy beyond its schema.

use crate::card::{Card, DeadLetterMode, QueueType};
use crate::input::{Fault, Key};

/// The ways in which a card disagrees with itself.
pub fn faults(card: &Card) -> Vec<Fault> {
    let mut faults = contradictions(card);
    for (index, plan) in card.plans.iter().enumerate() {
        faults.extend(plan.faults(&Key::of("plans").join(index)));
    }
    // A card that narrows has the capabilities of its base, which has passed these rules.
    if card.narrows.is_none() {
        faults.extend(unservable_capabilities(card));
    }
    faults
}

/// The gateway uses some capabilities only together with others.
fn unservable_capabilities(card: &Card) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut fault = |key, message: String| faults.push(Fault::error(Key::of(key), message));
    macro_rules! needs {
        ($claim:ident, $table:ident.$key:ident, $why:literal) => {
            if card.capabilities.$claim && !card.$table.$key {
                let needed = concat!(stringify!($table), ".", stringify!($key));
                let key = concat!("capabilities.", stringify!($claim));
                fault(key, format!("needs {needed}: {}", $why));
            }
        };
    }
    needs!(topics, capabilities.inspect, "a replay reads the archive without claiming it");
    needs!(topics, capabilities.undoes_receives, "a delivery that is put off is no attempt");
    needs!(topics, capabilities.counts_receives, "the count of receives is the count of attempts");
    needs!(topics, capabilities.rejects_stale_writes, "a publish must pass over a removed queue");
    needs!(holds_groups, capabilities.keys_by_message_id, "a repeated copy is known by its id");
    needs!(lists_groups, capabilities.retires_if_empty, "the list must be as exact as the counts");
    needs!(retires_if_empty, capabilities.rejects_stale_writes, "a late send must be refused");
    needs!(retires_if_empty, counts.visible, "a move counts what is left");
    needs!(retires_if_empty, counts.in_flight, "a move counts what is left");
    needs!(retires_if_empty, counts.delayed, "a move counts what is left");
    needs!(uncounted_claims, capabilities.undoes_receives, "a move takes unused receives back");
    needs!(undoes_receives, capabilities.counts_receives, "there must be a count to lower");
    needs!(keys_by_message_id, capabilities.keeps_ids, "a copy must keep its key");
    let can = &card.capabilities;
    if can.retires_if_empty && (can.count_lag_seconds > 0 || can.empty_before_delete_seconds > 0) {
        let message = "says that counts are exact, so they cannot lag or need watching";
        fault("capabilities.retires_if_empty", message.into());
    }
    if can.retires_if_empty && can.shared_with_direct_clients {
        let message = "ends a move by itself, which would cut off direct clients";
        fault("capabilities.retires_if_empty", message.into());
    }
    if can.batching.calls_when_slow < can.batching.calls.max(1) {
        let message = format!("must be at least calls, {}", can.batching.calls.max(1));
        fault("capabilities.batching.calls_when_slow", message);
    }
    faults
}

fn contradictions(card: &Card) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut fault = |key, message: String| faults.push(Fault::error(Key::of(key), message));
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !(1..=64).contains(&card.name.len()) || !card.name.chars().all(plain) {
        fault("name", format!("must be 1 to 64 of a-z, 0-9 and -; found {:?}", card.name));
    }
    let dead_letters = &card.dead_letters;
    for (key, min, max) in [
        ("visibility.max_seconds", card.visibility.min_seconds, card.visibility.max_seconds),
        ("retention.max_seconds", card.retention.min_seconds, card.retention.max_seconds),
        ("dead_letters.max_receives", dead_letters.min_receives, dead_letters.max_receives),
    ] {
        if max < min {
            fault(key, format!("must be at least its minimum, {min}; found {max}"));
        }
    }
    if dead_letters.mode != DeadLetterMode::None && dead_letters.min_receives == 0 {
        fault("dead_letters.min_receives", "must be at least 1 when there is a mode".into());
    }
    if card.queue_type == QueueType::Fifo && !card.dedup.queue_scope && !card.dedup.group_scope {
        fault("dedup.queue_scope", "a FIFO card needs queue_scope or group_scope".into());
    }
    for (key, claimed, queue_type) in [
        ("ordering.fair", card.ordering.fair, QueueType::Classic),
        ("ordering.group_batches", card.ordering.group_batches, QueueType::Fifo),
        ("ordering.mixed_groups", card.ordering.mixed_groups, QueueType::Fifo),
        ("ordering.sequence_on_send", card.ordering.sequence_on_send, QueueType::Fifo),
        ("dedup.queue_scope", card.dedup.queue_scope, QueueType::Fifo),
        ("dedup.group_scope", card.dedup.group_scope, QueueType::Fifo),
        ("dedup.repeats_first_ids", card.dedup.repeats_first_ids, QueueType::Fifo),
        ("replay.receive_attempts", card.replay.receive_attempts, QueueType::Fifo),
    ] {
        if claimed && card.queue_type != queue_type {
            fault(key, format!("applies only to {queue_type} queues"));
        }
    }
    faults
}
