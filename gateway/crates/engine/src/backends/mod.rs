//! The configured backends.

mod client;
mod watchlist;

pub use client::BackendClient;
pub(crate) use watchlist::Wake;

use crate::audit::AuditLog;
use crate::budget::Budget;
use crate::metrics::EngineMetrics;
use crate::routes::Router;
use arc_swap::ArcSwap;
use qferry_contract::{Backend, Error, ErrorKind, Handover, Host, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Its clones share their backends, to which a reload may add.
#[derive(Clone)]
pub struct Backends {
    clients: Arc<ArcSwap<BTreeMap<String, Arc<BackendClient>>>>,
    /// Each backend gets a copy, with hints and a meter of its own.
    host: Host,
    /// All backends share one budget.
    pub budget: Arc<Budget>,
    pub metrics: Arc<EngineMetrics>,
    pub audit: Arc<AuditLog>,
}

impl Backends {
    /// It has no backends yet.
    pub fn new(host: Host, max_buffered_bytes: usize, audit: Arc<AuditLog>) -> Self {
        let budget = Arc::new(Budget::new(max_buffered_bytes));
        Self { clients: Arc::default(), host, budget, metrics: Arc::default(), audit }
    }

    /// Clients for those of the router's backends that have not been added.
    pub fn new_clients(&self, router: &Router) -> Vec<Arc<BackendClient>> {
        let Self { host, budget, metrics, audit, .. } = self;
        let new = router.backends.iter().filter(|(name, _)| self.get(name).is_err());
        let client = |(name, settings): (&String, _)| {
            BackendClient::new(name, settings, router, host, budget, metrics, audit).into()
        };
        new.map(client).collect()
    }

    pub fn add(&self, new: &[Arc<BackendClient>]) {
        self.clients.rcu(|clients| {
            let mut clients = BTreeMap::clone(clients);
            clients.extend(new.iter().map(|client| (client.name.clone(), Arc::clone(client))));
            clients
        });
    }

    pub fn get(&self, name: &str) -> Result<Arc<BackendClient>> {
        let missing = || format!("backend {name} is not in the configuration");
        let found = self.clients.load().get(name).cloned();
        found.ok_or_else(|| Error::new(ErrorKind::Unusable, missing()))
    }

    pub fn iter(&self) -> impl Iterator<Item = Arc<BackendClient>> + use<> {
        BTreeMap::clone(&self.clients.load()).into_values()
    }
}

pub fn handover_of(backend: &dyn Backend) -> Result<&dyn Handover> {
    backend
        .handover()
        .ok_or_else(|| Error::new(ErrorKind::Failed, "its adapter lacks the Handover trait"))
}
