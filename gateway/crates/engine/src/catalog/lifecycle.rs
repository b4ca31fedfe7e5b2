//! Creating, changing and deleting queues.
//!
//! Each records its intent first and then acts on the backend, so whatever a crash interrupts,
//! [`Catalog::finish_interrupted`] completes.

use super::Catalog;
use crate::queue::LiveQueue;
use qferry_contract::names::ADOPTED;
use qferry_contract::timing::{LEASE, Lease, micros};
use qferry_contract::{Micros, NativeRedrive, Queue, random};
use qferry_control::database::Statement;
use qferry_control::records::{COOLDOWN, GRACE, Placement, QueueRecord, Stage, State};
use qferry_profiles::card::DeadLetterMode;
use qferry_rules::accounts::FullName;
use qferry_rules::attributes::QueueAttributes;
use qferry_rules::error::{ApiError, Code, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// How often a write is tried again because another call wrote after our read.
const ATTEMPTS: usize = 32;

pub enum Creation {
    Created,
    Existed(Arc<LiveQueue>),
}

impl Catalog {
    pub async fn create(
        &self,
        name: &FullName,
        attributes: &QueueAttributes,
        tags: &BTreeMap<String, String>,
    ) -> Result<Creation> {
        for _ in 0..ATTEMPTS {
            let (old, now) = (self.store.queue(name).await?, self.store.now().await?);
            match old.as_ref().map(|old| (old, old.state)) {
                Some((_, State::Active | State::Updating)) => match self.fresh(name).await? {
                    Some(queue) => return Ok(Creation::Existed(queue)),
                    None => continue,
                },
                Some((old, State::Creating)) => {
                    self.provision(old).await?;
                    continue;
                }
                Some((_, State::Deleted { barred_until })) if barred_until > now => {
                    let message = format!("{name} was deleted less than 60 seconds ago.");
                    return Err(Code::QueueDeletedRecently.because(message));
                }
                Some((_, State::Deleted { .. })) | None => {}
            }
            let placement = self.place(name, attributes).await?;
            let new =
                QueueRecord::creating(name, placement, attributes, tags, self.store.timestamp(now));
            if self.replace(old.as_ref(), &new, now).await? {
                return self.provision_or_undo(&new, now).await.map(|()| Creation::Created);
            }
        }
        Err(contended())
    }

    /// The backend that has the queue, or would get it, and how its profile dead-letters.
    pub async fn mapping_of(&self, name: &FullName) -> Result<Option<(String, DeadLetterMode)>> {
        let placed = self.fresh(name).await?;
        let placed = placed.map(|queue| (queue.placement.backend.clone(), Arc::clone(&queue.card)));
        let routed = self.router().choose(name).ok().map(|route| (route.backend, route.card));
        Ok(placed.or(routed).map(|(backend, card)| (backend, card.dead_letters.mode)))
    }

    async fn place(&self, name: &FullName, attributes: &QueueAttributes) -> Result<Placement> {
        let route = (self.router().choose(name))
            .map_err(|why| Code::Unsupported.because(format!("The queue has no place: {why}.")))?;
        let fit = attributes.fit(&route.card, &route.tolerate);
        fit.map_err(|refusal| self.backends.metrics.refuse(&refusal))?;
        let id = random::id();
        let backend = self.backends.get(&route.backend)?;
        let resource = backend.call(true, |to| to.allot(name.short(), id)).await?;
        refuse_if_adopted(name, &route.backend, &resource)?;
        let profile = route.card.name.clone();
        Ok(Placement {
            id,
            backend: route.backend,
            profile,
            tolerate: route.tolerate,
            resource,
            epoch: 1,
        })
    }

    pub(super) async fn provision_or_undo(&self, new: &QueueRecord, now: Micros) -> Result<()> {
        let provisioned = self.provision(new).await;
        // If the resource may have been created, the record stays, so that a repeat or the
        // background work can finish it.
        if provisioned.as_ref().is_err_and(|error| !error.may_have_happened) {
            let undone = next(new, State::Deleted { barred_until: now });
            self.replace(Some(new), &undone, now).await?;
        }
        Ok(provisioned?)
    }

    /// Gives the backend the record's settings, and marks the record as active if it is unchanged.
    pub async fn provision(&self, record: &QueueRecord) -> qferry_contract::Result<()> {
        let queue =
            self.cache.source.assembler.assemble(record.clone(), None, &Lease::default())?;
        self.apply_settings(&queue).await?;
        if record.state == State::Creating || record.moving.now.is_some() {
            self.reconnect_sources(&queue).await?;
        }
        if let Some(source) = queue.holder() {
            // The source is given no redrive policy, since its broker would count each of the
            // copier's claims as a failed delivery.
            source.client.backend.call(true, |to| to.provision(&source.native)).await?;
        }
        let active = next(record, State::Active);
        self.replace_and(Some(record), &active, record.modified_at, Vec::new()).await.map(drop)
    }

    async fn apply_settings(&self, queue: &LiveQueue) -> qferry_contract::Result<()> {
        let mut native = Queue::clone(&queue.native);
        let is_native = queue.card.dead_letters.mode == DeadLetterMode::Native;
        let redrive =
            queue.attributes.redrive.as_ref().zip(queue.record.dead_letter_queue.as_ref());
        if let Some((policy, target)) = redrive.filter(|_| is_native) {
            let target = self.store.queue(target).await?;
            let target = target.filter(|target| !matches!(target.state, State::Deleted { .. }));
            native.native_redrive = (target
                .and_then(|it| placement_on(it, &queue.placement.backend)))
            .map(|at| NativeRedrive { target: at.resource, max_receives: policy.max_receives });
        }
        queue.client.backend.call(true, |to| to.provision(&native)).await
    }

    /// Points the broker's own redrive of each source queue at `target` again. That redrive names a
    /// resource, and a queue has a new one after it is recreated or moved.
    async fn reconnect_sources(&self, target: &LiveQueue) -> qferry_contract::Result<()> {
        if target.card.dead_letters.mode != DeadLetterMode::Native {
            return Ok(());
        }
        for name in self.store.source_names(&target.record.name, "", u32::MAX).await? {
            let Some(source) = self.fresh(&name).await? else { continue };
            if source.placement.backend == target.placement.backend {
                self.apply_settings(&source).await?;
            }
        }
        Ok(())
    }

    /// Applies `change` to the queue's latest record. It may be called more than once.
    pub async fn update(
        &self,
        queue: &LiveQueue,
        change: impl Fn(&LiveQueue, &mut QueueRecord, Micros) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let (current, now) = (self.latest(queue).await?, self.store.now().await?);
            let mut new = next(&current.record, current.record.state);
            change(&current, &mut new, now)?;
            if new.attributes != current.record.attributes {
                (new.state, new.modified_at) = (State::Updating, self.store.timestamp(now));
            }
            if !self.replace(Some(&current.record), &new, now).await? {
                continue;
            }
            if new.state == State::Updating {
                self.provision(&new).await?;
            }
            // Reading the record back makes this replica's long polls restart with the new
            // settings.
            return Ok(self.fresh(&new.name).await.map(drop)?);
        }
        Err(contended())
    }

    pub async fn delete(&self, queue: &LiveQueue) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let (current, now) = (self.latest(queue).await?, self.store.now().await?);
            // Some backends cannot refuse a write from a replica that has not heard of the delete.
            // On those, every replica's lease must end before the name is used again.
            let waits = self.store.is_shared() && !current.card.capabilities.rejects_stale_writes;
            let lease = if waits { LEASE } else { Duration::ZERO };
            let bar = if self.cooldowns { COOLDOWN } else { micros(lease) };
            let barred_until = now + bar;
            let deleted = next(&current.record, State::Deleted { barred_until });
            if !self.replace(Some(&current.record), &deleted, now).await? {
                continue;
            }
            tokio::time::sleep(lease).await;
            // A passive copy removes only its embedded resources. The gateway that it was copied
            // from may still be serving the queue from a remote backend.
            let is_ours = |placement: &&Placement| {
                let backend = self.backends.get(&placement.backend);
                !self.passive.is_on() || backend.is_ok_and(|it| it.is_embedded())
            };
            for placement in deleted.all_placements().filter(is_ours) {
                // The queue counts as deleted even if this fails, and background work tries again.
                let _ = self.retire(placement).await;
            }
            // Reading the record back drops the queue from the cache, which ends its long polls.
            return Ok(self.fresh(&deleted.name).await.map(drop)?);
        }
        Err(contended())
    }

    async fn retire(&self, placement: &Placement) -> qferry_contract::Result<()> {
        let Placement { resource, epoch, .. } = placement.clone();
        let native = Queue { resource, epoch, ..Queue::default() };
        self.backends.get(&placement.backend)?.call(true, |to| to.retire(&native)).await?;
        self.store.finish_retirement(placement).await
    }

    /// Completes what a crash or an outage left half done. What fails is taken up again later.
    pub async fn finish_interrupted(&self) -> qferry_contract::Result<()> {
        let now = self.store.now().await?;
        let until = now + 2 * GRACE;
        self.store.forget_deleted(now).await?;
        // These run side by side, so that a backend that is down does not hold up the others.
        let unfinished = self.store.take_unfinished(now, until).await?;
        futures::future::join_all(unfinished.iter().map(|record| self.provision(record))).await;
        let retirements = self.store.take_retirements(now, until).await?;
        futures::future::join_all(retirements.iter().map(|placement| self.retire(placement))).await;
        Ok(())
    }

    /// Writes a change over the version that `queue` has, and says whether that was still the latest.
    /// The statements in `also` run in the same transaction.
    pub async fn revise(
        &self,
        queue: &LiveQueue,
        now: Micros,
        also: Vec<Statement>,
        change: impl FnOnce(&mut QueueRecord),
    ) -> qferry_contract::Result<bool> {
        let mut new = next(&queue.record, queue.record.state);
        change(&mut new);
        let replaced = self.replace_and(Some(&queue.record), &new, now, also).await?;
        // Reading the record back makes this replica's long polls restart on it.
        self.fresh(&new.name).await.map(|_| replaced)
    }

    async fn latest(&self, queue: &LiveQueue) -> Result<Arc<LiveQueue>> {
        let current = self.fresh(&queue.record.name).await?;
        let same = current.filter(|current| current.record.incarnation == queue.record.incarnation);
        Ok(same.ok_or_else(qferry_contract::Error::fenced)?)
    }

    pub(super) async fn replace(
        &self,
        old: Option<&QueueRecord>,
        new: &QueueRecord,
        now: Micros,
    ) -> Result<bool> {
        Ok(self.replace_and(old, new, now, Vec::new()).await?)
    }

    /// `also` is done in the same transaction.
    async fn replace_and(
        &self,
        old: Option<&QueueRecord>,
        new: &QueueRecord,
        now: Micros,
        also: Vec<Statement>,
    ) -> qferry_contract::Result<bool> {
        let replaced = self.store.replace_queue(old, new, now, also).await;
        self.cache.mark_written(new.name.as_str());
        replaced
    }
}

/// A moving queue takes dead letters at either placement, as long as both are known to exist.
fn placement_on(queue: QueueRecord, backend: &str) -> Option<Placement> {
    let both = matches!(queue.moving.stage(), Some(Stage::Copying | Stage::Sweeping));
    let mut existing = queue.placements.into_iter().rev().take(if both { 2 } else { 1 });
    existing.find(|placement| placement.backend == backend)
}

fn next(record: &QueueRecord, state: State) -> QueueRecord {
    QueueRecord { version: record.version + 1, state, ..record.clone() }
}

fn contended() -> ApiError {
    Code::Unavailable.because("Too many calls are changing this queue at once. Try again.")
}

/// Refuses to create a queue that the backend already has. Others rely on that queue, and a create
/// would overwrite its settings.
fn refuse_if_adopted(name: &FullName, backend: &str, resource: &str) -> Result<()> {
    if !resource.starts_with(ADOPTED) {
        return Ok(());
    }
    Err(Code::Unsupported.because(format!(
        "Backend {backend} already has a queue {name}. `qferry import --from {backend}` adopts it \
         with its own attributes."
    )))
}
