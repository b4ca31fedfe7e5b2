//! Queues on Azure Service Bus.
//!
//! [`client`] talks to a namespace and knows nothing of SQS. The rest is the adapter.
//!
//! Limits are cited by the name of Microsoft's article, under
//! `learn.microsoft.com/azure/service-bus-messaging`.
//!
//! This crate is internal to qferry.

mod audit;
mod backend;
pub mod client;
mod entities;
mod inventory;
mod queues;
mod settings;
mod setup;
mod signals;
mod stamp;
mod tier;

pub use inventory::Inventory;
pub use settings::Settings;
pub use signals::Signals;
pub use stamp::check as check_stamp;
pub use tier::Tier;
