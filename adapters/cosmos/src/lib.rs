//! Queues on Azure Cosmos DB for NoSQL. The rules are in `qferry-documents`; this is their store.
//!
//! This crate is internal to qferry.

mod account;
mod audit;
mod capacity;
mod containers;
mod error;
mod login;
mod query;
mod regions;
mod resource_manager;
mod settings;
mod store;

pub use account::NO_METADATA_CALL;
pub use capacity::Capacity;
pub use settings::Settings;
