//! The features that a workload lists, and those that its clients are known to use.

use super::review::Review;
use super::{Client, Need, Verdict, Workload};
use crate::admission::{Demand, Tolerance, admit, offers};
use crate::card::{DeadLetterMode, QueueType};

/// What Celery's transport creates a queue with, unless `visibility_timeout` is set.
const CELERY_VISIBILITY_SECONDS: u32 = 1_800;
const COUNTS: [Demand; 3] = [Demand::VisibleCount, Demand::InFlightCount, Demand::DelayedCount];

impl Workload {
    pub(super) fn lists(&self, need: Need) -> bool {
        self.needs.iter().flatten().any(|listed| *listed == need)
    }

    fn uses(&self, client: Client) -> bool {
        self.clients.iter().flatten().any(|listed| *listed == client)
    }

    pub(super) fn polls_counts(&self) -> bool {
        let polls = self.count_polls_per_minute.is_some_and(|polls| polls > 0.0);
        polls || self.lists(Need::Counts) || self.uses(Client::Celery) || self.uses(Client::Keda)
    }
}

impl Review<'_> {
    pub(super) fn needs(&mut self) {
        let workload = self.workload;
        let mut lacking = Vec::new();
        for need in Need::ALL.into_iter().filter(|need| need.applies_to(workload.queue_type)) {
            let met = self.meets(need);
            if workload.lists(need) {
                self.require(&need.to_string(), met);
            } else if met.is_err() {
                lacking.push(need.to_string());
            }
        }
        if workload.needs.is_none() && !lacking.is_empty() {
            let reason =
                format!("needs is not given, and the profile lacks {}", lacking.join(", "));
            self.find(Verdict::Unknown, reason);
        }
        if let Some(polls) = workload.count_polls_per_minute.filter(|polls| *polls > 0.0) {
            self.require(&format!("count_polls_per_minute = {polls}"), self.admit(&COUNTS[..1]));
        }
        self.clients();
        self.differences();
    }

    fn meets(&self, need: Need) -> Result<(), String> {
        let card = self.card;
        let (ordering, mode) = (&card.ordering, card.dead_letters.mode);
        match need {
            Need::Counts => self.admit(&COUNTS),
            Need::VisibilityChanges => offers(card.visibility.changes, "visibility changes"),
            Need::DurableReceipts => {
                offers(card.receipts.survive_restart, "receipts that survive a restart")
            }
            Need::DeadLetter => offers(mode != DeadLetterMode::None, "RedrivePolicy"),
            Need::AtomicDeadLetter => {
                // SQS's own redrive is the behaviour that the need stands for.
                let by_sqs = card.capabilities.sqs_reference && mode == DeadLetterMode::Native;
                let feature = format!("atomic dead-letter moves (its mode is {mode})");
                offers(mode == DeadLetterMode::Atomic || by_sqs, &feature)
            }
            Need::Purge => self.admit(&[Demand::Purge]),
            Need::FairQueues => self.admit(&[Demand::FairGroup]),
            // No tolerance helps here: it accepts the id, and still does not replay.
            Need::AttemptReplay => offers(card.replay.receive_attempts, "replay of a receive"),
            Need::GroupBatches => {
                offers(ordering.group_batches, "more than one message in flight in a group")
            }
            Need::MixedGroups => offers(ordering.mixed_groups, "several groups in one receive"),
            Need::SendIds => offers(
                ordering.sequence_on_send && card.dedup.repeats_first_ids,
                "a sequence number on send, with the first send's ids for a duplicate",
            ),
        }
    }

    fn clients(&mut self) {
        let workload = self.workload;
        if workload.uses(Client::Celery) {
            self.require("Celery's request for a count", self.admit(&COUNTS[..1]));
            if let Err(reason) = self.admit(&[Demand::QueueVisibility(CELERY_VISIBILITY_SECONDS)]) {
                let default = format!("Celery's default visibility_timeout: the profile {reason}");
                match workload.max_visibility_seconds {
                    Some(_) => self.notes.push(format!("Override {default}.")),
                    None => self.find(Verdict::No, default),
                }
            }
        }
        if workload.uses(Client::Keda) {
            self.require("KEDA's request for two counts", self.admit(&COUNTS[..2]));
        }
        if workload.uses(Client::SpringCloudAws) && workload.queue_type == QueueType::Fifo {
            let met = self.admit(&[Demand::AttemptId]);
            self.require("Spring Cloud AWS's attempt id on every poll", met);
        }
    }

    /// Where a call would succeed, and not do quite what SQS does.
    fn differences(&mut self) {
        let (workload, card) = (self.workload, self.card);
        let tolerates = |tolerance| workload.tolerate.contains(&tolerance);
        let lacks = |&demand| admit(card, &[], demand).is_err();
        if tolerates(Tolerance::EstimatedCounts) && COUNTS.iter().any(lacks) {
            self.notes.push("Tolerates estimated-counts: some counts are estimates.".into());
        }
        if tolerates(Tolerance::AttemptIdsWithoutReplay)
            && card.queue_type == QueueType::Fifo
            && lacks(&Demand::AttemptId)
        {
            let note = "Tolerates attempt-ids-without-replay: a retried receive is a new one.";
            self.notes.push(note.into());
        }
        if workload.polls_counts() && card.counts.visible_includes_hidden {
            self.notes.push("The visible count also takes in hidden messages.".into());
        }
    }
}
