//! The command line and the configuration, as a user meets them.
#![cfg(test)]

mod capabilities;
mod completions;
mod configuration;
mod cost;
mod declared;
mod environment;
mod explain;
mod generated;
mod google;
mod online;
mod profiles;
mod sandbox;
mod topics;
mod trial;
mod validate;
