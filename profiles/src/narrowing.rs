//! An operator's card may refuse more or promise less than its base, and nothing else.

use crate::card::{Card, DeadLetterMode};
use crate::input::{Fault, Key};
use serde_json::{Value, json};
use std::fmt::Display;

/// Each line on which `card` claims more than `base`, or changes what the gateway cannot.
pub fn excesses(card: &Card, base: &Card) -> Vec<Fault> {
    let mut lines = Lines { base: &base.name, faults: Vec::new() };
    macro_rules! hold {
        ($rule:ident: $($first:ident $(.$rest:ident)*),+) => {$(
            let key = concat!(stringify!($first) $(, ".", stringify!($rest))*);
            lines.$rule(key, card.$first$(.$rest)*, base.$first$(.$rest)*);
        )+};
    }
    hold!(same: backend, queue_type, size.encoding, receipts.receipt_scope);
    lines.same_throughout("capabilities", &json!(card.capabilities), &json!(base.capabilities));
    // Enforced by refusal.
    hold!(at_most: size.max_message_bytes, delay.max_seconds);
    hold!(at_most: visibility.max_seconds, retention.max_seconds);
    hold!(at_least: visibility.min_seconds, retention.min_seconds);
    hold!(ceiling: size.max_encoded_bytes);
    hold!(offered: visibility.per_receive, visibility.changes, visibility.release);
    hold!(offered: ordering.fair, dedup.queue_scope, dedup.group_scope, replay.receive_attempts);
    hold!(offered: counts.visible, counts.in_flight, counts.delayed, purge.supported);
    // Honoured when messages are claimed.
    hold!(offered: ordering.group_batches, ordering.mixed_groups);
    hold!(ceiling: ceilings.max_in_flight);
    // Promises, which can be dropped.
    hold!(offered: encrypted_at_rest);
    hold!(offered: receipts.survive_restart, receipts.stale_detected);
    hold!(offered: ordering.sequence_on_send, dedup.repeats_first_ids);
    // Facts about the backend, which `explain` uses. Plans and caveats claim nothing.
    hold!(ceiling: ceilings.max_queues, ceilings.max_queue_creations);
    hold!(ceiling: ceilings.max_queue_bytes, ceilings.max_group_bytes);
    hold!(ceiling: ceilings.max_group_bytes_per_second, ceilings.max_messages_per_second);
    if card.purge.supported {
        hold!(at_least: purge.settle_seconds);
    }
    if card.counts.visible {
        hold!(same: counts.visible_includes_hidden, counts.scans);
    }
    match (card.dead_letters.mode, base.dead_letters.mode) {
        (DeadLetterMode::None, _) | (DeadLetterMode::Forwarded, DeadLetterMode::Atomic) => {}
        (mode, of_base) => lines.same("dead_letters.mode", mode, of_base),
    }
    if card.dead_letters.mode != DeadLetterMode::None {
        hold!(at_least: dead_letters.min_receives);
        hold!(at_most: dead_letters.max_receives);
    }
    lines.faults
}

struct Lines<'a> {
    base: &'a str,
    faults: Vec<Fault>,
}

impl Lines<'_> {
    fn claims_more(&mut self, key: &str, limit: String, found: impl Display) {
        let message = format!("claims more than {}, which {limit}; found {found}", self.base);
        self.faults.push(Fault::error(Key::of(key), message));
    }

    fn at_most<T: Ord + Display>(&mut self, key: &str, value: T, limit: T) {
        if value > limit {
            self.claims_more(key, format!("allows at most {limit}"), value);
        }
    }

    fn at_least(&mut self, key: &str, value: u32, limit: u32) {
        if value < limit {
            self.claims_more(key, format!("needs at least {limit}"), value);
        }
    }

    fn ceiling(&mut self, key: &str, value: Option<u64>, limit: Option<u64>) {
        match (value, limit) {
            (Some(value), Some(limit)) => self.at_most(key, value, limit),
            (None, Some(limit)) => self.claims_more(key, format!("allows at most {limit}"), "none"),
            (_, None) => {}
        }
    }

    fn offered(&mut self, key: &str, claimed: bool, offered: bool) {
        if claimed && !offered {
            self.claims_more(key, "does not support it".into(), claimed);
        }
    }

    fn same_throughout(&mut self, key: &str, value: &Value, fixed: &Value) {
        let Some(table) = fixed.as_object() else { return self.same(key, value, fixed) };
        for (name, fixed) in table {
            self.same_throughout(&format!("{key}.{name}"), &value[name], fixed);
        }
    }

    fn same<T: PartialEq + Display>(&mut self, key: &str, value: T, fixed: T) {
        if value != fixed {
            let message = format!("cannot be narrowed: {} has {fixed}; found {value}", self.base);
            self.faults.push(Fault::error(Key::of(key), message));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::embedded;
    use crate::input::schema;

    const CLAIM_NOTHING: &[&str] =
        &["format", "name", "summary", "rank", "narrows", "caveats", "plans"];

    fn leaves(at: &Key, table: &Value) -> Vec<(Key, Value)> {
        let entries = schema::properties(table).filter(|(name, _)| !CLAIM_NOTHING.contains(name));
        let each = entries.flat_map(|(name, entry)| match schema::json_type(entry) {
            Some("object") => leaves(&at.join(name), entry),
            _ => vec![(at.join(name), entry.clone())],
        });
        each.collect()
    }

    fn with(card: &Card, key: &Key, value: &Value) -> Option<Card> {
        let mut root = json!(card);
        *key.steps().iter().fold(&mut root, |table, step| &mut table[step]) = value.clone();
        serde_json::from_value(root).ok()
    }

    #[test]
    fn every_key_of_the_format_is_held_to_the_base() {
        let cards = embedded::read_all::<Card>();
        let card = cards.iter().find(|card| card.name == "postgres-fifo").unwrap();
        for (key, entry) in leaves(&Key::default(), &schema::of::<Card>()) {
            let words = schema::words(&entry).into_iter().map(Value::from);
            let values = words.chain([json!(true), json!(false), json!(1), json!(2)]);
            let cards: Vec<_> = values.filter_map(|value| with(card, &key, &value)).collect();
            let caught = |base| cards.iter().flat_map(|c| excesses(c, base)).any(|f| f.key == key);
            assert!(cards.iter().any(caught), "no change to {key} counts as claiming more");
        }
    }

    #[test]
    fn no_card_claims_more_than_itself() {
        for card in &embedded::read_all::<Card>() {
            assert_eq!(excesses(card, card), [], "{}", card.name);
        }
    }
}
