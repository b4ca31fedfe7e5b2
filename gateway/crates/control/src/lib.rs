//! The control store: queues, topics, placements, moves and small entries. It holds no messages.
//!
//! The statements are written once, for SQLite and PostgreSQL, over the [`database::Database`] trait.

pub mod database;
mod passive;
mod preview;
pub mod records;
mod replicas;
mod sqlite;
mod store;

pub use passive::Passive;
pub use preview::Preview;
pub use replicas::Replicas;
pub use sqlite::Sqlite;
pub use store::{PROMOTED, Store};
