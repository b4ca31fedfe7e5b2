//! FIFO queues in PostgreSQL, with a broker beside it.
//!
//! PostgreSQL is the authority on every message, claim and receipt. The broker carries hints, or a
//! copy of each message that must come back before its first delivery.
//!
//! This crate is internal to qferry.

mod backend;
mod broker;
mod copies;
mod hints;
mod settings;
mod setup;
mod workers;

pub use settings::Settings;
