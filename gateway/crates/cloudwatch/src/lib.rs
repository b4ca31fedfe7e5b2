//! A day's history of queues and topics, with one point a minute, and CloudWatch's actions on it.
//!
//! Each replica stores its own `traffic`, and one replica a minute samples the queues' `depths`.
//! Both go into the control store as `entries`. `series` puts them together again for `actions`.

pub mod actions;
mod depths;
mod entries;
pub mod metric;
mod recorder;
pub mod series;
mod traffic;

pub use recorder::History;
