//! Our own fake of Service Bus.

use super::{Launcher, Running, TimeSource};
use qferry_profiles::Card;
use qferry_servicebus_fake::{FakeServiceBus, Tier};
use std::time::Duration;

pub const LAUNCHER: Launcher = Launcher {
    clock: TimeSource::Service,
    replicas: 2,
    drill_faults: 3,
    ..Launcher::new("servicebus", |card| Box::pin(start(card)))
};

async fn start(_: &Card) -> Running {
    let bus = FakeServiceBus::start(Tier::Premium).unwrap();
    let key = bus.connection_string();
    let settings =
        format!("{{ kind = 'servicebus', connection_string = '{key}', tier = 'premium' }}");
    Running::relayed(settings, bus, |bus| {
        bus.switch(|switches| {
            switches.session_delay = Duration::from_millis(300);
            switches.drain_delay = Duration::from_millis(50);
            switches.detaches_idle_links = true;
        });
    })
}
