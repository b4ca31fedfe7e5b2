//! Decoding and encoding frames and messages.

use crate::faults::Refusal;
use anyhow::Context;
use bytes::BytesMut;
use fe2o3_amqp::frames::amqp::{Frame, FrameDecoder};
use fe2o3_amqp::types::messaging::annotations::OwnedKey;
use fe2o3_amqp::types::messaging::message::__private::{Deserializable, Serializable};
use fe2o3_amqp::types::messaging::{Body, Message};
use fe2o3_amqp::types::primitives::Value;
use tokio_util::codec::Decoder;

pub const MAX_FRAME_BYTES: u32 = 65_536;
/// Small, so that a client which ignores the session's window is found out.
pub const WINDOW: u32 = 500;

const DISPOSITION: [u8; 3] = [0x00, 0x53, 0x15];

pub type Sections = Message<Body<Value>>;

/// Microsoft's client gives a dead letter's reason a string for a key, where AMQP has a symbol.
pub fn read_frame(mut bytes: BytesMut) -> anyhow::Result<Frame> {
    let (header, body) = bytes.split_at_checked(4).context("the frame is too short")?;
    if body.starts_with(&DISPOSITION) && body.windows(10).any(|text| text == b"DeadLetter") {
        let mended = serde_amqp::to_vec(&with_symbol_keys(serde_amqp::from_slice(body)?))?;
        bytes = [header, &mended].concat()[..].into();
    }
    FrameDecoder {}.decode(&mut bytes)?.context("the frame is empty")
}

fn with_symbol_keys(value: Value) -> Value {
    let symbol = |key| if let Value::String(text) = key { Value::Symbol(text.into()) } else { key };
    match value {
        Value::Described(mut it) => {
            it.value = with_symbol_keys(it.value);
            Value::Described(it)
        }
        Value::List(all) => Value::List(all.into_iter().map(with_symbol_keys).collect()),
        Value::Map(all) => Value::Map(all.into_iter().map(|(key, it)| (symbol(key), it)).collect()),
        other => other,
    }
}

pub fn decode(encoded: &[u8]) -> Result<Sections, Refusal> {
    let message = serde_amqp::from_slice::<Deserializable<Sections>>(encoded);
    message.map(|it| it.0).map_err(|_| Refusal::invalid("The message cannot be decoded."))
}

pub fn encode(message: Sections) -> Vec<u8> {
    serde_amqp::to_vec(&Serializable(message)).unwrap_or_default()
}

pub fn annotation<'a>(message: &'a Sections, name: &str) -> Option<&'a Value> {
    message.message_annotations.as_ref()?.0.get(&OwnedKey::from(name))
}
