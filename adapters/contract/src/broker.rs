//! What every broker's claim does with the messages that it fetched.
//!
//! A broker hides messages and counts their deliveries. This module applies retention and redrive,
//! and restores each message's history.

use crate::envelope::{self, Unreadable};
use crate::{Claim, Claimed, Delivery, Message, Micros, Queue, Receipt, seconds};
use bytes::Bytes;

/// A message as a broker handed it over.
pub struct Fetched {
    /// What [`envelope::pack`] made, unless someone else wrote it.
    pub packed: Bytes,
    /// The broker's count of deliveries, this one included, if it keeps one.
    pub deliveries: Option<u32>,
    pub receipt: Receipt,
}

pub enum Fate {
    Deliver(Delivery),
    /// Received too often: for [`Claimed::overdue`].
    Overdue(Delivery),
    /// Past the queue's retention: for [`Claimed::expired`].
    Expired(Receipt),
    /// Foreign or corrupt: the adapter sets it aside.
    Unreadable(Fetched),
    /// A newer release wrote it. It stays hidden until its timeout ends.
    Newer,
}

/// `claim.redrive` is applied here, so the gateway gives none to a broker that dead-letters itself.
pub fn fate_of(fetched: Fetched, queue: &Queue, claim: &Claim, now: Micros) -> Fate {
    let stored = match envelope::unpack(&fetched.packed) {
        Ok(message) => message,
        Err(Unreadable::Newer) => return Fate::Newer,
        Err(_) => return Fate::Unreadable(fetched),
    };
    let receipt = fetched.receipt;
    if stored.sent_at + seconds(queue.retention_seconds) <= now {
        return Fate::Expired(receipt);
    }
    let Some(deliveries) = fetched.deliveries else {
        return Fate::Deliver(Delivery { message: Message { receives: 0, ..stored }, receipt });
    };
    let earlier = stored.receives.saturating_add(deliveries.saturating_sub(1));
    if claim.redrive.as_ref().is_some_and(|redrive| earlier >= redrive.max_receives) {
        return Fate::Overdue(Delivery {
            message: Message { receives: earlier, ..stored },
            receipt,
        });
    }
    // No broker keeps the time of the first receive, so only that receive can tell it.
    let first_received_at = stored.first_received_at.or((earlier == 0).then_some(now));
    let message = Message { receives: earlier.saturating_add(1), first_received_at, ..stored };
    Fate::Deliver(Delivery { message, receipt })
}

/// Fetched messages by their fate, each list in the order of the fetch.
#[derive(Default)]
pub struct Sorted {
    pub ready: Vec<Delivery>,
    pub overdue: Vec<Delivery>,
    pub expired: Vec<Receipt>,
    pub unreadable: Vec<Fetched>,
    fetched: usize,
}

impl Sorted {
    pub fn add(&mut self, fate: Fate) {
        self.fetched += 1;
        match fate {
            Fate::Deliver(delivery) => self.ready.push(delivery),
            Fate::Overdue(delivery) => self.overdue.push(delivery),
            Fate::Expired(receipt) => self.expired.push(receipt),
            Fate::Unreadable(fetched) => self.unreadable.push(fetched),
            Fate::Newer => {}
        }
    }

    /// The claim's result, once `ready` has been assigned to the receives and `unreadable` set aside.
    pub fn into_claimed(self, deliveries: Vec<Vec<Delivery>>, claim: &Claim) -> Claimed {
        let next_due = if self.fetched > 0 { Default::default() } else { claim.poll_pause() };
        Claimed {
            deliveries,
            overdue: self.overdue,
            expired: self.expired,
            set_aside: self.unreadable.len(),
            dead_lettered: Vec::new(),
            next_due: Some(next_due),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Redrive;
    use crate::envelope::Content;
    use std::sync::Arc;
    use uuid::Uuid;

    fn fate(stored_receives: u32, deliveries: Option<u32>, now: Micros) -> Fate {
        let envelope = envelope::seal(&Content::default());
        let new = Message::new(Uuid::from_u128(1), envelope, None, 0);
        let packed = envelope::pack(&Message { receives: stored_receives, ..new });
        let redrive = Redrive { max_receives: 3, source_arn: String::new(), local_target: None };
        let claim = Claim { redrive: Some(Arc::new(redrive)), ..Claim::default() };
        let queue = Queue { retention_seconds: 60, ..Queue::default() };
        fate_of(Fetched { packed, deliveries, receipt: Receipt(Bytes::new()) }, &queue, &claim, now)
    }

    fn history(fate: Fate) -> (&'static str, u32, Option<Micros>) {
        match fate {
            Fate::Deliver(one) => ("deliver", one.message.receives, one.message.first_received_at),
            Fate::Overdue(one) => ("overdue", one.message.receives, one.message.first_received_at),
            Fate::Expired(_) => ("expired", 0, None),
            Fate::Unreadable(_) | Fate::Newer => ("unread", 0, None),
        }
    }

    #[test]
    fn the_brokers_count_adds_to_the_one_that_the_message_came_with() {
        assert_eq!(history(fate(0, Some(1), 5)), ("deliver", 1, Some(5)));
        assert_eq!(history(fate(0, Some(3), 5)), ("deliver", 3, None));
        assert_eq!(history(fate(0, Some(4), 5)), ("overdue", 3, None));
        assert_eq!(history(fate(2, Some(2), 5)), ("overdue", 3, None));
        assert_eq!(history(fate(2, None, 5)), ("deliver", 0, None));
    }

    #[test]
    fn retention_runs_from_the_send() {
        assert_eq!(history(fate(0, Some(1), seconds(60) - 1)).0, "deliver");
        assert_eq!(history(fate(0, Some(9), seconds(60))).0, "expired");
    }
}
