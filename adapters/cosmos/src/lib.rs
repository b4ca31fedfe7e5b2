//! Queues on Azure Cosmos DB for NoSQL. The rules are in `qferry-documents`; this is their store.
//!
//! Microsoft's driver asks the Azure metadata address about its machine when it starts. Only the
//! variable `COSMOS_DISABLE_IMDS` stops that: the driver has no option for it.
//!
//! This crate is internal to qferry.

mod account;
mod audit;
mod capacity;
mod containers;
mod error;
mod query;
mod resource_manager;
mod settings;
mod store;

pub use capacity::Capacity;
pub use settings::Settings;
