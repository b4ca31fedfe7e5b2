//! Accounts for every message in what the clients of a queue saw. The drill and the simulator both
//! record a [`history::History`], drain the queue, and call [`check`].

mod check;
pub mod dead_letters;
pub mod history;
mod removals;
mod violations;

pub use check::{Counts, check};
pub use violations::{Affected, Violations};
