//! What the listeners serve: AWS's wire protocols, the admin API with the console, and the metrics.

pub mod admin;
mod audited;
pub mod import;
pub mod metrics;
pub mod routes;
pub mod wire;
