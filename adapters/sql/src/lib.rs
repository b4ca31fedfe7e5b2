//! The queue engine that the SQL backends share.
//!
//! Each function here is the body of one transaction, written over the statements in [`Tables`].
//! A backend supplies those statements and the transaction, and no queue rule of its own.
//!
//! This crate is internal to qferry. Its API may change in any release.

mod claim;
mod expire;
mod groups;
pub mod handover;
mod inspect;
mod markers;
pub mod publication;
mod receipts;
mod replay;
mod rows;
mod seize;
mod send;
mod tables;
mod topics;

pub use claim::claim;
pub use expire::{Expiries, SWEEP_ROWS, SWEEP_STEPS, expire};
pub use inspect::{blocked_groups, browse, look, oldest};
pub use markers::decode_accepted;
pub use receipts::{change_visibility, settle};
pub use rows::*;
pub use seize::seize;
pub use send::{Arrival, confirm_ingest, ingest, send, until_confirmed};
pub use tables::Tables;
pub use topics::publish;
