//! The messages that this replica has locked, by receipt. It does no waiting.

use super::lock::Lock;
use crate::client::{Arrival, Locked};
use qferry_contract::{Receipt, Verdict};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use uuid::Uuid;

/// How many past receipts are remembered at least. An older one is answered as `Lapsed`.
const REMEMBERED: usize = 20_000;

#[derive(Clone)]
pub struct Hold {
    pub lock: Arc<Lock>,
    pub delivery_id: u32,
    pub token: Uuid,
    pub sequence: i64,
    pub generation: Option<i64>,
    pub received_at: Instant,
    pub hidden_until: Instant,
    /// An outcome is on its way to the broker.
    pub leaving: bool,
    /// When an outcome for it last failed.
    pub failed_at: Option<Instant>,
    /// An outcome that removes it may have been applied.
    pub in_doubt: bool,
}

/// A session stays locked for as long as one of its messages is held.
struct Group {
    lock: Arc<Lock>,
    held: BTreeSet<i64>,
    /// Given back, and first in line at the broker.
    returned: BTreeSet<i64>,
    fetching: bool,
}

#[derive(Default)]
pub struct Holds {
    held: HashMap<Uuid, Hold>,
    /// By the name of the session's link.
    groups: HashMap<String, Group>,
    /// The answers to receipts of removed messages: the newer ones, and the older.
    past: [HashMap<Uuid, Verdict>; 2],
    /// Each session that a claim in progress may yet lock has a clone.
    reserved_slots: Arc<()>,
    pub has_keeper: bool,
}

/// A receipt is random, so one from before a restart matches nothing.
pub fn key_of(receipt: &Receipt) -> Uuid {
    Uuid::from_slice(&receipt.0).unwrap_or_default()
}

impl Holds {
    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn sessions(&self) -> usize {
        self.groups.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Uuid, &Hold)> {
        self.held.iter()
    }

    pub fn add(&mut self, lock: Arc<Lock>, arrival: &Arrival, hide_for: Duration) -> Receipt {
        if let Some(group) = self.groups.get_mut(lock.link.name()) {
            group.returned.remove(&arrival.sequence);
            group.held.insert(arrival.sequence);
        }
        let (key, now) = (Uuid::new_v4(), Instant::now());
        let hold = Hold {
            lock,
            delivery_id: arrival.delivery_id,
            token: arrival.lock_token,
            sequence: arrival.sequence,
            generation: arrival.native.generation,
            received_at: now,
            hidden_until: now + hide_for,
            leaving: false,
            failed_at: None,
            in_doubt: false,
        };
        self.held.insert(key, hold);
        Receipt(key.as_bytes().to_vec().into())
    }

    pub fn get(&mut self, key: Uuid) -> Option<&mut Hold> {
        self.held.get_mut(&key)
    }

    /// The hold if it can be acted on, or else the answer to its receipt.
    pub fn usable(&mut self, key: Uuid) -> Result<&mut Hold, Verdict> {
        match self.held.get_mut(&key) {
            Some(hold) if hold.leaving => Err(Verdict::Unsettled),
            Some(hold) => Ok(hold),
            None => Err(*self.past.iter().find_map(|it| it.get(&key)).unwrap_or(&Verdict::Lapsed)),
        }
    }

    /// As `usable`, and keeps every other call off the hold until its outcome is recorded.
    pub fn take(&mut self, key: Uuid) -> Result<Hold, Verdict> {
        let hold = self.usable(key)?;
        hold.leaving = true;
        Ok(hold.clone())
    }

    /// The broker has taken the message out of the queue.
    pub fn removed(&mut self, key: Uuid) {
        self.let_go(key, false);
        self.remember(key, Verdict::Gone);
    }

    /// The broker has put the message back.
    pub fn returned(&mut self, key: Uuid) {
        self.let_go(key, true);
    }

    /// The lock is gone. Returns the answer to the receipt.
    pub fn lost(&mut self, key: Uuid) -> Verdict {
        let Some(hold) = self.let_go(key, false) else { return Verdict::Lapsed };
        if let Locked::Session(_) = hold.lock.on {
            hold.lock.link.close();
        }
        if !hold.in_doubt {
            return Verdict::Lapsed;
        }
        // Nobody can tell any more whether the message was removed.
        self.remember(key, Verdict::Unsettled);
        Verdict::Unsettled
    }

    fn let_go(&mut self, key: Uuid, is_back: bool) -> Option<Hold> {
        let hold = self.held.remove(&key)?;
        if let Some(group) = self.groups.get_mut(hold.lock.link.name()) {
            group.held.remove(&hold.sequence);
            group.returned.extend(is_back.then_some(hold.sequence));
            self.free_if_idle(&hold.lock);
        }
        Some(hold)
    }

    fn remember(&mut self, key: Uuid, verdict: Verdict) {
        let [newer, older] = &mut self.past;
        if newer.len() >= REMEMBERED {
            *older = std::mem::take(newer);
        }
        newer.insert(key, verdict);
    }

    /// Keeps up to `wanted` of the queue's `slots` from other claims, until the result is dropped.
    pub fn reserve_slots(&mut self, wanted: usize, slots: usize) -> Vec<Arc<()>> {
        let taken = self.groups.len() + Arc::strong_count(&self.reserved_slots) - 1;
        (0..wanted.min(slots.saturating_sub(taken))).map(|_| self.reserved_slots.clone()).collect()
    }

    /// Takes a slot for a session that is about to be fetched from.
    pub fn open_group(&mut self, lock: &Arc<Lock>) {
        let (held, returned) = Default::default();
        let group = Group { lock: Arc::clone(lock), held, returned, fetching: true };
        self.groups.insert(lock.link.name().into(), group);
    }

    /// Sessions to fetch from again, each with the messages that it may give: those that came
    /// back, up to the first that is still hidden.
    pub fn resume_groups(&mut self, most: usize) -> Vec<(Arc<Lock>, Vec<i64>)> {
        let resume = |group: &mut Group| {
            let due: Vec<_> = group.returned.range(..*group.held.first()?).copied().collect();
            group.fetching = !due.is_empty();
            group.fetching.then(|| (Arc::clone(&group.lock), due))
        };
        self.groups.values_mut().filter_map(resume).take(most).collect()
    }

    pub fn end_fetch(&mut self, lock: &Lock) {
        if let Some(group) = self.groups.get_mut(lock.link.name()) {
            group.fetching = false;
            self.free_if_idle(lock);
        }
    }

    fn free_if_idle(&mut self, lock: &Lock) {
        let name = lock.link.name();
        if self.groups.get(name).is_some_and(|group| group.held.is_empty() && !group.fetching) {
            self.groups.remove(name);
            lock.link.close();
        }
    }
}
