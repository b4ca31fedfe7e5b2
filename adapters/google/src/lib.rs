//! What the Google adapters share: sign-in, gRPC connections and their errors.
//!
//! This crate is internal to qferry.

mod access;
mod channels;
mod connection;
mod credentials;
mod database;
mod error;
mod permissions;

pub use access::Access;
pub use connection::{Connection, operation};
pub use database::{Answer, Database, check_id};
pub use error::classify;
pub use permissions::{PROJECT_PERMISSIONS, lacking_permissions};
