//! `SqsManagedSseEnabled` and `KmsMasterKeyId`: which messages are sealed, and what reads back.

use crate::keys::{Keyring, Sealer};
use crate::queue::LiveQueue;
use bytes::Bytes;
use qferry_contract::envelope::{self, Content};
use qferry_contract::names::ADOPTED;
use qferry_profiles::Card;
use qferry_profiles::card::Encoding;
use qferry_rules::attributes::{AttributeMap, QueueAttributes};
use qferry_rules::encryption::{MANAGED, ManagedSse};
use qferry_rules::error::{Code, Result};
use qferry_rules::sns::topic::TopicSettings;

/// Whether the backend gets the message as plain text and not in an envelope. Then only the
/// backend's own encryption applies.
fn is_passed_through(card: &Card) -> bool {
    card.size.encoding == Encoding::Native
}

impl Keyring {
    fn seals_by_managed_key(&self, attributes: &QueueAttributes) -> bool {
        match attributes.managed_sse {
            ManagedSse::Off => false,
            ManagedSse::ByDefault => self.vault.has_key(),
            ManagedSse::Asked => true,
        }
    }

    pub async fn sealer_for(&self, queue: &LiveQueue) -> Result<Sealer> {
        let managed = self.seals_by_managed_key(&queue.attributes);
        Ok(self.sealer(queue.attributes.kms_key.as_deref(), managed).await?)
    }

    /// With the operator's key, a topic is encrypted as a queue is by default.
    pub async fn sealer_for_topic(&self, topic: &TopicSettings) -> Result<Sealer> {
        Ok(self.sealer(topic.kms_key.as_deref(), self.vault.has_key()).await?)
    }

    /// Seals a message from another queue as a send to `queue` would be sealed, unless it is sealed
    /// already.
    pub async fn sealed_for(&self, queue: &LiveQueue, stored: &Bytes) -> Result<Bytes> {
        match envelope::unseal(stored) {
            Ok((None, plain)) if let Ok(content) = Content::from_plain(&plain[..]) => {
                Ok(self.sealer_for(queue).await?.seal(&content)?)
            }
            _ => Ok(stored.clone()),
        }
    }

    /// What `SqsManagedSseEnabled` reads as.
    pub fn has_managed_encryption(&self, queue: &LiveQueue) -> bool {
        self.is_encrypted_on(&queue.attributes, &queue.card)
    }

    fn is_encrypted_on(&self, attributes: &QueueAttributes, card: &Card) -> bool {
        let by_backend = card.encrypted_at_rest || is_passed_through(card);
        self.seals_by_managed_key(attributes)
            || (attributes.managed_sse == ManagedSse::ByDefault && by_backend)
    }

    /// Whether only its present backend encrypts the queue, and one with this card would not.
    pub fn would_lose_encryption(&self, queue: &LiveQueue, target: &Card) -> bool {
        queue.attributes.kms_key.is_none()
            && self.has_managed_encryption(queue)
            && !self.is_encrypted_on(&queue.attributes, target)
    }

    /// The settable attributes, as they read back.
    pub fn attributes_of(&self, queue: &LiveQueue) -> AttributeMap {
        let mut attributes = AttributeMap::clone(&queue.attributes.values);
        attributes.insert(MANAGED.into(), self.has_managed_encryption(queue).to_string());
        attributes
    }
}

/// Refuses to change the encryption of an adopted queue. Its direct clients may depend on that
/// encryption, so the gateway leaves it alone at SQS, and a changed attribute would be untrue.
pub fn check_change(queue: &LiveQueue, changed: &QueueAttributes) -> Result<()> {
    let is_managed = |it: &QueueAttributes| it.managed_sse != ManagedSse::Off;
    let differs = changed.kms_key != queue.attributes.kms_key
        || is_managed(changed) != is_managed(&queue.attributes);
    let is_adopted =
        is_passed_through(&queue.card) && queue.placement.resource.starts_with(ADOPTED);
    if is_adopted && differs {
        return Err(Code::Unsupported.because(format!(
            "{} is adopted, and its encryption is SQS's own. Change it there, then delete the \
             queue here and import it again.",
            queue.record.name
        )));
    }
    Ok(())
}
