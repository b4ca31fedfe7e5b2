//! Opening the control store's secrets at start.

use super::keyring::Keyring;
use super::settings::Encryption;
use super::vault::Vault;
use qferry_contract::{Clock, KeyValueStore, Result};
use qferry_control::Store;
use std::sync::Arc;

pub struct Secrets {
    pub keyring: Arc<Keyring>,
    /// It signs receipt handles, temporary credentials and calls between replicas.
    pub signing_key: Vec<u8>,
}

impl Secrets {
    pub async fn open(
        encryption: Option<&Encryption>,
        store: &Arc<Store>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let stored = store.entries_with_prefix(Vault::PREFIX).await?;
        let vault = Vault::open(encryption, Arc::clone(store) as _, stored).await?;
        if let Err(error) = erase_earlier_forms(store).await {
            tracing::warn!(%error, "old copies of keys stay in the control store until the next start");
        }
        let create = || Ok(rand::random::<[u8; 32]>().into());
        let signing_key = vault.get_or_create("signing", create).await?;
        let rotation =
            encryption.map_or_else(Encryption::default_rotation, |it| it.rotate_after_days);
        Ok(Self { keyring: Arc::new(Keyring::new(vault, clock, rotation)), signing_key })
    }
}

async fn erase_earlier_forms(store: &Store) -> Result<()> {
    if store.read(&[Vault::REWRAPPED.into()]).await?.pop().flatten().is_some() {
        store.erase_old_values().await?;
        store.delete_entries_with_prefix(Vault::REWRAPPED).await?;
    }
    Ok(())
}
