//! When a source may be taken to be empty, and which FIFO groups it still holds back.

use qferry_contract::names::ADOPTED;
use qferry_contract::timing::STALE_WRITES;
use qferry_contract::{Counts, Hold};
use qferry_profiles::Card;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::Instant;

/// With more groups than this at the source, all are held back.
pub const MOST_HELD_GROUPS: usize = 1000;

/// Every message that the source has, if its counts cover them all.
pub fn stored(card: &Card, counts: Counts) -> Option<u64> {
    let hidden = match card.counts.visible_includes_hidden {
        true if card.counts.delayed => counts.delayed?,
        true => 0,
        false => counts.in_flight? + counts.delayed?,
    };
    Some(counts.visible? + hidden)
}

/// The unbroken series of checks that have found a source empty.
///
/// It is kept in memory by one run, so the series starts again if that run is interrupted.
#[derive(Default)]
pub struct Quiet {
    /// When the first check was answered, and when the latest was asked.
    looks: Option<(Instant, Instant)>,
    /// Whether the backend could count its messages. If not, only claims can show what is there.
    counted: bool,
}

impl Quiet {
    /// Records a count that was asked at `asked_at` and answered `now`. `stored` is its result.
    pub fn looked(&mut self, stored: Option<u64>, asked_at: Instant, now: Instant) {
        let first = self.looks.map_or(now, |(first, _)| first);
        self.looks = stored.is_none_or(|count| count == 0).then_some((first, asked_at.max(first)));
        self.counted = stored.is_some();
    }

    pub fn disturb(&mut self) {
        self.looks = None;
    }

    /// How much longer the source must be seen empty, after a cut that was known at `cut_at`.
    /// `None` while it has messages.
    pub fn left(&self, card: &Card, cut_at: Instant) -> Option<Duration> {
        let (first, latest) = self.looks?;
        let (lag, quiet) = match self.counted {
            // Its counts are exact, and it is removed in a transaction that finds it empty.
            true if card.capabilities.retires_if_empty => return Some(Duration::ZERO),
            true => {
                let lag = Duration::from_secs(card.capabilities.count_lag_seconds.into());
                (lag, lag.max(STALE_WRITES))
            }
            // The source cannot count, so wait until every hidden or delayed message must have
            // become visible.
            false => {
                let hidden = card.visibility.max_seconds.max(card.delay.max_seconds);
                (Duration::ZERO, Duration::from_secs(hidden.into()) + STALE_WRITES)
            }
        };
        // A long poll that a stale replica began outlasts that replica's other calls.
        let long_poll = Duration::from_secs(card.capabilities.long_poll_seconds.into());
        let calls_end = cut_at + STALE_WRITES + lag.max(long_poll);
        Some((first + quiet).max(calls_end).saturating_duration_since(latest))
    }

    /// As `left`, but until the source's `resource` may be removed. An adopted queue needs no extra
    /// wait, since it is not deleted.
    pub fn left_to_retire(&self, card: &Card, resource: &str, cut_at: Instant) -> Option<Duration> {
        let (first, latest) = self.looks?;
        let seconds = card.capabilities.empty_before_delete_seconds;
        let quiet =
            Duration::from_secs(if resource.starts_with(ADOPTED) { 0 } else { seconds.into() });
        Some(self.left(card, cut_at)?.max((first + quiet).saturating_duration_since(latest)))
    }
}

/// The hold, cut down to `groups`. A hold never grows, since a group that was released may have had
/// a newer message delivered.
pub fn narrowed(hold: &Hold, mut groups: BTreeSet<String>) -> Option<Hold> {
    if groups.len() > MOST_HELD_GROUPS {
        return Some(hold.clone());
    }
    groups.retain(|group| hold.covers(group));
    (!groups.is_empty()).then_some(Hold::Groups(groups))
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_profiles::Library;

    /// The seconds left before the source counts as empty, and before its resource is removed,
    /// after looks at these seconds since the cut.
    fn left(profile: &str, resource: &str, looks: &[(u64, [Option<u64>; 3])]) -> Option<[u64; 2]> {
        let (library, cut_at, mut quiet) = (Library::built_in(), Instant::now(), Quiet::default());
        let card = library.find(profile).unwrap();
        for (second, [visible, in_flight, delayed]) in looks.iter().copied() {
            let time = cut_at + Duration::from_secs(second);
            quiet.looked(stored(card, Counts { visible, in_flight, delayed }), time, time);
        }
        let both = [quiet.left(card, cut_at)?, quiet.left_to_retire(card, resource, cut_at)?];
        Some(both.map(|left| left.as_secs()))
    }

    const ZERO: [Option<u64>; 3] = [Some(0); 3];
    const DELAYED: [Option<u64>; 3] = [Some(0), Some(0), Some(1)];

    #[test]
    fn a_source_is_empty_once_nothing_can_be_hidden_in_it() {
        let once = |profile, counts| Some(left(profile, "", &[(100, counts)])?[0]);
        assert_eq!(once("postgres-fifo", ZERO), Some(0));
        assert_eq!(once("aws-classic", ZERO), Some(60));
        assert_eq!(once("aws-classic", DELAYED), None);
        assert_eq!(once("queue-storage-classic", [Some(0), None, None]), Some(11));
        assert_eq!(once("servicebus-classic", [Some(0), None, Some(1)]), None);
        assert_eq!(once("servicebus-classic", [Some(0), None, None]), Some(900 + 11));
        assert_eq!(once("servicebus-classic", [None; 3]), Some(900 + 11));
        assert_eq!(once("pubsub-classic", [None; 3]), Some(600 + 11));
        assert_eq!(left("pubsub-classic", "ours", &[(100, [None; 3])]), Some([611, 720]));
    }

    #[test]
    fn sqs_must_count_nothing_throughout_and_for_longer_before_a_delete() {
        let sqs = |resource, looks: &[_]| left("aws-classic", resource, looks);
        assert_eq!(sqs(ADOPTED, &[(0, ZERO), (60, ZERO)]), Some([11, 11]));
        assert_eq!(sqs(ADOPTED, &[(100, ZERO), (160, ZERO)]), Some([0, 0]));
        assert_eq!(sqs(ADOPTED, &[(100, ZERO), (159, DELAYED), (160, ZERO)]), Some([60, 60]));
        assert_eq!(sqs("ours", &[(100, ZERO), (160, ZERO)]), Some([0, 240]));
        assert_eq!(sqs("ours", &[(100, ZERO), (400, ZERO)]), Some([0, 0]));
    }

    #[test]
    fn a_group_that_was_let_go_is_never_held_again() {
        let groups = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        let hold = narrowed(&Hold::Everything, groups(&["a", "b"])).unwrap();
        assert_eq!(narrowed(&hold, groups(&["b", "c"])), Some(Hold::Groups(groups(&["b"]))));
        assert_eq!(narrowed(&hold, groups(&["c"])), None);
        let many = (0..=MOST_HELD_GROUPS).map(|group| group.to_string()).collect();
        assert_eq!(narrowed(&Hold::Everything, many), Some(Hold::Everything));
    }
}
