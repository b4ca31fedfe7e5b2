//! From a queue's record to a queue that is ready for calls.

use super::shared_attributes::SharedAttributes;
use crate::backends::Backends;
use crate::queue::LiveQueue;
use crate::queue_client::QueueClient;
use crate::routes::Router;
use arc_swap::ArcSwap;
use qferry_contract::timing::{Lease, Leased};
use qferry_contract::{Error, ErrorKind, Fifo, Queue, Result};
use qferry_control::records::{Placement, QueueRecord};
use qferry_profiles::Tolerance;
use qferry_rules::attributes::QueueAttributes;
use std::sync::Arc;

pub(super) struct Assembler {
    pub backends: Backends,
    pub router: ArcSwap<Router>,
    pub attributes: SharedAttributes,
}

impl Assembler {
    /// The calls and counters that `earlier` has in progress are carried over.
    pub fn assemble(
        &self,
        mut record: QueueRecord,
        earlier: Option<&LiveQueue>,
        lease: &Lease,
    ) -> Result<LiveQueue> {
        record.attributes = self.attributes.share(record.attributes);
        // Reading a list leaves room for four, which adds up where thousands of queues are cached.
        record.placements.shrink_to_fit();
        let mut queue = self.at_placement(record, |it| it.placements.last(), earlier, lease)?;
        // If one of these cannot be served, its move or its draining pauses, and the queue goes on
        // working.
        let side = |pick| {
            let side =
                self.at_placement(queue.record.clone(), pick, earlier.or(Some(&queue)), lease);
            side.ok().map(Arc::new)
        };
        let other = (queue.record.placements.len() > 1).then(|| side(|it| it.placements.first()));
        let inlet =
            queue.record.moving.inlet.is_some().then(|| side(|it| it.moving.inlet.as_deref()));
        (queue.other, queue.inlet) = (other.flatten(), inlet.flatten());
        Ok(queue)
    }

    fn at_placement(
        &self,
        record: QueueRecord,
        pick: fn(&QueueRecord) -> Option<&Placement>,
        earlier: Option<&LiveQueue>,
        lease: &Lease,
    ) -> Result<LiveQueue> {
        let unusable = |why: &dyn std::fmt::Display| {
            tracing::error!(queue = %record.name, %why, "the queue cannot be served");
            Error::new(ErrorKind::Unusable, format!("queue {}: {why}", record.name))
        };
        let mut attributes = QueueAttributes::parse(record.name.short(), &record.attributes)
            .map_err(|error| unusable(&error))?;
        // Sharing one copy of the attributes saves memory where thousands of queues are cached.
        if attributes.values == record.attributes {
            attributes.values = Arc::clone(&record.attributes);
        }
        let placement = pick(&record).ok_or_else(|| unusable(&"it has no placement"))?;
        let is_target = record.placements.get(1) == Some(placement);
        let hold = record.moving.now.as_ref().filter(|_| is_target).and_then(|it| it.hold.clone());
        let router = self.router.load();
        let card =
            Arc::clone(router.library.find(&placement.profile).map_err(|why| unusable(&why))?);
        let backend = self.backends.get(&placement.backend).map_err(|why| unusable(&why))?;
        let account = router.accounts.of(&record.name);
        let native = Queue {
            resource: placement.resource.clone(),
            arn: account.arn(record.name.short()),
            mapping: card.mapping().into(),
            epoch: placement.epoch,
            revision: record.version,
            retention_seconds: attributes.retention_seconds,
            delay_seconds: attributes.delay_seconds,
            visibility_seconds: attributes.visibility_seconds,
            attributes: Arc::clone(&attributes.values),
            visibility_changes: card.visibility.changes,
            native_redrive: None,
            hold: hold.map(Arc::new),
            fifo: attributes.dedup_scope.map(|dedup_scope| Fifo {
                dedup_scope,
                group_batches: card.ordering.group_batches,
                mixed_groups: card.ordering.mixed_groups,
            }),
        };
        let tolerate = tolerated(&router, &record, placement);
        let counts = &card.counts;
        let estimated = tolerate.contains(&Tolerance::EstimatedCounts)
            && !(counts.visible && counts.in_flight && counts.delayed);
        let client = match earlier.and_then(|earlier| earlier.side_at(placement.id)) {
            Some(earlier) if earlier.client.estimates() == estimated => Arc::clone(&earlier.client),
            _ => {
                let estimate_key = estimated.then(|| placement.estimate_key());
                let mut new = QueueClient::new(backend, card.capabilities.batching, estimate_key);
                earlier.inspect(|earlier| new.counters = Arc::clone(&earlier.client.counters));
                Arc::new(new)
            }
        };
        Ok(LiveQueue {
            placement: placement.clone(),
            account,
            record,
            attributes,
            card,
            tolerate,
            native: Leased::new(native, lease),
            client,
            other: None,
            inlet: None,
            usage: earlier.map(|earlier| Arc::clone(&earlier.usage)).unwrap_or_default(),
        })
    }
}

/// A refusal tells the operator to add to the route's `tolerate`, so such a change must apply to
/// existing queues too.
pub(super) fn tolerated(router: &Router, queue: &QueueRecord, at: &Placement) -> Vec<Tolerance> {
    match router.choose(&queue.name) {
        Ok(route) if route.backend == at.backend => route.tolerate,
        _ => at.tolerate.clone(),
    }
}
