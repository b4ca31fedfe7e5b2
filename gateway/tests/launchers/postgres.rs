//! A real PostgreSQL server.

use super::{Launcher, Running, Tables, TimeSource};
use qferry_profiles::Card;
use qferry_servers::Postgres;

pub const LAUNCHER: Launcher = Launcher {
    evidence: |_| "real",
    clock: TimeSource::Database,
    // One head at a time is the only thing that any of its cards leaves out.
    refusals: |card| Some(usize::from(card.name == "postgres-fifo-one-head")),
    replicas: 3,
    drill_messages: 2_000,
    ..Launcher::new("postgres", |card| Box::pin(start(card)))
};

async fn start(_: &Card) -> Running {
    on(Postgres::start().unwrap())
}

pub fn on(server: Postgres) -> Running {
    let settings = format!("{{ kind = 'postgres', url = '{}', schema = 'q' }}", server.url);
    Running {
        control_url: Some(server.url.clone()),
        crash_command: Some(server.crash_command()),
        tables: Some(Tables { url: server.url.clone(), schema: "q" }),
        ..Running::new(settings, server)
    }
}
