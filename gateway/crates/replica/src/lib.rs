//! One gateway without its listeners: the services put together, and their background work.
//!
//! The `qferry` binary runs one of these, and the simulator runs several on one thread.

mod background;
pub mod declared;
mod expiries;
mod services;
mod stores;

pub use services::{Replica, Settings};
pub use stores::{StoreSettings, Stores};
