//! A summary of calls that has a bounded size, can be added to another, and holds no content.

use parking_lot::Mutex;
use qferry_contract::lease::MAX_HIDDEN_SECONDS;
use qferry_contract::{Micros, seconds};
use qferry_profiles::explain::Need;
use serde::{Deserialize, Serialize};
use std::hash::{DefaultHasher, Hash, Hasher};

/// For how long each second's sends are kept apart, so that other replicas can add theirs.
const RECENT_SECONDS: i64 = 60;

/// The busiest group's share is overstated by at most one part in this many.
const GROUPS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// In seconds, like `latest`.
    pub since: Option<i64>,
    pub latest: i64,
    pub sent: Sum,
    pub most_attributes: u64,
    pub longest_delay: u32,
    pub received: u64,
    /// The shortest and the longest timeout.
    pub visibility: Option<(u32, u32)>,
    pub settle_millis: Sum,
    /// Messages in each send, receive or delete that had any.
    pub per_call: Sum,
    pub count_polls: u64,
    pub needs: Vec<Need>,
    /// The sends of each recent second, in order. The numbers are narrow because thousands of
    /// queues may each have a minute of them.
    seconds: Vec<(u32, u32)>,
    earlier_peak: u64,
    /// A Misra-Gries summary of the groups' hashes, and how much it has taken off each count.
    groups: Vec<(u32, u64)>,
    group_error: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    pub count: u64,
    pub total: u64,
    pub largest: u64,
}

impl Sum {
    fn merge(&mut self, more: Self) {
        self.count += more.count;
        self.total = self.total.saturating_add(more.total);
        self.largest = self.largest.max(more.largest);
    }

    fn add(&mut self, value: u64) {
        self.merge(Self { count: 1, total: value, largest: value });
    }

    pub fn mean(self) -> Option<f64> {
        (self.count > 0).then(|| self.total as f64 / self.count as f64)
    }
}

impl Usage {
    fn reach(&mut self, second: i64) {
        self.since.get_or_insert(second);
        self.latest = self.latest.max(second);
    }

    pub fn sent(&mut self, bytes: usize, attributes: usize, group: Option<&str>) {
        self.sent.add(bytes as u64);
        self.most_attributes = self.most_attributes.max(attributes as u64);
        self.add_sends(self.latest as u32, 1);
        if let Some(group) = group {
            let mut hasher = DefaultHasher::new();
            group.hash(&mut hasher);
            self.add_to_group(hasher.finish() as u32, 1);
        }
    }

    pub fn delayed_by(&mut self, seconds: u32) {
        self.longest_delay = self.longest_delay.max(seconds);
    }

    pub fn called_with(&mut self, messages: usize) {
        if messages > 0 {
            self.per_call.add(messages as u64);
        }
    }

    pub fn received(&mut self, messages: usize, visibility_seconds: u32, with_attempt_id: bool) {
        self.received += messages as u64;
        self.called_with(messages);
        self.hid_for(visibility_seconds);
        if with_attempt_id {
            self.needed(Need::AttemptReplay);
        }
    }

    pub fn hidden_again(&mut self, seconds: u32) {
        if seconds > 0 {
            self.hid_for(seconds);
            self.needed(Need::VisibilityChanges);
        }
    }

    pub fn settled_after(&mut self, millis: u32) {
        // A longer time can only come from a receive on a replica whose clock is ahead.
        if millis <= MAX_HIDDEN_SECONDS * 1000 {
            self.settle_millis.add(millis.into());
        }
    }

    pub fn counted(&mut self, beyond_visible: bool) {
        self.count_polls += 1;
        if beyond_visible {
            self.needed(Need::Counts);
        }
    }

    pub fn needed(&mut self, need: Need) {
        if !self.needs.contains(&need) {
            self.needs.push(need);
        }
    }

    pub fn hid_for(&mut self, seconds: u32) {
        let (shortest, longest) = self.visibility.unwrap_or((seconds, seconds));
        self.visibility = Some((shortest.min(seconds), longest.max(seconds)));
    }

    fn add_sends(&mut self, second: u32, count: u32) {
        let at = self.seconds.partition_point(|(earlier, _)| *earlier < second);
        if let Some((_, sends)) = self.seconds.get_mut(at).filter(|(it, _)| *it == second) {
            *sends = sends.saturating_add(count);
            return;
        }
        self.seconds.insert(at, (second, count));
        self.earlier_peak = self.peak();
        self.seconds.retain(|(second, _)| i64::from(*second) > self.latest - RECENT_SECONDS);
    }

    fn add_to_group(&mut self, hash: u32, count: u64) {
        match self.groups.iter_mut().find(|(known, _)| *known == hash) {
            Some((_, sends)) => *sends += count,
            None => self.groups.push((hash, count)),
        }
        if self.groups.len() > GROUPS {
            let least = self.groups.iter().map(|(_, sends)| *sends).min().unwrap_or(0);
            self.groups.iter_mut().for_each(|(_, sends)| *sends -= least);
            self.groups.retain(|(_, sends)| *sends > 0);
            self.group_error += least;
        }
    }

    /// The most sends in one second.
    pub fn peak(&self) -> u64 {
        self.seconds.iter().map(|(_, sends)| u64::from(*sends)).fold(self.earlier_peak, u64::max)
    }

    /// `None` if no send named a group.
    pub fn busiest_group_share(&self) -> Option<f64> {
        let most =
            self.groups.iter().map(|(_, sends)| *sends).max().unwrap_or(0) + self.group_error;
        (most > 0).then(|| (most as f64 / self.sent.count as f64).min(1.0))
    }

    pub fn merge(&mut self, more: &Self) {
        self.since = self.since.into_iter().chain(more.since).min();
        self.latest = self.latest.max(more.latest);
        self.sent.merge(more.sent);
        self.settle_millis.merge(more.settle_millis);
        self.per_call.merge(more.per_call);
        self.most_attributes = self.most_attributes.max(more.most_attributes);
        self.delayed_by(more.longest_delay);
        self.received += more.received;
        self.count_polls += more.count_polls;
        more.visibility.into_iter().flat_map(<[u32; 2]>::from).for_each(|it| self.hid_for(it));
        more.needs.iter().for_each(|need| self.needed(*need));
        self.earlier_peak = self.earlier_peak.max(more.earlier_peak);
        more.seconds.iter().for_each(|(second, sends)| self.add_sends(*second, *sends));
        self.group_error += more.group_error;
        more.groups.iter().for_each(|(hash, sends)| self.add_to_group(*hash, *sends));
    }
}

/// What this replica has seen and not yet shared.
#[derive(Default)]
pub struct UnsharedUsage(Mutex<Option<Box<Usage>>>);

impl UnsharedUsage {
    pub fn record(&self, now: Micros, event: impl FnOnce(&mut Usage)) {
        let mut unshared = self.0.lock();
        let usage = unshared.get_or_insert_default();
        usage.reach(now / seconds(1));
        event(usage);
    }

    pub fn take(&self) -> Option<Box<Usage>> {
        self.0.lock().take()
    }

    pub fn since(&self) -> Option<i64> {
        self.0.lock().as_ref().and_then(|usage| usage.since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A hundred sends a second for an hour. Every fifth is to one group, and no other repeats.
    fn an_hour_on(replica: u64) -> Usage {
        let mut usage = Usage::default();
        for send in 0..360_000 {
            usage.reach(send / 100);
            let group = if send % 5 == 0 { "hot".into() } else { format!("{replica}/{send}") };
            usage.sent(10, 0, Some(&group));
        }
        usage
    }

    #[test]
    fn replicas_add_up_in_bounded_room() {
        let mut usage = an_hour_on(1);
        usage.merge(&an_hour_on(2));
        assert_eq!((usage.sent.count, usage.peak(), usage.since), (720_000, 200, Some(0)));
        let share = usage.busiest_group_share().unwrap();
        assert!((0.2..0.2 + 1.0 / GROUPS as f64).contains(&share), "{share}");
        let stored = serde_json::to_string(&usage).unwrap();
        assert!(stored.len() < 3000 && !stored.contains("hot"), "{stored}");
    }
}
