//! A client of one namespace: AMQP for messages, and the REST API for entities.
//!
//! It never retries. A link that has ended stays so, and [`Reopening`] makes the next one.

mod amqp;
mod credential;
mod description;
mod endpoint;
mod fault;
mod locks;
mod management;
mod namespace;
mod reopening;

pub use amqp::{Arrival, BrokerMessage, Node, Outcome, Receiver, Sender};
pub use credential::Credential;
pub use description::{Description, Span};
pub use endpoint::Endpoint;
pub use fault::{Answer, Cause, Fault};
pub use locks::Locked;
pub use namespace::Namespace;
pub use reopening::{Link, Reopening};

use qferry_contract::Clock;
use qferry_contract::clock::SystemClock;

/// The broker's times are wall-clock times, whichever clock the gateway was given.
pub(crate) fn unix_millis() -> i64 {
    SystemClock.now() / 1000
}
