//! Azurite, Microsoft's emulator of Queue Storage.

use super::{Launcher, Running, TimeSource};
use qferry_profiles::Card;
use qferry_servers::Azurite;

pub const LAUNCHER: Launcher = Launcher {
    evidence: |_| "vendor-emulator",
    clock: TimeSource::Service,
    replicas: 2,
    ..Launcher::new("queue-storage", |card| Box::pin(start(card)))
};

async fn start(_: &Card) -> Running {
    let emulator = Azurite::start().unwrap();
    Running::relayed(emulator.settings(), emulator, |_| ())
}
