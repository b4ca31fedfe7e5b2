//! Opening the control store's secrets at start.

use crate::catalog::Store;
use crate::config::{Config, Encryption};
use crate::keys::{Keyring, Vault};
use qferry_contract::{Clock, KeyValueStore, Result};
use std::sync::Arc;

pub struct Secrets {
    pub keyring: Arc<Keyring>,
    /// It signs receipt handles, temporary credentials and calls between replicas.
    pub signing_key: Vec<u8>,
}

pub async fn open(config: &Config, store: &Arc<Store>, clock: Arc<dyn Clock>) -> Result<Secrets> {
    let encryption = config.encryption.as_ref();
    let stored = store.notes_starting_with(Vault::PREFIX).await?;
    let vault = Vault::open(encryption, Arc::clone(store) as _, stored).await?;
    if let Err(error) = erase_earlier_forms(store).await {
        tracing::warn!(%error, "old copies of keys stay in the control store until the next start");
    }
    let create = || Ok(rand::random::<[u8; 32]>().into());
    let signing_key = vault.get_or_create("signing", create).await?;
    let rotation = encryption.map_or_else(Encryption::default_rotation, |it| it.rotate_after_days);
    Ok(Secrets { keyring: Arc::new(Keyring::new(vault, clock, rotation)), signing_key })
}

async fn erase_earlier_forms(store: &Store) -> Result<()> {
    if store.read(&[Vault::REWRAPPED.into()]).await?.pop().flatten().is_some() {
        store.erase_old_values().await?;
        store.forget_notes_starting_with(Vault::REWRAPPED).await?;
    }
    Ok(())
}
