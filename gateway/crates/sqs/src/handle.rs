//! Receipt handles: base64 of a version byte, the placement's id, the backend's receipt, and the
//! first 16 bytes of an HMAC-SHA-256 over all that.
//!
//! The alphabet is the standard one, as on AWS: its Python extended client cuts a handle at a `-`.
//! qferry 0.1.0 wrote the same bytes in the URL-safe alphabet, and those handles open too.
//!
//! In version 2, an IPv6 address and a port come before the receipt: the replica that holds it.
//! Versions 3 and 4 are 1 and 2 with the time of the receive after the placement's id.
//! Versions 17 to 20 are 1 to 4 with the message's id directly after the placement's.

use aws_lc_rs::{constant_time, hmac};
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use qferry_contract::{Micros, Receipt};
use qferry_rules::error::{Code, Result};
use std::net::{IpAddr, SocketAddr};
use uuid::Uuid;

const ANY_REPLICA: u8 = 1;
const OWNED: u8 = 2;
const TIMED: u8 = 3;
const TIMED_AND_OWNED: u8 = 4;
/// A bit that may be added to any of those.
const WITH_MESSAGE_ID: u8 = 16;
const TAG_BYTES: usize = 16;

/// AWS's own limit is 1,024, and a handle of ours may hold one of theirs.
const MAX_HANDLE_CHARS: usize = 1536;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handle {
    pub placement: Uuid,
    /// It is there if data events are audited, so that the record of a delete can name the message.
    pub message_id: Option<Uuid>,
    /// The peer listener of the only replica that can use the receipt.
    pub owner: Option<SocketAddr>,
    /// The time of the receive, in milliseconds that wrap around. With it, any replica can tell how
    /// long the consumer took.
    pub issued_at: Option<u32>,
    pub receipt: Receipt,
}

pub fn wrapped_millis(time: Micros) -> u32 {
    (time / 1000) as u32
}

pub struct Handles(hmac::Key);

impl Handles {
    pub fn new(key: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    pub fn issue(&self, handle: &Handle) -> String {
        let version = match (handle.issued_at, handle.owner) {
            (None, None) => ANY_REPLICA,
            (None, Some(_)) => OWNED,
            (Some(_), None) => TIMED,
            (Some(_), Some(_)) => TIMED_AND_OWNED,
        };
        let mut bytes = Vec::with_capacity(80 + handle.receipt.0.len());
        bytes.push(version | handle.message_id.map_or(0, |_| WITH_MESSAGE_ID));
        bytes.extend(handle.placement.as_bytes());
        bytes.extend(handle.message_id.iter().flat_map(Uuid::as_bytes));
        bytes.extend(handle.issued_at.into_iter().flat_map(u32::to_be_bytes));
        if let Some(owner) = handle.owner {
            bytes.extend(match owner.ip() {
                IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
                IpAddr::V6(address) => address.octets(),
            });
            bytes.extend(owner.port().to_be_bytes());
        }
        bytes.extend_from_slice(&handle.receipt.0);
        bytes.extend(hmac::sign(&self.0, &bytes).as_ref().iter().take(TAG_BYTES));
        BASE64_STANDARD_NO_PAD.encode(bytes)
    }

    pub fn open(&self, handle: &str) -> Result<Handle> {
        self.read(handle).ok_or_else(|| {
            Code::InvalidReceiptHandle.because("ReceiptHandle is not one that this service issued.")
        })
    }

    fn read(&self, handle: &str) -> Option<Handle> {
        let handle = Some(handle).filter(|text| text.len() <= MAX_HANDLE_CHARS)?;
        let bytes = BASE64_STANDARD_NO_PAD.decode(handle);
        let bytes = bytes.or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(handle)).ok()?;
        let (signed, tag) = bytes.split_last_chunk::<TAG_BYTES>()?;
        let expected = hmac::sign(&self.0, signed);
        constant_time::verify_slices_are_equal(expected.as_ref().get(..TAG_BYTES)?, tag).ok()?;
        let (version, rest) = signed.split_first()?;
        let (placement, rest) = rest.split_first_chunk()?;
        let (message_id, rest) = match version & WITH_MESSAGE_ID {
            0 => (None, rest),
            _ => rest.split_first_chunk().map(|(id, rest)| (Some(Uuid::from_bytes(*id)), rest))?,
        };
        let version = version & !WITH_MESSAGE_ID;
        let (issued_at, rest) = match version {
            TIMED | TIMED_AND_OWNED => rest
                .split_first_chunk()
                .map(|(time, rest)| (Some(u32::from_be_bytes(*time)), rest))?,
            _ => (None, rest),
        };
        let (owner, receipt) = match version {
            ANY_REPLICA | TIMED => (None, rest),
            OWNED | TIMED_AND_OWNED => {
                let (address, rest) = rest.split_first_chunk::<16>()?;
                let (port, rest) = rest.split_first_chunk()?;
                let address = IpAddr::from(*address).to_canonical();
                (Some((address, u16::from_be_bytes(*port)).into()), rest)
            }
            _ => return None,
        };
        let receipt = Receipt(Bytes::copy_from_slice(receipt));
        Some(Handle {
            placement: Uuid::from_bytes(*placement),
            message_id,
            owner,
            issued_at,
            receipt,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_opens_only_unchanged_and_under_its_key() {
        let (placement, receipt) = (Uuid::from_u128(7), Receipt(Bytes::from_static(b">>>>>?????")));
        let handles = Handles::new(b"key");
        let mut handle = String::new();
        for owner in [None, Some("[fd00::1]:1"), Some("10.0.0.1:9326")] {
            let owner = owner.map(|owner| owner.parse().unwrap());
            let (time, id) = (Some(u32::MAX), Some(Uuid::from_u128(9)));
            for (issued_at, message_id) in [(None, None), (None, id), (time, None), (time, id)] {
                let content =
                    Handle { placement, message_id, owner, issued_at, receipt: receipt.clone() };
                handle = handles.issue(&content);
                assert!(handle.contains('+') && handle.contains('/'), "{handle}");
                let url_safe = handle.replace('+', "-").replace('/', "_");
                assert_eq!(handles.open(&url_safe), Ok(content.clone()));
                assert_eq!(handles.open(&handle), Ok(content));
            }
        }
        assert!(Handles::new(b"other").open(&handle).is_err());
        for at in 0..handle.len() {
            let mut forged = handle.clone();
            forged.replace_range(at..=at, if &handle[at..=at] == "A" { "Q" } else { "A" });
            assert!(handles.open(&forged).is_err() && handles.open(&handle[..at]).is_err(), "{at}");
        }
    }
}
