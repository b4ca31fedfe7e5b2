//! A deterministic simulator: several replicas, their control store and their backends on one thread,
//! under a paused clock. A seed decides everything. `docs/simulator.md` has the guide.
//!
//! This crate is internal to qferry.

mod backends;
mod batch;
mod clients;
mod cluster;
mod coverage;
mod draw;
mod function;
mod injector;
mod observer;
mod records;
mod run;
mod scenario;
mod trace;
mod verdict;
mod world;

pub use batch::{Summary, run_seeds};
pub use coverage::Coverage;
pub use run::{Outcome, run_seed, trace_seed};
