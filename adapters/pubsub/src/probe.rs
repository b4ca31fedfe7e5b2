//! Telling an empty subscription from one whose pulls bring nothing.
//!
//! Both answer a pull in the same way, and a move deletes a subscription that seems empty. So while
//! the gateway's own claims find nothing, it publishes probes, and fails if those do not come back.

use crate::proto::PubsubMessage;
use std::time::Duration;
use tokio::time::Instant;

const ATTRIBUTE: &str = "qferry-probe";
const PERIOD: Duration = Duration::from_secs(10);

/// Longer than a pull lasts. A card's `empty_before_delete_seconds` must leave room for this.
pub const LIMIT: Duration = Duration::from_secs(90);

pub fn message() -> PubsubMessage {
    PubsubMessage { attributes: [(ATTRIBUTE.into(), "1".into())].into(), ..Default::default() }
}

pub fn is_probe(message: &PubsubMessage) -> bool {
    message.attributes.contains_key(ATTRIBUTE)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    Publish,
    Fail,
}

#[derive(Default)]
pub struct Probes {
    /// When a pull last brought something, or a probe was last published.
    last_event: Option<Instant>,
    /// When the first probe was published since a pull last brought something.
    unanswered_since: Option<Instant>,
}

impl Probes {
    pub fn delivered(&mut self, now: Instant) {
        *self = Self { last_event: Some(now), unanswered_since: None };
    }

    pub fn after_empty_claim(&mut self, now: Instant) -> Step {
        match self.last_event.map(|then| now - then) {
            Some(pause) if pause < PERIOD => return Step::Wait,
            // Nobody has been pulling here, so another replica may have had the earlier probes.
            Some(pause) if pause > LIMIT => self.unanswered_since = None,
            _ => {}
        }
        self.last_event = Some(now);
        if self.unanswered_since.take_if(|since| now - *since >= LIMIT).is_some() {
            return Step::Fail;
        }
        self.unanswered_since.get_or_insert(now);
        Step::Publish
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_contract::timing::STALE_WRITES;
    use qferry_profiles::{Card, Library};

    /// The seconds at which claims fail before a move would delete the subscription, if a claim is
    /// made each second and pulls deliver until then.
    fn failures(card: &Card, delivers_until: u64) -> Vec<u64> {
        let (start, mut probes) = (Instant::now(), Probes::default());
        let fails = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            let step = probes.after_empty_claim(now);
            if step == Step::Publish && *second < delivers_until {
                probes.delivered(now);
            }
            step == Step::Fail
        };
        (0..=card.capabilities.empty_before_delete_seconds.into()).filter(fails).collect()
    }

    #[test]
    fn pulls_that_stop_delivering_are_noticed_before_a_move_deletes_the_subscription() {
        let library = Library::built_in();
        let card = library.find("pubsub-classic").unwrap();
        assert_eq!(failures(card, u64::MAX), [0; 0]);
        assert_eq!(failures(card, 0)[..2], [90, 190]);
        // By then every message is visible, even one that a stale replica hid for the longest time.
        let all_visible = u64::from(card.visibility.max_seconds) + STALE_WRITES.as_secs();
        assert_eq!(failures(card, all_visible).len(), 1);
    }
}
