//! The state of a claim in progress, on a standard or a FIFO queue.

use crate::floors::Floors;
use crate::place::Place;
use crate::proof::Proof;
use crate::records::{Head, Stored};
use crate::{Document, Field, Search, Test};
use qferry_contract::lease::Lease;
use qferry_contract::{Claim, Claimed, Delivery, Error, Micros, Queue, Receive, Result, random};
use rand::RngExt;
use std::collections::HashSet;
use std::time::Duration;
use uuid::Uuid;

/// How long the gateway has to forward a dead letter before another claim finds it.
const FORWARDING_SECONDS: u32 = 30;

/// Under contention, a claim looks at this many times the candidates that it needs.
const SPREAD: usize = 4;

/// Who gets a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recipient {
    /// The receive at this position of the claim.
    Receive(usize),
    Forwarder,
}

/// Messages of one group or shard that were received too often.
pub struct Overdue {
    /// On FIFO, the group's head as it was before the messages were read.
    pub head: Option<Document<Head>>,
    pub messages: Vec<Document<Stored>>,
}

/// A claim in progress.
pub struct ClaimState<'a> {
    pub place: &'a Place<'a>,
    pub claim: &'a Claim,
    claimed: Claimed,
    floors: &'a Floors,
    /// The dead-letter queue, if one commit can reach it too, and this queue's ARN.
    pub local_target: Option<(&'a Queue, &'a str)>,
    /// What this round found for the local target.
    pub to_move: Vec<Overdue>,
    /// Messages or groups that this claim has taken. With a timeout of 0 they are ready again.
    pub taken: HashSet<String>,
    /// When the first candidate that is not yet ready will be.
    soonest: Option<Micros>,
    bytes: u64,
    /// Other replicas are claiming from the queue too.
    pub is_contended: bool,
    /// This round lost a race.
    pub lost: bool,
    /// This round moved something out of the way.
    pub cleared: bool,
    pub failure: Option<Error>,
}

impl<'a> ClaimState<'a> {
    pub fn new(
        place: &'a Place<'a>,
        claim: &'a Claim,
        floors: &'a Floors,
        is_contended: bool,
    ) -> Self {
        let redrive = claim.redrive.as_deref().filter(|_| place.documents.spans_partitions());
        let local_target = redrive
            .and_then(|redrive| Some((redrive.local_target.as_ref()?, &*redrive.source_arn)))
            .filter(|(target, _)| target.resource != place.documents.name);
        let deliveries = vec![Vec::new(); claim.receives.len()];
        Self {
            place,
            claim,
            claimed: Claimed { deliveries, ..Claimed::default() },
            floors,
            local_target,
            to_move: Vec::new(),
            taken: HashSet::new(),
            soonest: None,
            bytes: 0,
            is_contended,
            lost: false,
            cleared: false,
            failure: None,
        }
    }

    /// The positions of the receives that have nothing yet, and those receives.
    pub fn unserved(&self) -> (Vec<usize>, Vec<Receive>) {
        let assignments = self.claim.receives.iter().zip(&self.claimed.deliveries).enumerate();
        let unserved = assignments.filter(|(_, (_, assignment))| assignment.is_empty());
        unserved.map(|(at, (receive, _))| (at, receive.clone())).unzip()
    }

    /// The front of a list: what is ready, or will be before the next poll.
    pub async fn front_of(&self, list: Search, needed: usize) -> Result<Vec<Document>> {
        let (documents, now) = (self.place.documents, self.place.now());
        let horizon = now + self.claim.poll_pause().as_micros() as Micros;
        let limit = needed * if self.is_contended { SPREAD } else { 1 } + self.taken.len();
        let mut front =
            list.and(Field::Due, Test::AtMost, horizon).sorted_by(Field::Due).first(limit);
        if !documents.spans_partitions() {
            return documents.find(front).await;
        }
        let floor = self.floors.of(documents.name, now);
        front.conditions.extend(floor.map(|floor| (Field::Due, Test::Above, floor.into())));
        let found = documents.find(front).await?;
        // A damaged document does not say when it is due, and must be found again.
        let first = found.first().map(|it| it.data[Field::Due.name()].as_i64().unwrap_or(0));
        self.floors.raise(documents.name, floor, now, first);
        Ok(found)
    }

    /// The candidates that are ready, oldest first. Under contention the list is rotated by a
    /// random multiple of `needed`, which may be 0. So racing replicas pick different candidates,
    /// and none is starved.
    pub fn ready_candidates<T>(
        &mut self,
        mut found: Vec<Document<T>>,
        needed: usize,
        due: impl Fn(&T) -> Micros,
    ) -> Vec<Document<T>> {
        let now = self.place.now();
        self.soonest = found.iter().map(|one| due(&one.data)).filter(|due| *due > now).min();
        found.retain(|one| due(&one.data) <= now && !self.taken.contains(&one.key.id));
        let windows = found.len() / needed.max(1);
        if self.is_contended && windows > 1 {
            found.rotate_left(random::with(|it| it.random_range(0..windows)) * needed);
        }
        found
    }

    pub fn is_overdue(&self, lease: &Lease) -> bool {
        self.claim.redrive.as_ref().is_some_and(|redrive| lease.receives >= redrive.max_receives)
    }

    /// Whether there is room in the byte budget for one more receive's messages, which are then
    /// counted.
    pub fn admits<'m>(&mut self, assignment: impl Iterator<Item = &'m Document<Stored>>) -> bool {
        let has_room = self.bytes < Claim::BYTE_BUDGET;
        self.bytes += assignment.map(|message| message.data.bytes as u64).sum::<u64>();
        has_room
    }

    pub fn lease_to(&self, recipient: Recipient, lease: &mut Lease, now: Micros) {
        match recipient {
            Recipient::Receive(at) => {
                lease.deliver(now, self.claim.receives[at].visibility_seconds)
            }
            Recipient::Forwarder => lease.hold(now, FORWARDING_SECONDS),
        }
    }

    /// Gives out a message whose lease has been committed.
    pub fn deliver(&mut self, recipient: Recipient, message: Document<Stored>) {
        let receipt = Proof::of(self.place, &message).to_receipt();
        let delivery = Delivery { message: message.data.into_message(), receipt };
        match recipient {
            Recipient::Receive(at) => self.claimed.deliveries[at].push(delivery),
            Recipient::Forwarder => self.claimed.overdue.push(delivery),
        }
    }

    pub fn note_dead_letters(&mut self, moved: Vec<Uuid>) {
        self.claimed.dead_lettered.extend(moved);
    }

    /// The messages that a commit claimed. If it lost a race or failed, that is recorded.
    pub fn committed<T>(&mut self, outcome: Result<Option<Vec<T>>>) -> Vec<T> {
        match outcome {
            Ok(Some(won)) => return won,
            Ok(None) => self.lost = true,
            Err(error) => self.failure = Some(error),
        }
        Vec::new()
    }

    pub fn finish(mut self) -> Result<Claimed> {
        let has_some = self.claimed.deliveries.iter().any(|assignment| !assignment.is_empty())
            || !self.claimed.overdue.is_empty()
            || !self.claimed.dead_lettered.is_empty();
        // What was claimed is delivered even if another part failed, or it would stay hidden.
        if let Some(error) = self.failure.take().filter(|_| !has_some) {
            return Err(error);
        }
        if !self.unserved().0.is_empty() {
            let wait = |due: Micros| (due - self.place.now()).try_into().unwrap_or(0);
            let until_due = self.soonest.map(|due| Duration::from_micros(wait(due)));
            self.claimed.next_due = Some(if has_some || self.lost || self.cleared {
                Duration::ZERO
            } else {
                until_due.unwrap_or(self.claim.poll_pause())
            });
        }
        Ok(self.claimed)
    }
}
