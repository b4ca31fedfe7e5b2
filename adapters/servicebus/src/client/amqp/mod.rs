//! AMQP 1.0 sessions and links, on `fe2o3-amqp`'s frames and types.
//!
//! That crate's own links do not pass on the broker's answer to a settlement, nor the end of a
//! drain. Without the first a lost lock goes unseen, and without the second messages are fetched
//! ahead.

mod broker_message;
mod channel;
mod connection;
mod dial;
mod node;
mod receiver;
mod sender;
mod session;

pub(super) use broker_message::read_message;
pub use broker_message::{Arrival, BrokerMessage};
pub(super) use channel::Channel;
pub(super) use connection::Connection;
pub use node::Node;
pub(super) use receiver::Mode;
pub use receiver::{Outcome, Receiver};
pub use sender::Sender;

use std::time::Duration;

/// How long the broker has for an answer. The gateway gives a whole call ten seconds.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(6);
