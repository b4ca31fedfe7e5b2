//! SNS's actions.
//!
//! A topic is a resource on a backend, and each subscription has another there: its outbox. A publish
//! fills the outboxes in one transaction, and the `delivery` crate empties them.

mod call;
pub mod publish;
mod state;
pub mod subscriptions;
pub mod topics;

pub use call::Call;
pub use state::Sns;
