//! Delivering a topic's messages to its subscribers: claim, deliver, retry, dead-letter.
//!
//! A publish puts a message in the outbox of each subscription. A worker for each outbox empties it,
//! through the [`destination::Destination`] of the subscription's protocol.

mod addresses;
mod attempt;
mod aws_api;
mod aws_error;
mod context;
pub mod destination;
mod destinations;
pub mod envelope;
pub mod filtering;
pub mod functions;
mod kind;
pub mod last_error;
pub mod notification;
pub mod replay;
mod sha1_key;
pub mod signing;
mod subscribing;
mod web_client;
mod worker;

pub use context::Context;
pub use destinations::{Destinations, Settings};
pub use kind::Kind;
pub use worker::keep_delivering;
