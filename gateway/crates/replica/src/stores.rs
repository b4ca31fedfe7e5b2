//! The first half of a start: opening the keys, the backends and the catalog of queues.

use futures::future::join_all;
use qferry_contract::{Clock, ErrorKind, Host};
use qferry_control::{Passive, Store};
use qferry_engine::audit::AuditLog;
use qferry_engine::backends::{BackendClient, Backends};
use qferry_engine::catalog::Catalog;
use qferry_engine::keys::{Encryption, Secrets};
use qferry_engine::routes::Router;
use qferry_rules::accounts::Accounts;
use std::sync::Arc;

pub struct StoreSettings {
    pub router: Arc<Router>,
    pub encryption: Option<Encryption>,
    /// Whether a purge or a delete starts AWS's 60 s cooldown.
    pub cooldowns: bool,
    /// For each use of the memory budget.
    pub max_buffered_bytes: usize,
    /// Makes the control store passive, if it is not yet.
    pub passive: bool,
    pub audit: Arc<AuditLog>,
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
        let StoreSettings { router, encryption, cooldowns, max_buffered_bytes, passive, audit } =
            settings;
        let store = Arc::new(store);
        check_accounts(&store, &router.accounts).await?;
        let passive = Passive::read(&store, passive).await?;
        let secrets = Secrets::open(encryption.as_ref(), &store, Arc::clone(&clock)).await?;
        let host = Host {
            key_values: Arc::clone(&store) as _,
            keys: Arc::clone(&secrets.keyring) as _,
            ..Host::detached(store.id, Arc::clone(&clock))
        };
        let backends = Backends::new(host, max_buffered_bytes, audit);
        add_backends(&backends, &router).await?;
        let catalog = Catalog::start(store, backends, router, cooldowns, passive).into();
        Ok(Self { catalog, secrets, clock })
    }
}

/// Adds the router's new backends, and returns them. It adds none if one belongs to another control
/// store. One that is out of reach fails only its own queues.
pub(crate) async fn add_backends(
    backends: &Backends,
    router: &Router,
) -> anyhow::Result<Vec<Arc<BackendClient>>> {
    let new = backends.new_clients(router);
    let in_use = new.iter().filter(|client| client.is_in_use());
    let checks =
        in_use.map(|client| async move { (client, client.call(false, |to| to.ping()).await) });
    for (client, answer) in join_all(checks).await {
        if let Some(error) = answer.err().filter(|error| error.kind == ErrorKind::Unusable) {
            anyhow::bail!("backend {}: {error}", client.name);
        }
    }
    backends.add(&new);
    Ok(new)
}

/// Fails if the configuration would hide stored queues or topics behind others of the same ARNs.
/// Those in an account or a region that is no longer served are only out of reach, and are kept.
async fn check_accounts(store: &Store, accounts: &Accounts) -> anyhow::Result<()> {
    for name in store.one_name_of_each_account().await? {
        let Some((id, region)) = name.account_and_region() else { continue };
        match accounts.iter().find(|it| it.is_known_as(id) && it.region == region) {
            Some(served)
                if [served.prefix("sqs"), served.prefix("sns")]
                    .iter()
                    .any(|it| it == name.prefix()) => {}
            Some(_) => anyhow::bail!(
                "{name} is stored apart from the home, and account_id, account_aliases or region \
                 now gives its ARN to the home. Put those keys back"
            ),
            None => {
                tracing::warn!(account = id, region, example = %name, "no call can reach what is stored for this account and region: [[accounts]] lacks them")
            }
        }
    }
    Ok(())
}
