//! The queues, topics and triggers that the configuration declares.
//!
//! Each record keeps its declaration as it was last applied. Only what has changed in the
//! declaration since then is applied, so whatever else clients have set stands.

mod changes;
mod draining;
mod preview;
mod queues;
mod retention;
mod rollout;
mod runner;
mod settings;
mod topics;

pub(crate) use draining::remove_drained;
pub use preview::preview;
pub use runner::Declarations;
pub use settings::{Declared, DeclaredQueue, DeclaredSubscription, DeclaredTopic};
