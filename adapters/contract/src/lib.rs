//! The contract between the gateway and its backends.
//!
//! This crate is internal to qferry. Its API may change in any release; the envelope may not.

pub mod assignment;
mod backend;
pub mod batching;
pub mod blocking;
pub mod broker;
mod capabilities;
pub mod clock;
pub mod dedup;
pub mod envelope;
mod error;
mod handover;
mod host;
mod inspect;
mod inventory;
pub mod lease;
mod message;
mod meter;
pub mod migrations;
pub mod names;
mod queue;
pub mod random;
mod settings;
pub mod tasks;
pub mod timing;
mod topics;
mod trial;

pub use backend::{Backend, Maintained};
pub use capabilities::check_capabilities;
pub use clock::{Clock, Micros, seconds};
pub use error::{Error, ErrorKind, Result};
pub use handover::{DedupRecord, Handover};
pub use host::{Hints, Host, KeyValueStore, MemoryKeyValueStore, Opener};
pub use inspect::{Inspect, Look, Looked, Position, Seen, Seized};
pub use inventory::{
    Connection, Described, Inventory, Page, QueueFunction, SignedCall, Subscriber,
};
pub use message::*;
pub use meter::{Meter, Reading};
pub use queue::*;
pub use settings::{Objection, PostgresSchema, Secret, Settings};
pub use topics::Topics;
pub use trial::TrialName;
