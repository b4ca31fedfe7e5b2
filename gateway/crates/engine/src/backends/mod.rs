//! The configured backends.

mod client;
mod watchlist;

pub use client::BackendClient;
pub(crate) use watchlist::Wake;

use crate::budget::Budget;
use crate::metrics::EngineMetrics;
use crate::routes::Router;
use qferry_contract::{Backend, Error, ErrorKind, Handover, Host, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct Backends {
    clients: BTreeMap<String, Arc<BackendClient>>,
    /// All backends share one budget.
    pub budget: Arc<Budget>,
    pub metrics: Arc<EngineMetrics>,
}

impl Backends {
    /// Each backend gets a copy of `host`, with hints and a meter of its own.
    pub fn new(router: &Router, host: &Host, max_buffered_bytes: usize) -> Self {
        let (budget, metrics) = (Arc::new(Budget::new(max_buffered_bytes)), Arc::default());
        let client = |(name, settings): (&String, _)| {
            (
                name.clone(),
                BackendClient::new(name, settings, router, host, &budget, &metrics).into(),
            )
        };
        Self { clients: router.backends.iter().map(client).collect(), budget, metrics }
    }

    pub fn get(&self, name: &str) -> Result<Arc<BackendClient>> {
        let missing = || format!("backend {name} is not in the configuration");
        self.clients.get(name).cloned().ok_or_else(|| Error::new(ErrorKind::Unusable, missing()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<BackendClient>> {
        self.clients.values()
    }
}

pub fn handover_of(backend: &dyn Backend) -> Result<&dyn Handover> {
    backend
        .handover()
        .ok_or_else(|| Error::new(ErrorKind::Failed, "its adapter lacks the Handover trait"))
}
