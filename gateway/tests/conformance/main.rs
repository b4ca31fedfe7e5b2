//! Holds the real binary to the conformance harness, and the harness to a gateway with faults.
#![cfg(test)]

mod assisted;
mod bench;
mod cosmos;
mod drill;
mod faults;
mod faulty_proxy;
mod google;
mod hazards;
mod kinds;
#[path = "../launchers/mod.rs"]
mod launchers;
mod moves;
mod narrowed;
mod pubsub;
mod servicebus;
mod sns;
mod stack;
#[path = "../serve/stub.rs"]
#[allow(dead_code, reason = "these tests need no certificate")]
mod stub;
mod support;
mod trigger;
