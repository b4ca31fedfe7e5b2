//! Keeping claims within the memory budget, though their size is known only once they return.
//!
//! A claim first reserves room by the size of the messages that were last stored or claimed here.

use super::in_flight::shorten;
use crate::budget::{Portion, Share};
use qferry_contract::{Claim, Claimed, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The size that is assumed for a message until one has been claimed, as after a restart.
const UNKNOWN_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Sizes {
    largest: AtomicUsize,
    has_claimed: AtomicBool,
    /// The largest message of the last publish. A topic shares it with its outboxes.
    published: Arc<AtomicUsize>,
}

/// Memory that is set aside for a claim.
pub(super) struct Reservation {
    share: Share,
    copies: usize,
}

impl Sizes {
    pub fn for_outbox(&self) -> Self {
        Self { published: Arc::clone(&self.published), ..Self::default() }
    }

    pub fn stored(&self, largest: usize) {
        self.largest.fetch_max(largest, Relaxed);
    }

    pub fn published(&self, largest: usize) {
        self.published.store(largest, Relaxed);
    }

    /// Waits until there is memory for `least` messages of the first receive, and shortens the
    /// claim to fit the memory that it gets. A claim that may wait long at its backend should not
    /// `assume_the_worst`, since it holds the memory meanwhile.
    pub async fn reserve(
        &self,
        portion: &Portion,
        claim: &mut Claim,
        least: usize,
        assume_the_worst: bool,
    ) -> Result<Reservation> {
        let seen = self.largest.load(Relaxed).max(self.published.load(Relaxed)).max(1);
        let is_guess = assume_the_worst && !self.has_claimed.load(Relaxed) && seen < UNKNOWN_BYTES;
        let least = claim.receives.first().map_or(0, |first| first.max_messages.min(least));
        let (each, least, most) = match is_guess {
            false => (seen, least, claim.wanted()),
            true if portion.has_room(least * UNKNOWN_BYTES * portion.copies) => {
                (UNKNOWN_BYTES, least, claim.wanted())
            }
            // There is no room for the worst case. Claim one message to learn their size, so that a
            // queue of small messages does not wait behind large ones.
            true => (seen, least.min(1), least.min(1)),
        };
        let weight = each * portion.copies;
        let share = portion.take(each, least * weight, most * weight).await?;
        let room = share.bytes() / weight;
        // Only the first receive is ever cut short. The others wait for the next claim.
        let sums = claim.receives.iter().scan(0, |sum, receive| {
            *sum += receive.max_messages;
            Some(*sum)
        });
        let whole_receives = sums.take_while(|sum| *sum <= room).last();
        shorten(claim, whole_receives.unwrap_or(room));
        Ok(Reservation { share, copies: portion.copies })
    }

    /// Counts the claimed messages against the budget for as long as they are in memory. It returns
    /// false only if they do not fit and the caller `may_undo` the claim.
    pub fn keep(&self, room: Reservation, claimed: &mut Claimed, may_undo: bool) -> bool {
        let Claimed { deliveries, overdue, .. } = claimed;
        let sizes =
            deliveries.iter().flatten().chain(&*overdue).map(|it| it.message.envelope.len());
        let (largest, sum) = sizes.fold((0, 0), |(most, sum), size| (size.max(most), sum + size));
        // The expected size shrinks with each empty claim, so that an idle queue's long waits at a
        // broker do not hold much memory.
        let remembered = if sum == 0 { self.largest.load(Relaxed) / 4 } else { largest };
        self.largest.store(remembered, Relaxed);
        self.has_claimed.store(true, Relaxed);

        let Reservation { mut share, copies } = room;
        if !share.try_resize(sum * copies) && may_undo {
            return false;
        }
        share.resize(sum * copies);
        let all = deliveries.iter_mut().flatten().chain(overdue);
        share.tie_to(all.map(|it| &mut it.message.envelope));
        true
    }
}
