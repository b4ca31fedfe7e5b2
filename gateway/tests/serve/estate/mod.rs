//! Many queues at once: `qferry plan`, `migrate` with patterns and plans, finishes and inlets.
//!
//! A second gateway stands in for SQS and SNS, and a stub in front of it for Lambda.

mod drill;
mod inlets;
mod load;
mod origin;
mod plans;
mod scale;
