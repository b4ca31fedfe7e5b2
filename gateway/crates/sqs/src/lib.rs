//! SQS's actions, with a module for each group. Both wire protocols lead here.

mod call;
pub mod handle;
pub mod peers;
pub mod permissions;
pub mod queues;
pub mod receipts;
pub mod receive;
pub mod redrive_runner;
pub mod redrive_tasks;
mod redriving;
pub mod send;
pub mod settings;
pub mod single;
mod state;
mod steps;
pub mod tags;

pub use call::Call;
pub use state::Sqs;
