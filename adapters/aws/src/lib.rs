//! Queues that stay on an existing SQS endpoint.
//!
//! This crate is internal to qferry. Nothing of ours goes into a message, so other clients can use
//! the same queues. Limits are cited from the SQS API Reference, by the name of the action.

mod backend;
mod claim;
mod encryption;
mod error;
mod inventory;
mod lambda;
mod lifecycle;
mod message;
mod origin;
mod receipts;
mod recent_ingests;
mod resource;
mod send;
mod settings;

pub use settings::Settings;
