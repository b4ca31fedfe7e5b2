//! The qferry gateway: its command line and configuration, its listeners, and its choice of adapters.
//!
//! The rest is in the crates under `crates/`. This library is internal: it exists for the `qferry`
//! binary and its tests, and may change in any release.

pub mod cli;
pub mod config;
mod control;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod server;
