//! The adapter on our own fake, with the answers that a conformance run does not meet.
#![cfg(test)]

mod access;
mod faults;
mod inventory;
mod links;
mod locks;
mod purge;
mod rig;
mod sending;
mod sessions;
