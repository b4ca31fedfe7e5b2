//! Those who call the replicas.

mod batch;
pub mod consumer;
mod moves;
pub mod operator;
mod plans;
pub mod producer;
mod queues;
