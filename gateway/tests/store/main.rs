//! Holds each backend to the adapter contract, under a clock that the test moves.
//!
//! The tests are made at run time, so that each backend gets just those that its cards call for.
#![cfg(test)]

mod cosmos;
mod erasing;
mod inspecting;
#[path = "../launchers/mod.rs"]
mod launchers;
mod model;
mod postgres;
mod rig;
mod round_trip;
mod rules;
mod script;
mod sql;
mod sqlite;
mod subject;
mod tables;
mod trial;

use libtest_mimic::{Arguments, Trial};
use std::process::ExitCode;
use subject::Subject;

fn main() -> ExitCode {
    let generated = Subject::all().flat_map(trials_of);
    let particular = [
        sql::trials(),
        sqlite::trials(),
        postgres::trials(),
        cosmos::trials(),
        tables::trials(),
        erasing::trials(),
    ];
    let trials = generated.chain(particular.into_iter().flatten()).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trials_of(subject: Subject) -> Vec<Trial> {
    // The model sets the time, stores any bytes as an envelope, and tells deliveries apart by count.
    let (modelled, others): (Vec<_>, Vec<_>) = subject.cards().into_iter().partition(|card| {
        let can = card.capabilities;
        subject.has_manual_clock() && !can.packs_history && can.counts_receives
    });
    let models = modelled.iter().map(|card| script::trial_of(subject, card.clone()));
    let round_trips = others.into_iter().map(|card| round_trip::trial_of(subject, card));
    let skip = |trial: Trial| {
        let is_ignored = trial.has_ignored_flag() || subject.skips(trial.name());
        trial.with_ignored_flag(is_ignored)
    };
    models.chain(rules::trials(subject, &modelled)).chain(round_trips).map(skip).collect()
}
