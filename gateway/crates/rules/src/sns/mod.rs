//! The rules of topics and subscriptions.

pub mod attributes;
pub mod delivery_policy;
pub mod filter;
pub mod subscription;
pub mod topic;
