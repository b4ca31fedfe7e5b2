//! The keys and values of markers, by which a FIFO queue recognises a repeated send, ingest or
//! receive. These are stored formats.
//!
//! The keys of sends and ingests are in [`qferry_contract::dedup`].

use crate::{MessageKey, Row};
use prost::Message as _;
use qferry_contract::{Accepted, Message, Micros};
use uuid::Uuid;

/// A copy is known by its id alone: each attempt to copy it may have counted as a receive.
pub fn copy_key(message: &Message) -> String {
    format!("m {}", message.id.simple())
}

pub fn attempt_key(attempt_id: &str) -> String {
    format!("a {attempt_id}")
}

pub fn encode_accepted(accepted: Accepted) -> Vec<u8> {
    [*accepted.id.as_bytes(), accepted.sequence.unwrap_or_default().to_be_bytes()].concat()
}

pub fn decode_accepted(value: &[u8]) -> Option<Accepted> {
    let (id, sequence) = value.split_first_chunk()?;
    Some(Accepted { id: Uuid::from_bytes(*id), sequence: Row::sequence_from(sequence) })
}

/// What one receive attempt was given.
#[derive(prost::Message)]
pub struct Attempt {
    #[prost(message, repeated, tag = "1")]
    pub claims: Vec<AttemptClaim>,
}

#[derive(PartialEq, prost::Message)]
pub struct AttemptClaim {
    #[prost(int64, tag = "1")]
    sent_at: Micros,
    #[prost(bytes = "vec", tag = "2")]
    id: Vec<u8>,
    #[prost(string, tag = "3")]
    pub group: String,
    #[prost(int64, tag = "4")]
    claimed_at: Micros,
    #[prost(int64, tag = "5")]
    visible_at: Micros,
}

impl Attempt {
    pub fn value_of(rows: &[Row]) -> Vec<u8> {
        Self { claims: rows.iter().map(AttemptClaim::of).collect() }.encode_to_vec()
    }

    pub fn from_value(value: &[u8]) -> Option<Self> {
        Self::decode(value).ok()
    }
}

impl AttemptClaim {
    pub fn of(row: &Row) -> Self {
        Self {
            sent_at: row.key.sent_at,
            id: row.key.id.into(),
            group: row.group.clone().unwrap_or_default(),
            claimed_at: row.lease.claimed_at,
            visible_at: row.lease.visible_at,
        }
    }

    pub fn key(&self) -> MessageKey {
        MessageKey { sent_at: self.sent_at, id: Uuid::from_slice(&self.id).unwrap_or_default() }
    }
}
