//! The backends of one test, and a gateway configuration that uses them.

use crate::launchers::{self, Running};
use qferry_profiles::{BackendKind, Card};
use qferry_servers::Postgres;

pub struct Stack {
    /// Each backend is named after its kind, and every queue is routed to the first card.
    pub config: String,
    pub backends: Vec<(BackendKind, Running)>,
    _control: Option<Postgres>,
}

impl Stack {
    /// Starts one backend for each kind among the cards, and a control store if replicas need one.
    pub async fn start(cards: &[Card], replicas: usize) -> Self {
        let Card { backend, name, .. } = &cards[0];
        let mut config =
            format!("routes = [{{ match = '*', backend = '{backend}', profile = '{name}' }}]\n");
        let mut backends: Vec<(BackendKind, Running)> = Vec::new();
        for card in cards {
            if backends.iter().all(|(kind, _)| *kind != card.backend) {
                let running = (launchers::of_kind(card.backend).start)(card).await;
                config += &format!("backends.{} = {}\n", card.backend, running.settings);
                backends.push((card.backend, running));
            }
        }
        let mut control = None;
        if replicas > 1 {
            let shared = backends.iter().find_map(|(_, running)| running.control_url.clone());
            let url =
                shared.unwrap_or_else(|| control.insert(Postgres::start().unwrap()).url.clone());
            config += &format!("control.url = '{url}'\n");
        }
        Self { config, backends, _control: control }
    }
}
