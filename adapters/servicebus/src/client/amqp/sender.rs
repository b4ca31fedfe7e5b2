//! A link that sends to a queue.

use super::broker_message::encode;
use super::channel::link_to;
use super::{BrokerMessage, Channel};
use crate::client::{Answer, Link};
use fe2o3_amqp::types::definitions::Role;
use fe2o3_amqp::types::messaging::Data;
use std::time::Duration;

/// Microsoft's format for a message whose data sections are each a whole message.
const BATCH_FORMAT: u32 = 0x8001_3700;

pub struct Sender {
    channel: Channel,
    max_message_bytes: Option<u64>,
}

impl Sender {
    pub(in crate::client) async fn attach(channel: Channel, queue: &str) -> Answer<Self> {
        channel.meter.count("attach");
        let peer = channel.attach(link_to(queue, Role::Sender), Duration::ZERO).await?;
        Ok(Self { channel, max_message_bytes: peer.max_message_size.filter(|most| *most > 0) })
    }

    /// The broker's limit on one send, with its properties.
    pub fn max_message_bytes(&self) -> Option<u64> {
        self.max_message_bytes
    }

    /// Stores all of the messages, in order, or none. They must be of one session, or of none.
    pub async fn send(&self, natives: &[BrokerMessage]) -> Answer<()> {
        let (message, format) = match natives {
            [] => return Ok(()),
            [only] => (only.encode()?, 0),
            [first, ..] => {
                let sections = natives.iter().map(|native| Ok(Data(native.encode()?.into())));
                let cover =
                    BrokerMessage { scheduled_for: None, generation: None, ..first.clone() };
                (encode(cover.around(sections.collect::<Answer<_>>()?))?, BATCH_FORMAT)
            }
        };
        self.channel.meter.count("send");
        self.channel.transfer(message.into(), format).await
    }
}

impl Link for Sender {
    fn is_open(&self) -> bool {
        self.channel.is_open()
    }
}
