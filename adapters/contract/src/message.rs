//! What goes into a backend's calls, and what comes out.

use crate::{Micros, Queue, seconds};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

/// A FIFO sequence number: the placement's epoch in the upper half, a counter in the lower.
pub type Sequence = u128;

/// A new message.
#[derive(Clone, Debug)]
pub struct Outgoing {
    pub id: Uuid,
    pub envelope: Bytes,
    /// The FIFO group, or the tenant of a fair queue.
    pub group: Option<String>,
    pub dedup_id: Option<String>,
    pub delay_seconds: u32,
}

impl Outgoing {
    /// The message as a broker stores it at `now`.
    pub fn sent_at(&self, now: Micros) -> Ingested {
        Ingested {
            message: Message::new(self.id, self.envelope.clone(), self.group.clone(), now),
            not_before: (self.delay_seconds > 0).then(|| now + seconds(self.delay_seconds)),
        }
    }
}

/// The answer to a send. A duplicate gets the first send's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accepted {
    pub id: Uuid,
    pub sequence: Option<Sequence>,
}

/// A stored message with its history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub id: Uuid,
    pub envelope: Bytes,
    pub group: Option<String>,
    pub sequence: Option<Sequence>,
    pub sent_at: Micros,
    /// In a delivery, 0 says that the backend does not count.
    pub receives: u32,
    pub first_received_at: Option<Micros>,
    /// The ARN of the queue that gave this message up.
    pub dead_letter_source: Option<String>,
}

impl Message {
    pub fn new(id: Uuid, envelope: Bytes, group: Option<String>, sent_at: Micros) -> Self {
        let (sequence, first_received_at, dead_letter_source) = (None, None, None);
        let receives = 0;
        Self {
            id,
            envelope,
            group,
            sequence,
            sent_at,
            receives,
            first_received_at,
            dead_letter_source,
        }
    }

    /// The message as its dead-letter queue takes it.
    pub fn into_dead_letter(self, source_arn: &str, fifo: bool, now: Micros) -> Self {
        // Retention runs from the first send on a standard queue, and starts again on FIFO.
        let sent_at = if fifo { now } else { self.sent_at };
        Self { sent_at, sequence: None, dead_letter_source: Some(source_arn.into()), ..self }
    }
}

/// A message that comes from another queue. Without a sequence number, FIFO gives it a new one.
#[derive(Clone, Debug)]
pub struct Ingested {
    pub message: Message,
    pub not_before: Option<Micros>,
}

/// A message for a topic, and the subscriptions that are to get it.
#[derive(Clone, Debug)]
pub struct Published {
    pub message: Outgoing,
    /// The topic's own resource keeps it too.
    pub archived: bool,
    /// A queue for each subscription, on the same backend.
    pub outboxes: Vec<Arc<Queue>>,
}

/// One call that serves several receives.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub receives: Vec<Receive>,
    pub redrive: Option<Arc<Redrive>>,
    /// Counts the caller's claims on this queue, so that a backend can rotate among its partitions.
    pub serial: u64,
    /// How many claims in a row have found nothing.
    pub empty_claims: u32,
    /// How long a backend that can wait for a first message should. Zero if a short poll is served.
    pub max_wait: Duration,
    /// A move is taking the messages. A backend with `uncounted_claims` counts no receive for it.
    pub uncounted: bool,
}

impl Claim {
    /// Once a claim holds this many bytes of envelopes, it serves no further receive.
    pub const BYTE_BUDGET: u64 = 16 << 20;

    /// When a backend that gives no hints should be asked again, if this claim finds nothing.
    pub fn poll_pause(&self) -> Duration {
        Duration::from_millis((25 << self.empty_claims.min(6)).min(1000))
    }

    pub fn wanted(&self) -> usize {
        self.receives.iter().map(|receive| receive.max_messages).sum()
    }
}

#[derive(Clone, Debug)]
pub struct Receive {
    pub max_messages: usize,
    pub visibility_seconds: u32,
    pub attempt_id: Option<String>,
}

/// What a claim does with a message that was received too often.
#[derive(Debug)]
pub struct Redrive {
    pub max_receives: u32,
    pub source_arn: String,
    /// The dead-letter queue if it is on the same backend. Otherwise see [`Claimed::overdue`].
    pub local_target: Option<Queue>,
}

#[derive(Debug, Default)]
pub struct Claimed {
    /// One list for each receive, in the order of the receives.
    pub deliveries: Vec<Vec<Delivery>>,
    /// Messages that the caller must forward to the dead-letter queue, and then settle.
    pub overdue: Vec<Delivery>,
    /// Messages past their retention, which the caller must settle.
    pub expired: Vec<Receipt>,
    /// How many unreadable messages the claim itself set aside.
    pub set_aside: usize,
    /// The ids of the messages that the claim itself moved to the dead-letter queue.
    pub dead_lettered: Vec<Uuid>,
    /// If a receive got nothing: how long until a stored message may be ready.
    pub next_due: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub message: Message,
    pub receipt: Receipt,
}

/// A backend's own token for one delivery. The gateway wraps it in a handle, and authenticates it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt(pub Bytes);

#[derive(Clone, Debug)]
pub struct Settlement {
    pub receipt: Receipt,
    pub disposal: Disposal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Delete,
    /// As `Delete`, for a client of a standard queue: see [`Reach::Message`].
    DeleteEvenIfSuperseded,
    /// Takes an unreadable message out of the queue, and keeps it for the operator.
    SetAside,
}

impl Disposal {
    pub fn reach(self) -> Reach {
        match self {
            Self::Delete | Self::SetAside => Reach::Delivery,
            Self::DeleteEvenIfSuperseded => Reach::Message,
        }
    }
}

/// What a receipt may act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only the delivery that it came with. The gateway's own work relies on this.
    Delivery,
    /// On a standard queue, the message, even if it has been delivered again since.
    /// A backend whose card lacks `receipts.stale_detected` takes this as `Delivery`.
    Message,
}

#[derive(Clone, Debug)]
pub struct VisibilityChange {
    pub receipt: Receipt,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Hides the message for this many seconds from now. Zero releases it.
    HideFor(u32),
    /// As `HideFor`, for a client of a standard queue: see [`Reach::Message`].
    HideEvenIfSuperseded(u32),
    /// Releases a message that never reached a client, and takes the receive back.
    Undeliver,
}

impl Change {
    /// For a backend that cannot take a receive back.
    pub fn seconds(self) -> u32 {
        match self {
            Self::HideFor(seconds) | Self::HideEvenIfSuperseded(seconds) => seconds,
            Self::Undeliver => 0,
        }
    }

    pub fn reach(self) -> Reach {
        match self {
            Self::HideFor(_) | Self::Undeliver => Reach::Delivery,
            Self::HideEvenIfSuperseded(_) => Reach::Message,
        }
    }
}

/// What became of a call with a receipt. Only `Done` has an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Done,
    /// The message is no longer stored.
    Gone,
    /// The message was delivered again since.
    Superseded,
    /// The hold on the message was lost: a FIFO timeout ran out, or a broker dropped its lock.
    Lapsed,
    /// The backend did not answer for this entry. The same entry may be tried again.
    Unsettled,
    /// The change would hide the message for longer than one receive may.
    TooLong {
        seconds_left: u32,
    },
}
