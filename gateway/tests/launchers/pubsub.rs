//! Google's emulator of Pub/Sub.

use super::{Launcher, Running, TimeSource};
use qferry_profiles::Card;
use qferry_servers::PubSub;

pub const LAUNCHER: Launcher = Launcher {
    evidence: |_| "vendor-emulator",
    clock: TimeSource::Service,
    replicas: 2,
    ..Launcher::new("pubsub", |card| Box::pin(start(card)))
};

async fn start(_: &Card) -> Running {
    let emulator = PubSub::start().unwrap();
    Running::relayed(emulator.settings(), emulator, |emulator| {
        emulator.command("lag 200ms").unwrap();
        emulator.command("slow 25 2500ms").unwrap();
    })
}
