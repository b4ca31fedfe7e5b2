//! Queues on Google Cloud Spanner. The rules are in `qferry-documents`; this is their table.
//!
//! This crate is internal to qferry. Limits are cited from `google/spanner/v1/spanner.proto` and
//! from Google's page "Quotas and limits".

mod client;
mod mutations;
mod query;
mod schema;
mod settings;
mod table;
mod values;

pub use settings::Settings;
