//! Triggers: consumers inside the gateway, which give a queue's messages to a function.
//!
//! `runner` shares the triggers among the replicas, through the `ledger`. For each of its own it
//! starts batches as fast as `pace` allows. `batch` takes one from its claim to its delete, and
//! `formats` writes the calls. Triggers come from `declared`, and from Lambda's API in `mappings`.

mod batch;
pub mod declared;
mod formats;
mod held;
mod ledger;
pub mod mappings;
mod pace;
mod partial_response;
pub mod runner;
mod state;
pub mod status;

pub use state::{Known, MOST_TRIGGERS, Trigger, Triggers};
