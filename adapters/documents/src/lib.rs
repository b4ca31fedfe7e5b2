//! Queue rules for stores of documents: a query finds candidates, and a conditional write owns
//! the claim. An adapter implements [`Store`], and [`Documents`] makes a backend of it.
//!
//! This crate is internal to qferry.

mod backend;
mod batches;
mod claim_state;
mod claims;
mod classic;
mod collection;
mod counts;
mod fifo;
mod home;
mod place;
mod proof;
mod purge;
mod receipts;
mod records;
mod store;
mod sweep;

pub use backend::Documents;
pub use home::Home;
pub use store::*;
