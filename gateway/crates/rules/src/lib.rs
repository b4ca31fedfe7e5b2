//! What SQS and SNS accept and refuse: names, attributes, messages, policies and filters.
//!
//! Nothing here reads a store or the network, so the services and `qferry validate` share these rules.

pub mod accounts;
pub mod attributes;
pub mod batch;
pub mod caller;
pub mod content;
pub mod encryption;
pub mod error;
pub mod identity;
pub mod names;
pub mod params;
pub mod policy;
pub mod redrive;
pub mod sns;
pub mod tags;
pub mod triggers;
