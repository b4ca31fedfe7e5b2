//! Data keys: which one seals a message, and opening a message with whichever did.
//!
//! A key's id is a digest of its name and the number of its period, so replicas agree on the
//! present one without asking. No key is ever removed.

use super::cipher::Cipher;
use super::vault::Vault;
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use parking_lot::RwLock;
use qferry_contract::envelope::{self, Content, Unreadable};
use qferry_contract::{Clock, Micros, Opener, Result, seconds};
use std::collections::HashMap;
use std::sync::Arc;

const MOST_CACHED: usize = 4096;

/// The key of queues with `SqsManagedSseEnabled`, as AWS names its own.
const MANAGED: &str = "alias/aws/sqs";

pub struct Keyring {
    pub vault: Vault,
    clock: Arc<dyn Clock>,
    period: Micros,
    cached: RwLock<HashMap<String, Arc<Cipher>>>,
}

/// Seals messages with one key, or with none.
pub struct Sealer(Option<(String, Arc<Cipher>)>);

impl Sealer {
    pub fn seal(&self, content: &Content) -> Result<Bytes> {
        match &self.0 {
            Some((id, cipher)) => {
                envelope::seal_encrypted(content, id, |plain| cipher.encrypt(id, plain))
            }
            None => Ok(envelope::seal(content)),
        }
    }
}

impl Keyring {
    pub fn new(vault: Vault, clock: Arc<dyn Clock>, rotate_after_days: u32) -> Self {
        let period = Micros::from(rotate_after_days.max(1)) * seconds(86_400);
        Self { vault, clock, period, cached: RwLock::default() }
    }

    /// For a `KmsMasterKeyId` if there is one, or else for `SqsManagedSseEnabled`.
    pub async fn sealer(&self, kms_key: Option<&str>, managed: bool) -> Result<Sealer> {
        let Some(name) = kms_key.or(managed.then_some(MANAGED)) else {
            return Ok(Sealer(None));
        };
        // An ARN names the same key as the id or the alias at its end.
        let name = name.rsplit(':').next().unwrap_or(name).trim_start_matches("key/");
        let named = hex::encode(digest(&SHA256, name.as_bytes()));
        let id = format!("{named:.16}.{}", self.clock.now() / self.period);
        let known = self.cached.read().get(&id).cloned();
        let cipher = match known {
            Some(cipher) => cipher,
            None => {
                let create = || Ok(rand::random::<[u8; 32]>().into());
                self.remember(&id, &Box::pin(self.vault.get_or_create(&id, create)).await?)?
            }
        };
        Ok(Sealer(Some((id, cipher))))
    }

    fn remember(&self, id: &str, key: &[u8]) -> Result<Arc<Cipher>> {
        let (cipher, mut cached) = (Arc::new(Cipher::new(key)?), self.cached.write());
        if cached.len() >= MOST_CACHED {
            cached.clear();
        }
        cached.insert(id.into(), Arc::clone(&cipher));
        Ok(cipher)
    }

    pub async fn open(&self, envelope: &Bytes) -> std::result::Result<Content, Unreadable> {
        let (id, content) = match envelope::unseal(envelope)? {
            (None, content) => return Content::from_plain(content),
            (Some(id), content) => (id, content),
        };
        let mut cipher = self.cached.read().get(&id).cloned();
        if cipher.is_none() {
            let key = Box::pin(self.vault.get(&id)).await.ok().flatten();
            cipher = key.and_then(|key| self.remember(&id, &key).ok());
        }
        // The checksum was right, so a failure here more likely means a different key with this id
        // than a damaged message.
        let plain = cipher.and_then(|cipher| cipher.decrypt(&id, &content));
        Content::from_plain(&plain.ok_or(Unreadable::Locked)?[..])
    }
}

#[async_trait::async_trait]
impl Opener for Keyring {
    async fn open(&self, envelope: &Bytes) -> std::result::Result<Content, Unreadable> {
        Self::open(self, envelope).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::Encryption;
    use qferry_contract::clock::ManualClock;
    use qferry_contract::{MemoryKeyValueStore, Secret};

    async fn keyring(key_values: &Arc<MemoryKeyValueStore>, clock: &Arc<ManualClock>) -> Keyring {
        let settings = Encryption {
            key: Secret::new("11".repeat(32)),
            other_key: None,
            rotate_after_days: 30,
        };
        let vault = Vault::open(Some(&settings), key_values.clone(), []).await.unwrap();
        Keyring::new(vault, clock.clone(), settings.rotate_after_days)
    }

    async fn sealed(keyring: &Keyring, key: &str) -> (String, Bytes) {
        let content = Content { body: "card 4111".into(), ..Content::default() };
        let envelope = keyring.sealer(Some(key), false).await.unwrap().seal(&content).unwrap();
        (envelope::unseal(&envelope).unwrap().0.unwrap(), envelope)
    }

    #[tokio::test]
    async fn keys_rotate_and_older_messages_open_on_another_replica() {
        let (key_values, clock) = (Arc::default(), Arc::new(ManualClock::starting_at(0)));
        let ours = keyring(&key_values, &clock).await;
        let (first_id, first) = sealed(&ours, "alias/pay").await;
        assert_eq!(sealed(&ours, "arn:aws:kms:eu-west-1:1:alias/pay").await.0, first_id);
        assert_ne!(sealed(&ours, "alias/other").await.0, first_id);
        clock.advance(30 * seconds(86_400));
        let (second_id, second) = sealed(&ours, "alias/pay").await;
        assert_ne!(second_id, first_id);

        let theirs = keyring(&key_values, &clock).await;
        for envelope in [&first, &second] {
            assert!(!envelope.windows(4).any(|bytes| bytes == b"4111"));
            assert_eq!(theirs.open(envelope).await.unwrap().body, "card 4111");
        }
    }

    #[tokio::test]
    async fn a_message_whose_key_is_missing_or_another_is_kept() {
        let clock = Arc::new(ManualClock::starting_at(0));
        let (_, envelope) = sealed(&keyring(&Arc::default(), &clock).await, "k").await;
        let restored = keyring(&Arc::default(), &clock).await;
        assert_eq!(restored.open(&envelope).await, Err(Unreadable::Locked));
        sealed(&restored, "k").await;
        assert_eq!(restored.open(&envelope).await, Err(Unreadable::Locked));
    }
}
