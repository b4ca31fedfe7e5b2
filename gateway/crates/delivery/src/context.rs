//! What a delivery needs of the gateway around it.

use crate::signing::Signer;
use arc_swap::ArcSwap;
use qferry_access::Access;
use qferry_contract::{Clock, Result};
use qferry_engine::catalog::Catalog;
use qferry_engine::keys::Keyring;
use qferry_engine::queue::LiveQueue;
use qferry_engine::topics::TopicCatalog;
use qferry_rules::accounts::FullName;
use qferry_rules::caller::Caller;
use qferry_rules::error::ApiError;
use std::collections::BTreeSet;
use std::sync::Arc;
use tokio::sync::OnceCell;

pub struct Context {
    pub catalog: Arc<Catalog>,
    pub topics: Arc<TopicCatalog>,
    pub keys: Arc<Keyring>,
    pub access: Arc<ArcSwap<Access>>,
    pub clock: Arc<dyn Clock>,
    /// The base of the links in notifications, in place of the one that each subscription stores.
    pub public_url: Option<String>,
    /// The pairs of a topic and a queue that the configuration connects. These need no policy.
    pub declared: ArcSwap<BTreeSet<(FullName, FullName)>>,
    /// Empty until the first signature is needed, since making a key takes a while.
    pub signer: OnceCell<Arc<Signer>>,
}

impl Context {
    pub async fn signer(&self) -> Result<&Arc<Signer>> {
        self.signer.get_or_try_init(|| Signer::load(&self.keys.vault)).await
    }

    /// Decides whether the topic may send to the queue. `is_recorded_as_declared` is for a
    /// subscription that another replica's configuration declares.
    pub fn authorize(
        &self,
        topic: &FullName,
        queue: &LiveQueue,
        is_recorded_as_declared: bool,
    ) -> std::result::Result<(), ApiError> {
        let is_declared = is_recorded_as_declared
            || self.declared.load().contains(&(topic.clone(), queue.record.name.clone()));
        let sns = Caller::sns(&self.catalog.accounts.of(topic), topic.short());
        let policy = queue.attributes.policy.as_ref();
        self.access.load().authorize_delivery(&sns, queue.target(), policy, is_declared)
    }
}
