//! The embedded store, in a temporary folder.

use super::{Launcher, Running, Tables};
use qferry_profiles::Card;

pub const LAUNCHER: Launcher = Launcher {
    evidence: |_| "real",
    refusals: |_| Some(0),
    drill_messages: 5_000,
    ..Launcher::new("sqlite", |card| Box::pin(start(card)))
};

async fn start(_: &Card) -> Running {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().display();
    let settings = format!("{{ kind = 'sqlite', data_dir = '{path}' }}");
    let tables = Some(Tables { url: format!("sqlite:{path}/messages.db"), schema: "main" });
    Running { tables, ..Running::new(settings, folder) }
}
