//! A workload's rates and volumes against a card's ceilings.

use super::Verdict;
use super::bounds::Bounds;
use super::review::Review;
use crate::card::QueueType;

const MAX_RECEIVE_BATCH: u64 = 10;

impl Review<'_> {
    pub(super) fn capacity(&mut self) {
        let (workload, card) = (self.workload, self.card);
        let ceilings = &card.ceilings;
        let stored = || workload.encoded(card, workload.mean_message(card));
        let settle = || Bounds::of("settle_seconds", workload.settle_seconds);

        let rate = workload.peak_rate();
        self.ceiling("the peak rate", rate, ceilings.max_messages_per_second, "messages/s");
        let in_flight = workload.peak_rate() * settle();
        self.ceiling_as_on_sqs("the work in flight", in_flight, ceilings.max_in_flight);
        let backlog = workload.backlog() * stored();
        self.ceiling("the backlog", backlog, ceilings.max_queue_bytes, "bytes");
        self.queue_quota();
        self.count_polling();
        if card.queue_type != QueueType::Fifo {
            return;
        }

        // A group delivers nothing more until what it has in flight is settled.
        let (what, arriving) =
            ("the busiest group, per settle time,", workload.group_rate() * settle());
        if card.ordering.group_batches {
            self.ceiling_as_on_sqs(what, arriving, Some(MAX_RECEIVE_BATCH));
        } else {
            self.ceiling(what, arriving, Some(1), "messages");
        }
        let flow = workload.group_rate() * stored();
        self.ceiling("the busiest group", flow, ceilings.max_group_bytes_per_second, "bytes/s");
        let backlog = workload.group_backlog() * stored();
        self.ceiling("the busiest group's backlog", backlog, ceilings.max_group_bytes, "bytes");
        if ceilings.max_queue_bytes.or(ceilings.max_group_bytes).is_some() {
            let note = "Indexes, dedup markers and pending clean-up also take storage: leave room.";
            self.notes.push(note.into());
        }
    }

    pub(super) fn ceiling(&mut self, what: &str, amount: Bounds, limit: Option<u64>, unit: &str) {
        let Some(limit) = limit else { return };
        let reason = format!("{what} comes to {amount} {unit}");
        if amount.high <= limit as f64 {
            self.find(Verdict::Fits, format!("{reason}, within the limit of {limit}"));
        } else if amount.low > limit as f64 {
            self.find(Verdict::No, format!("{reason}, over the limit of {limit}"));
        } else if amount.missing.is_empty() {
            let why = "it depends on the exact size of the envelope";
            self.find(Verdict::Unknown, format!("{reason}, against a limit of {limit}; {why}"));
        } else {
            let verb = if amount.missing.len() == 1 { "is" } else { "are" };
            let keys = amount.missing.join(" and ");
            let limit = format!("{what} has a limit of {limit} {unit}");
            self.find(Verdict::Unknown, format!("{keys} {verb} not given, and {limit}"));
        }
    }

    /// A ceiling that SQS has too leaves no question open: only figures that were given can fail it.
    fn ceiling_as_on_sqs(&mut self, what: &str, messages: Bounds, limit: Option<u64>) {
        if messages.missing.is_empty() || limit.is_some_and(|limit| messages.low > limit as f64) {
            self.ceiling(what, messages, limit, "messages");
        }
    }

    fn queue_quota(&mut self) {
        let (workload, ceilings) = (self.workload, &self.card.ceilings);
        let (live, created) = (workload.max_live_queues, workload.queue_creations);
        let float = |queues: Option<u64>| queues.map(|queues| queues as f64);
        let at_once = Bounds::of_count("max_live_queues", live).between(None, float(created));
        self.ceiling("the set of live queues", at_once, ceilings.max_queues, "queues");
        let ever = Bounds::of_count("queue_creations", created).between(float(live), None);
        self.ceiling("the use of the inventory", ever, ceilings.max_queue_creations, "queues");
    }

    fn count_polling(&mut self) {
        let workload = self.workload;
        if !self.card.counts.scans || !workload.polls_counts() {
            return;
        }
        let polls = Bounds::of("count_polls_per_minute", workload.count_polls_per_minute);
        let scanned = (polls * workload.backlog()).map(|messages| (messages / 60.0).round());
        let load = match scanned.missing.as_slice() {
            [] => format!("at the largest backlog, polling reads {scanned} messages a second"),
            keys => format!("give {} to see that load", keys.join(" and ")),
        };
        self.notes.push(format!("Each count goes over the whole backlog: {load}."));
    }
}
