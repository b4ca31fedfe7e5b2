//! Deleting or redriving named messages: seize, ingest if it is a redrive, and settle.
//!
//! A failure between those steps leaves the message where it was, hidden for a short while. So a
//! redrive can repeat its own message, and never loses it. No step touches any other message.

use super::search::{self, Filter};
use super::sides::{self, can_look};
use crate::redriving;
use crate::state::Sqs;
use qferry_contract::timing::{STALE_WRITES, micros};
use qferry_contract::{
    Disposal, Error, Ingested, Message, Micros, Position, Seized, Sequence, Settlement, Verdict,
};
use qferry_engine::moving;
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::FullName;
use qferry_rules::caller::Caller;
use qferry_rules::error::{Code, Result, invalid};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

/// How many messages one call may name.
pub const MOST_MESSAGES: usize = 100;

/// It outlasts the two backend calls that follow the seizing.
const HIDDEN_SECONDS: u32 = 30;

/// How long a call may search for the messages whose send times it was not given.
const SEARCH_LIMIT: Duration = Duration::from_secs(300);

/// How often a move's target is asked for a copy that may be on its way.
const COPY_POLL_PERIOD: Duration = Duration::from_millis(200);

pub enum Action {
    Delete,
    /// To this queue, or else to the one that each message came from.
    Redrive(Option<Arc<LiveQueue>>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Outcome {
    Deleted,
    Redriven { to: FullName, new_id: Uuid },
    NotFound,
    Failed { why: String },
}

#[derive(Serialize, Deserialize)]
pub struct Handled {
    pub id: Uuid,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub messages: Vec<Handled>,
    pub notes: Vec<String>,
}

/// A message that was found.
pub struct Located {
    sequence: Option<Sequence>,
    position: Position,
    group: Option<String>,
}

impl Located {
    fn of(message: &Message) -> Self {
        Self {
            sequence: message.sequence,
            position: message.position(),
            group: message.group.clone(),
        }
    }
}

/// Finds the messages, which is quick for those whose send time is given. It changes nothing.
pub async fn locate(
    sqs: &Sqs,
    queue: &LiveQueue,
    wanted: &BTreeMap<Uuid, Option<Micros>>,
) -> Result<Vec<Located>> {
    sides::require_looking(queue)?;
    let (mut located, mut filter) = (Vec::new(), Filter::default());
    for (id, sent_at) in wanted {
        match sent_at {
            Some(sent_at) => {
                let looked = sides::look(queue, &sides::exactly((*sent_at, *id))).await?;
                located.extend(looked.found.first().map(|seen| Located::of(&seen.message)));
            }
            None => filter.ids.extend([*id]),
        }
    }
    let (mut next, give_up) = (Some(Position::default()), Instant::now() + SEARCH_LIMIT);
    while let Some(after) = next.filter(|_| !filter.ids.is_empty()) {
        if Instant::now() >= give_up {
            return Err(Code::Unavailable
                .because("The search takes too long. Give each message's sent_at."));
        }
        let page = search::page(sqs, queue, &filter, (after, MOST_MESSAGES), give_up).await?;
        let new = page.found.iter().filter(|it| filter.ids.remove(&it.seen.message.id));
        located.extend(new.map(|it| Located::of(&it.seen.message)));
        next = page.next;
    }
    Ok(located)
}

/// Handles the messages in the order that their queue has them in.
pub async fn remove(
    sqs: &Sqs,
    queue: &LiveQueue,
    mut all: Vec<Located>,
    action: &Action,
) -> Report {
    all.sort_by_key(|it| (it.sequence, it.position));
    let notes = sides::require_looking(queue).ok().flatten().into_iter().collect();
    let mut removal = Removal { sqs, queue, copies: Vec::new(), notes };
    let (mut messages, mut halted_groups) = (Vec::new(), BTreeSet::new());
    for Located { position, group, .. } in all {
        let outcome = if halted_groups.contains(&group) {
            Err(invalid(
                "An earlier message of its group failed, and it must not overtake that one.",
            ))
        } else {
            removal.everywhere(position, action).await
        };
        if outcome.is_err() && queue.attributes.fifo && matches!(action, Action::Redrive(_)) {
            halted_groups.insert(group);
        }
        let outcome = outcome.unwrap_or_else(|error| Outcome::Failed { why: error.message });
        messages.push(Handled { id: position.1, outcome });
    }
    removal.delete_late_copies().await;
    Report { messages, notes: removal.notes.into_iter().collect() }
}

struct Removal<'a> {
    sqs: &'a Sqs,
    queue: &'a LiveQueue,
    /// The messages that a move may have been copying, and by when each copy must have arrived.
    copies: Vec<(Position, Instant)>,
    notes: BTreeSet<String>,
}

impl Removal<'_> {
    /// The queue as it is now, since a move may begin or end at any time.
    async fn current(&self) -> Result<Arc<LiveQueue>> {
        let record = &self.queue.record;
        let found = self.sqs.catalog.fresh(&record.name).await?;
        Ok(found
            .filter(|it| it.record.incarnation == record.incarnation)
            .ok_or_else(Error::fenced)?)
    }

    /// Does the action where the message is first found, and deletes any copy at the other placement.
    async fn everywhere(&mut self, position: Position, action: &Action) -> Result<Outcome> {
        let mut visited = Vec::new();
        loop {
            let queue = self.current().await?;
            let unvisited = |side: &&LiveQueue| !visited.contains(&side.placement.id);
            let Some(side) = queue.holders().filter(can_look).find(unvisited) else {
                return Ok(Outcome::NotFound);
            };
            visited.push(side.placement.id);
            if let Some((outcome, was_in_flight_for)) =
                self.at(&queue, side, position, action).await?
            {
                self.expect_copy(side, position, was_in_flight_for.and_then(end_of_copying)).await;
                return Ok(outcome);
            }
        }
    }

    /// If the message was at a move's source, the target may have a copy, or get one by `arrives_by`.
    async fn expect_copy(
        &mut self,
        side: &LiveQueue,
        position: Position,
        arrives_by: Option<Instant>,
    ) {
        match self.current().await {
            Ok(queue) if queue.placement.id == side.placement.id => {}
            Ok(queue) if !can_look(&&*queue) => {
                self.notes.extend(arrives_by.map(|_| may_have_been_copied(position)));
            }
            _ => self.copies.push((position, arrives_by.unwrap_or_else(Instant::now))),
        }
    }

    /// `None` if this placement does not have the message. It also says how long that was in flight.
    async fn at(
        &self,
        queue: &LiveQueue,
        side: &LiveQueue,
        position: Position,
        action: &Action,
    ) -> Result<Option<(Outcome, Option<Micros>)>> {
        let looked = sides::look_at(queue, side, &sides::exactly(position)).await?;
        let Some(seen) = looked.found.first().filter(|it| it.message.position() == position) else {
            return Ok(None);
        };
        // This comes first, so that a redrive which is refused leaves the message untouched.
        let redriven = match action {
            Action::Delete => None,
            Action::Redrive(to) => Some(self.redriven(&seen.message, to.as_deref()).await?),
        };
        let (client, native) = (&side.client, &side.native);
        let seizing = client.backend.call_by(native.lease.deadline(), false, |to| {
            to.seize(native, &seen.message, HIDDEN_SECONDS)
        });
        let Some(Seized { delivery, was_in_flight_for }) = seizing.await? else { return Ok(None) };
        let mut outcome = Outcome::Deleted;
        if let Some((to, new)) = redriven {
            moving::ingest(&self.sqs.catalog.store, &to, std::slice::from_ref(&new)).await?;
            outcome = Outcome::Redriven { to: to.record.name.clone(), new_id: new.message.id };
        }
        let settlement = Settlement { receipt: delivery.receipt, disposal: Disposal::Delete };
        match (client.settle(native, vec![settlement]).await.as_deref(), &outcome) {
            (Ok([Verdict::Done | Verdict::Gone]), _) => Ok(Some((outcome, was_in_flight_for))),
            (_, Outcome::Redriven { to, .. }) => Err(Code::Unavailable.because(format!(
                "It was sent to {to}, and may still be here. If it is, delete it."
            ))),
            _ => Err(Code::Unavailable.because("It may still be here. Try again.")),
        }
    }

    async fn redriven(
        &self,
        message: &Message,
        to: Option<&LiveQueue>,
    ) -> Result<(Arc<LiveQueue>, Ingested)> {
        let arn = to.map(|to| &to.native.arn).or(message.dead_letter_source.as_ref());
        let arn = arn.ok_or_else(|| {
            invalid("It came from no other queue, so name the queue that is to get it.")
        })?;
        let store = &self.sqs.catalog.store;
        let (way, now) =
            ((&self.queue.record.name, arn.as_str()), store.timestamp(store.now().await?));
        redriving::prepare(self.sqs, &Caller::operator(), way, message, now)
            .await
            .map_err(|error| error.code.because(format!("It cannot go to {arn}. {error}")))
    }

    async fn delete_late_copies(&mut self) {
        while !self.copies.is_empty() {
            for (position, arrived_by) in std::mem::take(&mut self.copies) {
                let is_last_try = Instant::now() >= arrived_by;
                let deleting = async {
                    let queue = self.current().await?;
                    self.at(&queue, &queue, position, &Action::Delete).await
                };
                match deleting.await {
                    Ok(Some(_)) => {}
                    _ if !is_last_try => self.copies.push((position, arrived_by)),
                    Ok(None) => {}
                    Err(_) => self.notes.extend([may_have_been_copied(position)]),
                }
            }
            if !self.copies.is_empty() {
                sleep(COPY_POLL_PERIOD).await;
            }
        }
    }
}

/// A claim at a move's source may have been the copier's. Its write to the target ends by this time,
/// which is `None` if it has passed.
fn end_of_copying(was_in_flight_for: Micros) -> Option<Instant> {
    let left = u64::try_from(micros(STALE_WRITES) - was_in_flight_for.max(0)).ok()?;
    Some(Instant::now() + Duration::from_micros(left))
}

fn may_have_been_copied((_, id): Position) -> String {
    format!("The move may have copied {id} before it was removed, and that copy may be delivered.")
}
