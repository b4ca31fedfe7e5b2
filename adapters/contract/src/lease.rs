//! What a receipt may do to a message.

use crate::{Micros, Reach, Verdict, seconds};
use serde::{Deserialize, Serialize};

/// SQS hides a message for at most twelve hours from a receive.
pub const MAX_HIDDEN_SECONDS: u32 = 43_200;

/// How long FIFO remembers a dedup id or a receive attempt.
pub const DEDUP_WINDOW: Micros = seconds(300);

/// The part of a stored message that receives and receipts change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub visible_at: Micros,
    /// When the message was last claimed, or 0. It differs for each claim, and so names one.
    pub claimed_at: Micros,
    pub receives: u32,
    pub first_received_at: Option<Micros>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MessageState {
    Visible,
    InFlight,
    Delayed,
}

impl Lease {
    pub fn state(&self, now: Micros) -> MessageState {
        match (self.visible_at > now, self.claimed_at > 0) {
            (false, _) => MessageState::Visible,
            (true, true) => MessageState::InFlight,
            (true, false) => MessageState::Delayed,
        }
    }

    /// Whether a consumer has had the message, and has released it or let its timeout run out.
    pub fn has_come_back(&self, now: Micros) -> bool {
        self.receives > u32::from(self.visible_at > now)
    }

    /// As `hold`, but it never shortens the time that the message is hidden. If the message was in
    /// flight, it returns for how long.
    pub fn seize(&mut self, now: Micros, for_seconds: u32) -> Option<Micros> {
        let earlier = *self;
        self.hold(now, for_seconds);
        self.visible_at = self.visible_at.max(earlier.visible_at);
        (earlier.state(now) == MessageState::InFlight).then(|| now - earlier.claimed_at)
    }

    /// Hides the message under a new claim, without counting a receive.
    pub fn hold(&mut self, now: Micros, for_seconds: u32) {
        self.claimed_at = now.max(self.claimed_at + 1);
        self.visible_at = now + seconds(for_seconds);
    }

    pub fn deliver(&mut self, now: Micros, visibility_seconds: u32) {
        self.hold(now, visibility_seconds);
        self.receives = self.receives.saturating_add(1);
        self.first_received_at.get_or_insert(now);
    }

    pub fn undeliver(&mut self, now: Micros) {
        self.hold(now, 0);
        self.receives = self.receives.saturating_sub(1);
        self.first_received_at = self.first_received_at.filter(|_| self.receives > 0);
    }

    /// Whether the receipt of the claim made at `claimed_at` may act on the message.
    pub fn judge(&self, claimed_at: Micros, reach: Reach, fifo: bool, now: Micros) -> Verdict {
        // A message that has left the queue and come back is new to the receipts from before.
        let since_then = self.first_received_at.is_some_and(|first| first <= claimed_at)
            && claimed_at < self.claimed_at;
        if reach == Reach::Message && !fifo && since_then {
            Verdict::Done
        } else if self.claimed_at != claimed_at {
            Verdict::Superseded
        } else if fifo && self.visible_at <= now {
            Verdict::Lapsed
        } else {
            Verdict::Done
        }
    }

    pub fn hide_for(&mut self, now: Micros, wanted_seconds: u32) -> Verdict {
        if let Some(refusal) = too_long(self.claimed_at, now, wanted_seconds) {
            return refusal;
        }
        self.visible_at = now + seconds(wanted_seconds);
        Verdict::Done
    }
}

/// The verdict on a change that would hide a message for longer than one receive may.
pub fn too_long(claimed_at: Micros, now: Micros, wanted_seconds: u32) -> Option<Verdict> {
    let held_seconds = ((now - claimed_at) / seconds(1)).clamp(0, u32::MAX.into());
    let seconds_left = MAX_HIDDEN_SECONDS.saturating_sub(held_seconds as u32);
    (wanted_seconds > seconds_left).then_some(Verdict::TooLong { seconds_left })
}
