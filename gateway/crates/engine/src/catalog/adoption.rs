//! Adopting a queue that a backend already has.

use super::Catalog;
use super::lifecycle::Creation;
use qferry_contract::names::ADOPTED;
use qferry_contract::random;
use qferry_control::records::{Placement, QueueRecord, State};
use qferry_profiles::Card;
use qferry_rules::accounts::FullName;
use qferry_rules::attributes::QueueAttributes;
use qferry_rules::error::{Code, Result};
use qferry_rules::names::queue_type;
use std::collections::BTreeMap;
use std::sync::Arc;

impl Catalog {
    /// The profile that an adopted queue gets: its route's, if that leads to this backend.
    pub fn card_for_adopted(&self, backend: &str, name: &FullName) -> Result<Arc<Card>> {
        let routed = self.router().choose(name).ok().filter(|route| route.backend == backend);
        let adopts = |card: &&Arc<Card>| {
            card.capabilities.inventory && card.queue_type == queue_type(name.short())
        };
        let usual = || self.backends.get(backend).ok()?.cards.iter().find(adopts).cloned();
        let card = routed.map(|route| route.card).or_else(usual);
        card.ok_or_else(|| Code::Unsupported.because("No profile can adopt this queue."))
    }

    /// Adopts the queue on `backend`, whatever the routes say. `attributes` must be those that the
    /// native queue has.
    pub async fn adopt(
        &self,
        backend: &str,
        name: &FullName,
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
        // Another call wrote a record first. A create finishes whatever that call began.
        match self.create(name, attributes, tags).await? {
            Creation::Existed(queue) if queue.placement.backend == backend => Ok(()),
            _ => Err(Code::QueueNameExists.because("The gateway has another queue of this name.")),
        }
    }

    async fn place_adopted(&self, backend: &str, name: &FullName) -> Result<Placement> {
        let (id, profile) = (random::id(), self.card_for_adopted(backend, name)?.name.clone());
        let resource =
            self.backends.get(backend)?.call(true, |to| to.allot(name.short(), id)).await?;
        if !resource.starts_with(ADOPTED) {
            return Err(qferry_contract::Error::fenced().into());
        }
        let (backend, tolerate) = (backend.into(), Vec::new());
        Ok(Placement { id, backend, profile, tolerate, resource, epoch: 1 })
    }
}
