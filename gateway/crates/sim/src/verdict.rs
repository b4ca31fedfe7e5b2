//! Hands each queue's history to the drill's checker, with what that queue promises.

use crate::coverage::Event;
use crate::observer::Seen;
use crate::records::{Records, Removed};
use crate::scenario::{QueuePlan, Removal, Role, Scenario};
use anyhow::{Context, Result};
use qferry_checker::history::{History, Id, Outcome, Sent};
use qferry_checker::{Violations, check, dead_letters};
use qferry_profiles::Card;
use std::collections::BTreeSet;

pub struct Judge<'a> {
    pub scenario: &'a Scenario,
    pub records: &'a Records,
    pub seen: &'a mut Seen,
}

impl Judge<'_> {
    /// Adds what it finds to the problems that were seen.
    pub fn judge(self) -> Result<()> {
        let dead = self.records.receives.get(&Role::DeadLetters);
        let dead = dead.map(|receives| dead_letters::ids_in(receives)).unwrap_or_default();
        self.seen.coverage.count(Event::DeadLetter, dead.len() as u64);
        for queue in &self.scenario.queues {
            let history = self.history_of(queue.role);
            let (violations, mut problems) = match queue.role {
                Role::Main if self.scenario.trigger.is_some() => {
                    (self.check_handled(&history), Vec::new())
                }
                Role::Main => self.check_main(history, &dead),
                Role::DeadLetters => (self.check_dead_letters(history, &dead), Vec::new()),
                Role::Subscriber => (check(&history, self.scenario.is_fifo()).1, Vec::new()),
            };
            problems.extend(violations.ruled_out_by(&self.promises_of(queue)?));
            self.seen.problems.extend(problems.iter().map(|it| format!("{}: {it}", queue.name)));
        }
        Ok(())
    }

    fn history_of(&self, role: Role) -> History {
        let mut receives = self.records.receives.get(&role).cloned().unwrap_or_default();
        // A backend whose clock jumps ahead ends its timeouts early by as much.
        for (at, by) in &self.seen.jumps_ahead {
            let earlier = receives.iter_mut().filter(|receive| receive.asked <= *at);
            for delivery in earlier.flat_map(|receive| &mut receive.deliveries) {
                let until = delivery.hidden_until;
                delivery.hidden_until = until.saturating_sub(*by).max(until.min(*at));
            }
        }
        History { sent: self.records.sent.iter().map(|(sent, _)| *sent).collect(), receives }
    }

    /// A function sees no deletes, so only the first time that it handled each message is judged.
    fn check_handled(&self, history: &History) -> Violations {
        let first = |id: Id| self.seen.handled.iter().position(|it| *it == id);
        let is_lost = |sent: &&Sent| sent.acknowledged && first(sent.id).is_none();
        let overtook = |sent: &&Sent| {
            sent.follows
                .and_then(first)
                .zip(first(sent.id))
                .is_some_and(|(earlier, own)| own < earlier)
        };
        Violations {
            lost: history.sent.iter().filter(is_lost).map(|it| it.id).collect(),
            out_of_order: history.sent.iter().filter(overtook).map(|it| it.id).collect(),
            ..Violations::default()
        }
    }

    fn check_main(&self, mut history: History, dead: &BTreeSet<Id>) -> (Violations, Vec<String>) {
        let mut problems = Vec::new();
        for removed in &self.records.removals {
            let survivors = self.survivors(&history, removed);
            if !survivors.is_empty() {
                problems.push(format!("{survivors:?} outlived a {:?}", removed.how));
            }
        }
        for Removed { during, .. } in &self.records.removals {
            let exposed = self.records.sent.iter().filter(|(_, tries)| tries.start <= during.end);
            history.cut_off(&exposed.map(|(sent, _)| sent.id).collect(), during.start);
        }
        history.excuse_dead_letters(dead);
        let twice = &(&deleted_in_time(&history) & dead) - &self.may_be_repeated();
        if self.scenario.is_fifo() && !twice.is_empty() {
            problems.push(format!("{twice:?} were deleted, and dead-lettered too"));
        }
        let violations = check(&history, self.scenario.is_fifo()).1;
        (Violations { dead_too_soon: self.dead_too_soon(dead).collect(), ..violations }, problems)
    }

    /// The messages that were certain to be in the queue before it was emptied, and came after.
    fn survivors(&self, history: &History, removed: &Removed) -> BTreeSet<Id> {
        let Removed { how, during, confirmed_at } = removed;
        let mut moves = self.records.moves.iter();
        // What a move is copying at that moment can arrive after a purge.
        let is_excused = *how == Removal::Purge && moves.any(|it| it.contains(&during.start));
        // A topic can take any time to deliver what it has acknowledged.
        let Some(gone_at) = confirmed_at.filter(|_| !is_excused && !self.scenario.has_topic) else {
            return BTreeSet::new();
        };
        let stored = self.records.sent.iter().filter(|(sent, tries)| {
            sent.acknowledged && sent.uncertain_tries == 0 && tries.end < during.start
        });
        history.delivered_after(&stored.map(|(sent, _)| sent.id).collect(), gone_at)
    }

    /// A backend's own redrive also counts a move's claims, which the gateway cannot correct.
    fn dead_too_soon(&self, dead: &BTreeSet<Id>) -> impl Iterator<Item = Id> {
        let is_native = self.scenario.backends.iter().any(|it| it.dead_letters_by_itself());
        let least =
            self.scenario.max_receives.filter(|_| !is_native || self.records.moves.is_empty());
        let claims = |id: &Id| self.seen.claims_for_consumers.get(id).copied().unwrap_or(0);
        dead.iter().copied().filter(move |id| Some(claims(id) + self.seen.claims_in_doubt) < least)
    }

    /// The dead-letter queue owes each message that it has shown, in no particular order.
    fn check_dead_letters(&self, mut history: History, dead: &BTreeSet<Id>) -> Violations {
        history.sent.retain(|sent| dead.contains(&sent.id));
        for sent in &mut history.sent {
            *sent = Sent { follows: None, acknowledged: true, ..*sent };
        }
        history.cut_off(&self.may_be_repeated(), 0);
        // A purge also empties the main queue's memory of sends, so a repeated send is a new message.
        for Removed { during, .. } in &self.records.removals {
            let repeated = self.records.sent.iter().filter(|(sent, tries)| {
                tries.start <= during.end && (sent.uncertain_tries > 0 || self.scenario.has_topic)
            });
            history.cut_off(&repeated.map(|(sent, _)| sent.id).collect(), during.start);
        }
        check(&history, self.scenario.is_fifo()).1
    }

    /// A forwarded dead letter is copied and then deleted. If it is not deleted, and a move takes it
    /// along or corrects its receive count, it is no longer known as a repeat. `docs/moving.md` says so.
    fn may_be_repeated(&self) -> BTreeSet<Id> {
        let all = self.seen.back_after_forwarding.iter().copied();
        all.filter(|_| !self.records.moves.is_empty()).collect()
    }

    /// A topic, a move and a forwarded dead letter each reach a standard queue at least once.
    fn promises_of(&self, queue: &QueuePlan) -> Result<Card> {
        let backend = self.scenario.backend(queue.backend);
        let mut card =
            backend.and_then(|it| it.card(self.scenario.queue_type)).context("no card")?;
        card.receipts.stale_detected &=
            queue.role == Role::Main && !self.scenario.has_topic && self.records.moves.is_empty();
        Ok(card)
    }
}

fn deleted_in_time(history: &History) -> BTreeSet<Id> {
    let deliveries = history.receives.iter().flat_map(|receive| &receive.deliveries);
    let deleted = deliveries
        .filter(|it| it.timely_delete().is_some_and(|it| it.outcome == Outcome::Confirmed));
    deleted.filter_map(|delivery| delivery.id).collect()
}
