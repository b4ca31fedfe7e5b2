//! Queues on Google Cloud Firestore. The rules are in `qferry-documents`; this is their table.
//!
//! This crate is internal to qferry. Limits are cited from Google's page "Usage and limits".

mod client;
mod documents;
mod indexes;
mod query;
mod settings;
mod table;

pub use settings::Settings;
