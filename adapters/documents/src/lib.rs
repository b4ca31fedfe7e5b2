//! Queue rules for stores of documents: a query finds candidates, and a conditional write owns
//! the claim. An adapter implements [`Store`], and [`Documents`] makes a backend of it. A
//! database with transactions over any rows needs only the smaller [`table::Table`].
//!
//! This crate is internal to qferry.

mod backend;
mod batches;
mod claim_state;
mod claims;
mod classic;
mod collection;
mod counts;
mod dead_letters;
mod fifo;
mod floors;
mod home;
mod inspect;
mod place;
mod proof;
mod purge;
mod receipts;
mod records;
mod seize;
mod store;
mod sweep;
pub mod table;

pub use backend::Documents;
pub use home::Home;
pub use store::*;
