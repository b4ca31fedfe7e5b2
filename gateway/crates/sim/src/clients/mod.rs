//! Those who call the replicas.

mod batch;
pub mod consumer;
mod moves;
pub mod operator;
pub mod producer;
mod queues;
