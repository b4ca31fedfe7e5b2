//! The adapter on Microsoft's in-memory emulator, with injected replies and a manual clock.
#![cfg(test)]

mod account;
mod faults;
mod housekeeping;
mod messages;
mod races;
mod regions;
mod rig;
