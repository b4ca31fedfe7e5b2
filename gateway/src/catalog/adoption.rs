//! Taking in a queue that a backend already has.

use super::{Catalog, Creation, Placement, QueueRecord, State};
use crate::sqs::attributes::QueueAttributes;
use crate::sqs::error::{Code, Result};
use crate::sqs::names::queue_type;
use qferry_contract::names::ADOPTED;
use qferry_profiles::Card;
use std::collections::BTreeMap;
use std::sync::Arc;
use uuid::Uuid;

/// A create would give a queue that others rely on its own settings, or the defaults.
pub(super) fn refuse_if_adopted(name: &str, backend: &str, resource: &str) -> Result<()> {
    if !resource.starts_with(ADOPTED) {
        return Ok(());
    }
    Err(Code::Unsupported.because(format!(
        "Backend {backend} already has a queue {name}. `qferry import --from {backend}` adopts it \
         with its own attributes."
    )))
}

impl Catalog {
    /// The profile that an adopted queue gets: its route's, if that leads to this backend.
    pub fn card_for_adopted(&self, backend: &str, name: &str) -> Result<Arc<Card>> {
        let routed = self.route_of(name).ok().filter(|route| route.backend == backend);
        let adopts =
            |card: &&Arc<Card>| card.capabilities.inventory && card.queue_type == queue_type(name);
        let usual = || self.backends.get(backend).ok()?.cards.iter().find(adopts).cloned();
        let card = routed.map(|route| route.card).or_else(usual);
        card.ok_or_else(|| Code::Unsupported.because("No profile can adopt this queue."))
    }

    /// Whatever the routes say. `attributes` must be those that the native queue has.
    pub async fn adopt(
        &self,
        backend: &str,
        name: &str,
        attributes: &QueueAttributes,
        tags: &BTreeMap<String, String>,
    ) -> Result<()> {
        let (old, now) = (self.store.queue(name).await?, self.store.now().await?);
        if old.as_ref().is_none_or(|old| matches!(old.state, State::Deleted { .. })) {
            let placement = self.place_adopted(backend, name).await?;
            let new =
                QueueRecord::creating(name, placement, attributes, tags, self.store.timestamp(now));
            if self.replace(old.as_ref(), &new, now).await? {
                return self.provision_or_undo(&new, now).await;
            }
        }
        // Another call came first. A create finishes what that one began.
        match self.create(name, attributes, tags).await? {
            Creation::Existed(queue) if queue.placement.backend == backend => Ok(()),
            _ => Err(Code::QueueNameExists.because("The gateway has another queue of this name.")),
        }
    }

    async fn place_adopted(&self, backend: &str, name: &str) -> Result<Placement> {
        let (id, profile) = (Uuid::new_v4(), self.card_for_adopted(backend, name)?.name.clone());
        let resource = self.backends.get(backend)?.call(true, |to| to.allot(name, id)).await?;
        if !resource.starts_with(ADOPTED) {
            return Err(qferry_contract::Error::fenced().into());
        }
        let (backend, tolerate) = (backend.into(), Vec::new());
        Ok(Placement { id, backend, profile, tolerate, resource, epoch: 1 })
    }
}
