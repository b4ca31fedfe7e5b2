//! Counts for a backend that has none, estimated from the calls that the gateways have seen.
//!
//! Each replica records the events of its own calls, and adds them to one shared estimate each
//! second.

use super::{LeasedQueue, QueueClient};
use parking_lot::Mutex;
use qferry_contract::{Counts, Error, ErrorKind, Queue, Result, seconds};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// If polls find nothing for this long, no message is visible, whatever the events add up to.
const QUIET_SECONDS: i64 = 20;

/// How long a delete is remembered while its claim is missing from the sum. Another replica may not
/// have shared that claim yet.
const OWED_SECONDS: i64 = 3;

const ATTEMPTS: usize = 8;

/// How many messages stop being hidden in each second since the epoch.
type Until = BTreeMap<i64, u64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Events {
    purged: bool,
    stored: i64,
    in_flight: Until,
    delayed: Until,
    /// How many messages left `in_flight` early. A handle does not say which second they were
    /// counted under.
    unhidden: u64,
    unhidden_at: i64,
    /// When a message last arrived or was claimed, and below, when a claim last found none.
    busy_at: i64,
    empty_at: i64,
    /// The first claim to find nothing since `busy_at`.
    empty_since: i64,
}

impl Events {
    pub fn arrived(&mut self, now: i64, delay_seconds: u32) {
        (self.stored, self.busy_at) = (self.stored + 1, now);
        hide(&mut self.delayed, now, delay_seconds);
    }

    pub fn delivered(&mut self, now: i64, visibility_seconds: u32) {
        self.busy_at = now;
        hide(&mut self.in_flight, now, visibility_seconds);
    }

    pub fn hidden_again(&mut self, now: i64, for_seconds: u32) {
        (self.unhidden, self.unhidden_at) = (self.unhidden + 1, now);
        self.delivered(now, for_seconds);
    }

    pub fn removed(&mut self, now: i64, was_in_flight: bool) {
        (self.stored, self.busy_at) = (self.stored - 1, now);
        (self.unhidden, self.unhidden_at) = (self.unhidden + u64::from(was_in_flight), now);
    }

    pub fn found_nothing(&mut self, now: i64) {
        self.empty_at = now;
    }

    pub fn purged(&mut self) {
        *self = Self { purged: true, ..Self::default() };
    }

    fn add(&mut self, later: &Self) {
        if later.purged {
            self.purged();
        }
        self.stored += later.stored;
        self.unhidden += later.unhidden;
        for (ours, theirs) in
            [(&mut self.in_flight, &later.in_flight), (&mut self.delayed, &later.delayed)]
        {
            theirs.iter().for_each(|(until, count)| *ours.entry(*until).or_default() += count);
        }
        self.unhidden_at = self.unhidden_at.max(later.unhidden_at);
        self.busy_at = self.busy_at.max(later.busy_at);
        self.empty_at = self.empty_at.max(later.empty_at);
    }

    /// Brings the sum of all events up to `now`, corrects what it can of the drift, and gives the
    /// counts.
    fn settle(&mut self, now: i64, retention_seconds: u32) -> Counts {
        while let Some(mut oldest) = self.in_flight.first_entry().filter(|_| self.unhidden > 0) {
            let taken = self.unhidden.min(*oldest.get());
            (self.unhidden, *oldest.get_mut()) = (self.unhidden - taken, oldest.get() - taken);
            if *oldest.get() == 0 {
                oldest.remove();
            }
        }
        let mut still_hidden = |until: &mut Until| {
            // A message that has just become visible restarts the quiet period.
            let shown = until.range(..=now).next_back().map(|(second, _)| *second);
            self.busy_at = self.busy_at.max(shown.unwrap_or_default());
            *until = until.split_off(&(now + 1));
            until.values().sum::<u64>()
        };
        let (in_flight, delayed) =
            (still_hidden(&mut self.in_flight), still_hidden(&mut self.delayed));
        if self.empty_since <= self.busy_at {
            self.empty_since = self.empty_at;
        }
        let quiet =
            self.empty_since > self.busy_at && self.empty_at >= self.empty_since + QUIET_SECONDS;
        let hidden = (in_flight + delayed) as i64;
        if quiet || now > self.busy_at + i64::from(retention_seconds) {
            self.stored = hidden;
        }
        if now > self.unhidden_at + OWED_SECONDS {
            (self.unhidden, self.stored) = (0, self.stored.max(hidden));
        }
        let visible = (self.stored - hidden).max(0) as u64;
        Counts { visible: Some(visible), in_flight: Some(in_flight), delayed: Some(delayed) }
    }
}

/// Long times are rounded up by as much as a 32nd, which bounds the number of entries.
fn hide(until: &mut Until, now: i64, for_seconds: u32) {
    if for_seconds > 0 {
        let step = 1_i64 << (for_seconds / 32).max(1).ilog2();
        *until.entry((now + i64::from(for_seconds) + step - 1) / step * step).or_default() += 1;
    }
}

pub(super) struct Estimate {
    pub key: String,
    pub unshared: Mutex<Events>,
    /// It is locked while events are being written to the control store. A reader would otherwise
    /// find them in neither place.
    pub sharing: tokio::sync::Mutex<()>,
}

impl QueueClient {
    fn second(&self) -> i64 {
        self.backend.host.clock.now() / seconds(1)
    }

    pub(super) fn add_to_estimate(&self, event: impl FnOnce(&mut Events, i64)) {
        if let Some(estimate) = &self.estimate {
            event(&mut estimate.unshared.lock(), self.second());
        }
    }

    pub(crate) fn estimates(&self) -> bool {
        self.estimate.is_some()
    }

    /// The backend's counts, with estimates for those that it lacks if the route tolerates them.
    pub async fn counts_or_estimates(self: &Arc<Self>, queue: &LeasedQueue) -> Result<Counts> {
        let known = self.counts(queue).await?;
        let Some(estimate) = &self.estimate else { return Ok(known) };
        let _sharing = estimate.sharing.lock().await;
        let (_, mut sum) = self.shared_estimate(estimate).await?;
        sum.add(&estimate.unshared.lock());
        let estimated = sum.settle(self.second(), queue.retention_seconds);
        Ok(Counts {
            visible: known.visible.or(estimated.visible),
            in_flight: known.in_flight.or(estimated.in_flight),
            delayed: known.delayed.or(estimated.delayed),
        })
    }

    pub async fn share_estimate(&self, queue: &Queue) -> Result<()> {
        let Some(estimate) = &self.estimate else { return Ok(()) };
        let _sharing = estimate.sharing.lock().await;
        let mut events = std::mem::take(&mut *estimate.unshared.lock());
        if events == Events::default() {
            return Ok(());
        }
        let shared = self.add_to_shared(estimate, &events, queue).await;
        if shared.as_ref().is_err_and(|error| !error.may_have_happened) {
            let mut unshared = estimate.unshared.lock();
            events.add(&unshared);
            *unshared = events;
        }
        shared
    }

    async fn add_to_shared(
        &self,
        estimate: &Estimate,
        events: &Events,
        queue: &Queue,
    ) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let (old, mut sum) = self.shared_estimate(estimate).await?;
            let before = sum.clone();
            sum.add(events);
            sum.settle(self.second(), queue.retention_seconds);
            // An idle queue that is known to be empty costs no write.
            if sum.stored == 0 && sum == (Events { empty_at: sum.empty_at, ..before }) {
                return Ok(());
            }
            let new =
                serde_json::to_string(&sum).map_err(|why| Error::new(ErrorKind::Failed, why))?;
            if self.backend.host.key_values.swap(&estimate.key, old.as_deref(), &new).await? {
                return Ok(());
            }
        }
        Err(Error::new(ErrorKind::Conflict, "other replicas keep changing the estimate"))
    }

    async fn shared_estimate(&self, estimate: &Estimate) -> Result<(Option<String>, Events)> {
        let key = std::slice::from_ref(&estimate.key);
        let text = self.backend.host.key_values.read(key).await?.pop().flatten();
        let sum = text.as_deref().and_then(|text| serde_json::from_str(text).ok());
        Ok((text, sum.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1 << 20;

    fn after(sum: &mut Events, elapsed: i64, happen: impl FnOnce(&mut Events, i64)) -> [u64; 3] {
        let mut events = Events::default();
        happen(&mut events, START + elapsed);
        sum.add(&events);
        let counts = sum.settle(START + elapsed, 600);
        [counts.visible, counts.in_flight, counts.delayed].map(Option::unwrap)
    }

    #[test]
    fn messages_move_between_the_counts_as_their_times_come() {
        let sum = &mut Events::default();
        assert_eq!(
            after(sum, 0, |it, now| [0, 0, 5].into_iter().for_each(|delay| it.arrived(now, delay))),
            [2, 0, 1]
        );
        assert_eq!(after(sum, 1, |it, now| (0..2).for_each(|_| it.delivered(now, 10))), [0, 2, 1]);
        assert_eq!(after(sum, 2, |it, now| it.removed(now, true)), [0, 1, 1]);
        assert_eq!(after(sum, 5, |it, now| it.hidden_again(now, 20)), [1, 1, 0]);
        assert_eq!(after(sum, 24, |_, _| ()), [1, 1, 0]);
        assert_eq!(after(sum, 25, |_, _| ()), [2, 0, 0]);
        assert_eq!(after(sum, 26, |it, _| it.purged()), [0, 0, 0]);
    }

    #[test]
    fn a_delete_may_be_tallied_before_its_send_and_its_claim() {
        let sum = &mut Events::default();
        assert_eq!(after(sum, 0, |it, now| it.removed(now, true)), [0, 0, 0]);
        assert_eq!(after(sum, 1, |it, now| it.arrived(now, 0)), [0, 0, 0]);
        assert_eq!(after(sum, 2, |it, now| it.delivered(now, 30)), [0, 0, 0]);
    }

    #[test]
    fn a_message_that_left_unseen_is_forgotten_once_polls_keep_finding_nothing() {
        let sum = &mut Events::default();
        after(sum, 0, |it, now| it.arrived(now, 0));
        assert_eq!(after(sum, 100, Events::found_nothing), [1, 0, 0]);
        assert_eq!(after(sum, 119, Events::found_nothing), [1, 0, 0]);
        assert_eq!(after(sum, 120, Events::found_nothing), [0, 0, 0]);
        assert_eq!(after(sum, 121, |it, now| it.arrived(now, 0)), [1, 0, 0]);
        assert_eq!(after(sum, 722, |_, _| ()), [0, 0, 0], "or when its retention has ended");
    }

    #[test]
    fn twelve_hours_of_claims_keep_few_entries() {
        let mut events = Events::default();
        (0..43_200).for_each(|elapsed| events.delivered(START + elapsed, 43_200));
        assert!(events.in_flight.len() <= 64, "{}", events.in_flight.len());
    }
}
