//! One queue's settings and rows.

use bytes::Bytes;
use qferry_contract::{
    Counts, Delivery, MAX_DELAY_SECONDS, Message, Micros, Queue, random, seconds,
};
use qferry_sql::{Census, Group, Marker, MessageKey, Proof, Row};
use std::collections::{BTreeMap, VecDeque};

#[derive(Default)]
pub struct Resource {
    /// As it was last provisioned.
    pub queue: Queue,
    pub messages: BTreeMap<MessageKey, (Row, Bytes)>,
    pub groups: BTreeMap<String, Group>,
    pub markers: BTreeMap<String, Marker>,
    pub set_aside: Vec<Bytes>,
    /// The counts after each recent call, oldest first, for a backend whose counts lag.
    pub past_counts: VecDeque<(Micros, Counts)>,
    /// How many claims in a row have been answered as empty without a look at the messages.
    pub missed_claims: u32,
}

impl Resource {
    pub fn cutoff(&self, now: Micros) -> Micros {
        now - seconds(self.queue.retention_seconds)
    }

    /// The messages that were sent after `cutoff`, by key.
    pub fn unexpired(&self, cutoff: Micros) -> impl Iterator<Item = &Row> {
        self.messages.values().map(|(row, _)| row).skip_while(move |row| row.key.sent_at <= cutoff)
    }

    pub fn apply_settings(&mut self, queue: &Queue, now: Micros) {
        // A change of the dead-letter queue's resource comes with no new revision.
        if queue.revision < self.queue.revision {
            return;
        }
        if queue.fifo.is_some() && queue.delay_seconds != self.queue.delay_seconds {
            self.apply_delay(queue.delay_seconds, now);
        }
        self.queue = Queue { epoch: self.queue.epoch, ..queue.clone() };
    }

    /// A FIFO queue's new delay reaches the messages that it already holds.
    fn apply_delay(&mut self, delay_seconds: u32, now: Micros) {
        for (row, _) in self.messages.values_mut() {
            if row.lease.receives == 0 && row.key.sent_at > now - seconds(MAX_DELAY_SECONDS) {
                row.lease.visible_at = row.key.sent_at + seconds(delay_seconds);
            }
        }
        // The next claim puts back a group that turns out not to be ready.
        self.groups.values_mut().for_each(|group| group.ready_at = group.ready_at.min(now));
    }

    /// A broker has counted a claim by the time that its adapter finds the message overdue.
    pub fn count_as_received(&mut self, overdue: &[Delivery]) {
        for proof in overdue.iter().filter_map(|it| Proof::from_receipt(&it.receipt)) {
            self.messages.entry(proof.key).and_modify(|(row, _)| row.lease.receives += 1);
        }
    }

    /// Gives a copy that has just been stored a new id, and takes its history away.
    pub fn make_new(&mut self, copy: &Message, now: Micros) {
        let stored = self.messages.remove(&MessageKey { sent_at: copy.sent_at, id: copy.id });
        if let Some((mut row, envelope)) = stored {
            row.key = MessageKey { sent_at: now, id: random::id() };
            (row.lease.receives, row.lease.first_received_at, row.dead_letter_source) =
                Default::default();
            self.messages.insert(row.key, (row, envelope));
        }
    }

    pub fn purge(&mut self) {
        (self.messages, self.groups, self.markers) = Default::default();
    }

    pub fn counts(&self, now: Micros) -> Counts {
        let mut census = Census { stored: 0, expired: 0, in_flight: 0, delayed: 0 };
        for Row { lease, .. } in self.unexpired(self.cutoff(now)) {
            census.stored += 1;
            census.in_flight += i64::from(lease.visible_at > now && lease.claimed_at > 0);
            census.delayed += i64::from(lease.visible_at > now && lease.claimed_at == 0);
        }
        census.into()
    }

    pub fn note_counts(&mut self, now: Micros, lag: Micros) {
        let counts = self.counts(now);
        if self.past_counts.back().is_none_or(|(_, last)| *last != counts) {
            self.past_counts.push_back((now, counts));
        }
        while self.past_counts.get(1).is_some_and(|(time, _)| *time <= now - lag) {
            self.past_counts.pop_front();
        }
    }

    /// The counts that were last noted at or before `time`.
    pub fn counts_at(&self, time: Micros) -> Counts {
        let noted = self.past_counts.iter().rfind(|(noted_at, _)| *noted_at <= time);
        noted.map_or_else(|| Self::default().counts(time), |(_, counts)| *counts)
    }
}
