//! The SQL stores on a failing database, network or machine.

mod clock;
mod disk;
mod failover;
mod locks;
mod login;
mod markers;
mod receipts;
mod replication;
pub mod support;
