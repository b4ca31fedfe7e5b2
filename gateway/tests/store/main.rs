//! Holds each store to the adapter contract, under a clock that the test moves.
#![cfg(test)]

mod cosmos;
mod model;
mod postgres;
mod rig;
mod rules;
mod script;
mod sqlite;
