//! Follows the clients' messages through a backend's calls, for the trace and for the verdict.

use crate::coverage::Event;
use crate::observer::Observer;
use bytes::Bytes;
use qferry_checker::history::Id;
use qferry_contract::{Claim, Claimed, Delivery, Ingested, Queue, envelope};
use std::sync::Arc;
use tracing::debug;

#[derive(Clone)]
pub struct Watcher {
    pub backend: &'static str,
    pub main_queue: Arc<str>,
    pub observer: Arc<Observer>,
}

/// A message's body is its id.
pub fn ids<'a>(envelopes: impl Iterator<Item = &'a Bytes>) -> Vec<Id> {
    envelopes.filter_map(|sealed| envelope::open(sealed).ok()?.body.parse().ok()).collect()
}

fn ids_of<'a>(deliveries: impl IntoIterator<Item = &'a Delivery>) -> Vec<Id> {
    ids(deliveries.into_iter().map(|delivery| &delivery.message.envelope))
}

impl Watcher {
    pub fn claimed(&self, queue: &Queue, claim: &Claim, claimed: &Claimed) {
        let (found, overdue) =
            (ids_of(claimed.deliveries.iter().flatten()), ids_of(&claimed.overdue));
        if found.len() + overdue.len() + claimed.dead_lettered.len() == 0 {
            return;
        }
        let (purpose, dead) =
            (if claim.uncounted { " to copy" } else { "" }, claimed.dead_lettered.len());
        debug!("{}: claim {found:?}{purpose}, overdue {overdue:?}, {dead} dead", queue.resource);
        let mut seen = self.observer.seen.lock();
        let is_main = queue.arn.rsplit(':').next() == Some(&self.main_queue);
        for id in found {
            if is_main && seen.forwarded.contains(&id) {
                seen.back_after_forwarding.insert(id);
            }
            if claim.uncounted {
                seen.coverage.count(Event::MessageCopied, 1);
            } else if is_main {
                *seen.claims_for_consumers.entry(id).or_default() += 1;
            }
        }
        seen.overdue_at.extend(overdue.into_iter().map(|id| (id, self.backend)));
    }

    /// Call it when the request sets out, since a slow one may arrive after the next claim.
    pub fn about_to_ingest(&self, copies: &[Ingested]) {
        let letters = copies.iter().filter(|copy| copy.message.dead_letter_source.is_some());
        self.observer.seen.lock().forwarded.extend(ids(letters.map(|it| &it.message.envelope)));
    }

    pub fn ingesting(&self, call: &str, queue: &Queue, copies: &[Ingested]) {
        let ids = ids(copies.iter().map(|copy| &copy.message.envelope));
        debug!("{}: {call} {ids:?}", queue.resource);
        let mut seen = self.observer.seen.lock();
        for (id, copy) in ids.iter().zip(copies) {
            let source = copy.message.dead_letter_source.as_ref().and(seen.overdue_at.remove(id));
            if source.is_some_and(|source| source != self.backend) {
                seen.coverage.count(Event::DeadLetterAcrossBackends, 1);
            }
        }
    }
}
