//! Google's emulators of Firestore and Spanner, behind the relay that adds what they leave out.

use super::{LATENCY, Launcher, Running, Start};
use qferry_google_emulators::{Database, Mishap};
use qferry_servers::Gcloud;
use std::rc::Rc;

pub const fn launcher(kind: &'static str, service: Gcloud, start: Start) -> Launcher {
    Launcher {
        evidence: |_| "vendor-emulator",
        needs: Some(service),
        scripts: 1,
        refusals: |card| Some(usize::from(card.queue_type == qferry_profiles::QueueType::Classic)),
        replicas: 2,
        drill_messages: 250,
        drill_faults: 3,
        ..Launcher::new(kind, start)
    }
}

/// Each mishap strikes one commit in so many, in a conformance run and in a drill.
pub async fn start(service: Gcloud, mishaps: &'static [(u64, Mishap)]) -> Running {
    let database = Rc::new(Database::create(service).await.unwrap());
    let running = Running::new(database.settings(), Rc::clone(&database));
    let make_realistic = move || {
        database.switch(|switches| (switches.latency, switches.every) = (LATENCY, mishaps.into()));
    };
    Running { make_realistic: Some(Box::new(make_realistic)), ..running }
}
