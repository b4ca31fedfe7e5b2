//! An operator's work on single messages, which SQS itself has no actions for.

pub mod removal;
pub mod search;
mod sides;
