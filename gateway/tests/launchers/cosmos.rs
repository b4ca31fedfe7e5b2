//! Microsoft's in-memory emulator of Cosmos DB, which is slow in a debug build.

use super::{LATENCY, Launcher, Running};
use qferry_cosmos_emulator::{DATABASE, Emulator, KEY};
use qferry_profiles::Card;
use std::rc::Rc;

pub const LAUNCHER: Launcher = Launcher {
    evidence: |_| "vendor-emulator",
    scripts: 1,
    broken_rules: &["a_new_fifo_delay_reaches_stored_messages"],
    busy_seconds: 30,
    replicas: 2,
    drill_messages: 250,
    drill_faults: 3,
    ..Launcher::new("cosmos", |card| Box::pin(start(card)))
};

async fn start(_: &Card) -> Running {
    // A relay would be passed by, since the account tells its clients its own address.
    let emulator = Rc::new(Emulator::start().unwrap());
    let running = Running::new(settings(&emulator), Rc::clone(&emulator));
    let make_realistic = move || emulator.switch(|switches| switches.latency = LATENCY);
    Running { make_realistic: Some(Box::new(make_realistic)), ..running }
}

pub fn settings(emulator: &Emulator) -> String {
    format!(
        "{{ kind = 'cosmos', account_url = '{}', key = '{KEY}', database = '{DATABASE}', \
         capacity.kind = 'serverless', sweep_seconds = 5 }}",
        emulator.url
    )
}
