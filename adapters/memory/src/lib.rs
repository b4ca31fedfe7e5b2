//! A backend in memory, for tests and the simulator. It is no kind that a user can configure.
//!
//! With every switch on, it is the SQL engine over ordered maps. Each switch that is off takes the
//! ability away, and does what is hardest on the gateway among the things that such a backend may do.
//!
//! This crate is internal to qferry.

mod backend;
mod optional;
mod resource;
mod rows;
mod store;
mod switches;
mod tables;

pub use rows::MemoryTable;
pub use store::{Memory, RowCounts};
pub use switches::Switches;

#[cfg(test)]
mod tests;
