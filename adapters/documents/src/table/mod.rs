//! All collections in one table, for a database whose transactions can span any rows.
//!
//! An adapter implements [`Table`]. [`open`] makes a backend of it, and
//! decides the rows' names and what the indexes hold.

mod naming;
mod rows;
mod setup;
mod store;

pub use rows::*;
pub use setup::{default_sweep_seconds, open, probe_commits};
