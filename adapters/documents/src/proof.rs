//! What a receipt says about a delivery.

use crate::Document;
use crate::place::Place;
use crate::records::Stored;
use qferry_contract::{Micros, Receipt};

/// The content of a receipt.
pub struct Proof {
    pub generation: u32,
    /// The FIFO group's escaped name, or a standard queue's shard.
    pub lane: String,
    pub claimed_at: Micros,
    pub id: String,
}

impl Proof {
    pub fn of(place: &Place<'_>, message: &Document<Stored>) -> Self {
        let shard = || message.key.partition.split_once('-').unwrap_or_default().1.to_owned();
        Self {
            generation: place.generation(),
            lane: message.data.lane.clone().unwrap_or_else(shard),
            claimed_at: message.data.lease.claimed_at,
            id: message.key.id.clone(),
        }
    }

    pub fn to_receipt(&self) -> Receipt {
        let Self { generation, lane, claimed_at, id } = self;
        Receipt(format!("{generation} {lane} {claimed_at} {id}").into())
    }

    pub fn from_receipt(receipt: &Receipt) -> Option<Self> {
        let mut parts = str::from_utf8(&receipt.0).ok()?.splitn(4, ' ');
        Some(Self {
            generation: parts.next()?.parse().ok()?,
            lane: parts.next()?.into(),
            claimed_at: parts.next()?.parse().ok()?,
            id: parts.next()?.into(),
        })
    }
}
