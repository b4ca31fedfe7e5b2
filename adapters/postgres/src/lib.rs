//! The PostgreSQL backend: any number of replicas, and the database's clock.
//!
//! This crate is internal to qferry. Its API may change in any release; the schema is versioned.

mod address;
mod backend;
mod claim_cursors;
mod clock_steps;
mod connect;
mod cursor;
mod database;
mod error;
mod fast_path;
mod grouped_calls;
mod oldest;
mod open;
mod pace;
mod pool;
mod publications;
mod queues;
mod server;
mod settings;
mod setup;
mod shared_statements;
mod statements;
mod sweep;
mod tables;
mod tidy;
mod trust;
mod tunnel;
mod vacuum;
mod wakeups;

pub use address::ignored_parameters;
pub use backend::Postgres;
pub use database::quote;
pub use open::{begin_durably, claim_schema, drop_schema, has_table, probe};
pub use pool::{Loan, Pool, Query};
pub use publications::Unpublished;
pub use server::Server;
pub use settings::Settings;
