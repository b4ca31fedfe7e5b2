//! The sets of capabilities that a seed's backends get.

use crate::draw::{between, one_of, percent};
use qferry_memory::Switches;
use qferry_profiles::card::{Counts, DeadLetterMode};
use qferry_profiles::{Batching, Capabilities, Library};

/// As Queue Storage and Service Bus are: it has counts, and little else that a move could use.
pub fn plain_broker() -> Switches {
    let capabilities = Capabilities {
        counts_receives: true,
        keeps_ids: true,
        packs_history: true,
        // Without it a FIFO move takes five minutes, and its run several times the usual work.
        exports_dedup: percent(70),
        ..Capabilities::default()
    };
    let counts = Counts { visible: true, visible_includes_hidden: true, ..Counts::default() };
    Switches {
        capabilities,
        counts,
        stale_detected: false,
        dead_letters: DeadLetterMode::Forwarded,
    }
}

/// As Firestore and Spanner are.
pub fn on_a_table() -> Option<Switches> {
    let capabilities = Library::built_in().get("spanner-classic")?.capabilities;
    Some(Switches { capabilities, ..Switches::all() })
}

/// Any set that a card may have. Each capability is drawn after those that it needs.
pub fn draw_switches() -> Switches {
    let counts = match between(0..10) {
        0 => Counts::default(),
        1..4 => Counts {
            visible: true,
            delayed: percent(50),
            visible_includes_hidden: true,
            ..Counts::default()
        },
        _ => Switches::all().counts,
    };
    let mut can = Capabilities {
        inspect: percent(50),
        bulk_calls: percent(30),
        counts_receives: percent(85),
        keeps_ids: percent(80),
        packs_history: percent(50),
        rejects_stale_writes: percent(40),
        free_calls: percent(50),
        exports_dedup: percent(70),
        empty_claim_wait_seconds: percent(15).into(),
        empty_claim_repeats: one_of([0, 0, 2]),
        ..Capabilities::default()
    };
    can.undoes_receives = can.counts_receives && percent(40);
    can.uncounted_claims = can.undoes_receives && percent(50);
    can.keys_by_message_id = can.keeps_ids && percent(50);
    can.holds_groups = can.keys_by_message_id && percent(60);
    can.retires_if_empty = can.rejects_stale_writes && counts.in_flight && percent(40);
    can.lists_groups = can.retires_if_empty && percent(50);
    can.topics = can.inspect && can.undoes_receives && can.rejects_stale_writes && percent(50);
    if !can.retires_if_empty {
        can.shared_with_direct_clients = percent(20);
        can.count_lag_seconds = one_of([0, 0, 0, 5, 20]);
        can.empty_before_delete_seconds = one_of([0, 0, 0, 0, 20]);
    }
    let calls = one_of([1, 1, 4]);
    let calls_when_slow = calls.max(one_of([1, 3]));
    can.batching = Batching { calls, calls_when_slow, enough_requests: 10, yields: between(0..3) };
    let dead_letters = match between(0..10) {
        // The gateway cannot dead-letter by a count that it is not told.
        _ if !can.counts_receives => DeadLetterMode::Native,
        0 => DeadLetterMode::Native,
        1..3 => DeadLetterMode::Atomic,
        _ => DeadLetterMode::Forwarded,
    };
    Switches { capabilities: can, counts, stale_detected: percent(50), dead_letters }
}
