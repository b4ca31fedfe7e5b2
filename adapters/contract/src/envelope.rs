//! The one encoding of a message that every store holds.
//!
//! `"QF"`, a version byte, a Protocol Buffers `Frame`, and the CRC-32 of all that, big-endian.

use crate::Message;
use bytes::{BufMut, Bytes};
use prost::Message as _;
use std::collections::BTreeMap;
use uuid::Uuid;

const MAGIC: &[u8; 2] = b"QF";
const VERSION: u8 = 1;

/// What a sender gave, and a receiver gets back.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Content {
    #[prost(string, tag = "1")]
    pub body: String,
    /// Sorted by name.
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "3")]
    pub sender_id: String,
    #[prost(string, optional, tag = "4")]
    pub dedup_id: Option<String>,
    #[prost(string, optional, tag = "5")]
    pub trace_header: Option<String>,
    /// On a message that is in a topic's archive or outbox.
    #[prost(message, optional, boxed, tag = "6")]
    pub notice: Option<Box<Notice>>,
    /// The MD5 that the send was answered with, which spares each receive the work. It may be empty.
    #[prost(bytes = "vec", tag = "7")]
    pub body_md5: Vec<u8>,
}

/// What SNS keeps of a message beside its body and attributes.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Notice {
    /// `Notification`, or a kind of confirmation.
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub message_id: String,
    #[prost(int64, tag = "3")]
    pub published_at: i64,
    #[prost(string, optional, tag = "4")]
    pub subject: Option<String>,
    /// The body is a JSON object, with a text for each protocol.
    #[prost(bool, tag = "5")]
    pub per_protocol: bool,
    #[prost(string, optional, tag = "6")]
    pub group: Option<String>,
    #[prost(uint32, tag = "7")]
    pub signature_version: u32,
    /// By the key of the text that each covers: a protocol, or `default`.
    #[prost(btree_map = "string, bytes", tag = "8")]
    pub signatures: BTreeMap<String, Vec<u8>>,
    /// The token in a confirmation request.
    #[prost(string, optional, tag = "9")]
    pub token: Option<String>,
    #[prost(bool, tag = "10")]
    pub replayed: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    /// `String`, `Number` or `Binary`, with its label if it has one.
    #[prost(string, tag = "2")]
    pub data_type: String,
    #[prost(bytes = "vec", tag = "3")]
    pub value: Vec<u8>,
}

#[derive(prost::Message)]
struct Frame {
    /// The key that `content` is encrypted with, if any.
    #[prost(string, optional, tag = "1")]
    key_id: Option<String>,
    #[prost(bytes = "bytes", tag = "2")]
    content: Bytes,
    #[prost(message, optional, tag = "3")]
    history: Option<History>,
}

/// What a SQL store keeps in columns, and a broker has no place for.
#[derive(Clone, PartialEq, prost::Message)]
struct History {
    #[prost(bytes = "vec", tag = "1")]
    id: Vec<u8>,
    #[prost(int64, tag = "2")]
    sent_at: i64,
    #[prost(uint32, tag = "3")]
    receives: u32,
    #[prost(int64, optional, tag = "4")]
    first_received_at: Option<i64>,
    #[prost(string, optional, tag = "5")]
    dead_letter_source: Option<String>,
    #[prost(string, optional, tag = "6")]
    group: Option<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a qferry envelope")]
    Foreign,
    #[error("its envelope is damaged")]
    Corrupt,
    /// The message is sound, and a replica of a newer release can deliver it.
    #[error("its envelope needs a newer release of qferry")]
    Newer,
    /// The message is sound, and a replica with its key can deliver it.
    #[error("the key that it is encrypted with is missing")]
    Locked,
}

impl Unreadable {
    /// Whether it must be kept where it is.
    pub fn is_sound(&self) -> bool {
        matches!(self, Self::Newer | Self::Locked)
    }
}

pub fn seal(content: &Content) -> Bytes {
    Frame { key_id: None, content: content.encode_to_vec().into(), history: None }.write()
}

/// `encrypt` gets the encoded content.
pub fn seal_encrypted<E>(
    content: &Content,
    key_id: &str,
    encrypt: impl FnOnce(Vec<u8>) -> Result<Vec<u8>, E>,
) -> Result<Bytes, E> {
    let content = encrypt(content.encode_to_vec())?.into();
    Ok(Frame { key_id: Some(key_id.into()), content, history: None }.write())
}

/// The key that the content is encrypted with, if any, and the content as it is stored.
pub fn unseal(envelope: &Bytes) -> Result<(Option<String>, Bytes), Unreadable> {
    Frame::read(envelope).map(|frame| (frame.key_id, frame.content))
}

impl Content {
    /// The size as SQS counts it: the body, and each attribute's name, type and value.
    pub fn counted_bytes(&self) -> usize {
        let size = |it: &Attribute| it.name.len() + it.data_type.len() + it.value.len();
        self.body.len() + self.attributes.iter().map(size).sum::<usize>()
    }

    pub fn from_plain(encoded: impl bytes::Buf) -> Result<Self, Unreadable> {
        Self::decode(encoded).map_err(|_| Unreadable::Corrupt)
    }
}

/// Opens an envelope that is not encrypted.
pub fn open(envelope: &Bytes) -> Result<Content, Unreadable> {
    match unseal(envelope)? {
        (None, content) => Content::from_plain(content),
        (Some(_), _) => Err(Unreadable::Locked),
    }
}

/// The message's envelope with its id and history inside, but not its sequence number.
/// An envelope that cannot be read is passed on as it is, to be set aside where it arrives.
pub fn pack(message: &Message) -> Bytes {
    let Ok(frame) = Frame::read(&message.envelope) else { return message.envelope.clone() };
    let history = History {
        id: message.id.into(),
        sent_at: message.sent_at,
        receives: message.receives,
        first_received_at: message.first_received_at,
        dead_letter_source: message.dead_letter_source.clone(),
        group: message.group.clone(),
    };
    Frame { history: Some(history), ..frame }.write()
}

pub fn unpack(packed: &Bytes) -> Result<Message, Unreadable> {
    let mut frame = Frame::read(packed)?;
    let history = frame.history.take().ok_or(Unreadable::Foreign)?;
    Ok(Message {
        id: Uuid::from_slice(&history.id).map_err(|_| Unreadable::Corrupt)?,
        envelope: frame.write(),
        group: history.group,
        sequence: None,
        sent_at: history.sent_at,
        receives: history.receives,
        first_received_at: history.first_received_at,
        dead_letter_source: history.dead_letter_source,
    })
}

impl Frame {
    fn write(&self) -> Bytes {
        let mut envelope = Vec::with_capacity(self.encoded_len() + 7);
        envelope.put_slice(MAGIC);
        envelope.put_u8(VERSION);
        // Encoding fails only for lack of room, and a vector grows.
        let _ = self.encode(&mut envelope);
        envelope.put_u32(crc32fast::hash(&envelope));
        envelope.into()
    }

    fn read(envelope: &Bytes) -> Result<Self, Unreadable> {
        if !envelope.starts_with(MAGIC) {
            return Err(Unreadable::Foreign);
        }
        let (covered, checksum) = envelope.split_last_chunk().ok_or(Unreadable::Corrupt)?;
        if crc32fast::hash(covered) != u32::from_be_bytes(*checksum) {
            return Err(Unreadable::Corrupt);
        }
        let [_, _, VERSION, frame @ ..] = covered else { return Err(Unreadable::Newer) };
        Self::decode(envelope.slice_ref(frame)).map_err(|_| Unreadable::Corrupt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Content {
        let attribute = Attribute { name: "n".into(), data_type: "Binary".into(), value: vec![0] };
        Content {
            body: "hi".into(),
            attributes: vec![attribute],
            sender_id: "me".into(),
            dedup_id: Some("d".into()),
            trace_header: Some("t".into()),
            ..Content::default()
        }
    }

    #[test]
    fn version_1_keeps_its_bytes() {
        let covered = b"QF\x01\x12\x1e\x0a\x02hi\x12\x0e\x0a\x01n\x12\x06Binary\x1a\x01\x00\
                        \x1a\x02me\x22\x01d\x2a\x01t";
        let stored = Bytes::from([&covered[..], &crc32fast::hash(covered).to_be_bytes()].concat());
        assert_eq!(seal(&sample()), stored);
        assert_eq!(open(&stored), Ok(sample()));
    }

    #[test]
    fn the_longest_history_comes_back_and_fits_the_room_kept_for_it() {
        let message = Message {
            receives: u32::MAX,
            first_received_at: Some(i64::MAX),
            dead_letter_source: Some("a".repeat("arn:aws:sqs:::".len() + 63 + 12 + 80)),
            ..Message::new(Uuid::max(), seal(&sample()), None, i64::MAX)
        };
        let packed = pack(&message);
        let added = (packed.len() - message.envelope.len()) as u64;
        assert!(added <= qferry_profiles::card::HISTORY_BYTES, "{added}");
        assert_eq!(unpack(&packed), Ok(message));
        assert_eq!(unpack(&seal(&sample())), Err(Unreadable::Foreign));
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let sealed = seal(&sample());
        let is_damage = |bytes| matches!(open(&bytes), Err(why) if why != Unreadable::Newer);
        for at in 0..sealed.len() {
            assert!(is_damage(sealed.slice(..at)), "cut at {at}");
            for bit in 0..8 {
                let mut flipped = sealed.to_vec();
                flipped[at] ^= 1 << bit;
                assert!(is_damage(flipped.into()), "bit {bit} of byte {at}");
            }
        }
    }
}
