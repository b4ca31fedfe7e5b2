//! Profile cards: what each mapping of SQS onto a backend can do.
//!
//! This crate is internal to qferry. Its API may change in any release; the card format may not.

pub mod admission;
mod capabilities;
pub mod card;
mod ceilings;
mod embedded;
pub mod explain;
pub mod features;
pub mod input;
mod kind;
mod library;
pub mod moving;
mod narrowing;
pub mod plan;
mod rules;

pub use admission::{Demand, Refusal, Tolerance, admit};
pub use capabilities::{Batching, Capabilities};
pub use card::{Card, QueueType};
pub use kind::BackendKind;
pub use library::{Library, LoadError, load_card, review_card};
