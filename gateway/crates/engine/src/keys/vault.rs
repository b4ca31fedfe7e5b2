//! Secrets in the key-value store. A value is `plain:` or `wrapped:`, and then base64. A migration
//! cannot write base64, so the values that it writes are `hex:`.

use super::cipher::{Cipher, parse_key};
use super::settings::Encryption;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use qferry_contract::{Error, ErrorKind, KeyValueStore, MemoryKeyValueStore, Result, Secret};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Vault {
    key_values: Arc<dyn KeyValueStore>,
    key: Option<Cipher>,
    other_key: Option<Cipher>,
}

impl Vault {
    /// What the key of each secret starts with.
    pub const PREFIX: &str = "secret/";

    /// The key of an entry that exists while the store's free space may still hold secrets in an
    /// earlier form.
    pub const REWRAPPED: &str = "secrets-rewrapped";

    /// Fails unless every one of the `stored` secrets opens, and wraps each with the present key.
    pub async fn open(
        settings: Option<&Encryption>,
        key_values: Arc<dyn KeyValueStore>,
        stored: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let vault = Self::with_keys(settings, key_values)?;
        for (name, entry) in stored {
            let (secret, is_current) = vault.unwrap(&name, &entry)?;
            if !is_current {
                vault.key_values.swap(Self::REWRAPPED, None, "").await?;
                vault.key_values.swap(&name, Some(&entry), &vault.wrap(&name, secret)?).await?;
            }
        }
        // Storing one wrapped secret now stops a replica with a different key at start, before it
        // can seal messages that the others cannot open.
        if vault.has_key() {
            vault.get_or_create("check", || Ok(Vec::new())).await?;
        }
        Ok(vault)
    }

    /// Fails where `open` would, and changes nothing.
    pub fn check(settings: Option<&Encryption>, stored: &BTreeMap<String, String>) -> Result<()> {
        let vault = Self::with_keys(settings, Arc::new(MemoryKeyValueStore::default()))?;
        stored.iter().try_for_each(|(name, entry)| vault.unwrap(name, entry).map(drop))
    }

    fn with_keys(
        settings: Option<&Encryption>,
        key_values: Arc<dyn KeyValueStore>,
    ) -> Result<Self> {
        let cipher = |key: &Secret| Cipher::new(&parse_key(key.expose()).unwrap_or_default());
        let key = settings.map(|it| cipher(&it.key)).transpose()?;
        let other_key = settings.and_then(|it| it.other_key.as_ref()).map(cipher).transpose()?;
        Ok(Self { key_values, key, other_key })
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let name = format!("{}{name}", Self::PREFIX);
        let entry = self.key_values.read(std::slice::from_ref(&name)).await?.pop().flatten();
        entry.map(|entry| Ok(self.unwrap(&name, &entry)?.0)).transpose()
    }

    /// Replicas that race to create a secret all get the winner's.
    pub async fn get_or_create(
        &self,
        name: &str,
        create: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        if let Some(secret) = self.get(name).await? {
            return Ok(secret);
        }
        let key = format!("{}{name}", Self::PREFIX);
        self.key_values.swap(&key, None, &self.wrap(&key, create()?)?).await?;
        self.get(name).await?.ok_or_else(|| Error::new(ErrorKind::Failed, "a new key was not kept"))
    }

    fn wrap(&self, name: &str, secret: Vec<u8>) -> Result<String> {
        Ok(match &self.key {
            Some(key) => format!("wrapped:{}", BASE64.encode(key.encrypt(name, secret)?)),
            None => format!("plain:{}", BASE64.encode(secret)),
        })
    }

    /// Also says whether the value is in the form that `wrap` would write.
    fn unwrap(&self, name: &str, entry: &str) -> Result<(Vec<u8>, bool)> {
        let (form, text) = entry.split_once(':').unwrap_or_default();
        if let ("hex", Ok(bytes)) = (form, hex::decode(text)) {
            return Ok((bytes, false));
        }
        let bytes = BASE64.decode(text).unwrap_or_default();
        if form == "plain" {
            return Ok((bytes, !self.has_key()));
        }
        let with = |key: &Option<Cipher>, is_current| {
            Some((key.as_ref()?.decrypt(name, &bytes)?, is_current))
        };
        with(&self.key, true).or_else(|| with(&self.other_key, false)).ok_or_else(|| {
            let why = if self.has_key() { "is not that key" } else { "is not set" };
            let message = format!(
                "the control store's keys are wrapped with a key, and encryption.key {why}. Set \
                 the right one; to change it, give the old one as encryption.other_key"
            );
            Error::new(ErrorKind::Unusable, message)
        })
    }
}
