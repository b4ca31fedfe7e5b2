//! Moving a live queue to another backend.
//!
//! `request` checks a move and begins it. `runner` finds the moves that no replica holds, and `run`
//! takes each through its stages.

mod copier;
mod progress;
mod quiet;
pub mod report;
pub mod request;
mod run;
pub mod runner;
mod stages;
mod state;
pub mod usage;

pub use state::Moves;
