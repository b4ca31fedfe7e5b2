//! Queues and topics that are ready for calls, and everything between a call and its backend.
//!
//! That is routing, caching, batching, long polls, retries, encryption and the memory budget.

pub mod audit;
pub mod backends;
pub mod budget;
pub mod catalog;
mod claim_counts;
pub mod claiming;
pub mod depth;
pub mod encryption;
pub mod keys;
pub mod metrics;
pub mod moving;
pub mod opening;
pub mod queue;
pub mod queue_client;
pub mod routes;
pub mod summary;
pub mod topics;
pub mod usage;
