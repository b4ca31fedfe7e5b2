//! The documents of a queue. These are stored formats.
//!
//! A store may keep numbers as doubles, so anything that can pass 2^53 is text.

use crate::{Document, Key, Write};
use bytes::Bytes;
use qferry_contract::lease::Lease;
use qferry_contract::{Error, ErrorKind, Ingested, Message, Micros, Result, Sequence};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

const FORMAT: u64 = 1;

/// A larger envelope gets a document of its own, so that no query or claim has to move it.
pub const INLINE_BYTES: usize = 4096;

/// A document that belongs to one generation of its queue, and is in one of its lists.
pub trait Listed: Serialize {
    fn list(&self) -> &'static str;

    /// When the last of the leases that it keeps for other documents ends.
    fn held_until(&self) -> Option<Micros> {
        None
    }
}

macro_rules! listed {
    ($($record:ty => $list:expr),*) => {$(
        impl Listed for $record {
            fn list(&self) -> &'static str {
                $list
            }
        }
    )*};
}

pub const MESSAGES: &str = "messages";
pub const HEADS: &str = "heads";
pub const MARKERS: &str = "markers";
pub const LIVE_TAILS: &str = "tails";

listed!(Stored => MESSAGES, Body => "bodies", Marker => MARKERS, Attempt => "attempts");

/// Every call reads this first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Control {
    pub epoch: u32,
    pub revision: i64,
    pub retention_seconds: u32,
    pub layout: Layout,
    /// The generation in use. A purge ends it.
    pub current: u32,
    pub purging: bool,
    #[serde(default)]
    pub delay_seconds: u32,
    /// Set until that delay has reached the messages that were sent before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay_change: Option<DelayChange>,
}

/// The messages that are still to be changed, by when they were sent.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DelayChange {
    pub sent_after: Micros,
    pub sent_until: Micros,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    Shards,
    OnePartition,
    PartitionPerGroup,
    /// FIFO on a store whose commits span partitions: one for each group, marker and attempt.
    Spread,
}

impl Layout {
    /// Whether one commit can change several FIFO groups.
    pub fn joins_groups(self) -> bool {
        matches!(self, Self::OnePartition | Self::Spread)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Lease")]
struct LeaseFields {
    #[serde(rename = "due")]
    visible_at: Micros,
    #[serde(rename = "claimed")]
    claimed_at: Micros,
    receives: u32,
    first_received_at: Option<Micros>,
}

/// A message. On FIFO no claim changes it: once it is claimed, its lease is in the group's [`Head`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    pub message: Uuid,
    pub sent: Micros,
    #[serde(flatten, with = "LeaseFields")]
    pub lease: Lease,
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    /// The FIFO group's name, escaped for use in keys. The stored format calls that a lane.
    pub lane: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<Number>,
    pub dead_letter_source: Option<String>,
    pub bytes: usize,
    /// `None` if it is in a [`Body`].
    pub envelope: Option<Base64>,
}

#[derive(Serialize, Deserialize)]
pub struct Body {
    pub envelope: Base64,
}

/// The consumers' end of a group. It exists while the group has messages, and every claim or
/// removal is conditional on it. Senders leave it alone, so they cannot starve consumers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub of: String,
    /// When the group is next ready. Groups are served in this order.
    pub due: Micros,
    pub removed: u64,
    /// The messages that have been claimed, in the group's order.
    pub held: Vec<Held>,
}

impl Listed for Head {
    fn list(&self) -> &'static str {
        HEADS
    }

    fn held_until(&self) -> Option<Micros> {
        self.held.iter().map(|held| held.lease.visible_at).max()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub id: String,
    pub sent: Micros,
    pub has_body: bool,
    #[serde(with = "LeaseFields")]
    pub lease: Lease,
}

/// The senders' end of a group. Every send is conditional on it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tail {
    pub of: String,
    /// The lowest counter that the next sequence number may have.
    pub next: Micros,
    pub added: u64,
    pub frozen: bool,
    /// Set while the group is empty, and so has no head.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Micros>,
}

impl Listed for Tail {
    fn list(&self) -> &'static str {
        if self.frozen || self.expires.is_some() { "closed-tails" } else { LIVE_TAILS }
    }
}

/// The answer to the first send with a deduplication id.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Marker {
    pub message: Uuid,
    pub number: Number,
    pub expires: Micros,
}

/// What one receive attempt was given.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub claims: Vec<AttemptClaim>,
    pub expires: Micros,
}

#[derive(Serialize, Deserialize)]
pub struct AttemptClaim {
    pub lane: String,
    pub id: String,
    #[serde(with = "LeaseFields")]
    pub lease: Lease,
}

/// A sequence number, as text that sorts as the number does.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Number(pub Sequence);

impl From<Number> for String {
    fn from(number: Number) -> Self {
        format!("{:032x}", number.0)
    }
}

impl TryFrom<String> for Number {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        Sequence::from_str_radix(&text, 16).map(Self)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Base64(pub Bytes);

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes.0)
    }
}

impl TryFrom<String> for Base64 {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).map(|all| Self(all.into()))
    }
}

impl Stored {
    pub fn new(Ingested { message, not_before }: &Ingested, now: Micros) -> Self {
        let Message { receives, first_received_at, ref envelope, .. } = *message;
        let visible_at = not_before.unwrap_or(now);
        Self {
            message: message.id,
            sent: message.sent_at,
            lease: Lease { visible_at, claimed_at: 0, receives, first_received_at },
            group: message.group.clone(),
            lane: None,
            sequence: None,
            dead_letter_source: message.dead_letter_source.clone(),
            bytes: envelope.len(),
            envelope: (envelope.len() <= INLINE_BYTES).then(|| Base64(envelope.clone())),
        }
    }

    pub fn into_message(self) -> Message {
        Message {
            id: self.message,
            envelope: self.envelope.map(|envelope| envelope.0).unwrap_or_default(),
            group: self.group,
            sequence: self.sequence.map(|number| number.0),
            sent_at: self.sent,
            receives: self.lease.receives,
            first_received_at: self.lease.first_received_at,
            dead_letter_source: self.dead_letter_source,
        }
    }
}

impl<T> Document<T> {
    pub(crate) fn new(key: Key, data: T) -> Self {
        Self { key, version: None, data }
    }

    pub(crate) fn with<U>(&self, data: U) -> Document<U> {
        Document { key: self.key.clone(), version: self.version.clone(), data }
    }

    pub(crate) fn deletion(&self) -> Write {
        Write::Delete(self.key.clone(), self.version.clone())
    }

    pub(crate) fn encode(&self) -> Document
    where
        T: Serialize,
    {
        let mut data = json!(self.data);
        data["format"] = FORMAT.into();
        self.with(data)
    }
}

impl Document {
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<Document<T>> {
        let id = &self.key.id;
        if self.data["format"].as_u64().is_some_and(|format| format > FORMAT) {
            let message = format!("document {id} needs a newer release of qferry");
            return Err(Error::new(ErrorKind::Unusable, message));
        }
        // The parser's own message could quote a message's content.
        let damaged = |_| Error::new(ErrorKind::Failed, format!("document {id} is damaged"));
        Ok(self.with(T::deserialize(&self.data).map_err(damaged)?))
    }

    /// A damaged message comes with its own text as its envelope. The gateway cannot open that,
    /// and so sets it aside.
    pub(crate) fn decode_message(&self, now: Micros) -> Result<Document<Stored>> {
        self.decode().or_else(|error| {
            if error.kind == ErrorKind::Unusable {
                return Err(error);
            }
            let text = Bytes::from(self.data.to_string());
            let message = Message::new(Uuid::nil(), text.clone(), None, now);
            let stored = Stored::new(&Ingested { message, not_before: Some(0) }, now);
            let lane = self.data["lane"].as_str().map(str::to_owned);
            Ok(self.with(Stored { envelope: Some(Base64(text)), lane, ..stored }))
        })
    }
}
