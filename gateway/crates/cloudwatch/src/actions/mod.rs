//! CloudWatch's three read actions.
//!
//! An answer is a JSON tree in which each `Timestamp`, and each item of `Timestamps`, is in seconds.

mod data;
mod list;
mod parameters;
mod query;
mod statistics;

pub use data::get_metric_data;
pub use list::list_metrics;
pub use query::Call;
pub use statistics::get_metric_statistics;
