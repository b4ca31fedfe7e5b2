//! The first half of a start: opening the keys, the backends and the catalog of queues.

use futures::future::join_all;
use qferry_contract::{Clock, ErrorKind, Host};
use qferry_control::{Passive, Store};
use qferry_engine::backends::Backends;
use qferry_engine::catalog::Catalog;
use qferry_engine::keys::{Encryption, Secrets};
use qferry_engine::routes::Router;
use qferry_rules::names::Account;
use std::sync::Arc;

pub struct StoreSettings {
    pub account: Account,
    pub router: Arc<Router>,
    pub encryption: Option<Encryption>,
    /// Whether a purge or a delete starts AWS's 60 s cooldown.
    pub cooldowns: bool,
    /// For each use of the memory budget.
    pub max_buffered_bytes: usize,
    /// Makes the control store passive, if it is not yet.
    pub passive: bool,
}

pub struct Stores {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) secrets: Secrets,
    pub(crate) clock: Arc<dyn Clock>,
}

impl Stores {
    pub async fn open(
        store: Store,
        settings: StoreSettings,
        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Self> {
        let StoreSettings { account, router, encryption, cooldowns, max_buffered_bytes, passive } =
            settings;
        let store = Arc::new(store);
        let passive = Passive::read(&store, passive).await?;
        let secrets = Secrets::open(encryption.as_ref(), &store, Arc::clone(&clock)).await?;
        let host = Host {
            key_values: Arc::clone(&store) as _,
            keys: Arc::clone(&secrets.keyring) as _,
            ..Host::detached(store.id, Arc::clone(&clock))
        };
        let backends = Backends::new(&router, &host, max_buffered_bytes);
        check_backends(&backends).await?;
        let catalog = Catalog::start(store, backends, router, account, cooldowns, passive).into();
        Ok(Self { catalog, secrets, clock })
    }
}

/// A backend that belongs to another control store stops the start. One that is out of reach fails
/// only its own queues.
async fn check_backends(backends: &Backends) -> anyhow::Result<()> {
    let in_use = backends.iter().filter(|client| client.is_in_use());
    let checks =
        in_use.map(|client| async move { (client, client.call(false, |to| to.ping()).await) });
    for (client, answer) in join_all(checks).await {
        if let Some(error) = answer.err().filter(|error| error.kind == ErrorKind::Unusable) {
            anyhow::bail!("backend {}: {error}", client.name);
        }
    }
    Ok(())
}
