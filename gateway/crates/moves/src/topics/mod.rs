//! Moving a topic to another backend that can hold topics.
//!
//! `request` stores a job for each topic, and `run` takes it through the stages of
//! [`TopicStage`](qferry_control::records::TopicStage). The topic's record says how far the move has
//! come, so any replica can go on with it.

mod copying;
mod cut;
pub mod request;
pub(crate) mod run;
pub(crate) mod task;
