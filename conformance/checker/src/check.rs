//! Accounts for every id in a drained queue's history.
//!
//! The endpoint acted at some moment between each request and its answer. A violation is reported
//! only if no choice of those moments explains the history, so slowness is never taken for a fault.

use crate::history::{Delivery, History, Id, Outcome, Receive, Sent, Time};
use crate::violations::Violations;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub messages: u64,
    pub sends_acknowledged: u64,
    pub sends_uncertain: u64,
    pub deliveries: u64,
    pub deletes_confirmed: u64,
    pub deletes_uncertain: u64,
    pub deletes_rejected: u64,
    /// Messages whose job was done at least once.
    pub jobs_completed: u64,
    /// Jobs that were done again, after a repeated send or a delete that came too late.
    pub jobs_repeated: u64,
    /// Receives that may have hidden messages, and whose answer never came.
    pub receives_lost: u64,
    pub dead_letters: u64,
}

/// A delivery, with the receive that it came in.
#[derive(Clone, Copy)]
struct Seen<'a> {
    receive: &'a Receive,
    delivery: &'a Delivery,
}

struct Account<'a> {
    sent: &'a Sent,
    seen: Vec<Seen<'a>>,
}

/// A span in which a consumer was certain to hold a message or a group.
struct Hold {
    from: Time,
    until: Time,
    id: Id,
}

pub fn check(history: &History, fifo: bool) -> (Counts, Violations) {
    let open = |sent| Account { sent, seen: Vec::new() };
    let mut accounts: HashMap<Id, Account> =
        history.sent.iter().map(|it| (it.id, open(it))).collect();
    let (mut never_sent, mut unreadable) = (Vec::new(), 0);
    for receive in &history.receives {
        for delivery in &receive.deliveries {
            match (delivery.id, delivery.id.and_then(|id| accounts.get_mut(&id))) {
                (_, Some(account)) => account.seen.push(Seen { receive, delivery }),
                (Some(id), None) => never_sent.push(id),
                (None, None) => unreadable += 1,
            }
        }
    }
    let those = |is_affected: &dyn Fn(&Account) -> bool| -> Vec<Id> {
        accounts.values().filter(|account| is_affected(account)).map(|it| it.sent.id).collect()
    };
    let mut held_twice = those(&|account| account.was_held_twice(fifo));
    let mut out_of_order = Vec::new();
    if fifo {
        held_twice.extend(groups_held_twice(history, &accounts));
        out_of_order = those(&|account| {
            let earlier = account.sent.follows.and_then(|id| accounts.get(&id));
            earlier.is_some_and(|earlier| account.overtook(earlier))
        });
    }
    let mut violations = Violations {
        lost: those(&|account| account.was_lost()).into_iter().collect(),
        unexpected: never_sent.into_iter().collect(),
        duplicated: those(&|account| account.was_duplicated(fifo)).into_iter().collect(),
        out_of_order: out_of_order.into_iter().collect(),
        held_twice: held_twice.into_iter().collect(),
        receipts_rejected: those(&|account| account.had_receipt_rejected()).into_iter().collect(),
        ..Violations::default()
    };
    violations.unexpected.count += unreadable;
    (count(history, &accounts), violations)
}

fn count(history: &History, accounts: &HashMap<Id, Account>) -> Counts {
    let mut counts = Counts::default();
    for Account { sent, seen } in accounts.values() {
        counts.messages += 1;
        counts.sends_acknowledged += u64::from(sent.acknowledged);
        counts.sends_uncertain += u64::from(sent.uncertain_tries);
        let jobs = seen.iter().filter(|seen| seen.delivery.delete.is_some()).count() as u64;
        counts.jobs_completed += jobs.min(1);
        counts.jobs_repeated += jobs.saturating_sub(1);
    }
    for delivery in history.receives.iter().flat_map(|receive| &receive.deliveries) {
        counts.deliveries += 1;
        match delivery.delete.map(|delete| delete.outcome) {
            Some(Outcome::Confirmed) => counts.deletes_confirmed += 1,
            Some(Outcome::Uncertain) => counts.deletes_uncertain += 1,
            Some(Outcome::Rejected) => counts.deletes_rejected += 1,
            None => {}
        }
    }
    counts
}

impl Account<'_> {
    fn maybe_deleted_from(&self) -> Option<Time> {
        self.seen.iter().filter_map(|seen| seen.delivery.maybe_deleted_from()).min()
    }

    fn was_lost(&self) -> bool {
        self.sent.acknowledged && self.maybe_deleted_from().is_none()
    }

    fn by_copy(&self) -> BTreeMap<u64, Vec<Seen<'_>>> {
        let mut copies = BTreeMap::<_, Vec<_>>::new();
        self.seen.iter().for_each(|seen| copies.entry(seen.delivery.copy).or_default().push(*seen));
        copies
    }

    fn was_duplicated(&self, fifo: bool) -> bool {
        let copies = self.by_copy();
        let sends = u32::from(self.sent.acknowledged) + self.sent.uncertain_tries;
        let came_back = |seen: &Vec<Seen>| {
            let deletes = seen.iter().filter_map(|it| match fifo {
                true => it.delivery.delete,
                // A standard queue confirms a late delete whether or not it had an effect.
                false => it.delivery.timely_delete(),
            });
            let confirmed = deletes.filter(|delete| delete.outcome == Outcome::Confirmed);
            let gone = confirmed.map(|delete| delete.answered).min();
            gone.is_some_and(|gone| seen.iter().any(|it| it.receive.asked > gone))
        };
        copies.len() > if fifo { 1 } else { sends as usize } || copies.values().any(came_back)
    }

    fn was_held_twice(&self, fifo: bool) -> bool {
        let shared = |seen: &Vec<Seen>| {
            let disturbed = seen.iter().filter_map(|it| it.delivery.late_change).min();
            let disturbed = disturbed.filter(|_| !fifo).unwrap_or(Time::MAX);
            let hold = |seen: &Seen| Hold {
                from: seen.receive.answered,
                until: seen.delivery.hidden_until.min(disturbed),
                id: self.sent.id,
            };
            !overlapping(seen.iter().map(hold).collect()).is_empty()
        };
        self.seen.len() > 1 && self.by_copy().values().any(shared)
    }

    /// Whether this was delivered while `earlier` was still in the queue. That is allowed only if
    /// `earlier` came before it in the same receive.
    fn overtook(&self, earlier: &Account) -> bool {
        self.seen.iter().any(|Seen { receive, .. }| {
            let before = receive.deliveries.iter().take_while(|it| it.id != Some(self.sent.id));
            let together = before.into_iter().any(|it| it.id == Some(earlier.sent.id));
            let deleted = earlier.maybe_deleted_from().is_some_and(|from| from <= receive.answered);
            let seen_later = earlier.seen.iter().any(|it| it.receive.asked > receive.answered);
            !together && (!deleted || seen_later)
        })
    }

    fn had_receipt_rejected(&self) -> bool {
        let mut timely = self.seen.iter().filter_map(|seen| seen.delivery.timely_delete());
        timely.any(|delete| delete.outcome == Outcome::Rejected)
    }
}

/// A receive holds a group until one of its messages of that group may have been deleted or have
/// become visible again.
fn groups_held_twice(history: &History, accounts: &HashMap<Id, Account>) -> Vec<Id> {
    let mut groups = HashMap::<u32, Vec<Hold>>::new();
    for receive in &history.receives {
        let mut holds = HashMap::new();
        for delivery in &receive.deliveries {
            let Some(account) = delivery.id.and_then(|id| accounts.get(&id)) else { continue };
            let until =
                delivery.hidden_until.min(delivery.maybe_deleted_from().unwrap_or(Time::MAX));
            let hold = Hold { from: receive.answered, until, id: account.sent.id };
            let hold = holds.entry(account.sent.group).or_insert(hold);
            hold.until = hold.until.min(until);
        }
        holds.into_iter().for_each(|(group, hold)| groups.entry(group).or_default().push(hold));
    }
    groups.into_values().flat_map(overlapping).collect()
}

/// The holds that began within another.
fn overlapping(mut holds: Vec<Hold>) -> Vec<Id> {
    holds.sort_by_key(|hold| hold.from);
    let (mut found, mut open) = (Vec::new(), Vec::<Hold>::new());
    for hold in holds {
        open.retain(|other| other.until > hold.from);
        // A slow answer can arrive after its hold has ended, and such a hold overlaps nothing.
        if open.iter().any(|other| other.from < hold.until) {
            found.push(hold.id);
        }
        open.push(hold);
    }
    found
}

#[cfg(test)]
mod tests;
