//! A real PostgreSQL server, beside the broker that the card names.

use super::{Launcher, Running, TimeSource, pubsub, servicebus};
use qferry_profiles::Card;
use qferry_servers::Postgres;

pub const LAUNCHER: Launcher = Launcher {
    evidence: |card| (broker_of(card).evidence)(card),
    // Its messages wait for the broker, and the model tests of `postgres` cover the rest.
    clock: TimeSource::Service,
    refusals: |_| Some(0),
    replicas: 2,
    drill_faults: 3,
    ..Launcher::new("assisted", |card| Box::pin(start(card)))
};

async fn start(card: &Card) -> Running {
    let (mut broker, database) = ((broker_of(card).start)(card).await, Postgres::start().unwrap());
    Running {
        control_url: Some(database.url.clone()),
        crash_command: Some(database.crash_command()),
        make_realistic: broker.make_realistic.take(),
        ..Running::new(database.assisted_by(&broker.settings), (database, broker))
    }
}

fn broker_of(card: &Card) -> Launcher {
    if card.name.starts_with("pubsub") { pubsub::LAUNCHER } else { servicebus::LAUNCHER }
}
