//! The parts of a Service Bus message that qferry uses, and their places in AMQP's sections
//! ("Messages" in `service-bus-amqp-protocol-guide`).

use super::session::Delivery;
use crate::client::{Answer, Cause, Fault};
use bytes::Bytes;
use fe2o3_amqp::types::messaging::annotations::OwnedKey;
use fe2o3_amqp::types::messaging::message::__private::{Deserializable, Serializable};
use fe2o3_amqp::types::messaging::{
    ApplicationProperties, Body, Data, Message, MessageAnnotations, MessageId, Properties,
};
use fe2o3_amqp::types::primitives::{SimpleValue, Value};
use uuid::Uuid;

const SCHEDULED_FOR: &str = "x-opt-scheduled-enqueue-time";
const GENERATION: &str = "qferry-generation";

pub type Sections = Message<Body<Value>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BrokerMessage {
    /// What duplicate detection goes by. At most 128 characters, as is `session`.
    pub id: String,
    pub session: Option<String>,
    /// In Unix milliseconds.
    pub scheduled_for: Option<i64>,
    pub generation: Option<i64>,
    /// Empty if a message that arrived has no readable data section.
    pub body: Bytes,
}

#[derive(Debug)]
pub struct Arrival {
    pub native: BrokerMessage,
    pub delivery_id: u32,
    pub lock_token: Uuid,
    pub sequence: i64,
    /// This one included.
    pub deliveries: u32,
    /// In Unix milliseconds.
    pub locked_until: Option<i64>,
}

impl BrokerMessage {
    /// Its sections around another body.
    pub(super) fn around(&self, data: Vec<Data>) -> Sections {
        let properties = Properties {
            message_id: Some(MessageId::String(self.id.clone())),
            group_id: self.session.clone(),
            ..Properties::default()
        };
        let due = |at: i64| [(SCHEDULED_FOR.into(), Value::Timestamp(at.into()))];
        let generation = |number| [(GENERATION.to_owned(), SimpleValue::Long(number))];
        Message {
            message_annotations: (self.scheduled_for)
                .map(|at| MessageAnnotations(due(at).into_iter().collect())),
            application_properties: (self.generation)
                .map(|number| ApplicationProperties(generation(number).into_iter().collect())),
            properties: Some(properties),
            ..bare(Body::Data(data.into()))
        }
    }

    pub(super) fn encode(&self) -> Answer<Vec<u8>> {
        encode(self.around(vec![Data(self.body.to_vec().into())]))
    }

    fn of(message: Sections) -> Self {
        let properties = message.properties.unwrap_or_default();
        let id = match properties.message_id {
            Some(MessageId::String(id)) => id,
            _ => String::new(),
        };
        let generation =
            match message.application_properties.as_ref().and_then(|it| it.0.get(GENERATION)) {
                Some(SimpleValue::Long(number)) => Some(*number),
                _ => None,
            };
        let data = match message.body {
            Body::Data(sections) => sections.into_iter().next(),
            _ => None,
        };
        let body = data.map(|data| data.0.into_vec().into()).unwrap_or_default();
        Self { id, session: properties.group_id, scheduled_for: None, generation, body }
    }
}

impl From<Delivery> for Arrival {
    fn from(delivery: Delivery) -> Self {
        let message = decode(&delivery.payload);
        let number = |name: &str| match message
            .message_annotations
            .as_ref()?
            .0
            .get(&OwnedKey::from(name))?
        {
            Value::Long(number) => Some(*number),
            Value::Timestamp(time) => Some(time.milliseconds()),
            _ => None,
        };
        let earlier = message.header.as_ref().map_or(0, |header| header.delivery_count);
        Self {
            delivery_id: delivery.id,
            // The tag is the token as .NET lays out a GUID.
            lock_token: Uuid::from_slice_le(&delivery.tag).unwrap_or_default(),
            sequence: number("x-opt-sequence-number").unwrap_or_default(),
            deliveries: earlier.saturating_add(1),
            locked_until: number("x-opt-locked-until"),
            native: BrokerMessage::of(message),
        }
    }
}

pub fn read_message(encoded: &[u8]) -> BrokerMessage {
    BrokerMessage::of(decode(encoded))
}

pub fn bare(body: Body<Value>) -> Sections {
    Message {
        header: None,
        delivery_annotations: None,
        message_annotations: None,
        properties: None,
        application_properties: None,
        body,
        footer: None,
    }
}

pub fn encode(message: Sections) -> Answer<Vec<u8>> {
    let encoded = serde_amqp::to_vec(&Serializable(message));
    encoded.map_err(|_| Fault::new(Cause::Other, "a message could not be encoded"))
}

/// What cannot be read is empty, so that one such message does not take its link down.
pub fn decode(encoded: &[u8]) -> Sections {
    let message = serde_amqp::from_slice::<Deserializable<Sections>>(encoded);
    message.map_or_else(|_| bare(Body::Empty), |message| message.0)
}
