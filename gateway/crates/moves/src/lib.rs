//! Moving live queues to another backend.
//!
//! `request` checks a move and begins it. `runner` finds the moves that no replica holds, and `run`
//! takes each through its stages. `finish` ends a sweep, and `plan` moves many queues in waves.
//! `topics` moves topics.

pub mod carrying;
mod consumers;
mod copier;
mod decision;
mod estate;
mod family;
pub mod finish;
mod inlets;
mod job;
pub mod origin;
pub mod plan;
mod progress;
mod quiet;
mod rejection;
pub mod report;
pub mod request;
mod run;
pub mod runner;
mod stages;
mod state;
pub mod topics;
pub mod usage;

pub use rejection::{PASSIVE, Rejection};
pub use state::Moves;
