//! Batching: requests that arrive while a call is in progress go out together in the next one.
//!
//! A [`Batcher`] holds the waiting requests, and its [`Pacing`] says when the next call starts.
//! What a batch is, and what a call does with it, is up to the user.

mod batcher;
mod pacing;
mod wait;

pub use batcher::Batcher;
pub use pacing::Pacing;
pub use wait::BatchWait;
