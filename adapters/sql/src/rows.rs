//! The rows that the engine reads and writes.

use bytes::Bytes;
use bytes::{Buf, BufMut};
use qferry_contract::lease::Lease;
use qferry_contract::{Counts, Delivery, Message, Micros, Receipt, Sequence};
use uuid::Uuid;

/// A queue as one transaction sees it.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    /// The key of the queue's rows. A purge moves the queue to a new one.
    pub generation: i64,
    /// The store's time.
    pub now: Micros,
    /// A message sent at or before this time has outlived its retention, swept or not.
    pub cutoff: Micros,
}

/// The primary key of a message. It starts with the time, so expiry needs no index of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageKey {
    pub sent_at: Micros,
    pub id: Uuid,
}

/// A message without its envelope.
#[derive(Clone, Debug)]
pub struct Row {
    pub key: MessageKey,
    pub group: Option<String>,
    pub sequence: Option<Sequence>,
    pub lease: Lease,
    pub dead_letter_source: Option<String>,
    pub envelope_bytes: u32,
    /// Where the envelope is, for a store that keeps it in a table apart.
    pub envelope_row: i64,
}

impl Row {
    /// The sequence as it is stored: bytes that sort as the number does, and none for no number.
    pub fn sequence_bytes(&self) -> Vec<u8> {
        self.sequence.map(|sequence| sequence.to_be_bytes().into()).unwrap_or_default()
    }

    pub fn sequence_from(stored: &[u8]) -> Option<Sequence> {
        stored.try_into().ok().map(Sequence::from_be_bytes)
    }

    pub fn into_message(self, envelope: Bytes) -> Message {
        Message {
            id: self.key.id,
            envelope,
            group: self.group,
            sequence: self.sequence,
            sent_at: self.key.sent_at,
            receives: self.lease.receives,
            first_received_at: self.lease.first_received_at,
            dead_letter_source: self.dead_letter_source,
        }
    }

    pub fn into_delivery(self, envelope: Bytes) -> Delivery {
        Delivery { receipt: Proof::of(&self).to_receipt(), message: self.into_message(envelope) }
    }
}

/// A FIFO group or a fair queue's tenant. It has a row while it has messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    /// When its first message is ready, or when it was last put behind the other ready groups.
    pub ready_at: Micros,
    /// Orders the groups that have the same `ready_at`.
    pub turn: i32,
}

impl Group {
    /// The `ready_at` of a group that was created in order to be locked.
    pub const NEVER: Micros = Micros::MAX;
}

/// A record that expires, by which a FIFO queue recognises a repeated call.
#[derive(Clone, Debug)]
pub struct Marker {
    pub key: String,
    pub value: Vec<u8>,
    pub expires_at: Micros,
}

/// What a store can count without reading its backlog.
#[derive(Clone, Copy, Debug)]
pub struct Census {
    /// Every row, from a counter that each write keeps up to date.
    pub stored: i64,
    /// Rows past their retention that are not swept yet.
    pub expired: i64,
    pub in_flight: i64,
    pub delayed: i64,
}

impl From<Census> for Counts {
    fn from(Census { stored, expired, in_flight, delayed }: Census) -> Self {
        let count = |rows: i64| u64::try_from(rows).ok();
        Self {
            visible: count(stored - expired - in_flight - delayed),
            in_flight: count(in_flight),
            delayed: count(delayed),
        }
    }
}

/// The content of a SQL backend's receipt. It names the group, which is locked before the message.
#[derive(Clone, Debug)]
pub struct Proof {
    pub key: MessageKey,
    pub claimed_at: Micros,
    pub group: Option<String>,
}

impl Proof {
    pub fn of(row: &Row) -> Self {
        Self { key: row.key, claimed_at: row.lease.claimed_at, group: row.group.clone() }
    }

    pub fn to_receipt(&self) -> Receipt {
        let group = self.group.as_deref().unwrap_or_default();
        let mut bytes = Vec::with_capacity(32 + group.len());
        bytes.put_i64(self.key.sent_at);
        bytes.put_u128(self.key.id.as_u128());
        bytes.put_i64(self.claimed_at);
        bytes.put_slice(group.as_bytes());
        Receipt(bytes.into())
    }

    pub fn from_receipt(receipt: &Receipt) -> Option<Self> {
        let mut bytes = &receipt.0[..];
        let sent_at = bytes.try_get_i64().ok()?;
        let key = MessageKey { sent_at, id: Uuid::from_u128(bytes.try_get_u128().ok()?) };
        let claimed_at = bytes.try_get_i64().ok()?;
        let group = Some(str::from_utf8(bytes).ok()?).filter(|name| !name.is_empty());
        Some(Self { key, claimed_at, group: group.map(str::to_owned) })
    }
}
