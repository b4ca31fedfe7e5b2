//! Queues on Google Cloud Pub/Sub.
//!
//! This crate is internal to qferry. Limits are cited from `google/pubsub/v1/pubsub.proto` and from
//! Google's page on quotas.

mod audit;
mod backend;
mod client;
mod probe;
mod puller;
mod resources;
mod settings;
mod setup;
mod subscription_checks;
mod unclaimed;

pub use client::{Client, Pulled};
pub use googleapis_tonic_google_pubsub_v1::google::pubsub::v1 as proto;
pub use resources::Wanted;
pub use settings::Settings;
