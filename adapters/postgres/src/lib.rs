//! The PostgreSQL backend: any number of replicas, and the database's clock.
//!
//! This crate is internal to qferry. Its API may change in any release; the schema is versioned.

mod backend;
mod bookmarks;
mod database;
mod error;
mod open;
mod publications;
mod queues;
mod settings;
mod shortcuts;
mod statements;
mod sweep;
mod tables;
mod together;
mod vacuum;
mod wakeups;

pub use backend::Postgres;
pub use open::{BEGIN_DURABLY, FIND_SCHEMA, LOCK_SCHEMA, create_schema, probe, quote};
pub use publications::Unpublished;
pub use settings::Settings;
