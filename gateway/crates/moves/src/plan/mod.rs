//! Moving many queues: `survey` says what would happen and proposes waves, `check` holds a reviewed
//! plan against the estate, and `waves` runs it.

pub mod check;
pub mod file;
mod grouping;
pub mod survey;
pub mod waves;
